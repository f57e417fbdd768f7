"""Runs commands: each becomes one process group, an exit status and output. No HTTP and no database here."""

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from minutely import log, trees
from minutely.command import Command, locate

SPAWNERS = 2  # Starting a process blocks its thread until the exec; a second one keeps the cores busy.
SWEEP_SECONDS = 0.1
LOW_WATER = 40


class Runner:
    """Spawner threads start the commands, and one watcher thread follows them all to their end."""

    def __init__(self, wake_scheduler: Callable[[], None], check_lease: Callable[[Command], None]) -> None:
        self.wake_scheduler, self.check_lease = wake_scheduler, check_lease
        self.unstarted: SimpleQueue[Command] = SimpleQueue()
        self.finished: list[Command] = []  # The scheduler removes each once its result is on disk.
        self._running: set[Command] = set()
        self._exiting: dict[Command, float] = {}  # Their pipe has closed; they are polled fast until this time.
        self._pipes = selectors.DefaultSelector()
        self._has_work = threading.Event()
        self._no_input = os.open(os.devnull, os.O_RDONLY)
        # The daemon's own variables hold its token and its database's password.
        self._environment = {key: value for key, value in os.environb.items() if not key.startswith(b"MINUTELY_")}
        for work in [self._watch] + [self._spawn_all] * SPAWNERS:
            threading.Thread(target=work, name=work.__name__, daemon=True).start()

    def adopt(self, command: Command) -> None:
        """Watch a command that is already running."""
        self._running.add(command)
        self._has_work.set()

    def _spawn_all(self) -> None:
        while True:
            command = self.unstarted.get()
            if self.unstarted.qsize() == LOW_WATER:
                self.wake_scheduler()
            command.started = time.monotonic()
            try:
                self._spawn(command)
            except (OSError, ValueError) as error:
                command.exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # As in a shell.
                command.verdict = ("failed", f"cannot start: {error}")
                self._finish(command)

    def _spawn(self, command: Command) -> None:
        cwd = command.spec.cwd or None
        env = self._environment | {name.encode(): value.encode() for name, value in command.env.items()}
        if cwd:
            env[b"PWD"] = os.fsencode(os.path.abspath(cwd))
        pipe, writer = os.pipe()
        try:
            spellings = command.spellings()
            for argv in spellings:
                try:
                    # A session of its own: `kill 0` in it, or Ctrl-C here, hits nothing else.
                    command.process = subprocess.Popen(
                        argv,
                        executable=locate(argv[0], env.get(b"PATH"), int(command.started)),
                        stdin=self._no_input,
                        stdout=writer,
                        stderr=writer,
                        cwd=cwd,
                        env=env,
                        start_new_session=True,
                    )
                    break
                except OSError:  # Leave it to the shell, which also runs a script that has no #! line.
                    if argv is spellings[-1]:
                        os.close(pipe)
                        raise
        finally:
            os.close(writer)
        assert command.process
        command.pid, command.pipe = command.process.pid, pipe
        log.event(f"{command.output.label} started pid={command.pid} attempt={command.attempt}")
        os.set_blocking(pipe, False)
        self._running.add(command)
        self._pipes.register(pipe, selectors.EVENT_READ, command)
        self._has_work.set()

    def _watch(self) -> None:
        next_sweep = 0.0
        while True:
            try:
                if not self._running and not self._pipes.get_map():
                    self._has_work.wait()
                    self._has_work.clear()
                if not self.unstarted.empty():
                    time.sleep(0.005)  # In a burst, let exits gather: each waking takes the GIL from a spawner.
                for key, _ in self._pipes.select(0.0005 if self._exiting else SWEEP_SECONDS):
                    self._read(key.data)
                self._exiting = {
                    command: patience
                    for command, patience in self._exiting.items()
                    if not self._check_exit(command) and time.monotonic() < patience
                }
                if time.monotonic() >= next_sweep:
                    self._sweep()
                    next_sweep = time.monotonic() + SWEEP_SECONDS
            except Exception as error:
                log.fault(error)
                time.sleep(SWEEP_SECONDS)

    def _read(self, command: Command) -> None:
        """Always drain, or the command blocks; and close only at the end, or its children die of SIGPIPE."""
        assert command.pipe is not None
        if data := os.read(command.pipe, 65536):
            return command.output.feed(data)
        self._pipes.unregister(command.pipe)
        os.close(command.pipe)
        command.pipe = None
        command.output.flush()
        self._exiting[command] = time.monotonic() + 0.02  # The exit status comes a moment later.

    def _sweep(self) -> None:
        """Catch what no pipe announces: timeouts, stops, and an exit while a child holds the pipe."""
        now, running = time.monotonic(), list(self._running)
        for command in running:
            self.check_lease(command)
            if (timeout := command.spec.timeout) and now - command.started >= timeout:
                command.stop("timed_out", f"took longer than its timeout of {timeout} s")
        trees.refresh(c for c in running if c.is_stopping or not (c.process or trees.is_alive(c)))
        for command in running:
            if now >= command.kill_at:
                trees.send(command, signal.SIGKILL)
            elif command.is_stopping and not command.has_had_term:
                command.has_had_term = True
                trees.send(command, signal.SIGTERM)
            # One that even KILL cannot end, such as another user's, must not hold the run for ever.
            if not command.tree or now > command.kill_at + 1:
                self._check_exit(command, is_tree_gone=True)

    def _check_exit(self, command: Command, is_tree_gone: bool = False) -> bool:
        if command not in self._running:
            return True
        status = command.process.poll() if command.process else None
        if (command.process and status is None) or (command.is_stopping and not is_tree_gone):
            return False
        if command.pipe is not None:
            with suppress(BlockingIOError):
                command.output.feed(os.read(command.pipe, 1 << 20))  # No pipe holds more.
        command.output.seal()
        command.conclude(status)
        self._running.discard(command)
        self._finish(command)
        return True

    def _finish(self, command: Command) -> None:
        command.ended = time.monotonic()
        log.event(f"{command.output.label} {command.summary()}")
        self.finished.append(command)
        if self.unstarted.qsize() <= LOW_WATER:  # Otherwise a spawner wakes it soon, for a larger batch.
            self.wake_scheduler()

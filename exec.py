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
    """Spawner threads start the commands, and one watcher thread follows them all to their end.

    `supervise` may stop a command. It is called before the start and then often, even if the scheduler hangs.
    """

    def __init__(self, wake_scheduler: Callable[[], None], supervise: Callable[[Command], None]) -> None:
        self.wake_scheduler, self.supervise = wake_scheduler, supervise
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

    def watch(self, command: Command) -> None:
        self._running.add(command)
        if command.pipe is not None:
            self._pipes.register(command.pipe, selectors.EVENT_READ, command)
        self._has_work.set()

    def _spawn_all(self) -> None:
        while True:
            command = self.unstarted.get()
            if self.unstarted.qsize() == LOW_WATER:
                self.wake_scheduler()
            command.started = time.monotonic()
            self.supervise(command)
            try:
                if not command.is_stopping:
                    self._spawn(command)
                    continue
            except (OSError, ValueError) as error:
                command.exit_code = 127 if isinstance(error, FileNotFoundError) else 126  # As in a shell.
                command.verdict = ("failed", f"cannot start: {error}")
            self._finish(command)

    def _spawn(self, command: Command) -> None:
        pipe, writer = os.pipe()  # One for both streams, which keeps their lines in order.
        try:
            *shortcuts, plain = command.spellings()
            with suppress(OSError):  # The shell then says why, or runs a script that has no #! line.
                command.process = self._popen(command, shortcuts[0], writer) if shortcuts else None
            command.process = command.process or self._popen(command, plain, writer)
        except BaseException:
            os.close(pipe)
            raise
        finally:
            os.close(writer)
        command.pid, command.pipe = command.process.pid, pipe
        log.event(f"{command.output.label} started pid={command.pid} attempt={command.attempt}")
        os.set_blocking(pipe, False)
        self.watch(command)

    def _popen(self, command: Command, argv: list[str], output: int) -> "subprocess.Popen[bytes]":
        env = self._environment | command.env
        program = locate(argv[0], env.get(b"PATH"), int(command.started))
        return subprocess.Popen(
            argv, executable=program, env=env, cwd=command.spec.cwd or None,
            stdin=self._no_input, stdout=output, stderr=output,
            start_new_session=True,  # So that `kill 0` in it, or Ctrl-C here, hits nothing else.
        )  # fmt: skip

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
                    self._read(key.fd, key.data)
                now = time.monotonic()
                self._exiting = {c: end for c, end in self._exiting.items() if not self._reap(c) and now < end}
                if now >= next_sweep:
                    self._sweep(now)
                    next_sweep = time.monotonic() + SWEEP_SECONDS
            except Exception as error:
                log.fault(error)
                time.sleep(SWEEP_SECONDS)

    def _read(self, pipe: int, command: Command) -> None:
        """Always drain, or the command blocks; and close only at the end, or its children die of SIGPIPE."""
        if data := os.read(pipe, 65536):
            return command.output.feed(data)
        self._pipes.unregister(pipe)
        os.close(pipe)
        command.pipe = None
        command.output.flush()
        self._exiting[command] = time.monotonic() + 0.02  # The exit status comes a moment later.

    def _sweep(self, now: float) -> None:
        """Catch what no pipe announces: an exit while a child holds the pipe, timeouts and stops."""
        running = [command for command in list(self._running) if not self._reap(command)]
        for command in running:
            self.supervise(command)
            if (timeout := command.spec.timeout) and now - command.started >= timeout:
                command.stop("timed_out", f"took longer than its timeout of {timeout} s")
        # One with no process of ours has outlived an earlier daemon.
        ending = [c for c in running if c.is_stopping or not (c.process or trees.is_alive(c))]
        trees.refresh(ending)
        for command in ending:
            if now >= command.kill_at:
                trees.send(command, signal.SIGKILL)
            elif command.is_stopping and not command.has_had_term:
                command.has_had_term = True
                trees.send(command, signal.SIGTERM)
            # What even KILL cannot end, such as another user's process, must not hold the run for ever.
            if not command.tree or now > command.kill_at + 1:
                self._reap(command, is_tree_gone=True)

    def _reap(self, command: Command, is_tree_gone: bool = False) -> bool:
        """A command is over when its first process exits; one that is being stopped, when all of them have."""
        if command not in self._running:
            return True
        status = command.process.poll() if command.process else None
        if (command.process and status is None) or ((command.is_stopping or not command.process) and not is_tree_gone):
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

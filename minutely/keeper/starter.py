"""Starting a process can block, as it does in a dead network folder. So threads start the commands.

The threads share only two queues with the keeper's loop: starts to do, and starts that are done.
"""

import errno
import os
import resource
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue

from minutely.keeper.command import Command, Spawned, TooLate
from minutely.keeper.messages import StartRequest
from minutely.keeper.pipes import Pipes

Environment = dict[bytes, bytes]
Spawn = Callable[[StartRequest, Environment], tuple[subprocess.Popen[bytes], int]]
Outcome = tuple[Command, Spawned | Exception]

USUAL_THREADS = 2  # One prepares a start while the other waits for its program to load.
# Enough to keep the threads busy. The other commands wait where they can still be withdrawn.
MAX_HANDED_OUT = 96
STUCK_SECONDS = 0.1
SPARE_DESCRIPTORS = 32


class Starter:
    def __init__(self, spawn: Spawn, pipes: Pipes) -> None:
        self._spawn = spawn
        self._pipes = pipes
        self._waiting: dict[Command, None] = {}  # A dict is a set that keeps its order.
        self._todo: SimpleQueue[tuple[Command, Environment]] = SimpleQueue()
        self._done: SimpleQueue[Outcome] = SimpleQueue()
        self._under_way = 0  # Handed out, and not yet collected.
        self._threads = 0
        self._last_progress = 0.0
        self._max_pipes = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - SPARE_DESCRIPTORS
        for _ in range(USUAL_THREADS):
            self._add_thread()

    @property
    def waiting_count(self) -> int:
        return len(self._waiting)

    @property
    def handed_out_count(self) -> int:
        return self._todo.qsize()

    def add(self, command: Command) -> None:
        self._waiting[command] = None

    def withdraw(self, command: Command) -> bool:
        """Call off a start. Return False if it is too late for that."""
        if command not in self._waiting:
            return False
        del self._waiting[command]
        return True

    def collect(self) -> Iterator[Outcome]:
        """Give the threads more work, and yield each command whose start is done."""
        self._add_thread_if_stuck()
        while self._waiting and self._has_room():
            command = next(iter(self._waiting))
            del self._waiting[command]
            self._hand_out(command)
        for _ in range(self._done.qsize()):
            self._under_way -= 1
            yield self._done.get()

    def _has_room(self) -> bool:
        """The starts that are under way each take a descriptor, but may soon give it back."""
        if self._under_way and self._pipes.count + self._under_way >= self._max_pipes:
            return False
        return self._todo.qsize() < MAX_HANDED_OUT

    def _hand_out(self, command: Command) -> None:
        self._under_way += 1
        try:
            if not self._threads:
                raise _os_error(errno.EAGAIN)
            if self._pipes.count >= self._max_pipes:
                raise _os_error(errno.EMFILE)
            self._todo.put((command, command.prepare()))
        except OSError as error:
            self._done.put((command, error))

    def _add_thread_if_stuck(self) -> None:
        now = time.monotonic()
        if self._waiting and not self._threads:
            self._add_thread()
        if self._todo.empty() or not self._done.empty():
            self._last_progress = now
        elif now - self._last_progress > STUCK_SECONDS:
            self._last_progress = now
            self._add_thread()

    def _add_thread(self) -> None:
        with suppress(RuntimeError):  # A thread counts against the limit on processes.
            threading.Thread(target=self._work, daemon=True).start()
            self._threads += 1

    def _work(self) -> None:
        while True:
            command, env = self._todo.get()
            self._done.put((command, self._start(command.request, env)))
            if self._todo.empty():
                self._pipes.wake()

    def _start(self, request: StartRequest, env: Environment) -> Spawned | Exception:
        started = time.monotonic()
        if started > request.start_by:
            return TooLate()
        try:
            process, pipe = self._spawn(request, env)
        except Exception as error:
            return error
        return Spawned(process, pipe, started)


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))

"""The commands' pipes. Always drain one, or its command blocks; and close it last, or its children die of SIGPIPE."""

import os
import selectors
import signal
import subprocess
from contextlib import suppress

from minutely.keeper.command import Command

MAX_LINGERING = 100


class Pipes:
    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()
        self.closed: set[Command] = set()  # Their exit status comes a moment later.
        self._open: dict[Command, int] = {}
        self._lingering: dict[
            Command, int
        ] = {}  # They have ended, but a background child still has the pipe.
        self._wakes, self._waker = os.pipe()
        os.set_blocking(self._waker, False)
        self.selector.register(self._wakes, selectors.EVENT_READ)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        signal.signal(
            signal.SIGCHLD, lambda number, frame: None
        )  # With a handler, each exit ends the wait.

    @property
    def count(self) -> int:
        return len(self._open) + len(self._lingering)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._waker, b"!")

    def add(self, pipe: int, command: Command) -> None:
        os.set_blocking(pipe, False)
        with suppress(BlockingIOError):  # A quick command is often over by now.
            if not (data := os.read(pipe, 65536)):
                os.close(pipe)
                return self.closed.add(command)
            command.output.feed(data)
        self._open[command] = pipe
        self.selector.register(pipe, selectors.EVENT_READ, command)

    def wait_and_read(self, seconds: float) -> None:
        for key, _ in self.selector.select(seconds):
            if key.data:
                self._read(key.fd, key.data)
            elif key.fd == self._wakes:
                os.read(self._wakes, 4096)

    def release(self, command: Command) -> None:
        """The run is over. What its background children still print goes only to the log."""
        if command in self._open and self._read(
            self._open[command], command, 1 << 20
        ):  # No pipe holds more.
            self._lingering[command] = self._open.pop(command)
            self.hand_over(keep=MAX_LINGERING)
        self.closed.discard(command)

    def hand_over(self, keep: int = 0) -> None:
        """Descriptors are few, so `cat` drains the oldest of those pipes, for as long as it must."""
        while len(self._lingering) > keep:
            pipe = self._lingering.pop(next(iter(self._lingering)))
            self.selector.unregister(pipe)
            os.set_blocking(pipe, True)
            with suppress(OSError):
                subprocess.Popen(["cat"], stdin=pipe)
            os.close(pipe)

    def _read(self, pipe: int, command: Command, most: int = 65536) -> bool:
        """False once the pipe has closed."""
        try:
            data = os.read(pipe, most)
        except BlockingIOError:
            return True
        if data or command in self._lingering:
            command.output.feed(data)
        if not data:
            self.selector.unregister(pipe)
            os.close(pipe)
            if self._lingering.pop(command, None) is None:
                del self._open[command]
                self.closed.add(command)
        return bool(data)

"""The pipes that the commands print to.

A pipe must always be read, or its command blocks when the pipe is full. And it must stay open for
as long as any process can write to it, or that process dies of SIGPIPE.
"""

import os
import selectors
import signal
import subprocess
import time
from contextlib import suppress

from minutely.keeper.command import Command

READ_BYTES = 65536
MAX_PIPE_BYTES = 1 << 20
MAX_BACKGROUND_PIPES = 100
MAX_READING_SECONDS = 0.02  # Of CPU time, in one turn of the keeper's loop.


class Pipes:
    def __init__(self) -> None:
        self.selector = selectors.DefaultSelector()
        self.closed: set[Command] = set()  # Their exit status comes a moment after the pipe's end.
        self._open: dict[Command, int] = {}
        # These commands have ended, but a background child of each still has the pipe.
        self._background: dict[Command, int] = {}
        # A byte on this pipe ends the wait. Python writes one for each signal that has a handler.
        self._wake_read_end, self._wake_write_end = os.pipe()
        os.set_blocking(self._wake_write_end, False)
        self.selector.register(self._wake_read_end, selectors.EVENT_READ)
        signal.set_wakeup_fd(self._wake_write_end, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda number, frame: None)

    @property
    def count(self) -> int:
        return len(self._open) + len(self._background)

    @property
    def has_background_output(self) -> bool:
        return bool(self._background)

    def wake(self) -> None:
        """End the wait in wait_and_read(), from any thread."""
        with suppress(BlockingIOError):
            os.write(self._wake_write_end, b"!")

    def add(self, pipe: int, command: Command) -> None:
        os.set_blocking(pipe, False)
        data = _read(pipe, READ_BYTES)
        if data == b"":  # A quick command is often over by now.
            os.close(pipe)
            self.closed.add(command)
            return
        if data:
            command.output.feed(data)
        command.tree.pipe_inode = os.fstat(pipe).st_ino
        self._open[command] = pipe
        self.selector.register(pipe, selectors.EVENT_READ, command)

    def wait_and_read(self, seconds: float) -> None:
        """The selector also has the daemon's socket, which ends the wait but is not read here."""
        ready = []
        for key, _ in self.selector.select(seconds):
            if key.data:
                ready.append(key)
            elif key.fd == self._wake_read_end:
                os.read(self._wake_read_end, 4096)
        # Floods of output must not hold up starts and results. So the reading takes only so long,
        # and the pipes that have waited longest go first.
        ready.sort(key=lambda key: key.data.last_read_at)
        deadline = time.thread_time() + MAX_READING_SECONDS
        for key in ready:
            key.data.last_read_at = time.monotonic()
            self._pass_on(key.fd, key.data, READ_BYTES)
            if time.thread_time() > deadline:
                break

    def release(self, command: Command) -> None:
        """The run is over. What its background children print from now on goes only to the log."""
        if command in self._open:
            self._pass_on(self._open[command], command, MAX_PIPE_BYTES)
        if command in self._open:
            self._background[command] = self._open.pop(command)
            self.hand_over(keep=MAX_BACKGROUND_PIPES)
        self.closed.discard(command)

    def hand_over(self, keep: int = 0) -> None:
        """Have `cat` drain the oldest pipes of background children, for as long as they live."""
        while len(self._background) > keep:
            oldest = next(iter(self._background))
            pipe = self._background.pop(oldest)
            self.selector.unregister(pipe)
            os.set_blocking(pipe, True)
            with suppress(OSError):
                subprocess.Popen(["cat"], stdin=pipe, stderr=subprocess.DEVNULL)
            os.close(pipe)

    def _pass_on(self, pipe: int, command: Command, max_bytes: int) -> None:
        """Give a command's output what is in its pipe, and close the pipe at its end."""
        data = _read(pipe, max_bytes)
        if data:
            command.output.feed(data)
        elif data == b"":
            self.selector.unregister(pipe)
            os.close(pipe)
            if command in self._background:
                del self._background[command]
                command.output.finish()
            else:
                del self._open[command]
                self.closed.add(command)


def _read(pipe: int, max_bytes: int) -> bytes | None:
    """Return None if the pipe is empty for now, and no bytes if all its writers have closed it."""
    try:
        return os.read(pipe, max_bytes)
    except BlockingIOError:
        return None

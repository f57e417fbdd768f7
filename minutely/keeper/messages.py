"""What the daemon and its keeper say to each other, from start to end.

They talk over a Unix socket in the data folder, which only their user can open. A message is a
tuple whose first item names its kind. Messages travel in batches: four bytes of length, and then a
list in Python's `marshal` format. A batch that the sender did not finish is never acted on. All
times are those of the monotonic clock, which the two processes share.

1. The daemon connects. If nobody listens, the daemon starts a keeper and tries again.

2. The keeper drops the previous daemon's unread requests, and greets the new one with
   (VERSION, keeper id, attempt ids) and ("answers_pings",). The list has every attempt that is
   running, or whose result has not been stored. An attempt's id names the keeper that was to start
   it. So an attempt that names this keeper and is not listed never started, and can be queued
   again. One that names another keeper lost that keeper, and is called an orphan.

3. The daemon sends ("setup", environment, secrets): what all commands inherit, and what is masked
   in the output of all of them.

4. To run commands, the daemon first commits its claims to the database. Then it sends
   ("ping", number, deadline) and, in the same batch, ("start", *StartRequest) for each command.
   The keeper answers ("pong", number, has_background_output), and starts the commands only if that
   answer was written before the deadline. So a daemon that has no answer by the deadline knows that
   the commands will never start, even if a frozen keeper wakes up later. The daemon also sends a
   ping by itself each second, to notice a frozen keeper. If a job has an unusual limit, then
   ("output_limit", attempt id, bytes) comes before its start, in the same batch.

5. While a command runs, the keeper sends ("report", *Status) with the head and the tail of the
   output so far, and ("log", event, fields) for the daemon's log. The middle of a long output goes
   through the spool (spool.py). The daemon may send ("stop", *StopRequest).

6. When the command has ended, the keeper sends a last status, the result. It keeps the result, and
   sends it to each new daemon, until one says ("forget", attempt id) because it is on disk. Just
   before the result, in the same batch, comes ("usage", attempt id, CPU seconds, peak memory).

7. The daemon hangs up when it stops, or when it has had no command for a while. Once the keeper has
   neither a daemon nor a command, it writes its id and its results to a file, and exits. The next
   keeper reads that file and goes on under the same id. A keeper that is killed leaves no id, which
   is how step 2 tells the two cases apart. One that crashes sends ("crash", traceback) first.

In a cluster the daemon also sends ("lease", until) and ("disown", attempt id); see lease.py.

After an upgrade, a daemon meets the keeper of the release before. So messages may be added, since
both sides pass over kinds that they do not know, but no message may change or get another field.
"""

import errno
import marshal
import math
import os
import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

VERSION = 1
MARSHAL_VERSION = 4  # Every supported Python reads this one.
LENGTH_BYTES = 4
FIELDS_IN_REPORT = 11
KILL_AFTER_SECONDS = 5
KEEPER_DIED = "its keeper died while it ran, so its result cannot be known"
# The cause in the status of an attempt that the machine had no room to start.
SHORTAGE = "shortage"
SHORTAGES = {
    errno.EAGAIN: "processes",
    errno.ENOMEM: "memory",
    errno.EMFILE: "file descriptors",
    errno.ENFILE: "file descriptors",
}
MAX_SOCKET_PATH_BYTES = 99
OPEN_FILES_FOLDER = "/proc/self/fd"

Message = tuple[Any, ...]


class StartRequest(NamedTuple):
    """Without a `command`, this asks the keeper to look after the processes of an orphan."""

    attempt_id: str
    label: dict[str, Any]  # Names the job and the run in the log.
    attempt: int
    timeout: float | None
    is_leased: bool  # Another node may start a copy, so the command must end with the lease.
    command: str | tuple[str, ...] | None = None
    shell: Sequence[str] = ()
    env: dict[bytes, bytes] | None = None
    cwd: str = "/"
    account: tuple[int, int, list[int]] | None = None  # The user, the group and the other groups.
    secrets: Sequence[str] = ()
    start_by: float = math.inf  # After this time, the run may belong to another node.


class StopRequest(NamedTuple):
    attempt_id: str
    cause: str
    reason: str


class Status(NamedTuple):
    """How an attempt stands. A time is 0 until the thing has happened.

    A status that has `ended` is a result. If it lacks `started`, the attempt never began.
    """

    attempt_id: str
    started: float = 0
    ended: float = 0
    cause: str | None = None
    reason: str | None = None
    exit_code: int | None = None
    head: bytes = b""
    tail: bytes = b""
    size: int = 0  # Of all the output, also what lies between the head and the tail.
    # The variables that the output sets, each with the secrets that its value holds.
    sets: dict[str, tuple[str, tuple[str, ...]]] | None = None
    http_status: int | None = None
    # The fields that follow are no part of the message "report".
    cpu_seconds: float | None = None
    peak_memory: int | None = None  # In bytes.
    retry_after: float = 0  # The seconds for which a call's server has asked to be left alone.

    @property
    def kept_bytes(self) -> int:
        return len(self.head) + len(self.tail)

    def as_messages(self) -> list[Message]:
        report = ("report", *self[:FIELDS_IN_REPORT])
        if self.cpu_seconds is None:
            return [report]
        return [("usage", self.attempt_id, self.cpu_seconds, self.peak_memory), report]


def most_urgent(statuses: Sequence[Status], max_bytes: int) -> list[Status]:
    """Choose the statuses that go next, up to about `max_bytes` of output.

    Results go before progress, and small results before large ones, so that a result never waits
    behind the output of other commands. Progress goes in the order in which it is given.
    """
    if sum(status.kept_bytes for status in statuses) <= max_bytes:
        return list(statuses)
    results = [status for status in statuses if status.ended]
    results.sort(key=lambda status: status.kept_bytes)
    progress = [status for status in statuses if not status.ended]
    chosen = []
    total = 0
    for status in results + progress:
        if total >= max_bytes:
            break
        chosen.append(status)
        total += status.kept_bytes
    return chosen


def what_is_short(error: BaseException) -> str | None:
    """Name what the machine has run out of, if that is why a start raised this error."""
    if isinstance(error, MemoryError):
        return "memory"
    if isinstance(error, OSError) and error.errno is not None:
        return SHORTAGES.get(error.errno)
    return None


class Channel:
    """Batches of messages on a socket. Only flush_by() ever waits."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setblocking(False)
        self.socket = connection
        self._incoming = bytearray()
        self._outgoing = bytearray()

    @property
    def has_unsent_bytes(self) -> bool:
        return bool(self._outgoing)

    def send(self, batch: list[Message]) -> None:
        """Send as much as the socket takes now. The rest waits for flush()."""
        data = marshal.dumps(batch, MARSHAL_VERSION)
        self._outgoing += len(data).to_bytes(LENGTH_BYTES)
        self._outgoing += data
        self.flush()

    def flush(self) -> None:
        # The socket may be full. Or the other side has gone, which receive() will notice.
        with suppress(OSError):
            while self._outgoing:
                self._send_some()

    def flush_by(self, deadline: float) -> bool:
        """Wait until everything is sent, and return whether that was before the deadline."""
        with suppress(OSError):
            while self._outgoing and time.monotonic() < deadline:
                self.socket.settimeout(max(deadline - time.monotonic(), 0))
                try:
                    self._send_some()
                finally:
                    self.socket.setblocking(False)
        return not self._outgoing and time.monotonic() < deadline

    def receive(self) -> list[Message] | None:
        """Return the next batch, or None if it is not all there yet.

        Raises an OSError once the other side has hung up.
        """
        while missing := self._missing_bytes():
            try:
                data = self.socket.recv(min(missing, 1 << 20))
            except BlockingIOError:
                return None
            if not data:
                raise ConnectionResetError
            self._incoming += data
        batch: list[Message] = marshal.loads(memoryview(self._incoming)[LENGTH_BYTES:])
        self._incoming = bytearray()
        return batch

    def _send_some(self) -> None:
        sent = self.socket.send(self._outgoing)
        del self._outgoing[:sent]

    def _missing_bytes(self) -> int:
        if len(self._incoming) < LENGTH_BYTES:
            return LENGTH_BYTES - len(self._incoming)
        length = int.from_bytes(self._incoming[:LENGTH_BYTES])
        return LENGTH_BYTES + length - len(self._incoming)


def folder_id(folder: str) -> str:
    """Tell a data folder from every other on this machine, even from a copy of itself."""
    status = os.stat(folder)
    return f"{status.st_dev}-{status.st_ino}"


def mark_of(data_folder_id: str, attempt_id: str) -> bytes:
    """The value of MINUTELY_MARK, by which the processes of an attempt can be found.

    It names the data folder, so that a daemon that serves a copy of the database finds none.
    """
    return f"{data_folder_id}.{attempt_id}".encode()


@contextmanager
def short_path(path: str) -> Iterator[str]:
    """Give a path to the same socket that is short enough for bind() and connect()."""
    folder, name = os.path.split(path)
    if len(os.fsencode(path)) <= MAX_SOCKET_PATH_BYTES:
        yield path
    elif os.path.isdir(OPEN_FILES_FOLDER):  # On Linux, which then needs no writable /tmp.
        handle = os.open(folder, os.O_RDONLY)
        try:
            yield f"{OPEN_FILES_FOLDER}/{handle}/{name}"
        finally:
            os.close(handle)
    else:
        from tempfile import TemporaryDirectory

        with TemporaryDirectory(prefix="minutely.", dir="/tmp") as private_folder:
            os.symlink(os.path.abspath(folder), f"{private_folder}/data")
            yield f"{private_folder}/data/{name}"

"""What the daemon and its keeper say to each other, on a socket that only their user can open."""

import marshal
import math
import os
import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

VERSION = 1  # After an upgrade, a daemon meets the keeper of the release before.
KILL_AFTER_SECONDS = 5
KEEPER_DIED = "its keeper died while it ran, so its result cannot be known"


class StartRequest(NamedTuple):
    attempt_id: str  # Names one attempt, so that asking twice starts it once.
    label: dict[str, Any]  # For the log.
    attempt: int
    timeout: float | None
    is_leased: bool  # It may be started elsewhere, so it must end when the daemon's lease does.
    command: str | tuple[str, ...] | None = None
    shell: Sequence[str] = ()
    env: dict[bytes, bytes] | None = None
    cwd: str = "/"
    account: tuple[int, int, list[int]] | None = None  # User, group and other groups.
    secrets: Sequence[str] = ()
    start_by: float = math.inf  # After this, its run may have been given to another node.


class Status(NamedTuple):
    """How an attempt stands. The times are monotonic, and 0 for what has not happened."""

    attempt_id: str
    started: float = 0
    ended: float = 0
    cause: str | None = None
    reason: str | None = None
    exit_code: int | None = None
    head: bytes = b""
    tail: bytes = b""
    size: int = 0
    sets: dict[str, tuple[str, tuple[str, ...]]] | None = (
        None  # Its variables, each with the secrets that it holds.
    )
    http_status: int | None = None


def pack(batch: Sequence[tuple[Any, ...]]) -> bytes:
    data = marshal.dumps(
        list(batch), 4
    )  # Plain values only, in a format that every supported Python reads.
    return len(data).to_bytes(4) + data


class Channel:
    """Reads one batch at a time. A batch that the sender did not finish is never acted on."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._data = bytearray()

    def receive(self) -> list[Any]:
        """On a socket that does not block, this raises BlockingIOError until a batch is whole."""
        while (
            missing := 4
            + (int.from_bytes(self._data[:4]) if self._data[3:4] else 0)
            - len(self._data)
        ):
            if not (data := self.connection.recv(min(missing, 1 << 20))):
                raise ConnectionResetError
            self._data += data
        batch, self._data = marshal.loads(self._data[4:]), bytearray()
        return list(batch)


def folder_id(folder: str) -> str:
    """Each command's MINUTELY_MARK starts with this, for its daemon's data folder."""
    status = os.stat(folder)
    return f"{status.st_dev}-{status.st_ino}"


@contextmanager
def address(files: str) -> Iterator[str]:
    """A socket's path may have about 100 bytes. On Linux, an open folder has a shorter one."""
    folder, name = os.path.split(f"{files}.sock")
    handle = os.open(folder, os.O_RDONLY)
    try:
        yield f"{files}.sock" if len(os.fsencode(files)) < 95 else f"/proc/self/fd/{handle}/{name}"
    finally:
        os.close(handle)

"""The keeper's two files in the data folder: its socket, and the file that it leaves behind.

The lock on the second file allows one keeper for each data folder. If somebody deletes either
file, the keeper makes it again, or else the next daemon could not find the running commands.
"""

import fcntl
import marshal
import os
import socket
import sys
import time
from contextlib import suppress
from typing import NamedTuple

from minutely.keeper import messages
from minutely.keeper.messages import Message, Status

# The first byte of the file says whether the id in it is still free for a keeper to take.
ID_IS_FREE = b"+"
ID_IS_TAKEN = b"-"
RETRY_WRITE_SECONDS = 1


class Handover(NamedTuple):
    """What a keeper that exits leaves to the next one."""

    keeper_id: str | None
    results: list[Status]
    log: list[Message]


class KeeperFiles:
    def __init__(self, path_prefix: str) -> None:
        self._folder = os.path.dirname(path_prefix)
        self._socket_path = f"{path_prefix}.sock"
        self._file_path = f"{path_prefix}.keeper"
        self.folder_id = messages.folder_id(self._folder)
        try:
            self._file = self._open_and_lock()
        except BlockingIOError:
            sys.exit()  # Another keeper has this folder, and the daemon will talk to that one.
        self._listen()

    def mend(self) -> None:
        """Make again what has been deleted. This may replace `listener`."""
        with suppress(OSError):  # The folder is gone or full, or another keeper has taken over.
            if not self._has_file():
                if messages.folder_id(self._folder) != self.folder_id:
                    return
                replacement = self._open_and_lock()
                os.close(self._file)
                self._file = replacement
            if not self._has_socket():
                self._listen()

    def read_handover(self) -> Handover:
        """The id passes on only once. The results stay in the file, in case this keeper dies."""
        data = os.pread(self._file, os.fstat(self._file).st_size, 0)
        if not data:
            return Handover(None, [], [])
        os.pwrite(self._file, ID_IS_TAKEN, 0)
        os.fsync(self._file)
        try:
            keeper_id, clock_offset, rows, log = marshal.loads(data[1:])
        except (EOFError, ValueError, TypeError):  # The keeper died while it wrote the file.
            return Handover(None, [], [])
        # The monotonic clock starts again when the machine does.
        shift = clock_offset - _clock_offset()
        results = [_shifted(Status(*row), shift) for row in rows]
        if data.startswith(ID_IS_FREE):
            return Handover(keeper_id, results, log)
        return Handover(None, results, [])

    def write_handover(self, handover: Handover) -> None:
        """On a full disk, this waits for room rather than lose a result."""
        rows = [tuple(result) for result in handover.results]
        content = (handover.keeper_id, _clock_offset(), rows, handover.log)
        data = ID_IS_FREE + marshal.dumps(content, messages.MARSHAL_VERSION)
        self.mend()
        while not self._try_to_write(data) and handover.results and self._has_file():
            time.sleep(RETRY_WRITE_SECONDS)

    def remove_socket(self) -> None:
        if self._has_socket():  # If not, the path may now be another keeper's.
            os.unlink(self._socket_path)

    def _open_and_lock(self) -> int:
        file = os.open(self._file_path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(file)
            raise
        return file

    def _listen(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._socket_path)
        listener = socket.socket(socket.AF_UNIX)
        with messages.short_path(self._socket_path) as path:
            listener.bind(path)
        os.chmod(self._socket_path, 0o600)  # Nobody can connect before listen().
        listener.listen()
        listener.setblocking(False)
        self._socket_status = os.stat(self._socket_path)
        self.listener = listener

    def _has_file(self) -> bool:
        return is_at(self._file_path, os.fstat(self._file))

    def _has_socket(self) -> bool:
        return is_at(self._socket_path, self._socket_status)

    def _try_to_write(self, data: bytes) -> bool:
        try:
            written = os.pwrite(self._file, data, 0)
            os.ftruncate(self._file, written)
            os.fsync(self._file)
        except OSError:
            return False
        return written == len(data)


def is_at(path: str, file: os.stat_result) -> bool:
    """Whether this file is still at this path, and was neither deleted nor replaced."""
    try:
        return os.path.samestat(os.stat(path), file)
    except OSError:
        return False


def _clock_offset() -> float:
    return time.time() - time.monotonic()


def _shifted(result: Status, seconds: float) -> Status:
    started = result.started + seconds if result.started else 0
    return result._replace(started=started, ended=result.ended + seconds)

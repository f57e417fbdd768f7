"""The data folder and its locks. Whoever can write there can run commands, so it is private."""

import fcntl
import os
import stat
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from minutely.errors import Outage, Refusal

DATABASE_FILE = "minutely.db"
LOCK_FILE = "minutely.lock"
EXPECTED_NAMES = ("minutely.", "token", "lost+found")  # How the names in a data folder begin.


def make_private(folder: Path) -> Path:
    """Create the folder if need be, and refuse one that another user could change."""
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder, prefix="minutely.").close()
        if _is_only_ours(folder):
            folder.chmod(0o700)
        other_owners = _owners(folder) - {os.geteuid(), 0}
    except OSError as error:
        message = f"cannot write to the data folder {folder}: {error.strerror}; set --data"
        raise Refusal(message) from None
    if other_owners or folder.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise Refusal(
            f"another user can change the data folder {folder}; "
            "set --data to a new folder of your own"
        )
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make processes that start together take turns.

    SQLite does not wait for its turn when it switches a new file to write-ahead logging.
    """
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def try_lock(path: Path) -> int | None:
    """Lock this file and return its descriptor, or return None if another process has the lock.

    The kernel frees the lock when its holder dies.
    """
    try:
        handle = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    except OSError as error:
        raise Outage(f"cannot open {path} in the data folder: {error.strerror}") from None
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(handle)
        return None
    return handle


def is_locked(path: Path) -> bool:
    handle = try_lock(path)
    if handle is None:
        return True
    os.close(handle)
    return False


def node_files(folder: Path, name: str) -> Path:
    """The path, without an ending, of a cluster node's lock and of its keeper's files.

    Several nodes may share a folder, so each has its own files, and one of them holds its name.
    A new name takes over the files of the folder's only node if that one is not running. So a
    node that was renamed finds its keeper, and takes up its commands.
    """
    with locked(folder):
        name_file = _choose_name_file(folder, name)
        handle = os.open(name_file, os.O_RDWR | os.O_CREAT, 0o600)
        # The descriptor stays open, so the lock shows that this daemon is running.
        fcntl.flock(handle, fcntl.LOCK_SH)
        if name_file.read_bytes() != name.encode():
            with suppress(OSError):  # A full disk must not keep the node from starting.
                name_file.write_bytes(name.encode())
    return name_file.with_suffix("")


def _choose_name_file(folder: Path, name: str) -> Path:
    existing = list(folder.glob("minutely.*.node"))
    for path in existing:
        if path.read_bytes() == name.encode():
            return path
    usual = folder / f"minutely.{zlib.crc32(name.encode()):08x}.node"
    if usual not in existing and usual.with_suffix(".lock").exists():
        return usual  # This node ran here under a release that wrote no name file.
    if len(existing) == 1 and not is_locked(existing[0]):
        return existing[0]
    if usual in existing:  # Another node has taken those files over.
        return folder / f"minutely.{os.urandom(4).hex()}.node"
    return usual


def _is_only_ours(folder: Path) -> bool:
    """A folder that serves other ends too, such as /var/lib, is not ours to close."""
    status = folder.stat()
    if status.st_uid != os.geteuid() or status.st_mode & stat.S_ISVTX:
        return False
    return all(name.startswith(EXPECTED_NAMES) for name in os.listdir(folder))


def _owners(folder: Path) -> set[int]:
    """The users who own the folder, and the daemon's files in it."""
    owners = {folder.stat().st_uid}
    for path in (*folder.glob("minutely.*"), *folder.glob("token")):
        with suppress(FileNotFoundError):  # SQLite's side files come and go.
            owners.add(path.lstat().st_uid)
    return owners

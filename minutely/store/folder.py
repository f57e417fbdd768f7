"""The data folder and what is in it. Whoever can write there can run commands, so it is kept private."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from minutely.errors import Refusal

DATABASE_FILE = "minutely.db"


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """For workers that start together: SQLite does not wait its turn to switch a new file to WAL."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(handle, fcntl.LOCK_EX)
        yield
    finally:
        os.close(handle)


def try_lock(path: Path) -> int | None:
    """Lock this file, or return None if another daemon has. The kernel frees the seat when its holder dies."""
    seat = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    with suppress(BlockingIOError):
        fcntl.flock(seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return seat
    os.close(seat)
    return None


def make_private(folder: Path) -> Path:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder, prefix="minutely.").close()
        owner = folder.stat().st_uid
        # A folder that serves other ends too, such as /var/lib, is not ours to close.
        is_ours = all(
            name.startswith(("minutely.", "token", "lost+found")) for name in os.listdir(folder)
        )
        if owner == os.geteuid() and is_ours and not folder.stat().st_mode & stat.S_ISVTX:
            folder.chmod(0o700)
        owners = {owner}
        for path in (*folder.glob("minutely.*"), *folder.glob("token")):
            with suppress(FileNotFoundError):  # SQLite's side files come and go.
                owners.add(path.lstat().st_uid)
    except OSError as error:
        raise Refusal(
            f"cannot write to the data folder {folder}: {error.strerror}; set --data"
        ) from None
    if owners - {os.geteuid(), 0} or folder.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise Refusal(
            f"another user can change the data folder {folder}; set --data to a new folder of your own"
        )
    return folder

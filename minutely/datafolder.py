"""The data folder and what is in it. Whoever can write there can run commands, so it is kept private."""

import fcntl
import os
import secrets
import sqlite3
import stat
import tempfile
from contextlib import suppress
from pathlib import Path

from minutely.errors import Refusal
from minutely.settings import Settings
from minutely.store import Store

DATABASE_FILE = "minutely.db"


def open_store(settings: Settings) -> Store:
    make_private(settings.data)
    store = postgres_store(settings.database) if settings.database else Store(settings.data / DATABASE_FILE)
    folder = os.open(settings.data, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)  # SQLite does not wait its turn to switch a new file to WAL.
        store.prepare()
    except (sqlite3.DatabaseError, OSError) as error:
        raise Refusal(f"cannot open {store.path}: {error}") from None
    finally:
        os.close(folder)
    return store


def postgres_store(url: str) -> Store:
    if not url.startswith(("postgresql://", "postgres://")):
        raise Refusal("--database is a PostgreSQL URL: postgresql://USER:PASSWORD@HOST/NAME")
    try:
        from minutely.postgres import PostgresStore
    except ImportError:
        raise Refusal("--database needs the extra: install minutely[postgres]") from None
    return PostgresStore(url)


def generated_token(folder: Path, store: Store) -> str:
    """The token in DATA/token. In a cluster, the first node's token becomes that of all."""
    path = folder / "token"
    with store.write() as db:  # The lock also keeps two workers from making one each.
        found = path.read_text().strip() if path.exists() else ""
        token = db.meta.token or found or secrets.token_urlsafe(32)
        if store.is_shared and not db.meta.token:
            db.meta.token = token
            db.save(db.meta)
        if token != found:
            with tempfile.NamedTemporaryFile("w", dir=folder, prefix="token.", delete=False) as file:
                file.write(token + "\n")
            os.replace(file.name, path)
        path.chmod(0o600)
    return token


def make_private(folder: Path) -> Path:
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder, prefix="minutely.").close()
        owner = folder.stat().st_uid
        # A folder that serves other ends too, such as /var/lib, is not ours to close.
        is_ours = all(name.startswith(("minutely.", "token", "lost+found")) for name in os.listdir(folder))
        if owner == os.geteuid() and is_ours and not folder.stat().st_mode & stat.S_ISVTX:
            folder.chmod(0o700)
        owners = {owner}
        for path in (*folder.glob(f"{DATABASE_FILE}*"), *folder.glob("token")):
            with suppress(FileNotFoundError):  # SQLite's side files come and go.
                owners.add(path.lstat().st_uid)
    except OSError as error:
        raise Refusal(f"cannot write to the data folder {folder}: {error.strerror}; set --data") from None
    if owners - {os.geteuid(), 0} or folder.stat().st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise Refusal(f"another user can change the data folder {folder}; set --data to a new folder of your own")
    return folder

"""SQLite, the default database."""

import os
import shutil
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from minutely.errors import Outage
from minutely.store import schema
from minutely.store.database import LOCK_WAIT_SECONDS, Store
from minutely.store.folder import DATABASE_FILE, try_lock
from minutely.store.session import Session, as_json

SPARE_BYTES = 16 << 20  # For SQLite's log, and for the rows that no limit covers.
PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST"


class SqliteConnection(sqlite3.Connection):
    def begin(self) -> tuple[int, str]:
        self.execute("BEGIN IMMEDIATE")
        found, document = self.execute("SELECT format, doc FROM meta").fetchone()
        return found, document

    def begin_setup(self) -> bool:
        self.execute("BEGIN IMMEDIATE")
        return not self.query("SELECT 1 FROM sqlite_master WHERE name = 'meta'", [])

    def query(self, sql: str, values: Sequence[Any]) -> list[Any]:
        if " IN ?" in sql:
            sql = sql.replace(" IN ?", " IN (SELECT value FROM json_each(?))")
            values = [as_json(value) if isinstance(value, list) else value for value in values]
        return self.execute(sql, values).fetchall()

    def change(self, sql: str, values: Sequence[Any]) -> None:
        self.query(sql, values)

    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None:
        marks = ",".join("?" * len(columns))
        self.executemany(
            f"INSERT INTO {table} ({','.join(columns)}) VALUES ({marks}) {clause}", rows
        )


class SqliteStore(Store):
    is_shared = False
    id_column = "INTEGER PRIMARY KEY"
    seconds_per_row = 50e-6
    errors = (sqlite3.DatabaseError, msgspec.DecodeError)

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.path = folder / DATABASE_FILE
        self.connect = self._connect

    def _connect(self) -> SqliteConnection:
        if (
            not self.path.exists()
        ):  # It holds secrets, and SQLite gives its side files the same mode.
            os.close(os.open(self.path, os.O_CREAT, 0o600))
        connection = sqlite3.connect(
            self.path,
            timeout=LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=SqliteConnection,
        )
        connection.executescript(PRAGMAS)
        return connection

    def prepare(self) -> None:
        def is_in_use(db: Session) -> bool:
            if (seat := try_lock(self.path.with_suffix(".lock"))) is not None:
                os.close(seat)
            return seat is None

        self.path.with_suffix(".spare").unlink(missing_ok=True)
        schema.prepare(self, is_in_use)

    def explain(self, error: Exception) -> str:
        if isinstance(error, sqlite3.DatabaseError) and type(error) is not sqlite3.DatabaseError:
            return super().explain(error)
        self.corruption = (
            f"the database {self.path.name} is damaged ({error}); restore it from a backup"
        )
        return self.corruption

    def missing_bytes(self, db: Session) -> int:
        disk = shutil.disk_usage(self.path.parent)
        missing = min(SPARE_BYTES, disk.total // 3) - disk.free
        return (
            int(missing - db.value("PRAGMA freelist_count") * db.value("PRAGMA page_size"))
            if missing > 0
            else 0
        )

    def finish(self) -> None:
        """Move SQLite's log into the file, so that a copy of that file alone is whole."""
        with suppress(Outage), self.read() as db:
            db.query("PRAGMA wal_checkpoint(TRUNCATE)")
        self.close()
        with suppress(
            OSError
        ):  # Room for the log at the next start, also if the disk has filled up by then.
            self.path.with_suffix(".spare").touch(0o600)
            self.path.with_suffix(".spare").write_bytes(bytes(1 << 20))

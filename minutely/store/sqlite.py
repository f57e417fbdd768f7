"""SQLite, the default database."""

import os
import shutil
import sqlite3
import threading
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec

from minutely.errors import Refusal
from minutely.store import folder, schema
from minutely.store.database import LOCK_WAIT_SECONDS, Store
from minutely.store.session import Session, as_json

OLDEST_VERSION = (3, 30)
MAX_PATH_BYTES = 504  # SQLite allows 512, of which it needs 8 for the ending "-journal".
RESERVE_BYTES = 16 << 20  # Kept free for SQLite's log, and for the rows that no limit covers.
MIN_OUTPUT_BYTES = 1 << 20  # So much output stays on any disk, since it may say what filled it.
SPARE_FILE_BYTES = 1 << 20
PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = FAST"
SIDE_FILES = ("-wal", "-shm")  # The write-ahead log, which has the latest commits, and its index.
CODES_OF_BUGS = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT, sqlite3.SQLITE_MISMATCH)
CODES_OF_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)

FileId = tuple[int, int]  # A device and an inode. A file that is replaced gets another.


class SqliteConnection(sqlite3.Connection):
    """See `Connection` in session.py for what each method promises."""

    def begin(self) -> tuple[int, str]:
        self.execute("BEGIN IMMEDIATE")
        stored_format, document = self.execute("SELECT format, doc FROM meta").fetchone()
        return stored_format, document

    def begin_setup(self) -> bool:
        self.execute("BEGIN IMMEDIATE")
        return not self.query("SELECT 1 FROM sqlite_master WHERE name = 'meta'", [])

    def query(self, sql: str, values: Sequence[Any]) -> list[Any]:
        if " IN ?" in sql:  # SQLite has no arrays, so a list travels as JSON.
            sql = sql.replace(" IN ?", " IN (SELECT value FROM json_each(?))")
            values = [as_json(value) if isinstance(value, list) else value for value in values]
        return self.execute(sql, values).fetchall()

    def change(self, sql: str, values: Sequence[Any]) -> None:
        self.query(sql, values)

    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None:
        names = ",".join(columns)
        placeholders = ",".join("?" * len(columns))
        self.executemany(f"INSERT INTO {table} ({names}) VALUES ({placeholders}) {clause}", rows)


class SqliteStore(Store):
    """One file, and its two side files.

    SQLite goes on committing to a file that has been deleted. So the store notes which files it
    opened, and each write checks that their paths still lead to them. One connection, the anchor,
    stays open and unused, since SQLite itself deletes the side files when the last one closes.
    """

    is_shared = False
    id_column = "INTEGER PRIMARY KEY"
    seconds_per_row = 50e-6
    errors = (sqlite3.DatabaseError, msgspec.DecodeError)

    def __init__(self, data: Path) -> None:
        super().__init__()
        self.path = data.absolute() / folder.DATABASE_FILE
        self._spare = self.path.with_suffix(".spare")
        self._main_file: dict[str, FileId | None] = {}  # As it was when it was first opened.
        self._side_files: dict[str, FileId | None] = {}  # As the anchor has them.
        self._anchor: SqliteConnection | None = None
        self._anchor_lock = threading.Lock()

    def prepare(self) -> None:
        _check_library()
        _check_path(self.path)
        self._spare.unlink(missing_ok=True)
        if not self.path.exists():
            self.path.touch(0o600)  # It holds secrets. SQLite gives the side files the same mode.
        schema.prepare(self, self._is_in_use)
        self.note_installation()

    def connect(self) -> SqliteConnection:
        self.check()
        with self._anchor_lock:
            if self._anchor is None:
                self._open_anchor()
        return self._open()

    def lost_files(self) -> str | None:
        for path, file_id in (self._main_file | self._side_files).items():
            if _file_id(path) != file_id:
                # The log may be the file that is gone, or it may now lie beside another database.
                self._empty_log(wait_seconds=0)
                return (
                    f"the database file {path} was deleted or replaced; "
                    "put it back, or restart the daemon"
                )
        return None

    def explain(self, error: Exception) -> str | None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF  # The higher bits give details.
        if code in CODES_OF_BUGS or isinstance(error, sqlite3.ProgrammingError):
            return None
        if code in CODES_OF_DAMAGE or isinstance(error, msgspec.DecodeError):
            self.corruption = (
                f"the database {self.path.name} is damaged ({error}); restore it from a backup"
            )
            return self.corruption
        return super().explain(error)

    def missing_bytes(self, db: Session) -> int:
        """Output gives way to a reserve, but some of it always stays."""
        try:
            disk = shutil.disk_usage(self.path.parent)
        except OSError:  # The folder is gone, which `lost_files` reports.
            return 0
        reserve = min(RESERVE_BYTES, disk.total // 3)
        if disk.free >= reserve:
            return 0
        room = disk.free + db.value("PRAGMA freelist_count") * db.value("PRAGMA page_size")
        if room >= reserve:
            return 0
        variables = db.value("SELECT COALESCE(SUM(stored_bytes), 0) FROM variables")
        output = db.meta.counters.get("bytes", 0) - variables
        output_to_keep = max(room // 4, MIN_OUTPUT_BYTES)
        return int(max(min(reserve - room, output - output_to_keep), 0))

    def finish(self) -> None:
        """Leave one file that is whole without the log, so that it can simply be copied."""
        self._empty_log(LOCK_WAIT_SECONDS)
        is_in_place = not self.lost_files()
        self.close()
        if is_in_place:
            # The next start deletes this, and so has room for the log even on a full disk.
            with suppress(OSError):
                self._spare.touch(0o600)
                self._spare.write_bytes(bytes(SPARE_FILE_BYTES))

    def close(self) -> None:
        super().close()
        with self._anchor_lock:
            self._side_files = {}
            if self._anchor:
                self._anchor.close()
                self._anchor = None

    def _open(self) -> SqliteConnection:
        connection = sqlite3.connect(
            f"{self.path.as_uri()}?mode=rw",  # In this mode, SQLite never creates the file.
            uri=True,
            timeout=LOCK_WAIT_SECONDS,
            isolation_level=None,
            check_same_thread=False,
            factory=SqliteConnection,
        )
        connection.executescript(PRAGMAS)
        return connection

    def _open_anchor(self) -> None:
        anchor = self._open()
        anchor.query("PRAGMA schema_version", [])  # The first read opens the side files.
        if not self._main_file:
            self._main_file = {str(self.path): _file_id(str(self.path))}
        side_paths = [f"{self.path.resolve()}{ending}" for ending in SIDE_FILES]
        self._side_files = {path: _file_id(path) for path in side_paths}
        self._anchor = anchor

    def _empty_log(self, wait_seconds: int) -> None:
        """Move the commits that are only in the write-ahead log into the main file."""
        with self._anchor_lock, suppress(sqlite3.Error):
            if self._anchor:
                self._anchor.query(f"PRAGMA busy_timeout = {wait_seconds * 1000}", [])
                self._anchor.query("PRAGMA wal_checkpoint(TRUNCATE)", [])

    def _is_in_use(self, db: Session) -> bool:
        return folder.is_locked(self.path.with_name(folder.LOCK_FILE))


def _file_id(path: str) -> FileId | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def _check_library() -> None:
    advice = "use a Python with a newer SQLite, or PostgreSQL with --database"
    if sqlite3.sqlite_version_info < OLDEST_VERSION:
        found = ".".join(map(str, sqlite3.sqlite_version_info))
        raise Refusal(f"this Python has SQLite {found}, and minutely needs 3.30 or later; {advice}")
    try:
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.execute("SELECT * FROM json_each('[]')")
    except sqlite3.OperationalError:  # Before 3.38, a build could leave these functions out.
        raise Refusal(f"this Python's SQLite has no JSON functions; {advice}") from None


def _check_path(path: Path) -> None:
    length = len(os.fsencode(path.resolve()))
    if length > MAX_PATH_BYTES:
        raise Refusal(
            f"the path of the database is {length} bytes long, and SQLite allows {MAX_PATH_BYTES}; "
            "set --data to a shorter one"
        )

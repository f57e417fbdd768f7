"""The database, which is the truth. Every write holds one lock, so each sees the whole state."""

import os
import sqlite3
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from minutely.errors import Refusal
from minutely.rows import FORMAT, SCHEMA, Job, Meta, Row, Run

R = TypeVar("R", bound=Row)
LOCK_WAIT_SECONDS = 20


class Store:
    """SQLite. postgres.py overrides the few methods in which PostgreSQL differs."""

    is_shared = False
    id_column = "INTEGER PRIMARY KEY"
    outages: tuple[type[Exception], ...] = (sqlite3.OperationalError,)

    def __init__(self, path: Path, clock: Callable[[], float] = time.time) -> None:
        self.path = path
        self.clock = clock
        self._idle: list[Any] = []
        self._writer = threading.Lock()  # SQLite's own wait for a lock sleeps in long steps.

    def prepare(self) -> None:
        """Create the tables if there are none, and check the format of those there are."""
        with self.read() as db:
            if self.begin_setup(db.connection):
                for statement in SCHEMA.format(id=self.id_column).split(";"):
                    db.query(statement)
                db.save(Meta(1, FORMAT))
            found = db.value("SELECT format FROM meta")
            db.query("COMMIT")
        if found != FORMAT:
            raise Refusal(f"the database has format {found}, and this version reads {FORMAT}; upgrade minutely")

    @contextmanager
    def read(self) -> Iterator["Session"]:
        connection = None
        try:
            with suppress(IndexError):
                connection = self._idle.pop()
            connection = connection or self.connect()
            yield Session(self, connection)
        except self.outages as error:
            self.close()  # The idle connections are likely to be broken too.
            cause = str(error).partition("\n")[0]
            raise Refusal(f"the database is unavailable: {cause}", "unavailable") from None
        finally:
            if connection:
                try:
                    connection.rollback()
                    self._idle.append(connection)
                except self.outages:
                    connection.close()

    @contextmanager
    def write(self) -> Iterator["Session"]:
        """All or nothing, and on disk when the block ends."""
        if not self._writer.acquire(timeout=LOCK_WAIT_SECONDS):
            raise Refusal("the database is unavailable: an earlier write has not ended", "unavailable")
        try:
            with self.read() as db:
                db.now = self.begin(db.connection)
                db.now_monotonic = time.monotonic()
                yield db
                db.query("COMMIT")
        finally:
            self._writer.release()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def connect(self) -> Any:
        if not self.path.exists():  # It holds secrets, and SQLite gives its side files the same mode.
            os.close(os.open(self.path, os.O_CREAT, 0o600))
        connection = sqlite3.connect(
            self.path, timeout=LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        return connection

    def begin(self, connection: Any) -> float:
        """Take the write lock, and tell the time."""
        connection.execute("BEGIN IMMEDIATE")
        return self.clock()

    def read_clock(self, connection: Any) -> float:
        return self.clock()

    def begin_setup(self, connection: Any) -> bool:
        """Keep other daemons out, and tell whether the database is empty."""
        connection.execute("BEGIN IMMEDIATE")
        return not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'meta'").fetchall()

    def execute(self, connection: Any, sql: str, values: Sequence[Any]) -> list[Any]:
        """In `sql`, ? is a value and `IN ?` takes a list."""
        if " IN ?" in sql:
            sql = sql.replace(" IN ?", " IN (SELECT value FROM json_each(?))")
            values = [_json(value) if isinstance(value, list) else value for value in values]
        rows: list[Any] = connection.execute(sql, values).fetchall()
        return rows

    def insert(self, connection: Any, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None:
        marks = ",".join("?" * len(columns))
        connection.executemany(f"INSERT INTO {table} ({','.join(columns)}) VALUES ({marks}) {clause}", rows)


class Session:
    """One use of the database. A row is loaded once; saved rows are written in batches, before the next query."""

    def __init__(self, store: Store, connection: Any) -> None:
        self.store = store
        self.connection = connection
        self.now = store.clock()
        self.now_monotonic = time.monotonic()
        # What happened in this session, until firing.settle has drawn the consequences.
        self.ended: list[Run] = []
        self.news: list[tuple[str, Run]] = []
        self.tallies: dict[tuple[int, str, str], float] = defaultdict(float)
        self._loaded: dict[type[Row], dict[Any, Any]] = defaultdict(dict)
        self._absent: set[tuple[type[Row], Any]] = set()
        self._unwritten: dict[type[Row], dict[Any, Row]] = defaultdict(dict)

    def query(self, sql: str, *values: Any) -> list[Any]:
        self.flush()
        return self.store.execute(self.connection, sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def find(self, kind: type[R], clause: str = "", *values: Any) -> list[R]:
        self.flush()
        return self._select(kind, clause, values)

    def search(self, kind: type[R], filters: Mapping[str, Any], order: str, limit: int, offset: int = 0) -> list[R]:
        """Each filter is a condition and its value; those whose value is None are left out."""
        used = {condition: value for condition, value in filters.items() if value is not None}
        clause = f"WHERE {' AND '.join(used) or 'TRUE'} ORDER BY {order} LIMIT ? OFFSET ?"
        return self.find(kind, clause, *used.values(), limit, offset)

    def get(self, kind: type[R], id: Any) -> R | None:
        if (
            id not in self._loaded[kind]
            and (kind, id) not in self._absent
            and not self._select(kind, "WHERE id = ?", [id])
        ):
            self._absent.add((kind, id))
        return self._loaded[kind].get(id)

    def get_many(self, kind: type[R], ids: Iterable[Any]) -> dict[Any, R]:
        ids, loaded = list(ids), self._loaded[kind]
        if missing := [id for id in ids if id not in loaded]:
            self._select(kind, "WHERE id IN ?", [missing])
            self._absent.update((kind, id) for id in missing if id not in loaded)
        return {id: loaded[id] for id in ids if id in loaded}

    def loaded(self, kind: type[R]) -> list[R]:
        return list(self._loaded[kind].values())

    def job_of(self, run: Run) -> Job:
        job = self._loaded[Job].get(run.job) or self.get(Job, run.job)
        assert job, "a job's row outlives its runs"
        return job

    def save(self, row: Row) -> None:
        self._loaded[type(row)][row.id] = self._unwritten[type(row)][row.id] = row

    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str = "") -> None:
        if rows:
            self.store.insert(self.connection, table, columns, rows, clause)

    @property
    def meta(self) -> Meta:
        meta = self.get(Meta, 1)
        assert meta
        return meta

    def next_number(self, counter: str) -> int:
        meta = self.meta
        number = meta.counters[counter] = meta.counters.get(counter, 0) + 1
        self.save(meta)
        return number

    def time_at(self, monotonic: float) -> float:
        """The database's time at a moment that this process measured."""
        return round(self.now + monotonic - self.now_monotonic, 6)

    def _select(self, kind: type[R], clause: str, values: Sequence[Any]) -> list[R]:
        rows = self.store.execute(self.connection, f"SELECT id, doc FROM {kind.table} {clause}", values)
        loaded, decode = self._loaded[kind], _decoder(kind).decode
        return [loaded.get(id) or loaded.setdefault(id, decode(doc)) for id, doc in rows]

    def flush(self) -> None:
        while self._unwritten:
            kind, rows = self._unwritten.popitem()
            columns, read_columns, clause = _upsert(kind)
            self.insert(kind.table, columns, [(_json(row), *read_columns(row)) for row in rows.values()], clause)
        if self.tallies:
            counts = [(*key, count) for key, count in self.tallies.items()]
            self.tallies.clear()
            clause = "ON CONFLICT (slot, kind, label) DO UPDATE SET count = tallies.count + excluded.count"
            self.insert("tallies", ("slot", "kind", "label", "count"), counts, clause)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@cache
def _decoder(kind: type[Row]) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)


@cache
def _upsert(kind: type[Row]) -> tuple[Sequence[str], Callable[[Row], tuple[Any, ...]], str]:
    names = ("id", *kind.fixed_columns, *kind.columns)
    updates = ",".join(f"{name} = excluded.{name}" for name in ("doc", *kind.columns))
    read_columns = attrgetter(*names) if len(names) > 1 else lambda row: (row.id,)
    return ("doc", *names), read_columns, f"ON CONFLICT (id) DO UPDATE SET {updates}"

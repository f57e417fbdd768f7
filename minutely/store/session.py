"""One use of the database: rows in, rows out, and the events of what happened to them."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import msgspec

from minutely.errors import Outage
from minutely.store import events
from minutely.store.events import Event, Item
from minutely.store.rows import FORMAT, Job, Meta, Row, Run

if TYPE_CHECKING:
    from minutely.store.database import Receiver, Store

R = TypeVar("R", bound=Row)
CLOCK_STEP_SECONDS = 2
META_ID = 1


class Connection(Protocol):
    """What a session needs of SQLite or of PostgreSQL.

    In SQL, `?` stands for a value and `IN ?` takes a list. Some queries write `state || ''` or
    `id + 0`. That keeps the database from using that column's index, so it takes a better one.
    """

    def begin(self) -> tuple[int, str]:
        """Take the write lock, and return the format and the document of the meta row."""

    def begin_setup(self) -> bool:
        """Keep other daemons out, and tell whether the tables have yet to be made."""

    def query(self, sql: str, values: Sequence[Any]) -> list[Any]:
        """Run a statement now, and return its rows."""

    def change(self, sql: str, values: Sequence[Any]) -> None:
        """Run a statement that returns nothing. It may wait, and travel with the next query."""

    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None:
        """Insert many rows as one change. The clause says what to do on a conflict."""

    def rollback(self) -> None: ...

    def close(self) -> None: ...


class Session:
    """Loads and saves rows. It loads each row once, so all code sees the same object.

    Saved rows are written in batches, before the next query.
    """

    def __init__(self, store: "Store", connection: Connection) -> None:
        self.store = store
        self.connection = connection
        self.now = store.clock()
        self.now_monotonic = time.monotonic()
        self.is_changed = False
        self.source: str | None = None  # This is set while the jobs of a file are being applied.
        self.before_commit: list[Callable[[], object]] = []
        self.after_commit: list[Callable[[], object]] = []
        # The scheduler sets this after a bug, so that the job which caused it fails alone.
        self.on_receiver_error: Callable[[Exception], None] | None = None
        self._emitted: dict[Event[Any], list[Any]] = defaultdict(list)
        # The rows by type and id. A row that was looked for and not found is None.
        self._loaded: dict[type[Row], dict[Any, Any]] = defaultdict(dict)
        self._unwritten: dict[type[Row], dict[Any, Row]] = defaultdict(dict)
        # The version that the database has of each of those rows, by type and id.
        self._versions: dict[type[Row], dict[Any, object]] = defaultdict(dict)

    def begin(self) -> None:
        """Take the write lock. `now` is then the time of the whole transaction."""
        stored_format, document = self.connection.begin()
        check_format(stored_format)
        meta = _decoder(Meta).decode(document)
        if meta.uid != self.store.uid:
            raise Outage("the database now holds another installation; restart the daemon")
        self._loaded[Meta][META_ID] = meta
        self.now = round(self.store.clock(), 6)
        self.now_monotonic = time.monotonic()
        if self.now < meta.time - CLOCK_STEP_SECONDS:
            self.emit(events.CLOCK_SET_BACK, meta.time - self.now)
            self.dispatch_events()
            self.is_changed = True

    def commit(self) -> None:
        self.dispatch_events()
        # After a failed write, only one that really writes can show that the trouble is over.
        if self.is_changed or self._unwritten or self.store.write_error:
            self.meta.time = self.now
            self.next_number("write")
            self.save(self.meta)
        for step in self.before_commit:
            self.query("SELECT 1")  # This sends the changes that are still waiting.
            step()
        self.query("COMMIT")
        self.store.check()  # A commit to a file that was deleted meanwhile counts for nothing.
        for step in self.after_commit:
            step()

    def emit(self, event: Event[Item], item: Item) -> None:
        """Note an event. Its receivers get it at the next dispatch, or else at the commit."""
        self._emitted[event].append(item)

    def dispatch_events(self) -> None:
        """Pass the events to their receivers, in batches, and then the events that those emit."""
        while self._emitted:
            event = next(iter(self._emitted))
            items = self._emitted.pop(event)
            for receiver in self.store.receivers[event]:
                if self.on_receiver_error:
                    self._dispatch_one_by_one(receiver, items, self.on_receiver_error)
                else:
                    receiver(self, items)

    @property
    def meta(self) -> Meta:
        meta: Meta = self._loaded[Meta].get(META_ID) or self.get_many(Meta, [META_ID])[META_ID]
        return meta

    def next_number(self, counter: str, step: int = 1) -> int:
        """Move a counter of the meta row on, and return its new value."""
        counters = self.meta.counters
        counters[counter] = counters.get(counter, 0) + step
        self.is_changed = True
        return counters[counter]

    def query(self, sql: str, *values: Any) -> list[Any]:
        self.flush()
        return self.connection.query(sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        """The first column of the first row, or None if there is no row."""
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def find(self, kind: type[R], clause: str = "", *values: Any) -> list[R]:
        """The rows that a clause such as `WHERE job = ? ORDER BY id` selects."""
        self.flush()
        return self._select(kind, clause, values)

    def find_any(self, kind: type[R], conditions: Sequence[str], *values: Any) -> list[R]:
        """The rows that meet any of these conditions, in the order of their ids.

        Each condition is a search of its own, so that it can use its own index.
        """
        searches = f" UNION ALL SELECT id, doc FROM {kind.table} WHERE ".join(conditions)
        rows = {row.id: row for row in self.find(kind, f"WHERE {searches}", *values)}
        return [rows[id] for id in sorted(rows)]

    def find_each(self, kind: type[R], clause: str, cases: Sequence[Sequence[Any]]) -> list[R]:
        """Make up to 500 searches that differ only in their values, in one round trip."""
        if not cases:
            return []
        one_search = f"SELECT id FROM (SELECT id FROM {kind.table} {clause}) AS part"
        all_searches = " UNION ALL ".join([one_search] * len(cases))
        values = [value for case in cases for value in case]
        return self.find(kind, f"WHERE id IN ({all_searches})", *values)

    def search(
        self,
        kind: type[R],
        filters: Mapping[str, Any],
        order: str,
        limit: int,
        offset: int = 0,
        among: str = "TRUE",
    ) -> list[R]:
        """One page of rows. Each filter is a condition and its value; a value of None skips it."""
        used = {condition: value for condition, value in filters.items() if value is not None}
        conditions = " AND ".join([among, *used])
        clause = f"WHERE {conditions} ORDER BY {order} LIMIT ? OFFSET ?"
        return self.find(kind, clause, *used.values(), limit, offset)

    def get(self, kind: type[R], id: Any) -> R | None:
        return self._loaded[kind].get(id) or self.get_many(kind, [id]).get(id)

    def get_many(self, kind: type[R], ids: Iterable[Any]) -> dict[Any, R]:
        """The rows that exist, by id. One query loads all those that are not loaded yet."""
        wanted = list(ids)
        loaded = self._loaded[kind]
        missing = {id: None for id in wanted if id not in loaded and id is not None}
        if missing:
            loaded.update(missing)
            self._select(kind, "WHERE id IN ?", [list(missing)])
        return {id: loaded[id] for id in wanted if loaded.get(id)}

    def loaded(self, kind: type[R]) -> list[R]:
        """The rows of this type that the session has loaded or saved so far."""
        return [row for row in self._loaded[kind].values() if row]

    def job_of(self, run: Run) -> Job:
        """There always is one, since a job's row outlives its runs."""
        job: Job = self._loaded[Job].get(run.job) or self.get_many(Job, [run.job])[run.job]
        return job

    def save(self, row: Row) -> None:
        """Have this new or changed row written."""
        self._loaded[type(row)][row.id] = row
        self._unwritten[type(row)][row.id] = row

    def change(self, sql: str, *values: Any) -> None:
        self.flush()
        self.is_changed = True
        self.connection.change(sql, values)

    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str = "") -> None:
        if rows:
            self.is_changed = True
            self.connection.insert(table, columns, rows, clause)

    def flush(self) -> None:
        """Write the rows that were saved, with at most two statements for each table."""
        while self._unwritten:
            kind, rows = self._unwritten.popitem()
            versions = self._versions[kind]
            same_version = []
            new_version = []
            for id, row in rows.items():
                version = row.version
                if id in versions and versions[id] == version:
                    same_version.append(row)
                else:
                    new_version.append(row)
                    versions[id] = version
            self._write(_upsert(kind, kind.columns), same_version)
            self._write(_upsert(kind, kind.columns + kind.steady_columns), new_version)

    def _write(self, upsert: "Upsert", rows: list[Row]) -> None:
        values = [(as_json(row), *upsert.read_columns(row)) for row in rows]
        self.insert(upsert.table, upsert.columns, values, upsert.clause)

    def _dispatch_one_by_one(
        self, receiver: "Receiver", items: list[Any], on_error: Callable[[Exception], None]
    ) -> None:
        for item in items:
            try:
                receiver(self, [item])
            except Exception as error:
                if isinstance(error, (Outage, *self.store.errors)):
                    raise  # The transaction cannot go on.
                on_error(error)

    def _select(self, kind: type[R], clause: str, values: Sequence[Any]) -> list[R]:
        loaded = self._loaded[kind]
        versions = self._versions[kind]
        decode = _decoder(kind).decode
        found = self.connection.query(f"SELECT id, doc FROM {kind.table} {clause}", values)
        for id, document in found:
            if not loaded.get(id):
                loaded[id] = decode(document)
                versions[id] = loaded[id].version
        return [loaded[id] for id, _ in found]


class Upsert(NamedTuple):
    """How to insert a row of one type, or to update the row that has its id."""

    table: str
    columns: Sequence[str]  # The first is the document.
    read_columns: Callable[[Row], tuple[Any, ...]]  # Gives the values of the others.
    clause: str


def check_format(found: int) -> None:
    if found > FORMAT:
        raise Outage(
            f"the database has format {found}, and this version reads {FORMAT}; upgrade minutely",
            "outdated",
        )


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@cache
def _decoder(kind: type[Row]) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)


@cache
def _upsert(kind: type[Row], columns: tuple[str, ...]) -> Upsert:
    updates = ",".join(f"{name} = excluded.{name}" for name in ("doc", *columns))
    # With only one name, attrgetter would give a bare value and no tuple.
    read_columns = attrgetter("id", *columns) if columns else lambda row: (row.id,)
    return Upsert(
        kind.table,
        ("doc", "id", *columns),
        read_columns,
        f"ON CONFLICT (id) DO UPDATE SET {updates}",
    )

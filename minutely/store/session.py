"""One use of the database: rows in, rows out, and the news of what happened to them."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from operator import attrgetter
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

import msgspec

from minutely.errors import Outage
from minutely.store import events
from minutely.store.events import Event, Item
from minutely.store.rows import FORMAT, Job, Meta, Row, Run

if TYPE_CHECKING:
    from minutely.store.database import Store

R = TypeVar("R", bound=Row)
CLOCK_STEP_SECONDS = 2


class Connection(Protocol):
    """In SQL, ? is a value and `IN ?` takes a list. A change may wait, and travel with the next query.

    Some queries write `state || ''` or `id + 0`. That keeps the database from that column's index, for a better one.
    """

    def begin(self) -> tuple[int, str]:
        """Take the write lock, and return the format and the document of the meta row."""

    def begin_setup(self) -> bool:
        """Keep other daemons out, and tell whether the database is empty."""

    def query(self, sql: str, values: Sequence[Any]) -> list[Any]: ...
    def change(self, sql: str, values: Sequence[Any]) -> None: ...
    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None: ...
    def rollback(self) -> None: ...
    def close(self) -> None: ...


class Session:
    """A row is loaded once. Saved rows are written in batches, before the next query."""

    def __init__(self, store: "Store", connection: Connection) -> None:
        self.store = store
        self.connection = connection
        self.now = store.clock()
        self.now_monotonic = time.monotonic()
        self.is_changed = False
        self.before_commit: list[Callable[[], object]] = []
        self.after_commit: list[Callable[[], object]] = []
        self._emitted: dict[Event[Any], list[Any]] = defaultdict(list)
        self._loaded: dict[type[Row], dict[Any, Any]] = defaultdict(
            dict
        )  # None for a row that is not there.
        self._unwritten: dict[type[Row], dict[Any, Row]] = defaultdict(dict)

    def begin(self) -> None:
        found, document = self.connection.begin()
        check_format(found)
        meta = self._loaded[Meta][1] = _decoder(Meta).decode(document)
        self.now, self.now_monotonic = round(self.store.clock(), 6), time.monotonic()
        if self.now < meta.time - CLOCK_STEP_SECONDS:
            self.emit(events.CLOCK_SET_BACK, meta.time - self.now)
            self.dispatch_events()
            self.is_changed = True

    def commit(self) -> None:
        self.dispatch_events()
        if self.is_changed or self._unwritten or self.store.write_error:
            self.meta.time = self.now
            self.next_number("write")
            self.save(self.meta)
        for step in self.before_commit:
            self.query("SELECT 1")  # All the writing is done first.
            step()
        self.query("COMMIT")
        for step in self.after_commit:
            step()

    def emit(self, event: Event[Item], item: Item) -> None:
        """Note an event. Its receivers get it at the next dispatch, at the latest before the commit."""
        self._emitted[event].append(item)

    def dispatch_events(self) -> None:
        """Pass the events to their receivers, in batches, and then the events that those emit."""
        while self._emitted:
            event = next(iter(self._emitted))
            items = self._emitted.pop(event)
            for receiver in self.store.receivers[event]:
                receiver(self, items)

    @property
    def meta(self) -> Meta:
        meta: Meta = self._loaded[Meta].get(1) or self.get_many(Meta, [1])[1]
        return meta

    def next_number(self, counter: str, step: int = 1) -> int:
        counters, self.is_changed = self.meta.counters, True
        counters[counter] = counters.get(counter, 0) + step
        return counters[counter]

    def query(self, sql: str, *values: Any) -> list[Any]:
        self.flush()
        return self.connection.query(sql, values)

    def value(self, sql: str, *values: Any) -> Any:
        rows = self.query(sql, *values)
        return rows[0][0] if rows else None

    def find(self, kind: type[R], clause: str = "", *values: Any) -> list[R]:
        self.flush()
        return self._select(kind, clause, values)

    def find_each(self, kind: type[R], clause: str, cases: Sequence[Sequence[Any]]) -> list[R]:
        """Up to 500 searches that differ only in their values, in one round trip."""
        parts = [f"SELECT id FROM (SELECT id FROM {kind.table} {clause}) AS part"] * len(cases)
        values = [value for case in cases for value in case]
        return (
            self.find(kind, f"WHERE id IN ({' UNION ALL '.join(parts)})", *values) if cases else []
        )

    def search(
        self,
        kind: type[R],
        filters: Mapping[str, Any],
        order: str,
        limit: int,
        offset: int = 0,
        among: str = "TRUE",
    ) -> list[R]:
        """Each filter is a condition and its value; those whose value is None are left out."""
        used = {condition: value for condition, value in filters.items() if value is not None}
        clause = f"WHERE {' AND '.join([among, *used])} ORDER BY {order} LIMIT ? OFFSET ?"
        return self.find(kind, clause, *used.values(), limit, offset)

    def get(self, kind: type[R], id: Any) -> R | None:
        return self._loaded[kind].get(id) or self.get_many(kind, [id]).get(id)

    def get_many(self, kind: type[R], ids: Iterable[Any]) -> dict[Any, R]:
        ids, loaded = list(ids), self._loaded[kind]
        if missing := {id: None for id in ids if id not in loaded and id is not None}:
            loaded.update(missing)
            self._select(kind, "WHERE id IN ?", [list(missing)])
        return {id: loaded[id] for id in ids if loaded.get(id)}

    def loaded(self, kind: type[R]) -> list[R]:
        return [row for row in self._loaded[kind].values() if row]

    def job_of(self, run: Run) -> Job:
        """A job's row outlives its runs."""
        job: Job = self._loaded[Job].get(run.job) or self.get_many(Job, [run.job])[run.job]
        return job

    def save(self, row: Row) -> None:
        """Have this new or changed row written, with all its columns."""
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
        while self._unwritten:
            kind, rows = self._unwritten.popitem()
            columns, read_columns, clause = _upsert(kind)
            values = [(as_json(row), *read_columns(row)) for row in rows.values()]
            self.insert(kind.table, columns, values, clause)

    def _select(self, kind: type[R], clause: str, values: Sequence[Any]) -> list[R]:
        loaded, decode = self._loaded[kind], _decoder(kind).decode
        rows = self.connection.query(f"SELECT id, doc FROM {kind.table} {clause}", values)
        loaded.update({id: decode(document) for id, document in rows if not loaded.get(id)})
        return [loaded[id] for id, _ in rows]


def check_format(found: int) -> None:
    if found > FORMAT:
        message = (
            f"the database has format {found}, and this version reads {FORMAT}; upgrade minutely"
        )
        raise Outage(message, "outdated")


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@cache
def _decoder(kind: type[Row]) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind)


@cache
def _upsert(kind: type[Row]) -> tuple[Sequence[str], Callable[[Row], tuple[Any, ...]], str]:
    columns = (*kind.columns, *kind.constant_columns)
    updates = ",".join(f"{name} = excluded.{name}" for name in ("doc", *kind.columns))
    read_columns = attrgetter("id", *columns) if columns else lambda row: (row.id,)
    return ("doc", "id", *columns), read_columns, f"ON CONFLICT (id) DO UPDATE SET {updates}"

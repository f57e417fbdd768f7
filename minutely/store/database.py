"""Transactions. Every write holds one lock, so each sees the whole state."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from minutely.errors import Outage
from minutely.store.events import Event, Item
from minutely.store.rows import Run
from minutely.store.session import Connection, Session

LOCK_WAIT_SECONDS = 20
FEW_ROWS = 500


class Store:
    """sqlite.py and cluster/postgres.py fill in what differs between the two databases."""

    is_shared: bool
    id_column: str
    seconds_per_row: float  # About how long one that is changed holds the lock.
    errors: tuple[type[Exception], ...]
    connect: Callable[[], Connection]

    def __init__(self) -> None:
        self.clock: Callable[[], float] = time.time
        self.opened = 0.0  # When this daemon started.
        self.write_error: str | None = None  # Why the latest write failed.
        self.corruption: str | None = None
        self.receivers: dict[Event[Any], list[Callable[[Session, list[Any]], object]]] = (
            defaultdict(list)
        )
        # Workflows and placement are part of the engine. core/service.py explains these two.
        self.planner: Callable[[Session, list[Run]], None]
        self.placement: Callable[[Session], Any]
        self._idle: list[Connection] = []
        self._writer = threading.Lock()  # SQLite's own wait for a lock sleeps in long steps.

    def subscribe(
        self, event: Event[Item], receiver: Callable[[Session, list[Item]], object]
    ) -> None:
        self.receivers[event].append(receiver)

    @contextmanager
    def read(self) -> Iterator[Session]:
        connection = None
        try:
            with suppress(IndexError):
                connection = self._idle.pop()
            connection = connection or self.connect()
            yield Session(self, connection)
        except self.errors as error:
            self.close()  # The idle connections are likely to be broken too.
            raise Outage(self.explain(error)) from None
        finally:
            if connection:
                try:
                    connection.rollback()
                    self._idle.append(connection)
                except self.errors:
                    connection.close()

    @contextmanager
    def write(self) -> Iterator[Session]:
        """All or nothing, with all that the listeners make of it, and on disk when the block ends."""
        if not self._writer.acquire(timeout=LOCK_WAIT_SECONDS):
            raise Outage("the database is unavailable: an earlier write has not ended")
        try:
            with self.read() as db:
                db.begin()
                yield db
                db.commit()
            self.write_error = None
        except Outage as outage:
            self.write_error = str(outage)
            raise
        finally:
            self._writer.release()

    def wait_for_quiet(self, rows: int) -> None:
        """Before a long write: wait, though not for ever, until it fits before the next firing and no burst is on."""
        deadline, last_write = time.monotonic() + 2, None
        seconds = min(
            rows * self.seconds_per_row, 0.8
        )  # Jobs that are due each second leave no longer gap.
        while rows > FEW_ROWS and time.monotonic() < deadline:
            with self.read() as db:
                is_clear = not db.query(
                    "SELECT 1 FROM jobs WHERE next < ? ORDER BY next LIMIT 1", db.now + seconds
                )
                is_busy = bool(db.query("SELECT 1 FROM runs WHERE state = 'queued' LIMIT 1"))
                write = db.meta.counters.get("write")
            if is_clear and (not is_busy or write == last_write):
                return
            last_write = write
            time.sleep(0.1 if is_busy else 0.02)

    def prepare(self) -> None:
        """Create the tables, or bring them up to date."""
        raise NotImplementedError

    def explain(self, error: Exception) -> str:
        return "the database is unavailable: " + str(error).partition("\n")[0]

    def missing_bytes(self, db: Session) -> int:
        """How much must be deleted to keep the disk from filling up."""
        return 0

    def finish(self) -> None:
        """The daemon's last use."""
        self.close()

    def close(self) -> None:
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

"""Transactions. Every write holds one lock, so each sees the whole state."""

import threading
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from minutely.errors import Outage
from minutely.store.events import Event, Item
from minutely.store.rows import Run
from minutely.store.session import Connection, Session

LOCK_WAIT_SECONDS = 20
FEW_ROWS = 500  # A write of so many rows is too short to delay a firing.
QUIET_WAIT_SECONDS = 2
LONGEST_GAP_SECONDS = 0.8  # Jobs that are due each second leave no longer gap.

Receiver = Callable[[Session, list[Any]], object]


class Store(ABC):
    """The database. sqlite.py and postgres.py fill in what differs between the two."""

    is_shared: bool  # Whether daemons on other machines may use it too.
    id_column: str  # The SQL type of a numeric id.
    seconds_per_row: float  # About how long each changed row holds the write lock.
    errors: tuple[type[Exception], ...]  # The errors that may mean an outage.

    def __init__(self) -> None:
        self.clock: Callable[[], float] = time.time
        self.opened = 0.0  # When this daemon started.
        self.uid: str | None = None  # Of the installation that this daemon opened.
        self.write_error: str | None = None  # Why the latest write failed.
        self.corruption: str | None = None
        self.receivers: dict[Event[Any], list[Receiver]] = defaultdict(list)
        # Workflows and placement are part of the engine. core/service.py explains these three.
        self.wait_for_periods: Callable[[Session, Sequence[Run]], Sequence[Run]]
        self.planner: Callable[[Session, list[Run]], None]
        self.placement: Callable[[Session], Any]
        self._idle: list[Connection] = []
        # Threads queue here first, since SQLite's own wait for its lock sleeps in long steps.
        self._writer = threading.Lock()

    @abstractmethod
    def prepare(self) -> None:
        """Create the tables, or bring them up to date."""

    @abstractmethod
    def connect(self) -> Connection:
        """Open a new connection."""

    def note_installation(self) -> None:
        """Remember whose tables these are. A write is refused if it finds others in their place."""
        with self.read() as db:
            self.uid = db.meta.uid

    def subscribe(
        self, event: Event[Item], receiver: Callable[[Session, list[Item]], object]
    ) -> None:
        self.receivers[event].append(receiver)

    @contextmanager
    def read(self) -> Iterator[Session]:
        """A session without the write lock. A database that is away raises Outage."""
        connection = None
        try:
            connection = self._take_idle_connection() or self.connect()
            yield Session(self, connection)
        except self.errors as error:
            cause = self.explain(error)
            if cause is None:
                raise
            self._close_idle_connections()  # They are likely to be broken too.
            raise Outage(cause) from None
        finally:
            if connection:
                self._give_back(connection)

    @contextmanager
    def write(self) -> Iterator[Session]:
        """A transaction. When the block ends, all of it is on disk, or none of it if it raises."""
        if not self._writer.acquire(timeout=LOCK_WAIT_SECONDS):
            raise Outage("the database is unavailable: an earlier write has not ended")
        try:
            self.check()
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
        """Before a long write, wait for a moment at which it delays no job, but not for long.

        Such a moment has no firing just ahead, and no queue that is moving.
        """
        if rows <= FEW_ROWS:
            return
        gap_seconds = min(rows * self.seconds_per_row, LONGEST_GAP_SECONDS)
        deadline = time.monotonic() + QUIET_WAIT_SECONDS
        writes_before = None
        while time.monotonic() < deadline:
            with self.read() as db:
                is_firing_near = _has_firing_before(db, db.now + gap_seconds)
                has_queue = _has_queued_runs(db)
                writes = db.meta.counters.get("write")
            is_queue_moving = has_queue and writes != writes_before
            if not is_firing_near and not is_queue_moving:
                return
            writes_before = writes
            time.sleep(0.1 if has_queue else 0.02)

    def check(self) -> None:
        """Raise Outage if a commit would not last. It asks the database nothing."""
        cause = self.lost_files()
        if cause:
            raise Outage(cause)

    def lost_files(self) -> str | None:
        """A message if one of the database's files has gone from its place, or else None."""
        return None

    def explain(self, error: Exception) -> str | None:
        """The outage that one of `errors` stands for, in words. None if the error is a bug."""
        first_line = str(error).partition("\n")[0]
        return f"the database is unavailable: {first_line}"

    def missing_bytes(self, db: Session) -> int:
        """How much old output must be deleted to keep the disk from filling up."""
        return 0

    def finish(self) -> None:
        """The daemon's last use of the database."""
        self.close()

    def close(self) -> None:
        """Close the connections. The next session opens a new one."""
        self._close_idle_connections()

    def _take_idle_connection(self) -> Connection | None:
        with suppress(IndexError):  # Looking first would race with other threads.
            return self._idle.pop()
        return None

    def _give_back(self, connection: Connection) -> None:
        try:
            connection.rollback()
            self._idle.append(connection)
        except self.errors:
            connection.close()

    def _close_idle_connections(self) -> None:
        while connection := self._take_idle_connection():
            connection.close()


def _has_firing_before(db: Session, moment: float) -> bool:
    return bool(db.query("SELECT 1 FROM jobs WHERE next < ? ORDER BY next LIMIT 1", moment))


def _has_queued_runs(db: Session) -> bool:
    return bool(db.query("SELECT 1 FROM runs WHERE state = 'queued' LIMIT 1"))

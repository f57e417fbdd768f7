"""A head start for a burst, which is many jobs that are due together.

What is due is known ahead. So the tick begins a moment early, acts as if the due time had come, and
only its commit waits for that time. It holds the write lock meanwhile, so an edit comes either
before the whole firing or after it.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from minutely.core import queries
from minutely.errors import Outage
from minutely.store.database import Store
from minutely.store.session import Session

if TYPE_CHECKING:
    from minutely.core.next_work import NextWork

FEWEST_JOBS = 20
MOST_JOBS = 5000
LOOK_AHEAD_SECONDS = 1.5
# These estimate how long the tick takes. Each job may have a schedule of its own to work out.
SECONDS_PER_JOB = 40e-6
SECONDS_PER_SCHEDULE = 50e-6
MOST_SCHEDULES = 1000
SECONDS_TO_CLAIM = 0.01


def begins_at(db: Session, due: float) -> float:
    """When to begin on the jobs that are due then. Infinity if they get no head start."""
    if not 0 < due - db.now < LOOK_AHEAD_SECONDS:
        return math.inf
    if queries.is_any_due_job_running(db, due):
        return math.inf  # That command may yet end in time, and must not count as an overlap.
    count = queries.count_jobs_due_at(db, due, MOST_JOBS)
    if count < FEWEST_JOBS:
        return math.inf
    seconds = count * SECONDS_PER_JOB + min(count, MOST_SCHEDULES) * SECONDS_PER_SCHEDULE
    return due - seconds - SECONDS_TO_CLAIM


@contextmanager
def transaction(store: Store, work: "NextWork") -> Iterator[Session]:
    """A write transaction. Just before a burst, it acts as at the due time."""
    with store.write() as db:
        seconds_early = work.due - db.now
        if work.has_head_start and seconds_early > 0:
            db.now = work.due
            db.now_monotonic += seconds_early
            db.before_commit.append(lambda: _wait_until_due(db))
        yield db


def _wait_until_due(db: Session) -> None:
    time.sleep(max(db.now_monotonic - time.monotonic(), 0))
    if db.store.clock() < db.now - 0.01:
        raise Outage("the clock was set back just before a firing")

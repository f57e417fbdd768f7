"""What is due is known ahead. So for a burst the tick begins early, and only its commit waits for the second."""

import math
import time

from minutely.errors import Outage
from minutely.store.session import Session

FEWEST_JOBS, MOST_JOBS = 20, 5000
SECONDS_PER_JOB = 40e-6
SECONDS_PER_SCHEDULE, MOST_SCHEDULES = (
    50e-6,
    1000,
)  # Each job may have its own, whose next time must be found.
SECONDS_TO_CLAIM = 0.01


def begins_at(db: Session, due: float) -> float:
    """The lock is held from then on, so an edit comes either before the whole firing or after it."""
    if not 0 < due - db.now < 1.5:
        return math.inf
    if db.query(
        "SELECT 1 FROM runs JOIN jobs ON jobs.id = root WHERE owner IS NOT NULL AND next + 0 = ? LIMIT 1",
        due,
    ):
        return math.inf  # That command may yet end in time, and must not count as an overlap.
    count = db.value(
        "SELECT COUNT(*) FROM (SELECT 1 FROM jobs WHERE next = ? LIMIT ?) AS due", due, MOST_JOBS
    )
    seconds = (
        SECONDS_TO_CLAIM
        + count * SECONDS_PER_JOB
        + min(count, MOST_SCHEDULES) * SECONDS_PER_SCHEDULE
    )
    return due - seconds if count >= FEWEST_JOBS else math.inf


def act_as_at(db: Session, due: float) -> None:
    def wait() -> None:
        time.sleep(max(db.now_monotonic - time.monotonic(), 0))
        if db.store.clock() < due - 0.01:
            raise Outage("the clock was set back just before a firing")

    if (early := due - db.now) > 0:
        db.now, db.now_monotonic = due, db.now_monotonic + early
        db.before_commit.append(wait)

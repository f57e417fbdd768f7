"""Which successes belong together at a join.

Two nightly jobs, at 01:00 and 02:00, fire in rounds. If the first fails once, the second's success is left over.
Paired with the next night's, it would put every later pair a night out of step. So a new round drops what is left.
"""

from contextlib import suppress
from itertools import islice

from minutely.errors import Refusal
from minutely.store.rows import Job, Run, Success

LEAD = 1 / 6  # Of a period. So a nightly job's round begins four hours before its time.
LEEWAY = 1 / 8  # Two periods may differ by so much, as days and months do.


def success_of(run: Run, first_run: Run, first_job: Job) -> Success:
    """One that was started by hand, or that ended after its round, belongs to none and goes with any."""
    times = []
    with suppress(Refusal):
        times = list(islice(first_job.spec.schedule.firings(run.due), 2))
    if len(times) < 2 or first_run.trigger not in ("schedule", "catchup", "backfill"):
        return Success(run.due)
    period = min(times[0] - run.due, times[1] - times[0])  # So that a weekend does not count.
    next_round = times[0] - LEAD * period
    is_late = (run.ended or 0) >= next_round and first_run.trigger != "backfill"
    return Success(run.due) if is_late else Success(run.due, period, next_round)


def add(heard: dict[int, Success], job_id: int, new: Success) -> bool:
    """Put a job's success into a join's set. False if it is too old for that, as one from a backfill can be."""
    in_rhythm = {id: old for id, old in heard.items() if abs(old.period - new.period) < LEEWAY * new.period}
    if any(old.due > new.next_round for old in in_rhythm.values()):
        return False
    # Only all at once: among jobs that are spread round the clock, each fires shortly before another.
    if all(new.due > old.next_round for old in in_rhythm.values()):
        for id in in_rhythm:
            del heard[id]
    heard[job_id] = new
    return True

"""Which successes belong together at a join.

Two nightly jobs, at 01:00 and 02:00, fire in rounds. If the first fails once, the second's success is left over.
Paired with the next night's, it would put every later pair a night out of step. So each round has a set of its own.
"""

from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from minutely.errors import Refusal
from minutely.flows import waits
from minutely.schedule.rules import Schedule
from minutely.store.rows import Edge, Job
from minutely.store.session import Session

SAMPLE_FROM = datetime(2029, 1, 1)  # Any Monday that begins a year.
SAMPLE_ROUNDS = 8  # Enough to pass a weekend.
MIDNIGHT_WEIGHT = (
    3  # So 06:00 goes with 19:00 of the same day, and 22:00 with 02:00 of the same night.
)
JOBS_ABOVE = f"""
WITH RECURSIVE above(bottom, id) AS (
    SELECT child, parent FROM edges WHERE child IN ?
    UNION SELECT bottom, parent FROM edges JOIN above ON child = above.id WHERE kind <> {Edge.GATE})
SELECT bottom, id FROM above WHERE NOT EXISTS (SELECT 1 FROM edges WHERE child = above.id AND kind <> {Edge.GATE})"""


def tops(db: Session, join_ids: list[int]) -> dict[int, list[Job]]:
    """For each join, the jobs above it that have a schedule."""
    return waits.jobs_by_id(db, db.query(JOBS_ABOVE, join_ids) if join_ids else [])


def leaders(db: Session, join_ids: list[int]) -> dict[int, Schedule | None]:
    """For each join whose parents fire in rounds, the schedule that begins each round."""
    found: dict[int, Schedule | None] = dict.fromkeys(join_ids)
    for join_id, above in tops(db, join_ids).items():
        with suppress(Refusal):  # A schedule that cannot be read has no rounds.
            if not all(job.paused for job in above):
                found[join_id] = _leader(frozenset(job.spec.schedule for job in above))
    return found


def round_of(leader: Schedule | None, due: float) -> int:
    """A round is known by the time at which the next begins. With no leader, there is only one."""
    return (leader.after(due) or 0) if leader else 0


@lru_cache(256)
def _leader(schedules: frozenset[Schedule]) -> Schedule | None:
    """None unless each fires once before any fires again. A round begins after the longest gap between them."""
    start = (
        SAMPLE_FROM.replace(tzinfo=ZoneInfo(min(each.zone for each in schedules))).timestamp() - 1
    )
    times = {each: list(islice(each.firings(start), SAMPLE_ROUNDS)) for each in schedules}
    if any(not each.fields or len(times[each]) < SAMPLE_ROUNDS for each in schedules):
        return None
    rounds = list(zip(*times.values(), strict=True))
    if any(max(this) >= min(following) for this, following in pairwise(rounds)):
        return None
    in_order = sorted(schedules, key=times.__getitem__)
    gap_before = {
        later: times[later][0] - times[earlier][0] for earlier, later in pairwise(in_order)
    }
    gap_before[in_order[0]] = MIDNIGHT_WEIGHT * (min(rounds[1]) - max(rounds[0]))
    return max(in_order, key=gap_before.__getitem__)

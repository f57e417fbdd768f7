"""A job's past, as the spans in which its timing stayed the same. Nothing here reads the database.

Each change of timing keeps the timing that it replaced. So the changes and the job as it is now
tell what applied at any time, and a paused job needs no row for each firing that it leaves out.
"""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from msgspec.structs import replace

from minutely.errors import Refusal
from minutely.schedule.rules import Schedule
from minutely.store.rows import Job
from minutely.why.rows import Change, Timing

# "unborn" is the time before the job was created. For "forgotten", its changes have been pruned.
Knowledge = Literal["known", "unborn", "forgotten"]
LOOK_BACK_SECONDS = 9 * 366 * 86400  # No schedule that repeats has a longer gap.


class Era(NamedTuple):
    """The due times after `since`, up to and including `until`."""

    since: float
    until: float
    timing: Timing
    anchor: int  # For `@every`: one of its due times.
    knowledge: Knowledge = "known"
    began_with: Change | None = None

    @property
    def schedule(self) -> Schedule | None:
        """None if no clock fires the job, or if the schedule cannot be read any more."""
        try:
            schedule = self.timing.as_spec().schedule
        except Refusal:
            return None
        return None if schedule.event or self.timing.is_deleted else schedule


class Stretch(NamedTuple):
    """The changes that began and ended a pause, say. One that is not known is None."""

    began_with: Change | None
    ended_with: Change | None


def of_job(job: Job, changes: Sequence[Change]) -> list[Era]:
    """Oldest first, and without a gap. `changes` are the job's changes of timing, oldest first."""
    present = Timing.at_present(job)
    anchor = job.last_due or job.due or int(job.created)
    if not changes:
        return _from_job_alone(job, present, anchor)
    return _from_changes(job, changes, present, changes[0].anchor or anchor)


def _from_job_alone(job: Job, present: Timing, anchor: int) -> list[Era]:
    """The job is older than the changes. Its row still tells since when it has had its schedule.

    It was not paused from then until its last firing, since to resume it counts as a new start.
    """
    since = job.schedule_changed_at
    last_firing = max(job.last_due or 0, since)
    firing = replace(present, is_paused=False, is_unloaded=False, is_deleted=False)
    return [
        *_before_records(job, since, firing, anchor),
        Era(since, last_firing, firing, anchor),
        Era(last_firing, math.inf, replace(present, is_deleted=False), anchor),
    ]


def _from_changes(job: Job, changes: Sequence[Change], present: Timing, anchor: int) -> list[Era]:
    timings = [change.before or present for change in changes[1:]] + [present]
    eras = _before_records(job, changes[0].time, changes[0].before or timings[0], anchor)
    ends = [change.time for change in changes[1:]] + [math.inf]
    for change, until, timing in zip(changes, ends, timings, strict=True):
        anchor = change.anchor or anchor
        eras.append(Era(change.time, until, timing, anchor, began_with=change))
    return eras


def _before_records(job: Job, known_since: float, timing: Timing, anchor: int) -> list[Era]:
    created = min(job.created, known_since)
    unborn = Era(-math.inf, created, timing, anchor, "unborn")
    if created == known_since:
        return [unborn]
    return [unborn, Era(created, known_since, timing, anchor, "forgotten")]


def place_of(eras: Sequence[Era], moment: float) -> int:
    """The place of the era of this time. If the clock was set back, the later era counts."""
    return max(place for place, era in enumerate(eras) if era.since < moment)


def stretch_around(eras: Sequence[Era], place: int, holds: Callable[[Timing], bool]) -> Stretch:
    """What began and ended the run of eras, around this one, for which something holds."""
    first = place
    while first > 0 and holds(eras[first - 1].timing) and eras[first - 1].knowledge != "unborn":
        first -= 1
    later = (era.began_with for era in eras[place:] if not holds(era.timing))
    return Stretch(eras[first].began_with, next(later, None))


def last_due(eras: Sequence[Era], moment: float) -> tuple[int, int] | None:
    """The last due time at or before `moment`, be it excluded or paused, and its era's place."""
    for place in range(place_of(eras, moment), -1, -1):
        era = eras[place]
        due = _last_due_in(era, min(era.until, moment))
        if due is not None:
            return due, place
    return None


def _last_due_in(era: Era, until: float) -> int | None:
    schedule = era.schedule
    if schedule is None:
        return None
    if schedule.at:  # A one-off time counts even if it had passed when it was set.
        return schedule.at if schedule.at <= until else None
    if schedule.every_seconds and era.knowledge == "unborn":
        return None  # An interval counts from when it was set.
    unfiltered = schedule.unfiltered
    # A schedule can only be read forwards, so this halves its way to the last time.
    early = math.floor(max(era.since, until - LOOK_BACK_SECONDS))
    late = math.floor(until)
    last = None
    while early < late:
        middle = (early + late) // 2
        due = unfiltered.after(middle, era.anchor)
        if due is None or due > until:
            late = middle
        else:
            last = early = due
    return last

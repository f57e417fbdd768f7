"""A job's earlier schedules. They are kept so that an edit does not change which firings were."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from minutely.errors import Refusal
from minutely.flows import dates, timetable
from minutely.flows.timetable import ScheduleTimetable, Stretch
from minutely.schedule import rules
from minutely.schedule.date_filter import NO_DATES, Dates
from minutely.schedule.rules import Schedule
from minutely.store.flow_rows import EarlierSchedule
from minutely.store.rows import Job
from minutely.store.spec import Spec

MAX_EARLIER_SCHEDULES = 100


def timetable_of(job: Job) -> ScheduleTimetable | None:
    """The timetable of a job with a repeating schedule, and None for any other job.

    The present schedule also stands for the time before the job's first firing, so that a
    backfill of that time has firings to run.
    """
    present = _repeating(job.spec.cron, job.spec.timezone, job.spec.dates)
    if not present:
        return None
    anchor = _anchor(job) if present.every_seconds else 0
    stretches = []
    covered = -math.inf
    for earlier in job.periods.earlier_schedules:
        schedule = _repeating(earlier.cron, earlier.timezone, earlier.dates)
        if schedule:
            if covered < earlier.since:
                stretches.append(Stretch(covered, earlier.since, present, anchor))
            stretches.append(Stretch(earlier.since, earlier.until, schedule, earlier.anchor))
            covered = earlier.until
    stretches.append(Stretch(covered, math.inf, present, anchor))
    return timetable.of_schedules(present.zone, tuple(stretches))


def note_edit(job: Job, before: Spec | None, now: float) -> bool:
    """Remember the schedule that an edit has replaced. Returns whether the job's firings moved."""
    is_rescheduled = False
    if before:
        is_rescheduled = _timing(before) != _timing(job.spec)
        if is_rescheduled or has_left_its_anchor(job):
            _remember(job, before, now)
        if is_rescheduled and not _repeating(before.cron, before.timezone):
            job.periods = replace(job.periods, scheduled_since=now)
    return set_anchor(job) or is_rescheduled


def note_new_interval(job: Job, first_due: float) -> None:
    """The job's `@every` counts from a new time, of which `first_due` is the first firing."""
    _remember(job, job.spec, first_due - 1)
    set_anchor(job)


def note_backfill(job: Job, dues: Sequence[int]) -> None:
    earliest = min([*dues, job.periods.first_backfilled or math.inf])
    if earliest < math.inf:
        job.periods = replace(job.periods, first_backfilled=earliest)


def follow_clock_back(job: Job, now: float) -> None:
    """The clock was ahead. What is still to come belongs to the present schedule."""
    kept = tuple(
        replace(earlier, until=min(earlier.until, now))
        for earlier in job.periods.earlier_schedules
        if earlier.since < now
    )
    join_since = job.periods.join_since and min(job.periods.join_since, now)
    job.periods = replace(job.periods, earlier_schedules=kept, join_since=join_since)
    if (job.periods.scheduled_since or 0) > now:
        job.periods = replace(job.periods, scheduled_since=now)


def has_left_its_anchor(job: Job) -> bool:
    """An `@every` counts from a new time after a pause, or when the clock was set back."""
    interval = _interval(job)
    if not (interval and job.due and job.periods.anchor):
        return False
    return (job.due - job.periods.anchor) % interval != 0


def set_anchor(job: Job) -> bool:
    """Note a due time from which the job's `@every` counts. Returns whether that is a new one."""
    if not _interval(job) or (job.periods.anchor and not has_left_its_anchor(job)):
        return False
    job.periods = replace(job.periods, anchor=job.due or _anchor(job))
    return True


def _timing(spec: Spec) -> object:
    return spec.cron, spec.timezone, spec.dates


def _anchor(job: Job) -> int:
    return job.periods.anchor or job.due or job.last_due or int(job.created)


def _interval(job: Job) -> int:
    if "@every" not in (job.spec.cron or "").lower():
        return 0  # This spares a large apply the parsing of every other schedule.
    schedule = _repeating(job.spec.cron, job.spec.timezone)
    return schedule.every_seconds if schedule else 0


def _remember(job: Job, old: Spec, until: float) -> None:
    """Give the old schedule all the job's past that no earlier schedule has."""
    backfilled = job.periods.first_backfilled
    if job.last_due is None and backfilled is None:
        return  # The job has never fired, so the new schedule may as well have been its first.
    schedule = _repeating(old.cron, old.timezone)
    if not schedule or not old.cron:
        return
    first_date = dates.date_of(min(job.created, backfilled or math.inf), schedule.zone)
    since = dates.midnight(first_date, schedule.zone) - 1
    anchor = job.periods.anchor or job.last_due or 0
    earlier = list(job.periods.earlier_schedules)
    for start, end in _gaps(job.periods.earlier_schedules, since, until):
        earlier.append(EarlierSchedule(start, end, old.cron, old.timezone, anchor, old.dates))
    earlier.sort(key=lambda each: each.since)
    kept = tuple(earlier[-MAX_EARLIER_SCHEDULES:])
    job.periods = replace(job.periods, earlier_schedules=kept)


def _gaps(
    earlier: Sequence[EarlierSchedule], since: float, until: float
) -> list[tuple[float, float]]:
    """What earlier schedules leave of this span. They follow on each other without a gap."""
    gaps = [(since, until)]
    if earlier:
        gaps = [(since, earlier[0].since), (earlier[-1].until, until)]
    return [(start, end) for start, end in gaps if start < end]


def _repeating(cron: str | None, zone: str, allowed: Dates = NO_DATES) -> Schedule | None:
    try:
        schedule = rules.parse(cron or "@manual", zone, allowed)
    except Refusal:
        return None  # The job itself fails and says so. Its followers wait, and say so.
    return schedule if schedule.fields or schedule.every_seconds else None

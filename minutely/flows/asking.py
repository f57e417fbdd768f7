"""Which firings a request means: a backfill's range, a `due`, or a run by hand that mends one."""

import math
import re
from collections.abc import Iterator
from datetime import date
from itertools import islice

from minutely.core import firing
from minutely.errors import Refusal
from minutely.flows import dates, ledger, timetable
from minutely.flows.links import Links
from minutely.flows.rows import FiringRow
from minutely.flows.timetable import Firing, JoinTimetable, Stretch, Timetable
from minutely.schedule import times
from minutely.store.rows import Job
from minutely.store.session import Session

BARE_DATE = re.compile(r"\d{4}-?\d\d-?\d\d")


def timetable_for(db: Session, job: Job, start_text: str, field: str) -> Timetable:
    """The timetable from which a request takes its firings.

    Where jobs follow each other across flows, a past firing is one that the job really had. Any
    other job runs by its present schedule, and its `@every` counts from the start of the request.
    """
    if job.spec.after or job.periods.is_recorded:
        known = Links()
        known.load(db, [job.id])
        found = known.timetables[job.id]
        if found:
            return found
    schedule = job.spec.schedule
    if schedule.event:
        message = f"{job.title} has no times of its own, and follows no job that has; just run it"
        raise Refusal(message, "conflict")
    anchor = math.ceil(times.moment(start_text, schedule.zone, field))
    return timetable.of_schedules(schedule.zone, (Stretch(-math.inf, math.inf, schedule, anchor),))


def firings_to_backfill(db: Session, job: Job, from_text: str, to_text: str) -> list[Firing]:
    """The firings from one time or date to another. Past the limit, there is one too many."""
    table = timetable_for(db, job, from_text, "from")
    firings = list(islice(_in_range(table, from_text, to_text), firing.MAX_WAITING + 1))
    last_date = _date_if_bare(to_text, table.zone, "to")
    if last_date and last_date <= dates.date_of(db.now, table.zone):
        return [each for each in firings if each.due <= db.now]
    for last in firings[-1:]:
        _refuse_if_ahead(last, table, db.now, "to")
    return firings


def firing_named(db: Session, job: Job, text: str) -> Firing:
    """The one firing that has this due time or date, or the join's that this time lies in."""
    table = timetable_for(db, job, text, "due")
    time = times.moment(text, table.zone, "due")
    day = dates.date_of(time, table.zone)
    if BARE_DATE.fullmatch(text):
        found = list(table.on_dates(day, day))
    else:
        found = list(table.between(time, math.floor(time) + 1))
    if isinstance(table, JoinTimetable) and (not found or not BARE_DATE.fullmatch(text)):
        found = _narrowed_to_period(table, found, time, day)
    if len(found) != 1:
        raise Refusal(_choices(job, table, text, day), field="due")
    _refuse_if_ahead(found[0], table, db.now, "due")
    return found[0]


def firing_to_mend(db: Session, job: Job) -> Firing | None:
    """The job's only firing of today, if that has ended badly for it or for a step below it."""
    if not (job.periods.is_recorded or (job.is_followed and job.spec.after)):
        return None
    known = Links()
    known.load(db, [job.id])
    table = known.timetables[job.id]
    if not table:
        return None
    today = dates.date_of(db.now, table.zone)
    firings = list(islice(table.on_dates(today, today), 2))
    if len(firings) == 1 and _has_ended_badly(db, job, firings[0]):
        return firings[0]
    return None


def _has_ended_badly(db: Session, job: Job, own: Firing) -> bool:
    shape = Links().shapes_below(db, [job.id])[job.id]
    ids = [ledger.row_id(job_id, own.key) for job_id in (job.id, *shape.parents)]
    rows = db.get_many(FiringRow, ids).values()
    return any(not row.success and not row.open_runs for row in rows)


def _in_range(table: Timetable, from_text: str, to_text: str) -> Iterator[Firing]:
    """A bare date is compared with a firing's date, and a time with its due time."""
    start = times.moment(from_text, table.zone, "from")
    end = times.moment(to_text, table.zone, "to")
    first_date = _date_if_bare(from_text, table.zone, "from")
    last_date = _date_if_bare(to_text, table.zone, "to")
    if last_date:
        end = times.moment(f"{last_date}T23:59:59", table.zone, "to")
    if end < start:
        raise Refusal('"to" is earlier than "from"; swap them', field="to")
    # A due time may lie outside its date: a join's, or one from when the job had another zone.
    margin = table.reach + timetable.ZONE_SECONDS
    earliest = start - margin if first_date else start
    latest = end + margin if last_date else end
    for each in table.between(earliest, math.floor(latest) + 1):
        if (first_date or date.min) <= each.date <= (last_date or date.max):
            yield each


def _date_if_bare(text: str, zone: str, field: str) -> date | None:
    if not BARE_DATE.fullmatch(text):
        return None
    return dates.date_of(times.moment(text, zone, field), zone)


def _narrowed_to_period(
    table: JoinTimetable, found: list[Firing], time: float, day: date
) -> list[Firing]:
    """Unless one firing is due at just that time, take that of the period in which it lies."""
    if len(found) == 1:
        return found
    own = timetable.firing_for(table, dates.period_at(table.unit, time, day))
    return [own] if own else []


def _choices(job: Job, table: Timetable, text: str, day: date) -> str:
    dues = [times.iso(each.due, table.zone) for each in islice(table.on_dates(day, day), 6)]
    if not dues:
        return f"{job.title} has no firing on {day}"
    shown = ", ".join(dues[:5]) + (", ..." if len(dues) > 5 else "")
    return f"{text} is not the due time of one firing of {job.title}; on {day} it has {shown}"


def _refuse_if_ahead(own: Firing, table: Timetable, now: float, field: str) -> None:
    """The firing would run twice, and its early success would count for those that follow it."""
    if own.due > now:
        due = times.iso(own.due, table.zone)
        raise Refusal(f'{due} is still to fire; give a "{field}" that has passed', field=field)

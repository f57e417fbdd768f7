"""Finds the next time at which a cron expression fires.

cronsim lists the matching times on a wall clock that knows no zone. This module then lays each
of them on the job's zone, where a clock change may skip a time or repeat it.
"""

import calendar
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from minutely.schedule.fields import SPECIAL_DAY, Fields
from minutely.schedule.times import LAST_YEAR


@lru_cache(maxsize=2048)  # Jobs that share a schedule share the search.
def next_firing(fields: Fields, zone_name: str, after: int) -> int | None:
    """The first firing that is later than `after`, or None if there is none.

    Clock changes follow Debian's cron. A schedule that follows real time loses the times that
    are skipped, and fires in both passes of a repeated hour. A fixed time that is skipped fires
    when the gap ends, and one that is repeated fires in the first pass only.
    """
    zone = ZoneInfo(zone_name)
    second_passes: list[int] = []
    for wall_time in _wall_times(fields, _where_to_start(after, zone)):
        first_pass, second_pass = _passes(wall_time, zone)
        is_skipped = first_pass > second_pass
        if is_skipped and fields.follows_real_time:
            continue
        if is_skipped:
            first_pass = _end_of_gap(wall_time, zone)
        if first_pass > after:
            return min([first_pass, *second_passes])
        if fields.follows_real_time and second_pass > after:
            second_passes.append(second_pass)
    return min(second_passes, default=None)


def _where_to_start(after: int, zone: ZoneInfo) -> datetime:
    """Inside a repeated hour an earlier wall time can still lie ahead, so start before it."""
    wall_time = datetime.fromtimestamp(after, zone).replace(tzinfo=None, fold=0)
    first_pass, second_pass = _passes(wall_time, zone)
    return wall_time - timedelta(seconds=second_pass - first_pass)


def _passes(wall_time: datetime, zone: ZoneInfo) -> tuple[int, int]:
    """The two moments that a wall time may stand for, as PEP 495 defines them.

    They are equal for most times, in order for a repeated time, and reversed for a skipped one.
    """
    first = wall_time.replace(tzinfo=zone, fold=0)
    second = wall_time.replace(tzinfo=zone, fold=1)
    return int(first.timestamp()), int(second.timestamp())


def _end_of_gap(wall_time: datetime, zone: ZoneInfo) -> int:
    while True:
        wall_time += timedelta(minutes=1)
        first_pass, second_pass = _passes(wall_time, zone)
        if first_pass <= second_pass:
            return first_pass


def _wall_times(fields: Fields, after: datetime) -> Iterator[datetime]:
    """The matching wall times after a given one, within the schedule's years."""
    if not fields.years:
        yield from _matches(fields, after, LAST_YEAR)
    for year in fields.years:
        if year >= after.year:
            new_years_eve = datetime(year - 1, 12, 31, 23, 59, 59)
            yield from _matches(fields, max(after, new_years_eve), year)


def _matches(fields: Fields, after: datetime, last_year: int) -> Iterator[datetime]:
    try:
        wall_times = _QuartzCalendar(fields, after)
    except CronSimError:  # The fields are already checked, so this is a date like 30 February.
        return
    for wall_time in wall_times:
        if wall_time.year > last_year:
            return
        yield wall_time


class _QuartzCalendar(CronSim):
    """cronsim, with the days that only Quartz has, such as L-3 and 15W."""

    def __init__(self, fields: Fields, after: datetime) -> None:
        minute, hour, day, month, weekday = fields.five.split()
        self.special_days = []
        terms = []
        for term in day.split(","):
            special = SPECIAL_DAY.fullmatch(term)
            if special:
                self.special_days.append(special)
            # L stands in for a special day, so that cronsim still sees the field as restricted.
            terms.append("L" if special else term)
        day = ",".join(terms)
        super().__init__(f"{fields.second} {minute} {hour} {day} {month} {weekday}", after)

    def match_dom(self, d: date) -> bool:
        """cronsim calls this to ask whether a date matches the day of the month."""
        if d.day in self.days:
            return True
        return any(d.day == _special_day(special, d) for special in self.special_days)


def _special_day(special: re.Match[str], month: date) -> int | None:
    """The day that a special term means in a month, or None if the month has no such day."""
    last = calendar.monthrange(month.year, month.month)[1]
    day = int(special["day"]) if special["day"] else last - int(special["back"] or 0)
    if not 1 <= day <= last:
        return None
    if special[0].endswith("W"):
        return _nearest_weekday(month.replace(day=day), last)
    return day


def _nearest_weekday(wanted: date, last_day: int) -> int:
    """As in Quartz, the answer never lies in another month."""
    day = wanted.day
    if wanted.weekday() == calendar.SATURDAY:
        return day - 1 if day > 1 else day + 2
    if wanted.weekday() == calendar.SUNDAY:
        return day + 1 if day < last_day else day - 2
    return day

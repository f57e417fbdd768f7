"""A job's `starts`, `ends` and `except`: one filter, which takes times out of a schedule."""

import math
import re
from bisect import bisect_left
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple
from zoneinfo import ZoneInfo

from minutely.errors import Refusal, quoted
from minutely.schedule import public_holidays, times
from minutely.schedule.public_holidays import Calendar
from minutely.schedule.times import FIRST_YEAR, LAST_YEAR

DATE = re.compile(r"\d{4}-\d\d-\d\d", re.ASCII)
ONE_DAY = timedelta(days=1)
MAX_CALENDARS = 20  # Each is worked out for every year that a search passes through.
MAX_DESCRIBED = 3


class Dates(NamedTuple):
    """The three fields, as the job gives them."""

    starts: str | None = None
    ends: str | None = None
    excluded: tuple[str, ...] = ()

    def first_field(self) -> str:
        """The name of a field that is set, for an error about all three."""
        if self.ends is not None:
            return "ends"
        return "except" if self.excluded else "starts"

    def in_words(self) -> str:
        parts = []
        if self.starts:
            parts.append(f"from {self.starts}")
        if self.ends:
            parts.append(f"through {self.ends}")
        if self.excluded:
            parts.append(f"except {', '.join(self.excluded[:MAX_DESCRIBED])}")
        words = ", ".join(parts)
        left_out = len(self.excluded) - MAX_DESCRIBED
        return f"{words} and {left_out} more" if left_out > 0 else words


NO_DATES = Dates()


class Exclusion(NamedTuple):
    """What takes a time out of a schedule."""

    field: str  # This is "starts", "ends" or "except".
    entry: str  # The field's value, or the first entry of `except` that holds the day.
    holiday: str | None = None  # The holiday's name, if the entry is a list of holidays.


class DayRange(NamedTuple):
    """Two days, and all that lie between them."""

    first: date
    last: date


class ExcludedDays(NamedTuple):
    """The entries of `except`, once they have been read."""

    ranges: tuple[DayRange, ...]  # These are in order, and no two overlap.
    calendars: tuple[Calendar, ...]

    def last_excluded_with(self, day: date) -> date | None:
        """The last day of the range or holiday that holds `day`, or None if there is none."""
        place = bisect_left(self.ranges, day, key=attrgetter("last"))
        if place < len(self.ranges) and self.ranges[place].first <= day:
            return self.ranges[place].last
        for calendar in self.calendars:
            if calendar.holiday_on(day):
                return day
        return None


class DateFilter(NamedTuple):
    """A job's dates, laid on the clock of its zone."""

    dates: Dates
    zone: str
    earliest: int  # This is the first second at which the job may fire,
    latest: int  # and this is the last.
    days: ExcludedDays

    def next_allowed(self, moment: int) -> int | None:
        """The first second from `moment` on at which the job may fire, or None if none is left."""
        moment = max(moment, self.earliest)
        while moment <= self.latest:
            last_day = self.days.last_excluded_with(self._date_of(moment))
            if last_day is None:
                return moment
            # Where the clock is set back across midnight, the next day has begun once already.
            moment = max(_midnight(last_day + ONE_DAY, self.zone), moment + 1)
        return None

    def exclusion(self, moment: int) -> Exclusion | None:
        """The field and the entry that take this time out, if any does."""
        if moment < self.earliest:
            return Exclusion("starts", self.dates.starts or str(FIRST_YEAR))
        if moment > self.latest:
            return Exclusion("ends", self.dates.ends or str(LAST_YEAR))
        day = self._date_of(moment)
        for entry in self.dates.excluded:
            if entry.startswith(public_holidays.PREFIX):
                name = public_holidays.read(entry).holiday_on(day)
                if name:
                    return Exclusion("except", entry, name)
            else:
                first, last = _read_range(entry)
                if first <= day <= last:
                    return Exclusion("except", entry)
        return None

    def check_holidays_are_known(self, moment: int) -> None:
        """Refuse a time for which the package could not say whether it falls on a holiday."""
        for calendar in self.days.calendars:
            if self._date_of(moment).year > calendar.last_year:
                raise Refusal(
                    f"{quoted(calendar.entry)} is known only until {calendar.last_year}, "
                    "and the schedule is left with no time until then",
                    "never_fires",
                    "except",
                )

    def _date_of(self, moment: int) -> date:
        return datetime.fromtimestamp(moment, ZoneInfo(self.zone)).date()


def read(dates: Dates, zone: str) -> DateFilter:
    """Check the three fields. A bare date includes its whole day."""
    earliest = 0 if dates.starts is None else _first_second(dates.starts, zone)
    latest = _last_second(f"{LAST_YEAR}-12-31" if dates.ends is None else dates.ends, zone)
    if latest < earliest:
        message = f"ends {quoted(dates.ends)} is before starts {quoted(dates.starts)}"
        raise Refusal(message, "never_fires", "ends")
    return DateFilter(dates, zone, earliest, latest, _read_excluded(dates.excluded))


@lru_cache(4096)  # Even 100,000 jobs have few different dates between them.
def _first_second(text: str, zone: str) -> int:
    if _has_time_of_day(text):
        return math.ceil(times.moment(text, zone, "starts"))
    return _midnight(_read_date(text, "starts"), zone)


@lru_cache(4096)
def _last_second(text: str, zone: str) -> int:
    if _has_time_of_day(text):
        return math.floor(times.moment(text, zone, "ends"))
    return _midnight(_read_date(text, "ends") + ONE_DAY, zone) - 1


def _has_time_of_day(text: str) -> bool:
    """After the date there must be a T or a space. Python would read 2030-01-31+01:00 as 1 a.m."""
    found = DATE.match(text)
    return found is not None and text.startswith(("T", "t", " "), found.end())


def _midnight(day: date, zone: str) -> int:
    """When a day begins. If the clock skips its midnight, that is the end of the gap."""
    return int(datetime.combine(day, time(), ZoneInfo(zone)).timestamp())


@lru_cache(2048)  # Jobs that differ in their start or end often share their exceptions.
def _read_excluded(entries: tuple[str, ...]) -> ExcludedDays:
    ranges = []
    calendars = []
    for entry in entries:
        if entry.startswith(public_holidays.PREFIX):
            calendars.append(public_holidays.read(entry))
        else:
            ranges.append(_read_range(entry))
        if len(calendars) > MAX_CALENDARS:
            raise Refusal(f"except takes at most {MAX_CALENDARS} lists of holidays", field="except")
    return ExcludedDays(_merged(ranges), tuple(calendars))


def _read_range(entry: str) -> DayRange:
    """A single date is a range of one day."""
    first_text, slash, last_text = entry.partition("/")
    if not slash:
        last_text = first_text
    if not (DATE.fullmatch(first_text) and DATE.fullmatch(last_text)):
        raise Refusal(
            f"{quoted(entry)} is no entry of except; "
            'write "2030-12-24", "2030-12-24/2030-12-31" or "holidays:DE"',
            field="except",
        )
    days = DayRange(_read_date(first_text, "except"), _read_date(last_text, "except"))
    if days.last < days.first:
        message = f"the range {quoted(entry)} ends before it begins; swap its dates"
        raise Refusal(message, field="except")
    return days


def _read_date(text: str, field: str) -> date:
    try:
        day = date.fromisoformat(text)
    except ValueError:
        day = None
    if day is None or not DATE.fullmatch(text) or not FIRST_YEAR <= day.year <= LAST_YEAR:
        problem = f"{quoted(text)} in {field} is no date from {FIRST_YEAR} to {LAST_YEAR}"
        raise Refusal(f'{problem}; write "2030-01-31"', field=field)
    return day


def _merged(ranges: list[DayRange]) -> tuple[DayRange, ...]:
    """Sort the ranges and join those that overlap, so that a day can be looked up by halving."""
    merged: list[DayRange] = []
    for days in sorted(ranges):
        if merged and days.first <= merged[-1].last:
            merged[-1] = DayRange(merged[-1].first, max(merged[-1].last, days.last))
        else:
            merged.append(days)
    return tuple(merged)

"""Hours, days, weeks and months, and the words of `period` that name them."""

from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

Unit = Literal["hour", "day", "week", "month"]

HOUR_SECONDS = 3600
DAY_SECONDS = 86400
LONGEST_SECONDS: dict[Unit, int] = {
    "hour": HOUR_SECONDS,
    "day": DAY_SECONDS,
    "week": 7 * DAY_SECONDS,
    "month": 31 * DAY_SECONDS,
}


class Meaning(NamedTuple):
    """What a word names: the period of this unit that lies `back` periods before the run's own."""

    unit: Unit
    back: int


# The word "latest" is not here, since it names no period of the calendar.
MEANINGS = {
    "this_hour": Meaning("hour", 0),
    "last_hour": Meaning("hour", 1),
    "today": Meaning("day", 0),
    "yesterday": Meaning("day", 1),
    "this_week": Meaning("week", 0),
    "last_week": Meaning("week", 1),
    "this_month": Meaning("month", 0),
    "last_month": Meaning("month", 1),
}


class Period(NamedTuple):
    """One hour, day, week or month. The periods of a unit are numbered in order.

    An hour is a span of real time. The others are runs of dates and belong to no time zone, so
    that Berlin's 20th and New York's 20th are the same period.
    """

    unit: Unit
    number: int

    @property
    def key(self) -> str:
        return f"{self.unit} {self.number}"

    def shifted(self, count: int) -> "Period":
        return Period(self.unit, self.number + count)

    def first_date(self, zone: str = "UTC") -> date:
        """The date on which the period begins. The zone matters only for an hour."""
        if self.unit == "hour":
            return date_of(self.number * HOUR_SECONDS, zone)
        if self.unit == "day":
            return date.fromordinal(self.number)
        if self.unit == "week":
            return date.fromordinal(self.number * 7 + 1)
        year, month = divmod(self.number, 12)
        return date(year, month + 1, 1)

    def last_date(self) -> date:
        """The last date of a day, a week or a month."""
        return self.shifted(1).first_date() - timedelta(days=1)

    def start(self) -> float:
        """The time at which the period begins in UTC."""
        if self.unit == "hour":
            return self.number * HOUR_SECONDS
        return midnight(self.first_date(), "UTC")


def period_of_key(key: str) -> Period | None:
    """The period that has this key, or None if the text is no period's key."""
    unit, _, number = key.partition(" ")
    if unit not in LONGEST_SECONDS:
        return None
    return Period(unit, int(number))


def period_at(unit: Unit, time: float, day: date) -> Period:
    """The period in which something lies that has this time and this date."""
    if unit == "hour":
        return Period(unit, int(time // HOUR_SECONDS))
    if unit == "day":
        return Period(unit, day.toordinal())
    if unit == "week":
        # Day 1 of Python's calendar is a Monday.
        return Period(unit, (day.toordinal() - 1) // 7)
    return Period(unit, day.year * 12 + day.month - 1)


def period_named(word: str, time: float, day: date) -> Period:
    """The period that a word such as "yesterday" names, for a run with this time and date."""
    unit, back = MEANINGS[word]
    return period_at(unit, time, day).shifted(-back)


def period_numbers(unit: Unit, start: float, end: float) -> range:
    """The numbers of the periods that these two times, and all between them, lie in, in UTC."""
    first = period_at(unit, start, datetime.fromtimestamp(start, UTC).date())
    last = period_at(unit, end, datetime.fromtimestamp(end, UTC).date())
    return range(first.number, last.number + 1)


def date_of(time: float, zone: str) -> date:
    return datetime.fromtimestamp(time, ZoneInfo(zone)).date()


def midnight(day: date, zone: str) -> float:
    """The time at which a date begins in a zone."""
    return datetime(day.year, day.month, day.day, tzinfo=ZoneInfo(zone)).timestamp()

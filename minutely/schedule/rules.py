"""When a schedule fires. Text and a time go in, and the next time comes out."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from minutely.errors import Refusal, quoted
from minutely.schedule import date_filter, fields, search, times, words
from minutely.schedule.date_filter import NO_DATES, DateFilter, Dates, Exclusion
from minutely.schedule.fields import Fields, refuse

MAX_LENGTH = 1000
CACHE_SIZE = 2048
MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
EVENTS = {"@reboot": "When the daemon starts", "@manual": "Only when asked"}

ZONE_PREFIX = re.compile(r"\s*(?:CRON_)?TZ=(?P<zone>\S*)")
DELAY = re.compile(r"\s*(?P<prefix>(?:CRON_)?TZ=\S+\s+)?@in\b(?P<delay>.*)", re.I | re.DOTALL)
MINUTES_OR_MONTHS = re.compile(r"@(?i:in|every)\s+\d+ ?M\s*$")


class Schedule(NamedTuple):
    """A schedule that has been read. Exactly one of the four fields after `zone` is set."""

    zone: str
    fields: Fields | None = None  # A cron expression.
    every_seconds: int = 0  # The interval of @every.
    at: int = 0  # The one time of @at.
    event: str | None = None  # @reboot or @manual, which no time fires.
    filter: DateFilter | None = None  # The job's `starts`, `ends` and `except`, if it has any.

    @property
    def follows_real_time(self) -> bool:
        """True for `@every`, and for a schedule whose minute or hour starts with `*`.

        Such a schedule means "so often", and keeps its pace when the clock changes. Any other
        names fixed times of the day, which must not be repeated. Debian's cron draws the same line.
        """
        if self.fields:
            return self.fields.follows_real_time
        return self.every_seconds > 0

    @property
    def firings_per_day(self) -> float:
        """How often the schedule fires on a day on which it fires at all."""
        if self.fields:
            return _times_of_day(self.fields)
        if self.every_seconds:
            return round(86400 / self.every_seconds, 2)
        return 1 if self.at else 0

    @property
    def unfiltered(self) -> "Schedule":
        """The schedule as it would be without `starts`, `ends` and `except`."""
        return self._replace(filter=None)

    def exclusion(self, due: int) -> Exclusion | None:
        """Which of the job's dates takes this time out, if one does."""
        return self.filter.exclusion(due) if self.filter else None

    def after(self, moment: float, anchor: int | None = None) -> int | None:
        """The first firing that is later than `moment`, or None if there is none.

        `@every` fires at whole intervals from `anchor`, or else from `moment`.
        """
        if anchor is None:
            anchor = int(moment)
        if not self.filter:
            return self._unfiltered_after(moment, anchor)
        firing = self._unfiltered_after(max(moment, self.filter.earliest - 1), anchor)
        while firing is not None:
            allowed = self.filter.next_allowed(firing)
            if allowed is None or allowed == firing:
                return allowed
            # One hop passes all that is excluded, however many firings that would have had.
            firing = self._unfiltered_after(allowed - 1, anchor)
        return None

    def _unfiltered_after(self, moment: float, anchor: int) -> int | None:
        if self.every_seconds:
            whole_intervals = math.floor((moment - anchor) / self.every_seconds)
            return anchor + (whole_intervals + 1) * self.every_seconds
        if self.fields:
            # The answer is the same for a whole minute. Asking for the start of that minute lets
            # the search answer from its cache.
            seconds_into_minute = (moment - self.fields.second) % 60
            return search.next_firing(self.fields, self.zone, int(moment - seconds_into_minute))
        return self.at if self.at > moment else None

    def firings(self, after: float) -> Iterator[int]:
        """Each firing that is later than `after`, in order. There may be no end to them."""
        firing = self.after(after)
        while firing is not None:
            yield firing
            firing = self.after(firing)

    def latest(self, first: int, until: float, count: int) -> list[int]:
        """The last `count` firings from `first`, which is itself a firing, up to `until`.

        After a long outage there may be millions in between. So this looks at a short span
        before `until`, and widens the span until it holds enough firings.
        """
        if until < first + 60:  # This is the usual case, in which nothing was missed.
            return [first]
        if self.filter:
            return self._latest_by_halving(first, int(until), count)
        if self.every_seconds:
            return list(range(first, int(until) + 1, self.every_seconds)[-count:])
        span = 60 * count
        while until - span > first:
            found = list(self._between(until - span, until))
            if len(found) >= count:
                return found[-count:]
            span *= 4
        return [first, *self._between(first, until)][-count:]

    def _latest_by_halving(self, first: int, until: int, count: int) -> list[int]:
        """A span that is widened past excluded months could take in a million firings at once.

        So this halves its way to the latest start that still has `count` firings after it.
        """
        start = first
        too_late = until
        while too_late - start > 60:
            middle = (start + too_late) // 2
            found = list(islice(self._between(middle, until, anchor=first), count))
            if len(found) == count:
                start = middle
            else:
                too_late = middle
        return [first, *self._between(start, until, anchor=first)][-count:]

    def _between(self, after: float, until: float, anchor: int | None = None) -> Iterator[int]:
        firing = self.after(after, anchor)
        while firing is not None and firing <= until:
            yield firing
            firing = self.after(firing)


class CheckedSchedule(NamedTuple):
    """What is stored of a schedule that has passed `validate`."""

    text: str | None  # As it was given, but with @in turned into @at. A step has none.
    zone: str
    first: int | None
    description: str | None
    dates: Dates = NO_DATES  # The dates that it was checked with.
    may_be_over: bool = False  # It comes from a file, which may hold a job that reached its end.


def validate(
    text: str | None,
    zone: str,
    now: float,
    allow_past: bool = False,
    dates: Dates = NO_DATES,
    anchor: int | None = None,
) -> CheckedSchedule:
    """Check a schedule that someone is setting.

    It must not fire more than once a minute. Unless `allow_past` is set, a repeating schedule
    must also have a time that is still to come. `anchor` is for `Schedule.after`.
    """
    if text is None:
        _check_no_dates(dates, "a job without cron")
        return CheckedSchedule(None, times.zone(zone).key, None, None)
    if MINUTES_OR_MONTHS.search(text):
        raise refuse(
            f'{quoted(text)} may mean minutes or months; write "m" for minutes, or "30d"',
            "ambiguous",
        )
    text = _delay_as_time(text, zone, now)
    schedule = parse(text, zone, dates)
    if schedule.event:
        _check_no_dates(dates, schedule.event)
    # A one-off time counts even if it has passed, since `catchup` decides about it.
    first = schedule.after(schedule.at - 1 if schedule.at else now, anchor)
    if not schedule.event and not allow_past:
        _check_first_time(text, schedule, first, now)
    return CheckedSchedule(text, schedule.zone, first, describe(schedule), dates)


def is_over(schedule: Schedule, now: float) -> bool:
    """Whether the schedule has had times, and its `ends` leaves it no more."""
    if not schedule.filter or schedule.filter.dates.ends is None:
        return False
    # When an interval would have fired depends on when it was set, which is not known here.
    has_had_times = schedule.every_seconds > 0 or schedule.after(0) is not None
    return has_had_times and schedule.after(now) is None


def _check_no_dates(dates: Dates, what: str) -> None:
    if dates != NO_DATES:
        field = dates.first_field()
        message = f"{field} takes times out of a schedule, and {what} has none; leave {field} out"
        raise Refusal(message, field=field)


def _check_first_time(text: str, schedule: Schedule, first: int | None, now: float) -> None:
    if first is not None:
        if schedule.filter:
            schedule.filter.check_holidays_are_known(first)
        return
    has_own_time = schedule.at or schedule.unfiltered.after(now)
    if schedule.filter and has_own_time:
        dates = schedule.filter.dates
        message = f"{quoted(text)} has no time to come {dates.in_words()}; allow it more dates"
        raise Refusal(message, "never_fires", dates.first_field())
    raise refuse(
        f"{quoted(text)} names no date that is still to come; "
        '"0 0 L * *" is each month\'s last day',
        "never_fires",
    )


def parse(text: str, zone: str, dates: Dates = NO_DATES) -> Schedule:
    """Read a schedule in a zone. A prefix such as CRON_TZ=Asia/Tokyo beats that zone."""
    if dates == NO_DATES:
        return _parse_text(text, zone)
    return _parse_with_dates(text, zone, dates)


# This has a cache of its own, or jobs that each have their own dates would crowd out the texts.
@lru_cache(CACHE_SIZE)
def _parse_with_dates(text: str, zone: str, dates: Dates) -> Schedule:
    schedule = _parse_text(text, zone)
    return schedule._replace(filter=date_filter.read(dates, schedule.zone))


@lru_cache(CACHE_SIZE)
def _parse_text(text: str, zone: str) -> Schedule:
    if len(text) > MAX_LENGTH:
        raise refuse(
            f'a schedule has at most {MAX_LENGTH} characters; use ranges, as in "0-30 9 * * *"'
        )
    prefix = ZONE_PREFIX.match(text)
    if prefix:
        zone = times.zone(prefix["zone"], "cron").key
        text = text[prefix.end() :]
    times.zone(zone)  # This refuses a zone that does not exist.
    text = " ".join(text.split()).lower()
    if text.startswith("@"):
        return _parse_macro(text, zone)
    return Schedule(zone, fields.read(text.split()))


def describe(schedule: Schedule) -> str:
    """The schedule in English."""
    if schedule.filter:
        return f"{_describe_times(schedule.unfiltered)}, {schedule.filter.dates.in_words()}"
    return _describe_times(schedule)


@lru_cache(CACHE_SIZE)
def _describe_times(schedule: Schedule) -> str:
    if schedule.fields:
        return words.expression(schedule.fields)
    if schedule.every_seconds:
        return words.interval(schedule.every_seconds)
    if schedule.event:
        return EVENTS[schedule.event]
    return f"Once, at {times.iso(schedule.at, schedule.zone)}"


def _delay_as_time(text: str, zone: str, now: float) -> str:
    """Turn "@in 10m" into @at and a time, so that the stored schedule always means the same."""
    found = DELAY.fullmatch(text)
    if not found:
        return text
    delay = " ".join(found["delay"].lower().split())
    due = math.ceil(now + times.duration(delay, "cron"))
    return f"{found['prefix'] or ''}@at {times.iso(due, zone)}"


def _parse_macro(text: str, zone: str) -> Schedule:
    if text in MACROS:
        return Schedule(zone, fields.read(MACROS[text].split()))
    if text in EVENTS:
        return Schedule(zone, event=text)
    if text.startswith("@at "):
        moment = times.moment(text.removeprefix("@at ").upper(), zone, "cron")
        return Schedule(zone, at=max(math.ceil(moment), 1))  # 0 would mean that it has no time.
    if text.startswith("@every "):
        seconds = times.duration(text.removeprefix("@every "), "cron")
        if seconds < 60:
            message = f'{quoted(text)} is under a minute; the shortest is "@every 1m"'
            raise refuse(message, "too_frequent")
        return Schedule(zone, every_seconds=round(seconds))
    known = ", ".join([*MACROS, *EVENTS])
    raise refuse(f'unknown macro {quoted(text)}; use {known}, "@in 1h" or "@every 90s"')


@lru_cache(CACHE_SIZE)
def _times_of_day(cron: Fields) -> int:
    minute, hour = cron.five.split()[:2]
    return len(fields.values(fields.MINUTE, minute)) * len(fields.values(fields.HOUR, hour))

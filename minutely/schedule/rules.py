"""When a schedule fires. Text and a time go in, and the next time comes out."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from minutely.errors import quoted
from minutely.schedule import fields, search, times, words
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

    def after(self, moment: float) -> int | None:
        """The first firing that is later than `moment`, or None if there is none."""
        if self.every_seconds:
            return int(moment) + self.every_seconds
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
        if self.every_seconds:
            return list(range(first, int(until) + 1, self.every_seconds)[-count:])
        span = 60 * count
        while until - span > first:
            found = self._between(until - span, until)
            if len(found) >= count:
                return found[-count:]
            span *= 4
        return [first, *self._between(first, until)][-count:]

    def _between(self, after: float, until: float) -> list[int]:
        found = []
        for firing in self.firings(after):
            if firing > until:
                break
            found.append(firing)
        return found


class CheckedSchedule(NamedTuple):
    """What is stored of a schedule that has passed `validate`."""

    text: str | None  # As it was given, but with @in turned into @at. A step has none.
    zone: str
    first: int | None
    description: str | None


def validate(text: str | None, zone: str, now: float, allow_past: bool = False) -> CheckedSchedule:
    """Check a schedule that someone is setting.

    It must not fire more than once a minute. Unless `allow_past` is set, a cron expression must
    also name a date that is still to come.
    """
    if text is None:
        return CheckedSchedule(None, times.zone(zone).key, None, None)
    if MINUTES_OR_MONTHS.search(text):
        raise refuse(
            f'{quoted(text)} may mean minutes or months; write "m" for minutes, or "30d"',
            "ambiguous",
        )
    text = _delay_as_time(text, zone, now)
    schedule = parse(text, zone)
    first = schedule.at or schedule.after(now)
    if schedule.fields and first is None and not allow_past:
        raise refuse(
            f"{quoted(text)} names no date that is still to come; "
            '"0 0 L * *" is each month\'s last day',
            "never_fires",
        )
    return CheckedSchedule(text, schedule.zone, first, describe(schedule))


@lru_cache(CACHE_SIZE)
def parse(text: str, zone: str) -> Schedule:
    """Read a schedule in a zone. A prefix such as CRON_TZ=Asia/Tokyo beats that zone."""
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


@lru_cache(CACHE_SIZE)
def describe(schedule: Schedule) -> str:
    """The schedule in English."""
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

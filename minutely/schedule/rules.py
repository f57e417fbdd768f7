"""When a schedule fires. Pure: text and a time go in, the next time comes out."""

import calendar
import math
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from minutely.errors import quoted
from minutely.schedule import fields, times
from minutely.schedule.fields import SPECIAL_DAY, Fields, refuse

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


class Schedule(NamedTuple):
    """Exactly one of fields, every_seconds, at and event is set."""

    zone: str
    fields: Fields | None = None
    every_seconds: int = 0
    at: int = 0
    event: str | None = None

    @property
    def follows_real_time(self) -> bool:
        """True for `@every`, and for a schedule whose minute or hour starts with `*`.

        Such a schedule means "so often", and keeps its pace when the clock changes. Any other
        names fixed times of the day, which must not be repeated. Debian's cron draws the same line.
        """
        if self.fields:
            return self.fields.follows_real_time
        return self.every_seconds > 0

    def after(self, moment: float) -> int | None:
        """The first firing that is later than moment, or None."""
        if self.every_seconds:
            return int(moment) + self.every_seconds
        if not self.fields:
            return self.at if self.at > moment else None
        # The answer is the same for a whole minute, and so is the key of the cache.
        return _next_firing(
            self.fields, self.zone, int(moment - (moment - self.fields.second) % 60)
        )

    def firings(self, after: float) -> Iterator[int]:
        while (firing := self.after(after)) is not None:
            yield firing
            after = firing

    def latest(self, first: int, until: float, count: int) -> list[int]:
        """The last `count` firings from `first`, itself a firing, to `until`, without walking all of them."""
        if until < first + 60:  # Nearly always.
            return [first]
        if self.every_seconds:
            return list(range(first, int(until) + 1, self.every_seconds)[-count:])
        span = 60 * count
        while True:
            start = max(first, until - span)
            found = [first] if start == first else []
            for firing in self.firings(start):
                if firing > until:
                    break
                found.append(firing)
            if len(found) >= count or start == first:
                return found[-count:]
            span *= 4


class Plan(NamedTuple):
    """What is stored of a schedule that passed its check."""

    text: str | None
    zone: str
    first: int | None
    description: str | None


@lru_cache(CACHE_SIZE)
def parse(text: str, zone: str) -> Schedule:
    if len(text) > MAX_LENGTH:
        raise refuse(
            f'a schedule has at most {MAX_LENGTH} characters; use ranges, as in "0-30 9 * * *"'
        )
    words = text.split()
    if words and (prefix := re.fullmatch(r"(?:CRON_)?TZ=(.*)", words[0])):
        zone = times.zone(prefix[1], "cron").key
        del words[0]
    times.zone(zone)
    macro = " ".join(words).lower()
    if macro in EVENTS:
        return Schedule(zone, event=macro)
    if macro.startswith("@at "):
        return Schedule(
            zone, at=max(math.ceil(times.moment(" ".join(words[1:]).upper(), zone, "cron")), 1)
        )
    if macro.startswith("@every "):
        seconds = times.duration(macro.removeprefix("@every "), "cron")
        if seconds < 60:
            raise refuse(
                f'{quoted(macro)} is under a minute; the shortest is "@every 1m"', "too_frequent"
            )
        return Schedule(zone, every_seconds=round(seconds))
    if macro.startswith("@") and macro not in MACROS:
        raise refuse(
            f'unknown macro {quoted(macro)}; use {", ".join([*MACROS, *EVENTS])}, "@in 1h" or "@every 90s"'
        )
    return Schedule(zone, fields.read(MACROS.get(macro, macro).split()))


def validate(text: str | None, zone: str, now: float, allow_past: bool = False) -> Plan:
    """Check a schedule that someone is setting. None fires more than once a minute, and each fires again."""
    if text and re.search(r"@(?i:in|every)\s+\d+ ?M\s*$", text):
        raise refuse(
            f'{quoted(text)} may mean minutes or months; write "m" for minutes, or "30d"',
            "ambiguous",
        )
    if text and (
        delay := re.fullmatch(
            r"\s*((?:CRON_)?TZ=\S+\s+)?@in\b(.*)", text, re.IGNORECASE | re.DOTALL
        )
    ):
        due = math.ceil(now + times.duration("".join(delay[2].lower().split()), "cron"))
        text = f"{delay[1] or ''}@at {times.iso(due, zone)}"
    schedule = parse("@manual" if text is None else text, zone)
    first = schedule.at or schedule.after(now)
    if schedule.fields and first is None and not allow_past:
        message = f'{quoted(text)} names no date that is still to come; "0 0 L * *" is each month\'s last day'
        raise refuse(message, "never_fires")
    return Plan(text, schedule.zone, first, describe(schedule) if text else None)


@lru_cache(CACHE_SIZE)
def describe(schedule: Schedule) -> str | None:
    """The schedule in words, or None where cronsim's words would leave something out."""
    if schedule.at:
        return f"Once, at {times.iso(schedule.at, schedule.zone)}"
    if not schedule.fields:
        return (
            EVENTS.get(schedule.event or "") or f"Every {timedelta(seconds=schedule.every_seconds)}"
        )
    five, _, second, years = schedule.fields
    written = five.split()
    plain = list(map(fields.spell_out, fields.FIVE, written))
    days = written[2::2]
    if years or (
        "*" not in days and days != plain[2::2]
    ):  # A list would turn "both days" into "either".
        return None
    try:
        words = CronSim(" ".join(plain), datetime.min).explain()
    except CronSimError:
        return None
    return f"{words}, at second {second}" if second else words


@lru_cache(CACHE_SIZE)  # Jobs that share a schedule share the search.
def _next_firing(fields: Fields, zone_name: str, after: int) -> int | None:
    """Lay the matching wall-clock times on the zone, by Debian cron's rules for clock changes."""
    zone = ZoneInfo(zone_name)
    local = datetime.fromtimestamp(after, zone)
    # Inside a repeated hour, an earlier wall time can still lie ahead: in the second pass.
    repeated_seconds = local.replace(fold=1).timestamp() - local.replace(fold=0).timestamp()
    start = local.replace(tzinfo=None, fold=0) - timedelta(seconds=repeated_seconds)
    ahead: list[int] = []
    for wall in _wall_times(fields, start):
        first, second = _passes(wall, zone)
        if first > second and fields.follows_real_time:  # The clocks skip this time.
            continue
        while first > second:  # A fixed time that is skipped fires when the gap ends.
            wall += timedelta(minutes=1)
            first, second = _passes(wall, zone)
        if first > after:
            return min([first, *ahead])
        if fields.follows_real_time and second > after:
            ahead.append(second)
    return min(ahead, default=None)


def _passes(wall: datetime, zone: ZoneInfo) -> tuple[int, int]:
    """By PEP 495 the two are equal for most times, in order for a repeated one, reversed for a skipped one."""
    return int(wall.replace(tzinfo=zone).timestamp()), int(
        wall.replace(tzinfo=zone, fold=1).timestamp()
    )


def _wall_times(fields: Fields, after: datetime) -> Iterator[datetime]:
    try:
        walk = _Calendar(fields, after)
    except CronSimError:  # The fields are already checked, so this is a date like 30 February.
        return
    for wall in walk:
        year = next((year for year in fields.years or (wall.year,) if year >= wall.year), None)
        if year is None or year > times.LAST_YEAR:
            return
        if year == wall.year:
            yield wall
        else:
            walk.dt = datetime(year, 1, 1) - timedelta(seconds=1)


class _Calendar(CronSim):
    """cronsim, taught Quartz's days: L-3 (three before the last) and 15W (the weekday nearest the 15th)."""

    def __init__(self, fields: Fields, after: datetime) -> None:
        minute, hour, days, month, weekday = fields.five.split()
        terms = days.split(",")
        self.special_days = [match for term in terms if (match := SPECIAL_DAY.fullmatch(term))]
        # L stands in for each special day, so that cronsim still sees the field as restricted.
        days = ",".join("L" if SPECIAL_DAY.fullmatch(term) else term for term in terms)
        super().__init__(f"{fields.second} {minute} {hour} {days} {month} {weekday}", after)

    def match_dom(self, d: date) -> bool:
        return d.day in self.days or any(
            d.day == _special_day(match, d) for match in self.special_days
        )


def _special_day(match: re.Match[str], month: date) -> int | None:
    last = calendar.monthrange(month.year, month.month)[1]
    day = int(match["day"]) if match["day"] else last - int(match["back"] or 0)
    if not 1 <= day <= last:
        return None
    weekday = month.replace(day=day).weekday() if match[0].endswith("W") else calendar.MONDAY
    if weekday == calendar.SATURDAY:  # The nearest weekday never lies in another month.
        return day - 1 if day > 1 else day + 2
    if weekday == calendar.SUNDAY:
        return day + 1 if day < last else day - 2
    return day

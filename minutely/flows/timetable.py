"""Which firings a job has, past and future. Nothing here touches the database.

A job with a repeating `cron` has the firings of its schedule. A step has those of the first job
of its flow. A join has one for each period in which all the jobs that it follows fire. Any other
job has no timetable.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from minutely.flows import dates
from minutely.flows.dates import DAY_SECONDS, LONGEST_SECONDS, MEANINGS, Period, Unit
from minutely.schedule.rules import Schedule

# No clock is further than this from UTC.
ZONE_SECONDS = DAY_SECONDS
# The longest gap in a schedule that repeats: 29 February is left out in the year 2100.
LONGEST_GAP_SECONDS = 9 * 366 * DAY_SECONDS
# How far a join looks for its next run: more than the hours of a month or the days of two years.
PERIODS_AHEAD = 800


class Firing(NamedTuple):
    """One time that a job is meant to run.

    The key tells it from the job's other firings. For a schedule, that is the due time. For a
    join it is the period, since an edit of a followed job can move the join's due time.
    """

    key: str
    due: int
    date: date


def key_of_time(due: float) -> str:
    return str(int(due))


class Stretch(NamedTuple):
    """A schedule, for the due times after `since`, up to and including `until`."""

    since: float
    until: float
    schedule: Schedule
    anchor: int = 0  # For `@every`: one of its due times.

    def between(self, start: float, end: float) -> Iterator[Firing]:
        due = self.schedule.after(max(self.since, math.ceil(start) - 1), self.anchor)
        while due is not None and due < end and due <= self.until:
            yield Firing(key_of_time(due), due, dates.date_of(due, self.schedule.zone))
            due = self.schedule.after(due)


@dataclass(frozen=True, eq=False)
class ScheduleTimetable:
    """The firings of a job's present schedule, and of its earlier ones for their own times."""

    zone: str
    stretches: tuple[Stretch, ...]
    # A firing's due time lies on its date. Compare JoinTimetable.reach.
    reach = 0

    def between(self, start: float, end: float) -> Iterator[Firing]:
        """The firings that are due from `start` until before `end`, in order."""
        for stretch in self.stretches:
            yield from stretch.between(start, end)

    def on_dates(self, first: date, last: date) -> Iterator[Firing]:
        """The firings of these two dates and of all between them, in order."""
        for stretch in self.stretches:
            start = dates.midnight(first, stretch.schedule.zone)
            end = dates.midnight(last + timedelta(days=1), stretch.schedule.zone)
            yield from stretch.between(start, end)

    def next_due(self, firing: Firing) -> int | None:
        for later in self.between(firing.due + 1, math.inf):
            return later.due
        return None


class Source(NamedTuple):
    """A timetable that a join follows, and the word that names the firings it needs of it."""

    timetable: "Timetable"
    word: str


@dataclass(frozen=True, eq=False)
class JoinTimetable:
    """One firing for each period in which all the sources have one."""

    zone: str
    sources: tuple[Source, ...]
    unit: Unit
    # A firing's due time is at most this many seconds from the start of its period.
    reach: int

    def period_named(self, word: str, period: Period) -> Period:
        """The period that a word names, for the join's run of this period."""
        return dates.period_named(word, period.start(), period.first_date(self.zone))

    def between(self, start: float, end: float) -> Iterator[Firing]:
        """The firings that are due from `start` until before `end`, in order."""
        for period in self._periods(start - self.reach, end + self.reach):
            firing = firing_for(self, period)
            if firing and firing.due >= end:
                return
            if firing and firing.due >= start:
                yield firing

    def on_dates(self, first: date, last: date) -> Iterator[Firing]:
        """The firings of these two dates and of all between them, in order."""
        start = dates.midnight(first, "UTC") - ZONE_SECONDS
        end = dates.midnight(last, "UTC") + DAY_SECONDS + ZONE_SECONDS
        for period in self._periods(start, end):
            if first <= period.first_date(self.zone) <= last:
                firing = firing_for(self, period)
                if firing:
                    yield firing

    def next_due(self, firing: Firing) -> int | None:
        """The next due time. Several firings share one if a longer period completes them all."""
        period = dates.period_of_key(firing.key)
        assert period
        for count in range(1, PERIODS_AHEAD):
            later = firing_for(self, period.shifted(count))
            if later and later.due > firing.due:
                return later.due
        return None

    def firings_that_need(self, word: str, needed: Firing) -> list[Firing]:
        """The join's firings that need this firing of a job which it follows with this word."""
        source_period = dates.period_at(MEANINGS[word].unit, needed.due, needed.date)
        naming = source_period.shifted(MEANINGS[word].back)
        periods = [naming]
        if naming.unit != self.unit:
            start = naming.start() - ZONE_SECONDS
            end = naming.shifted(1).start() + ZONE_SECONDS
            periods = [
                period
                for period in self._periods(start, end)
                if self.period_named(word, period) == source_period
            ]
        firings = [firing_for(self, period) for period in periods]
        return [firing for firing in firings if firing]

    def _periods(self, start: float, end: float) -> Iterator[Period]:
        for number in dates.period_numbers(self.unit, start, end):
            yield Period(self.unit, number)


Timetable = ScheduleTimetable | JoinTimetable


# Jobs that are defined alike get the very same timetable from the next two functions. They then
# share the answers that the caches below keep, which matters when 10,000 jobs follow one.
@lru_cache(1024)
def of_schedules(zone: str, stretches: tuple[Stretch, ...]) -> ScheduleTimetable:
    return ScheduleTimetable(zone, stretches)


@lru_cache(1024)
def of_join(zone: str, sources: tuple[Source, ...]) -> JoinTimetable:
    units = [MEANINGS[source.word].unit for source in sources]
    reach = 0
    for source, unit in zip(sources, units, strict=True):
        zone_margin = 0 if unit == "hour" else 2 * ZONE_SECONDS
        reach = max(reach, 2 * LONGEST_SECONDS[unit] + zone_margin + source.timetable.reach)
    shortest = min(units, key=LONGEST_SECONDS.__getitem__)
    return JoinTimetable(zone, sources, shortest, reach)


@lru_cache(512)
def firings_in(timetable: Timetable, period: Period) -> tuple[Firing, ...]:
    """All the firings of an hour, by their due times, or of a longer period, by their dates."""
    if period.unit == "hour":
        return tuple(timetable.between(period.start(), period.shifted(1).start()))
    return tuple(timetable.on_dates(period.first_date(), period.last_date()))


@lru_cache(4096)
def firing_for(join: JoinTimetable, period: Period) -> Firing | None:
    """A join's firing for a period, which is due when the last firing that it needs is."""
    dues = []
    for source in join.sources:
        needed = firings_in(source.timetable, join.period_named(source.word, period))
        if not needed:
            return None
        dues.append(needed[-1].due)
    return Firing(period.key, max(dues), period.first_date(join.zone))


@lru_cache(512)
def last_firing(timetable: Timetable, after: float, until: float) -> Firing | None:
    """The last firing that is due later than `after` and no later than `until`."""
    # A schedule can only be read forwards, so look back over ever longer spans.
    span = dates.HOUR_SECONDS
    while True:
        start = max(after, until - span)
        found = _first_firing(timetable, start, until)
        if found:
            return _last_from(timetable, found, math.floor(until))
        if start == after:
            return None
        span *= 4


def _first_firing(timetable: Timetable, after: float, until: float) -> Firing | None:
    return next(timetable.between(math.floor(after) + 1, math.floor(until) + 1), None)


def _last_from(timetable: Timetable, found: Firing, until: int) -> Firing:
    """Halve the span, as one that reaches back past a job's `except` may hold a million firings."""
    while found.due < until:
        middle = (found.due + until) // 2
        later = _first_firing(timetable, middle, until)
        if later:
            found = later
        else:
            until = middle
    # Several firings of a join can share a due time.
    return list(timetable.between(found.due, found.due + 1))[-1]

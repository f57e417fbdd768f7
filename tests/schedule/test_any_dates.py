"""The date filter against a slow and obvious model: list every firing, and judge each alone."""

from datetime import date, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

import pytest

from minutely.schedule import rules
from minutely.schedule.date_filter import Dates

holidays = pytest.importorskip("holidays", reason="holidays is not installed")
hypothesis = pytest.importorskip("hypothesis", reason="hypothesis is not installed")
given, settings, st = hypothesis.given, hypothesis.settings, hypothesis.strategies

DAYS = 10
# Each span holds a clock change or a new year. Some of the changes skip or repeat midnight.
SPANS = [
    ("Europe/Berlin", date(2027, 3, 24)),
    ("Europe/Berlin", date(2027, 10, 27)),
    ("America/Santiago", date(2027, 3, 31)),
    ("America/Santiago", date(2027, 9, 1)),
    ("America/Havana", date(2027, 11, 3)),
    ("America/Nuuk", date(2027, 3, 24)),
    ("Australia/Lord_Howe", date(2027, 9, 29)),
    ("Pacific/Kiritimati", date(2027, 12, 23)),
]
SCHEDULES = [
    "*/30 * * * *",
    "0 0 * * *",
    "30 2,23 * * *",
    "59 59 23 * * ?",
    "0 9 * * MON-FRI",
    "@every 47m",
    "@every 7h",
    "@every 50h",
]


@st.composite
def dates_from(draw, first_day):
    day = st.integers(0, DAYS).map(lambda count: str(first_day + timedelta(days=count)))
    time = st.tuples(day, st.sampled_from(["00:00Z", "09:00+01:00", "23:30-03:00"])).map("T".join)
    day_range = st.tuples(day, day).map(sorted).map("/".join)
    entry = day | day_range | st.sampled_from(["holidays:US", "holidays:DE"])
    bound = st.none() | day | time
    starts = draw(bound)
    ends = draw(bound)
    if starts and ends:  # Two days lie between them, so they are in order in any zone.
        last_start = date.fromisoformat(starts[:10]) + timedelta(days=2)
        hypothesis.assume(str(last_start) <= ends[:10])
    return Dates(starts, ends, tuple(draw(st.lists(entry, max_size=3))))


def is_allowed(due, zone, dates):
    time = datetime.fromtimestamp(due, ZoneInfo(zone))
    day = str(time.date())

    def compare(bound):
        """The firing and the bound, both as times or both as dates."""
        return (due, datetime.fromisoformat(bound).timestamp()) if "T" in bound else (day, bound)

    if dates.starts and compare(dates.starts)[0] < compare(dates.starts)[1]:
        return False
    if dates.ends and compare(dates.ends)[0] > compare(dates.ends)[1]:
        return False
    for entry in dates.excluded:
        if entry.startswith("holidays:"):
            if day in CALENDARS[entry]:
                return False
        elif entry[:10] <= day <= entry[-10:]:
            return False
    return True


CALENDARS = {"holidays:US": holidays.US(), "holidays:DE": holidays.DE()}


@settings(max_examples=300)
@given(st.data(), st.sampled_from(SPANS), st.sampled_from(SCHEDULES), st.sampled_from([1, 3, 100]))
def test_agrees_with_judging_each_firing(data, span, cron, count):
    zone, first_day = span
    dates = data.draw(dates_from(first_day))
    start = int(datetime.fromisoformat(f"{first_day}T00:00:07Z").timestamp()) - 86400
    end = start + data.draw(st.integers(48, (DAYS + 3) * 24)) * 3600

    def firings(schedule):
        return list(takewhile(lambda due: due <= end, schedule.firings(start)))

    every_firing = firings(rules.parse(cron, zone))
    expected = [due for due in every_firing if is_allowed(due, zone, dates)]
    schedule = rules.parse(cron, zone, dates)
    assert firings(schedule) == expected
    assert [due for due in every_firing if not schedule.exclusion(due)] == expected
    if expected:
        assert schedule.latest(expected[0], end, count) == expected[-count:]

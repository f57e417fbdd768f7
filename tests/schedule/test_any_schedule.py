from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import pytest
from harness import at

from minutely.errors import Refusal
from minutely.schedule import rules

hypothesis = pytest.importorskip("hypothesis", reason="hypothesis is not installed")
given, settings, st = hypothesis.given, hypothesis.settings, hypothesis.strategies

NOW = at("2027-01-01T00:00:00Z")
CLOCK_CHANGES = [
    ("Europe/Berlin", "2027-03-28T01:00Z"),
    ("Europe/Berlin", "2027-10-31T01:00Z"),
    ("America/Santiago", "2027-04-04T03:00Z"),
    ("America/Santiago", "2027-09-05T04:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30Z"),
    ("Antarctica/Troll", "2027-10-31T01:00Z"),
    ("Asia/Kathmandu", "2027-06-30T18:15Z"),
]


def field(low, high, likely):
    stepped = st.integers(1, high).map(lambda step: (f"*/{step}", set(range(low, high + 1, step))))
    values = st.sets(st.sampled_from(likely) | st.integers(low, high), min_size=1, max_size=4)
    listed = values.map(lambda chosen: (",".join(map(str, chosen)), chosen))
    return st.just(("*", set(range(low, high + 1)))) | stepped | listed


def walk(minute, hour, day, weekday, zone, start, end):
    """Look at the wall clock once a minute, as Debian's cron does."""

    def matches(wall):
        days = wall.day in day[1], wall.isoweekday() % 7 in weekday[1]
        is_day = all(days) if "*" in day[0] + weekday[0] else any(days)
        return is_day and wall.hour in hour[1] and wall.minute in minute[1]

    latest = None
    for second in range(start - 4 * 3600, end + 1, 60):
        wall = datetime.fromtimestamp(second, UTC).astimezone(ZoneInfo(zone)).replace(tzinfo=None)
        latest = latest or wall
        unseen = [
            latest + timedelta(minutes=n + 1)
            for n in range((wall - latest) // timedelta(minutes=1))
        ]
        if second > start and any(map(matches, [wall] if "*" in minute[0] + hour[0] else unseen)):
            yield second
        latest = max(latest, wall)


@settings(max_examples=300)
@given(
    field(0, 59, [0, 30]),
    field(0, 23, [0, 1, 2, 3, 23]),
    field(1, 31, [3, 4, 5, 28, 31]),
    field(0, 6, [0, 6]),
    st.sampled_from(CLOCK_CHANGES),
    st.integers(-200, 130),
)
def test_agrees_with_a_walk_across_clock_changes(
    minute, hour, day, weekday, change, offset_minutes
):
    zone, start = change[0], int(at(change[1])) + 60 * offset_minutes
    expected = list(walk(minute, hour, day, weekday, zone, start, start + 86400))
    parsed = rules.parse(f"{minute[0]} {hour[0]} {day[0]} * {weekday[0]}", zone)
    *found, following = islice(parsed.firings(start), len(expected) + 1)
    assert found == expected
    assert following > start + 86400


@settings(max_examples=400)
@given(
    st.lists(
        st.text("*?/-,#LW0123579", min_size=1, max_size=4) | st.sampled_from(["*", "0", "MON"]),
        min_size=5,
        max_size=7,
    )
)
def test_any_text_is_refused_or_fires_at_most_once_a_minute(words):
    try:
        parsed = rules.parse(rules.validate(" ".join(words), "UTC", NOW).text, "UTC")
    except Refusal as refusal:
        assert refusal.code in ("too_frequent", "never_fires", "ambiguous", "invalid")
    else:
        first, second = islice(parsed.firings(NOW), 2)
        assert second - first >= 60
        assert rules.describe(parsed) not in (None, "", "Never")

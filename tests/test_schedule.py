from datetime import UTC, datetime, timedelta
from itertools import islice
from urllib.parse import urlencode
from zoneinfo import ZoneInfo

import pytest
from harness import at
from hypothesis import given, settings
from hypothesis import strategies as st

from minutely import schedule
from minutely.errors import Refusal

NOW = at("2027-01-01T00:00:00Z")


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * 0", "2027-06-01", "06-06T09:00 06-13T09:00"),
        ("0 9 * * 7", "2027-06-01", "06-06T09:00 06-13T09:00"),
        ("0 9 * * 5-7", "2027-06-01", "06-04T09:00 06-05T09:00 06-06T09:00 06-11T09:00"),
        ("0 9 * * sat-sun", "2027-06-01", "06-05T09:00 06-06T09:00 06-12T09:00"),
        ("0 9 13 * 5", "2027-06-05", "06-11T09:00 06-13T09:00 06-18T09:00"),
        ("0 9 */2 * 1", "2027-06-01", "06-07T09:00 06-21T09:00"),
        ("0 9 * * FRIL", "2027-06-01", "06-25T09:00 07-30T09:00"),
        ("0 9 * * 7#1", "2027-06-01", "06-06T09:00 07-04T09:00"),
        ("\t5  4 * * *\r\n", "2027-06-01", "06-01T04:05"),
        ("0 0 9 L-2 * ?", "2027-02-01", "02-26T09:00 03-29T09:00"),
        ("0 0 9 1W * ?", "2027-04-15", "05-03T09:00"),
        ("0 0 9 31W * ?", "2027-09-01", "10-29T09:00 12-31T09:00"),
        ("0 0 9 LW * ?", "2027-07-01", "07-30T09:00"),
        ("0 0 23-1 * * ?", "2027-06-01T02:00", "06-01T23:00 06-02T00:00 06-02T01:00 06-02T23:00"),
        ("0 0 9 ? * SAT-MON", "2027-06-01", "06-05T09:00 06-06T09:00 06-07T09:00 06-12T09:00"),
        ("0 0 9 ? * MON-FRI/2", "2027-06-01", "06-02T09:00 06-04T09:00 06-07T09:00"),
        ("0 0 9 ? * 1 *", "2027-06-01", "06-06T09:00"),
        ("0 0 9 ? * 6#3 *", "2027-06-01", "06-18T09:00"),
        ("@every 1h30m", "2027-06-01", "06-01T01:30 06-01T03:00"),
        ("@Weekly", "2027-06-01", "06-06T00:00"),
        ("CRON_TZ=Europe/Berlin 30 2 * * *", "2027-03-27T12:00", "03-28T03:00 03-29T02:30"),
        ("CRON_TZ=Europe/Berlin 30 2 * * *", "2027-10-30T12:00", "10-31T02:30 11-01T02:30"),
        ("TZ=Europe/Berlin */20 * * * *", "2027-10-31T02:30", "10-31T02:40 10-31T02:00 10-31T02:20"),
        ("TZ=America/New_York 0 0 * * *", "2027-03-12T12:00", "03-13T00:00 03-14T00:00 03-15T00:00 03-16T00:00"),
    ],
)
def test_next_times(cron, after, expected):
    found, _ = schedule.preview(cron, "UTC", NOW, after, len(expected.split()))
    assert [time[5:16] for time in found] == expected.split()


def test_years_end_a_schedule():
    found, _ = schedule.preview("15 0 0 1 1 ? 2090,2150", "UTC", NOW, None, 5)
    assert found == ["2090-01-01T00:00:15+00:00", "2150-01-01T00:00:15+00:00"]


REFUSED = {
    "too_frequent": ["* * * * * *", "1,2 0 0 1 1 ?", "59-0 * * * * ?", "0/30 * * * * ? *", "@every 59s", "@every 45"],
    "never_fires": ["0 0 30 2 *", "0 0 0 1 1 ? 2020", "0 0 0 L-30 2 ?", "TZ=America/New_York */5 2 * 3 0#2"],
    "ambiguous": ["0 0 9 ? * 2", "0 0 9 * * 2 *", "0 0 9 1 * MON", "0 0 9 ? * */2", "0 0 9 ? * 6L"],
    "invalid": ["", "* * * *", "61 * * * *", "5-1 * * * *", "*/0 * * * *", "0 0 * * 1#6", "0 0 L/2 * *", "@often"],
}


@pytest.mark.parametrize(("code", "cron"), [(code, cron) for code, crons in REFUSED.items() for cron in crons])
def test_every_path_refuses_with_the_same_code(lite, code, cron):
    job, bad = lite.add(name="kept"), {"cron": cron, "exec": "true"}
    for call in (
        ("POST", "/jobs", bad),
        ("POST", "/jobs", [{"cron": "@daily", "exec": "true"}, bad]),
        ("PUT", "/jobs/kept", bad),
        ("PUT", "/jobs/new", bad),
        ("PUT", "/jobs", [bad]),
        ("PATCH", "/jobs/kept", {"cron": cron}),
        ("GET", "/schedule?" + urlencode({"cron": cron})),
    ):
        reply = lite.request(*call)
        assert (reply.status, reply.json["code"], reply.json["field"]) == (400, code, "cron"), call
    assert lite.get("/jobs") == [job]


@pytest.mark.parametrize("cron", REFUSED["too_frequent"] + REFUSED["never_fires"] + REFUSED["ambiguous"])
def test_a_refusal_shows_a_spelling_that_works(cron):
    with pytest.raises(Refusal) as refusal:
        schedule.validate(cron, "UTC", NOW)
    assert schedule.validate(str(refusal.value).split('"')[-2], "UTC", NOW).after(NOW)


def test_an_offset_whose_plus_was_not_escaped_is_understood(lite):
    found = lite.get("/schedule?cron=0+9+*+*+*&timezone=Asia/Tokyo&count=1&after=2031-01-01T10:00:00+09:00")
    assert found == {"next": ["2031-01-02T09:00:00+09:00"], "description": "At 09:00 every day"}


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
        unseen = [latest + timedelta(minutes=n + 1) for n in range((wall - latest) // timedelta(minutes=1))]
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
def test_agrees_with_a_walk_across_clock_changes(minute, hour, day, weekday, change, offset_minutes):
    zone, start = change[0], int(at(change[1])) + 60 * offset_minutes
    expected = list(walk(minute, hour, day, weekday, zone, start, start + 86400))
    parsed = schedule.parse(f"{minute[0]} {hour[0]} {day[0]} * {weekday[0]}", zone)
    *found, following = islice(parsed.firings(start), len(expected) + 1)
    assert found == expected
    assert following > start + 86400


@settings(max_examples=400)
@given(
    st.lists(
        st.text("*?/-,#LW0123579", min_size=1, max_size=4) | st.sampled_from(["*", "0", "MON"]), min_size=5, max_size=7
    )
)
def test_any_text_is_refused_or_fires_at_most_once_a_minute(words):
    try:
        parsed = schedule.validate(" ".join(words), "UTC", NOW)
    except Refusal as refusal:
        assert refusal.code in REFUSED
    else:
        first, second = islice(parsed.firings(NOW), 2)
        assert second - first >= 60
        assert schedule.describe(parsed) != ""

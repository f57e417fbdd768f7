from urllib.parse import urlencode

import pytest
from harness import at

from minutely.errors import Refusal
from minutely.schedule import rules
from minutely.schedule.preview import preview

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
        (
            "TZ=Europe/Berlin */20 * * * *",
            "2027-10-31T02:30",
            "10-31T02:40 10-31T02:00 10-31T02:20",
        ),
        (
            "TZ=America/New_York 0 0 * * *",
            "2027-03-12T12:00",
            "03-13T00:00 03-14T00:00 03-15T00:00 03-16T00:00",
        ),
    ],
)
def test_next_times(cron, after, expected):
    found, _ = preview(cron, "UTC", NOW, after, len(expected.split()))
    assert [time[5:16] for time in found] == expected.split()


def test_years_end_a_schedule():
    found, _ = preview("15 0 0 1 1 ? 2090,2150", "UTC", NOW, None, 5)
    assert found == ["2090-01-01T00:00:15+00:00", "2150-01-01T00:00:15+00:00"]


REFUSED = {
    "too_frequent": [
        "* * * * * *",
        "1,2 0 0 1 1 ?",
        "59-0 * * * * ?",
        "0/30 * * * * ? *",
        "@every 59s",
        "@every 45",
    ],
    "never_fires": [
        "0 0 30 2 *",
        "0 0 0 1 1 ? 2020",
        "0 0 0 L-30 2 ?",
        "TZ=America/New_York */5 2 * 3 0#2",
    ],
    "ambiguous": ["0 0 9 ? * 2", "0 0 9 * * 2 *", "0 0 9 1 * MON", "0 0 9 ? * */2", "0 0 9 ? * 6L"],
    "invalid": [
        "",
        "* * * *",
        "61 * * * *",
        "5-1 * * * *",
        "*/0 * * * *",
        "0 0 * * 1#6",
        "0 0 L/2 * *",
        "@often",
        "@every 1 30m",
    ],
}


@pytest.mark.parametrize(
    ("code", "cron"), [(code, cron) for code, crons in REFUSED.items() for cron in crons]
)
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


@pytest.mark.parametrize(
    "cron", REFUSED["too_frequent"] + REFUSED["never_fires"] + REFUSED["ambiguous"]
)
def test_a_refusal_shows_a_spelling_that_works(cron):
    with pytest.raises(Refusal) as refusal:
        rules.validate(cron, "UTC", NOW)
    assert rules.validate(str(refusal.value).split('"')[-2], "UTC", NOW).first


def test_an_offset_whose_plus_was_not_escaped_is_understood(lite):
    found = lite.get(
        "/schedule?cron=0+9+*+*+*&timezone=Asia/Tokyo&count=1&after=2031-01-01T10:00:00+09:00"
    )
    assert found == {"next": ["2031-01-02T09:00:00+09:00"], "description": "At 09:00 every day"}


@pytest.mark.parametrize(
    ("cron", "expected"),
    [
        ("* * * * *", True),
        ("*/5 9 * * *", True),
        ("30 */2 * * *", True),
        ("15 0 * * * ?", True),
        ("@hourly", True),
        ("@every 2h", True),
        ("30 2 * * *", False),
        ("0,30 9-17 * * *", False),
        ("@daily", False),
        ("@at 2090-01-01T00:00Z", False),
        ("@reboot", False),
        ("@manual", False),
    ],
)
def test_which_schedules_follow_real_time(cron, expected):
    assert rules.parse(cron, "UTC").follows_real_time is expected

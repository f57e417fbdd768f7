"""starts, ends and except, as a filter on a schedule. Nothing here needs a daemon."""

import subprocess
import sys
from itertools import islice

import pytest
from harness import ROOT, at

from minutely.errors import Refusal
from minutely.schedule import rules, search, times
from minutely.schedule.date_filter import Dates

NOW = at("2030-01-01T00:00:30Z")


def dates(starts=None, ends=None, *excluded):
    if any(entry.startswith("holidays:") for entry in excluded):
        pytest.importorskip("holidays", reason="holidays is not installed")
    return Dates(starts, ends, excluded)


def first_three(cron, zone, given):
    schedule = rules.parse(cron, zone, dates(*given))
    return [times.iso(due, schedule.zone)[5:16] for due in islice(schedule.firings(NOW), 3)]


@pytest.mark.parametrize(
    ("cron", "zone", "given", "expected"),
    [
        # A bare date includes its whole day, and a time includes itself.
        ("0 0 * * *", "UTC", ["2030-03-01", "2030-03-02"], ["03-01T00:00", "03-02T00:00"]),
        ("59 59 23 * * ?", "Asia/Tokyo", ["2030-03-01", "2030-03-01"], ["03-01T23:59"]),
        (
            "* * * * *",
            "UTC",
            ["2030-03-01T09:00", "2030-03-01 09:01"],
            ["03-01T09:00", "03-01T09:01"],
        ),
        ("* * * * *", "UTC", ["2030-03-01T09:00:00.5", "2030-03-01T09:01:59"], ["03-01T09:01"]),
        ("0 * * * *", "Asia/Tokyo", ["2030-03-01T00:00Z", "2030-03-01T09:00"], ["03-01T09:00"]),
        ("TZ=Asia/Tokyo 0 1 * * *", "UTC", ["2030-03-01", "2030-03-01"], ["03-01T01:00"]),
        # These days have 23 and 25 hours, and Santiago's has no midnight.
        (
            "30 0,23 * * *",
            "Europe/Berlin",
            ["2030-03-31", "2030-03-31"],
            ["03-31T00:30", "03-31T23:30"],
        ),
        ("30 23 * * *", "Europe/Berlin", ["2030-10-27", "2030-10-27"], ["10-27T23:30"]),
        ("0 0 * * *", "America/Santiago", ["2030-09-08", "2030-09-08"], ["09-08T01:00"]),
        # Ranges may overlap, and come in any order.
        (
            "0 9 * * *",
            "UTC",
            [None, "2030-01-10", "2030-01-09", "2030-01-03/2030-01-04", "2030-01-02/2030-01-08"],
            ["01-01T09:00", "01-10T09:00"],
        ),
        # An interval keeps its pace: the first is due at 07:00:30, and 24 is no multiple of 7.
        (
            "@every 7h",
            "UTC",
            [None, "2030-01-02T12:00", "2030-01-01"],
            ["01-02T04:00", "01-02T11:00"],
        ),
        ("@at 2030-05-01T09:00", "UTC", ["2030-05-01", "2030-05-01"], ["05-01T09:00"]),
        # Epiphany is a holiday in Bavaria only. 4 July 2032 is a Sunday, observed on the Monday.
        (
            "0 9 1,6,7 1 *",
            "UTC",
            [None, "2030-12-31", "holidays:DE"],
            ["01-06T09:00", "01-07T09:00"],
        ),
        ("0 9 1,6,7 1 *", "UTC", [None, "2030-12-31", "holidays:DE-BY"], ["01-07T09:00"]),
        ("0 9 * * *", "UTC", ["2032-07-04", "2032-07-06", "holidays:US"], ["07-06T09:00"]),
        # New Year's Day of 2033 is observed in the year before.
        ("0 9 * * *", "UTC", ["2032-12-30", "2033-01-01", "holidays:US-CA"], ["12-30T09:00"]),
    ],
)
def test_the_times_that_are_left(cron, zone, given, expected):
    assert first_three(cron, zone, given) == expected


@pytest.mark.parametrize(
    ("cron", "given", "code", "field", "says"),
    [
        ("@daily", ["soon"], "invalid", "starts", "no date"),
        ("@daily", [""], "invalid", "starts", "no date"),
        ("@daily", [None, "2030-02-30"], "invalid", "ends", "no date"),
        ("@daily", [None, "2030-W10"], "invalid", "ends", "no date"),
        ("@daily", [None, "2030-02-01+01:00"], "invalid", "ends", "no date"),
        ("@daily", [None, "2030-02-01T25:00"], "invalid", "ends", "no time"),
        ("@daily", [None, "9999-12-31"], "invalid", "ends", "2199"),
        ("@daily", [None, None, "12-24"], "invalid", "except", "no entry"),
        ("@daily", [None, None, "2030-12-24T09:00"], "invalid", "except", "no entry"),
        ("@daily", [None, None, "2030-12-24/"], "invalid", "except", "no entry"),
        ("@daily", [None, None, "2030-12-24/2030-12-01"], "invalid", "except", "swap"),
        ("@daily", [None, None, "holidays:XX"], "invalid", "except", "no known country"),
        ("@daily", [None, None, "holidays:de"], "invalid", "except", "capitals"),
        ("@daily", [None, None, "holidays:HolidayBase"], "invalid", "except", "no known country"),
        ("@daily", [None, None, "holidays:DE-XX"], "invalid", "except", "BY"),
        ("@daily", [None, None, *["holidays:DE"] * 21], "invalid", "except", "at most 20"),
        ("@manual", ["2031-01-01"], "invalid", "starts", "@manual has none"),
        ("@reboot", [None, "2031-01-01"], "invalid", "ends", "@reboot has none"),
        (None, [None, None, "2031-01-01"], "invalid", "except", "without cron"),
        ("@daily", ["2031-01-02", "2031-01-01"], "never_fires", "ends", "before starts"),
        ("@daily", [None, "2029-12-31"], "never_fires", "ends", "through 2029-12-31"),
        ("0 9 * * MON", ["2030-01-01", "2030-01-06"], "never_fires", "ends", "no time"),
        ("@every 1h", [None, "2030-01-01T00:30"], "never_fires", "ends", "no time"),
        ("@every 1m", [None, None, "2030-01-01/2199-12-31"], "never_fires", "except", "no time"),
        ("* * * * *", [None, None, "2030-01-01/2199-12-31"], "never_fires", "except", "no time"),
        ("@at 2030-05-01T09:00", [None, None, "2030-05-01"], "never_fires", "except", "no time"),
        ("@in 1h", ["2030-05-01"], "never_fires", "starts", "no time"),
        ("0 9 25 12 *", [None, None, "holidays:DE"], "never_fires", "except", "known only until"),
        ("0 0 30 2 *", ["2030-05-01"], "never_fires", "cron", "names no date"),
    ],
)
def test_refusals(cron, given, code, field, says):
    with pytest.raises(Refusal, match=says) as refusal:
        rules.validate(cron, "UTC", NOW, dates=dates(*given))
    assert (refusal.value.code, refusal.value.field) == (code, field)


def test_the_description_names_the_dates():
    days = [f"2030-05-0{day}" for day in range(1, 6)]
    checked = rules.validate("@hourly", "UTC", NOW, dates=dates("2030-02-01", "2031-01-01", *days))
    assert checked.description.endswith(
        ", from 2030-02-01, through 2031-01-01, "
        "except 2030-05-01, 2030-05-02, 2030-05-03 and 2 more"
    )


def test_an_excluded_time_names_its_entry():
    given = dates("2030-02-01", "2030-12-30", "2030-12-20/2030-12-24", "holidays:DE")
    schedule = rules.parse("0 9 * * *", "UTC", given)
    days = ["01-31", "02-01", "12-24", "12-25", "12-31"]
    assert [schedule.exclusion(at(f"2030-{day}T09:00Z")) for day in days] == [
        ("starts", "2030-02-01", None),
        None,
        ("except", "2030-12-20/2030-12-24", None),
        ("except", "holidays:DE", "Christmas Day"),
        ("ends", "2030-12-30", None),
    ]
    assert schedule.unfiltered == rules.parse("0 9 * * *", "UTC")


def test_excluded_years_are_passed_in_one_hop(monkeypatch):
    searches = []
    real = search.next_firing
    monkeypatch.setattr(search, "next_firing", lambda *args: searches.append(args) or real(*args))
    schedule = rules.parse("* * * * *", "UTC", dates("2040-01-01", None, "2041-01-01/2149-12-31"))
    first = schedule.after(NOW)
    assert first == at("2040-01-01T00:00Z")
    assert schedule.after(at("2040-12-31T23:59Z")) == at("2150-01-01T00:00Z")
    assert len(searches) == 3
    assert schedule.latest(first, at("2100-01-01T00:00Z"), 1) == [at("2040-12-31T23:59Z")]
    assert len(searches) < 100


def test_the_package_is_imported_only_for_holidays():
    script = (
        "import sys, app; from minutely.store.spec import Spec;"
        "Spec(cron='@daily', timezone='UTC', excluded=('2030-01-01',)).schedule.after(0);"
        "print('holidays' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT) == b"False\n"

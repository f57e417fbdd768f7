"""Dates, and the other fields with several spellings, in job files, plans and exports."""

import pytest

EVERY_FIELD = """\
- name: reminder
  cron: 0 9 * * *
  exec: date
  starts: 2030-02-01
  ends: 2030-12-31 18:00:00
  except: [2030-02-01, 2030-02-02/2030-02-03]
  deadline: 1h
  output_limit: 20MB
  max_delay: 90s
  success: [1, 24]
  no_retry: 2
"""
STORED = {
    "starts": "2030-02-01",
    "ends": "2030-12-31 18:00:00",
    "except": ["2030-02-01", "2030-02-02/2030-02-03"],
    "deadline": 3600,
    "output_limit": 20_000_000,
    "max_delay": 90,
    "success": [1, 24],
    "no_retry": [2],
}
ENDING = "- {name: trial, cron: '0 9 * * *', exec: date, ends: 2030-01-01}\n"


def apply(app, text, query=""):
    return app.request("PUT", f"/apply?source=f&{query}", text.encode())


def plan(app, text):
    return apply(app, text, "dry_run=true").json


def test_the_fields_go_through_a_plan_an_apply_and_an_export(lite):
    (planned,) = plan(lite, EVERY_FIELD)["create"]
    (job,) = apply(lite, EVERY_FIELD).json
    assert planned["next"] == job["next"] == "2030-02-04T09:00:00+00:00"
    assert STORED.items() <= planned["fields"].items()
    assert STORED.items() <= job.items()
    exported = lite.request("GET", "/export").body.decode()
    assert "starts: '2030-02-01'" in exported  # Any reader of YAML takes this as text.
    assert not any(plan(lite, exported).values())
    lite.ok("DELETE", "/jobs/reminder")
    assert STORED.items() <= apply(lite, exported).json[0].items()


def test_a_file_may_hold_a_job_that_has_reached_its_end(app):
    apply(app, ENDING)
    app.settle("2030-01-05T00:00Z")
    assert not any(plan(app, ENDING).values())
    app.ok("DELETE", "/jobs/trial")
    assert plan(app, ENDING)["notes"] == ['"trial": it ends 2030-01-01, and has no time left']
    assert apply(app, ENDING).json[0]["next"] is None
    extended = ENDING.replace("01-01", "02-01")
    assert plan(app, extended)["change"][0]["next"] == "2030-01-05T09:00:00+00:00"
    assert apply(app, extended).json[0]["next"] == "2030-01-05T09:00:00+00:00"


@pytest.mark.parametrize(
    "fields",
    [
        "cron: '0 0 30 2 *'",
        "cron: '0 9 * * MON', starts: 2029-01-02, ends: 2029-01-03",
        "cron: '0 9 * * *', except: 2030-01-01/2199-12-31",
    ],
)
def test_a_plan_refuses_a_schedule_that_never_fires(lite, fields):
    refused = apply(lite, f"{ENDING}- {{exec: id, {fields}}}\n", "dry_run=true")
    assert (refused.status, b"line 2" in refused.body) == (400, True)
    assert b"never_fires" in refused.body


def test_a_plan_shows_the_next_time_that_an_interval_keeps(lite):
    text = "- {name: a, cron: '@every 7h', exec: date}\n"
    apply(lite, text)
    lite.tick("2030-01-01T03:00Z")
    for change, due in ("note: new", "01T07:00:30"), ("starts: 2030-01-02", "02T04:00:30"):
        edited = text.replace("}", f", {change}}}")
        assert plan(lite, edited)["change"][0]["next"] == f"2030-01-{due}+00:00"
        assert apply(lite, edited).json[0]["next"] == f"2030-01-{due}+00:00"


def test_a_crontabs_job_keeps_the_dates_that_the_api_gave_it(lite):
    (job,) = apply(lite, "0 9 * * * date\n").json
    lite.ok("PATCH", f"/jobs/{job['id']}", {"starts": "2030-03-01", "ends": "2030-03-31"})
    assert plan(lite, "0 8 * * * date\n")["change"][0]["next"] == "2030-03-01T08:00:00+00:00"
    assert apply(lite, "0 8 * * * date\n").json[0]["next"] == "2030-03-01T08:00:00+00:00"
    for line in "0 8 * 4 * date\n", "@reboot date\n":
        assert b"line 1" in apply(lite, line, "dry_run=true").body
    lite.settle("2030-05-01T00:00Z")
    assert apply(lite, "A=1\n0 7 * * * date\n").json[0]["next"] is None

"""Jobs with starts, ends and except, in a daemon. Its clock begins on 1 January 2030."""

import sys

import pytest
from harness import at, soon

from minutely.core.jobs import find_job, set_unloaded
from minutely.schedule import date_filter, public_holidays, rules, times

ENDING = {"cron": "0 9 * * *", "exec": "true", "ends": "2030-01-01"}


def history(app, job):
    return [(run["due"][5:16], run["cause"]) for run in app.runs(job)]


def next_time(app, job):
    return app.get(f"/jobs/{job['id']}")["next"]


def remove_the_extra(patch):
    patch.setitem(sys.modules, "holidays", None)
    for cached in rules._parse_with_dates, date_filter._read_excluded, public_holidays.read:
        cached.cache_clear()


def test_catch_up_leaves_the_excluded_times_out(app):
    dates = {"cron": "0 9 * * *", "except": "2030-01-02/2030-01-03", "ends": "2030-01-04"}
    every = app.add(catchup="all", **dates)
    latest = app.add(**dates)
    app.settle("2030-01-01T09:00Z")
    app.settle("2030-01-09T12:00Z")
    for job in every, latest:
        assert history(app, job) == [("01-01T09:00", None), ("01-04T09:00", None)]
        assert next_time(app, job) is None


def test_a_job_at_its_end_stays_and_goes_on_when_it_is_extended(app):
    job = app.ok("PUT", "/jobs/trial", ENDING | {"catchup": "all"})
    app.settle("2030-01-01T09:00Z")
    app.settle("2030-02-01T12:00Z")
    ended = app.get("/jobs/trial")
    assert ended["next"] is None
    assert app.ok("PUT", "/jobs/trial", ended)["revision"] == job["revision"]
    for change in {"note": "over"}, {"paused": True}, {"paused": False}:
        assert app.ok("PATCH", "/jobs/trial", change)["next"] is None
    refused = app.request("PATCH", "/jobs/trial", {"ends": "2030-01-20"})
    assert (refused.status, b"never_fires" in refused.body) == (400, True)

    extended = app.ok("PATCH", "/jobs/trial", {"ends": "2030-03-01"})
    assert extended["description"].endswith("through 2030-03-01")
    app.settle("2030-02-02T09:00Z")
    assert history(app, job) == [("01-01T09:00", None), ("02-02T09:00", None)]


@pytest.mark.parametrize(("method", "path"), [("POST", "/jobs"), ("PUT", "/jobs/new")])
@pytest.mark.parametrize(
    "fields",
    [
        {"cron": "0 9 * * *", "ends": "2029-12-31"},
        {"cron": "@in 1h", "except": ["2030-01-01"]},
        {"cron": "@manual", "starts": "2031-01-01"},
        {"after": ["first"], "except": ["2031-01-01"]},
    ],
)
def test_dates_that_leave_nothing_or_do_nothing_are_refused(lite, method, path, fields):
    lite.add(name="first")
    assert lite.request(method, path, {"exec": "true"} | fields).status == 400
    assert len(lite.get("/jobs")) == 1


def test_a_run_by_hand_ignores_the_dates(lite):
    run = lite.execute("true", cron="@daily", starts="2031-01-01")
    assert run["state"] == "succeeded"


def test_an_interval_keeps_its_pace_when_its_dates_change(lite):
    job = lite.add(cron="@every 7h", starts="2030-01-02")
    path = f"/jobs/{job['id']}"
    assert job["next"] == "2030-01-02T04:00:30+00:00"
    lite.tick("2030-01-01T06:00Z")
    sooner = lite.ok("PATCH", path, {"starts": None, "ends": "2030-01-01T08:00"})
    assert sooner["next"] == "2030-01-01T07:00:30+00:00"
    lite.settle("2030-01-01T07:00:30Z")
    lite.tick("2030-01-01T20:00Z")
    assert next_time(lite, job) is None
    assert lite.ok("PATCH", path, {"ends": None})["next"] == "2030-01-01T21:00:30+00:00"


def test_the_dates_move_with_the_zone(lite):
    job = lite.add(cron="@every 1h", starts="2030-01-03")
    moved = lite.ok("PATCH", f"/jobs/{job['id']}", {"timezone": "Asia/Tokyo"})
    assert moved["next"] == "2030-01-03T00:00:30+09:00"


def test_a_job_goes_on_if_only_a_wrong_clock_had_passed_its_end(lite):
    job = lite.add(cron="0 9 * * *", ends="2030-06-30")
    lite.settle("2035-01-01T00:00Z")
    assert next_time(lite, job) is None
    lite.now = at("2030-01-02T00:00Z")
    lite.add()  # A write notices the step.
    assert next_time(lite, job) == "2030-01-02T09:00:00+00:00"


def test_a_backfill_leaves_the_excluded_times_out(lite):
    job = lite.add(cron="0 9 * * *", starts="2029-12-28", **{"except": ["2029-12-30"]})
    lite.ok("POST", f"/jobs/{job['id']}/backfill", {"from": "2029-12-01", "to": "2029-12-31"})
    assert [due for due, _ in history(lite, job)] == ["12-28T09:00", "12-29T09:00", "12-31T09:00"]
    assert lite.request("POST", f"/jobs/{job['id']}/run", {"due": "2029-12-30"}).status == 400


def test_a_period_needs_only_the_firings_that_the_dates_left_at_the_time(app):
    # The week from Monday, 7 January, has firings on Monday and Wednesday, but not on Tuesday.
    app.tick("2030-01-07T00:00Z")
    daily = app.add(name="daily", cron="0 9 * * MON-WED", **{"except": ["2030-01-08"]})
    weekly = app.add(cron="0 12 * * THU", after=["daily"], period="this_week")
    app.settle("2030-01-07T09:00Z")
    app.settle("2030-01-09T09:00Z")
    app.ok("PATCH", f"/jobs/{daily['id']}", {"except": None})
    app.settle("2030-01-10T12:00Z")
    assert [run["state"] for run in app.runs(weekly)] == ["succeeded"]


def test_the_preview_takes_the_dates(daemon):
    query = "cron=@daily&starts=2090-12-23&ends=2090-12-26&except=2090-12-24&except=2090-12-25"
    expected = ["2090-12-23T00:00:00+00:00", "2090-12-26T00:00:00+00:00"]
    assert daemon.get(f"/schedule?{query}")["next"] == expected
    options = [f"--{pair}" for pair in query.split("&")[1:]]
    assert daemon.cli("next", "@daily", *options).stdout.splitlines()[1:] == expected


def test_a_job_whose_extra_has_gone_fails_alone(lite, monkeypatch):
    pytest.importorskip("holidays", reason="holidays is not installed")
    crontab = b"0 9 * * * true\n0 9 * * * date\n"
    with_holidays, plain = lite.ok("PUT", "/crontab", crontab)
    lite.ok("PATCH", f"/jobs/{with_holidays['id']}", {"except": ["holidays:FR"]})
    with monkeypatch.context() as patch:
        remove_the_extra(patch)
        lite.restart()
        lite.settle("2030-01-02T09:00Z")
        (failed,) = lite.runs(with_holidays)
        assert (failed["state"], "minutely[holidays]" in failed["reason"]) == ("failed", True)
        assert lite.runs(plain)[-1]["state"] == "succeeded"
        assert len(lite.ok("PUT", "/crontab", crontab)) == 2
        assert len(lite.ok("PUT", "/crontab?dry_run=true", b"# none\n")["delete"]) == 2
        refused = lite.request("POST", "/jobs", ENDING | {"except": "holidays:DE"})
        assert (refused.status, b"minutely[holidays]" in refused.body) == (400, True)
    lite.restart()
    assert next_time(lite, with_holidays) == "2030-01-03T09:00:00+00:00"


def test_a_real_daemon_fires_only_within_the_dates(daemon):
    cron, due = soon()
    today = times.iso(due)[:10]
    left_out = daemon.add(cron=cron, **{"except": today})
    last_day = daemon.add(cron=cron, ends=today)
    (run,) = daemon.until(lambda: daemon.runs(last_day))
    assert daemon.wait(run)["state"] == "succeeded"
    assert next_time(daemon, last_day) is None
    assert daemon.runs(left_out) == []
    assert at(next_time(daemon, left_out)) == due + 86400


def test_a_job_that_is_loaded_again_without_its_extra_fails_alone(lite, monkeypatch):
    pytest.importorskip("holidays", reason="holidays is not installed")
    job = lite.add(cron="0 9 * * *", **{"except": ["holidays:FR"]})
    remove_the_extra(monkeypatch)
    for is_unloaded in True, False:  # This is what a start does to the jobs of a watched file.
        with lite.store.write() as db:
            set_unloaded(db, [find_job(db, str(job["id"]))], is_unloaded)
    lite.settle()
    assert [run["cause"] for run in lite.runs(job)] == ["unstartable"]

"""The clock is set back or ahead while the daemon runs."""

import time
from datetime import datetime, timedelta

import pytest
from harness import at, until
from troubles import FAKETIME, Clock


def dues(app, job):
    return [run["due"][11:16] for run in app.runs(job)]


def test_after_an_hour_back_real_time_goes_on_and_fixed_times_do_not_repeat(app):
    app.tick("2030-01-01T11:59:30Z")
    minutely = app.add(cron="* * * * *")
    interval = app.add(cron="@every 90s")
    fixed = app.add(cron="0 12 * * *")
    app.settle("2030-01-01T12:00Z")
    app.settle("2030-01-01T12:01Z")

    app.settle("2030-01-01T11:01:10Z")
    app.settle("2030-01-01T11:02Z")
    app.settle("2030-01-01T11:02:40Z")
    assert dues(app, minutely) == ["12:00", "12:01", "11:02"]
    assert dues(app, interval) == ["12:01", "11:02"]

    app.settle("2030-01-01T12:00Z")
    assert dues(app, minutely)[-1] == "12:00"
    assert dues(app, fixed) == ["12:00"]


def test_a_step_back_of_under_a_minute_repeats_nothing(app):
    job = app.add(cron="* * * * *")
    app.settle("2030-01-01T00:01:05Z")
    app.settle("2030-01-01T00:00:20Z")
    app.settle("2030-01-01T00:01:05Z")
    assert dues(app, job) == ["00:01"]


class AnHourAgo(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) - timedelta(hours=1)


def test_a_step_back_while_apscheduler_is_awake_does_not_put_it_to_sleep(lite, monkeypatch):
    """APScheduler reads the clock before it runs its jobs, and again before it sleeps."""
    lite.tick()
    lite.service.apscheduler.add_job(
        monkeypatch.setattr, args=["apscheduler.schedulers.base.datetime", AnHourAgo]
    )
    stepped_at = time.monotonic()
    assert until(lambda: lite.service.last_round_at > stepped_at + 2)


@pytest.mark.skipif(not FAKETIME, reason="libfaketime is not installed")
def test_each_step_is_logged_and_the_daemon_keeps_time_through_it(daemons, tmp_path):
    clock = Clock(tmp_path)
    daemon = daemons(env=clock.env).start()
    before = at(daemon.add(cron="@every 6h")["next"])

    clock.step(-3600)
    until(lambda: "the clock was set back by 3600 s" in daemon.log)
    assert before - 3600 <= at(daemon.get("/jobs/1")["next"]) < before - 3500
    once = daemon.add(cron="@in 3s")
    until(lambda: [run["state"] for run in daemon.runs(once)] == ["succeeded"])

    clock.step(30 * 86400)
    until(lambda: f"the clock was set ahead by {30 * 86400} s" in daemon.log)
    assert daemon.is_healthy()

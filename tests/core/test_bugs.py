"""A bug that one job meets fails that job alone, and the log says what it was."""

import pytest

from minutely import log
from minutely.errors import Refusal
from minutely.schedule.rules import Schedule
from minutely.store import events

EVENTS = {"firing": events.FIRING_CREATED, "result": events.ATTEMPT_ENDED, "end": events.RUN_ENDED}


def break_for_odd(app, event, error):
    def receiver(db, runs):
        if any(run.name == "odd" for run in runs):
            raise error

    app.store.subscribe(event, receiver)


def results(app, job):
    return [(run["state"], run["cause"]) for run in app.runs(job)]


@pytest.mark.parametrize("error", [ValueError, Refusal])
@pytest.mark.parametrize("stage", EVENTS)
def test_a_job_that_meets_a_bug_fails_alone(app, stage, error, capfd):
    break_for_odd(app, EVENTS[stage], error("this is the message"))
    odd, other = (app.add(name=name, cron="* * * * *") for name in ("odd", "other"))
    for count in (1, 2):
        app.settle(app.now + 60)
        assert results(app, other) == [("succeeded", None)] * count
        assert results(app, odd) == [("failed", "internal")] * count
    assert app.request("GET", "/healthz").status == 200
    log.flush()
    assert "this is the message" in capfd.readouterr().out

    app.restart()
    app.settle(app.now + 60)
    assert results(app, odd)[-1] == ("succeeded", None)


def test_a_bug_at_the_start_of_one_run_keeps_no_run_from_starting(app):
    break_for_odd(app, events.RUN_STARTED, ValueError())
    jobs = [app.add(name=name, cron="* * * * *") for name in ("odd", "other")]
    app.settle(app.now + 60)
    assert [results(app, job) for job in jobs] == [[("succeeded", None)]] * 2


def test_a_bug_leaves_no_step_waiting(app):
    break_for_odd(app, events.ATTEMPT_ENDED, ValueError())
    app.add(name="odd")
    app.add(name="step", after=["odd"])
    assert app.states(app.fire("odd")) == {"odd": "failed", "step": "failed"}


def test_a_firing_that_met_a_bug_counts_for_its_period_once_it_is_retried(app):
    break_for_odd(app, events.FIRING_CREATED, ValueError())
    app.add(name="odd", cron="0 1 * * *")
    gate = app.add(cron="0 2 * * *", after=["odd"])
    app.settle("2030-01-01T01:00Z")
    app.restart()
    app.settle("2030-01-01T02:00Z")
    assert results(app, gate) == [("waiting", "gate")]
    app.ok("POST", "/runs/1/retry")
    app.until(lambda: results(app, gate) == [("succeeded", None)])


def test_a_bug_in_one_schedule_stops_only_its_job(app, monkeypatch):
    odd = app.add(cron="@every 60s")
    other = app.add(cron="* * * * *")
    after = Schedule.after
    monkeypatch.setattr(
        Schedule, "after", lambda self, moment: 1 / 0 if self.every_seconds else after(self, moment)
    )
    for _ in range(2):
        app.settle(app.now + 60)
    assert results(app, odd) == [("failed", "internal")]
    assert results(app, other) == [("succeeded", None)] * 2

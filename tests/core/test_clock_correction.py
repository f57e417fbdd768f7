"""A clock that was a month ahead is put right, and nothing waits for that month."""

import pytest
from harness import at, lines

MONTH = 30 * 86400


@pytest.fixture(params=["while it runs", "while it is stopped"])
def put_right(request, app):
    """The clock is a month ahead until this is called."""
    app.settle(app.now + MONTH)

    def correct():
        app.now -= MONTH
        if request.param == "while it is stopped":
            app.restart()
        app.tick()

    return correct


@pytest.mark.parametrize(
    "fields", [{"cron": "0 * * * *"}, {"cron": "@every 1h"}, {"cron": "@hourly", "jitter": 20}]
)
def test_a_job_that_was_created_meanwhile_fires(app, put_right, fields):
    app.add(**fields)
    put_right()
    app.until(lambda: at(app.get("/jobs/1")["next"]) <= app.now + 3600, 5)
    app.settle(app.now + 3600)
    assert [run["state"] for run in app.runs()] == ["succeeded"]


def test_a_job_that_fired_and_was_paused_meanwhile_can_be_resumed(app, put_right):
    app.add(cron="* * * * *")
    app.settle(app.now + 60)
    app.ok("PATCH", "/jobs/1", {"paused": True})
    put_right()
    assert app.ok("PATCH", "/jobs/1", {"paused": False})["next"] == "2030-01-01T00:02:00+00:00"


def test_a_retry_waits_only_its_delay(app, put_right):
    run = app.fire(app.add("[ -e tried ] || { touch tried; false; }", retries=1, retry_delay=100))
    app.until(lambda: app.get("/runs/1")["attempts"])
    put_right()
    app.settle(app.now + 110)
    assert app.wait(run, seconds=5)["state"] == "succeeded"


def test_a_queued_run_keeps_its_place(app, put_right):
    app.ok("PUT", "/groups/g", {"limit": 0})
    app.fire(app.add("echo earlier >> order", group="g"))
    put_right()
    app.now += 120
    app.fire(app.add("echo later >> order", group="g"))
    app.ok("PUT", "/groups/g", {"limit": 1})
    app.until(lambda: len(lines(app.folder / "order")) == 2)
    assert lines(app.folder / "order") == ["earlier", "later"]


def test_a_success_from_the_future_opens_no_gate(app, put_right):
    app.wait(app.fire(app.add(name="a")))
    put_right()
    report = app.add(cron="0 6 * * *", after=["a"])
    app.wait(app.fire("a"))
    app.settle("2030-01-01T06:00Z")
    app.settle("2030-01-02T06:00Z")
    assert [run["state"] for run in app.runs(report)] == ["succeeded", "waiting"]


def test_alerts_are_neither_held_nor_silenced(app, put_right, receivers):
    hook = receivers(503)
    job = app.add("false", notify=hook.url)
    app.wait(app.fire(job))
    app.until(lambda: not hook.statuses)
    put_right()
    for count in (1, 2):
        app.until(lambda: app.tick(app.now + 5) or len(hook.got) == count, 10)
        app.now += 3700
        app.wait(app.fire(job))


def test_a_time_that_the_user_named_stays(app):
    app.add(cron="0 0 9 15 2 ? 2030")
    app.settle(app.now + MONTH)
    app.settle(app.now - MONTH)
    assert app.get("/jobs/1")["next"] == "2030-02-15T09:00:00+00:00"

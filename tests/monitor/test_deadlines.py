"""A job's `deadline`. The embedded daemon's clock starts at 2030-01-01T00:00:30Z."""

import time

import pytest
from harness import at, until

from minutely.monitor import queries
from minutely.monitor.alerts import Alerts
from minutely.monitor.outbox import Outbox

HANG = "while [ ! -e {} ]; do sleep 0.02; done"


@pytest.fixture
def hook(receivers):
    return receivers()


def pending(app):
    with app.store.read() as db:
        return db.query("SELECT id FROM deadlines WHERE alert_at <= ?", app.now)


def stored(app):
    with app.store.read() as db:
        return [id for (id,) in db.query("SELECT id FROM deadlines")]


def events(app, hook):
    """Return the events so far, once every deadline that has passed is dealt with."""
    app.until(lambda: not pending(app))
    app.until(lambda: not app.get("/dump")["alerts_undelivered"])
    return hook.events()


def release(app, name="go"):
    (app.folder / name).touch()
    app.settle()


def test_a_run_that_is_late_alerts_once_goes_on_and_recovers(app, hook):
    app.add(HANG.format("go"), name="report", cron="0 3 * * *", deadline="4h", notify=hook.url)
    app.tick("2030-01-01T03:00:00Z")
    app.tick("2030-01-01T06:59:59Z")
    assert events(app, hook) == []
    app.tick("2030-01-01T07:00:00Z")
    assert events(app, hook) == ["late"]
    (alert,) = hook.got
    assert alert["text"].startswith("report is late: its deadline was 2030-01-01T07:00:00+00:00. ")
    assert (alert["name"], alert["run"]["state"]) == ("report", "running")
    app.restart()
    app.tick("2030-01-01T12:00:00Z")
    app.ok("PATCH", "/jobs/report", {"deadline": "5h"})
    assert events(app, hook) == ["late"]
    release(app)
    assert events(app, hook) == ["late", "recovery"]
    assert ([run["state"] for run in app.runs()], stored(app)) == (["succeeded"], [])


def test_a_run_that_ends_in_time_leaves_nothing_to_write(app, hook):
    app.execute("true", deadline="1h", notify=hook.url)
    app.execute("true")
    assert stored(app) == []
    with app.store.read() as db:
        writes = db.meta.counters["write"]
    app.tick(app.now + 7200)
    time.sleep(1.2)  # Deadlines are checked each second.
    with app.store.read() as db:
        assert (db.meta.counters["write"], hook.got) == (writes, [])


def test_a_queued_run_and_one_that_waits_for_a_retry_are_late_too(lite, hook):
    lite.ok("PUT", "/groups/db", {"limit": 1})
    lite.wait(lite.fire(lite.add(HANG.format("go"), group="db")), "running")
    lite.fire(lite.add(name="queued", group="db", deadline=60, notify=hook.url))
    fields = {"retries": 1, "retry_delay": "1h", "deadline": 60, "notify": hook.url}
    lite.wait(lite.fire(lite.add("false", name="retried", **fields)), "waiting")
    lite.tick(lite.now + 60)
    assert events(lite, hook) == ["late", "late"]
    texts = {alert["run"]["state"]: alert["text"] for alert in hook.got}
    assert "db" in texts["queued"] and "again" in texts["waiting"]


def test_a_first_jobs_deadline_covers_its_flow(app, hook):
    app.add(name="extract", deadline="1h", notify=hook.url)
    app.add(HANG.format("go"), name="load", after=["extract"])
    app.add(name="report", after=["load"])
    app.fire("extract")
    app.wait({"id": 2}, "running")
    app.tick(app.now + 3600)
    assert events(app, hook) == ["late"]
    assert "load" in hook.got[0]["text"] and hook.got[0]["name"] == "extract"
    release(app)
    assert (events(app, hook), stored(app)) == (["late", "recovery"], [])


def test_the_first_jobs_own_success_is_no_recovery_while_its_flow_is_late(lite, hook):
    lite.add(HANG.format("first"), name="extract", deadline="1h", notify=hook.url)
    lite.add(HANG.format("go"), after=["extract"])
    first = lite.fire("extract")
    lite.tick(lite.now + 3600)
    assert events(lite, hook) == ["late"]
    (lite.folder / "first").touch()
    lite.wait(first)
    assert events(lite, hook) == ["late"]


def test_a_steps_deadline_counts_from_its_flows_due_time_and_covers_only_itself(app, hook):
    app.add(HANG.format("first"), name="extract")
    app.add(name="load", after=["extract"], deadline="1h", notify=hook.url)
    app.add(HANG.format("go"), after=["load"])
    app.fire("extract")
    app.tick(app.now + 3600)
    assert events(app, hook) == ["late"]
    assert (hook.got[0]["run"]["name"], hook.got[0]["run"]["cause"]) == ("load", "parents")
    (app.folder / "first").touch()
    app.wait({"id": 2})
    assert events(app, hook) == ["late", "recovery"]


def test_a_step_is_late_while_its_flow_waits_for_a_period(app, hook):
    app.add(HANG.format("go"), name="ingest", cron="0 1 * * *")
    app.add(name="gate", cron="0 2 * * *", after=["ingest"], deadline="1h", notify=hook.url)
    app.add(name="report", after=["gate"], deadline="2h", notify=hook.url)
    for hour in (1, 2, 3):
        app.tick(f"2030-01-01T0{hour}:00:00Z")
    assert events(app, hook) == ["late"]
    app.tick("2030-01-01T04:00:00Z")
    assert events(app, hook) == ["late", "late"]
    assert [(alert["name"], bool(alert["run"])) for alert in hook.got] == [
        ("gate", True),
        ("report", False),
    ]
    release(app)
    assert (events(app, hook)[2:], stored(app)) == (["recovery", "recovery"], [])


def test_a_step_whose_flow_never_opens_leaves_no_row(lite, hook):
    lite.add(HANG.format("go"), name="first", overlap="wait")
    lite.add(after=["first"], deadline="1h", notify=hook.url)
    lite.fire("first")
    waiting = lite.fire("first")
    lite.ok("POST", f"/runs/{waiting['id']}/cancel")
    release(lite)
    assert stored(lite) == [f"2/{waiting['id']}"]
    Alerts(lite.service, Outbox(lambda: None)).tidy()
    assert (stored(lite), events(lite, hook)) == ([], [])


def two_sources(app, command_of_first):
    app.add(command_of_first, name="orders", cron="0 1 * * *")
    app.add(HANG.format("go"), name="stock", cron="0 2 * * *")


def test_a_join_that_waits_for_its_period_is_late(app, hook):
    two_sources(app, "true")
    app.add(name="join", after=["orders", "stock"], deadline="3h", notify=hook.url)
    app.settle("2030-01-01T01:00:00Z")
    app.tick("2030-01-01T02:00:00Z")
    app.tick("2030-01-01T05:00:00Z")
    assert events(app, hook) == ["late"]
    assert "05:00:00" in hook.got[0]["text"] and hook.got[0]["run"]["cause"] == "join"
    release(app)
    assert events(app, hook) == ["late", "recovery"]


@pytest.mark.parametrize("name", ["join", "step"])
def test_a_join_with_no_run_yet_is_late_once(app, hook, name):
    two_sources(app, HANG.format("first"))
    app.add(name="join", after=["orders", "stock"])
    app.add(name="step", after=["join"])
    app.ok("PATCH", f"/jobs/{name}", {"deadline": "3h", "notify": hook.url})
    for hour in (1, 2, 5):
        app.tick(f"2030-01-01T0{hour}:00:00Z")
    (alert,) = app.until(lambda: hook.got)
    assert (alert["event"], alert["name"], alert["run"]) == ("late", name, None)
    assert "orders" in alert["text"] or "stock" in alert["text"], alert["text"]
    app.restart()
    app.tick("2030-01-01T08:00:00Z")
    (app.folder / "first").touch()
    app.until(lambda: stored(app))  # The join has its run now.
    assert events(app, hook) == ["late"]
    release(app)
    assert (events(app, hook), stored(app)) == (["late", "recovery"], [])


@pytest.mark.parametrize("is_paused", [False, True])
def test_a_join_that_is_on_time_or_paused_is_not_late(lite, hook, is_paused):
    two_sources(lite, "true")
    (lite.folder / "go").touch()
    lite.add(after=["orders", "stock"], deadline="3h", notify=hook.url, paused=is_paused)
    for hour in (1, 2, 5):
        lite.settle(f"2030-01-01T0{hour}:00:00Z")

    def is_checked():
        with lite.store.read() as db:
            return queries.join_watches(db)[0].checked_due == at("2030-01-01T02:00:00Z")

    lite.until(is_checked)
    assert "late" not in events(lite, hook)


def test_a_firing_has_one_alert_and_is_late_until_its_last_shard_ends(lite, hook):
    command = "[ $MINUTELY_SHARD = 0 ] || " + HANG.format("go")
    lite.wait(lite.fire(lite.add(command, shards=3, deadline=60, notify=hook.url)))
    lite.tick(lite.now + 60)
    assert events(lite, hook) == ["late"]
    assert hook.got[0]["run"]["shard"] == 1
    release(lite)
    assert events(lite, hook) == ["late", "recovery"]


def test_a_run_that_is_asked_for_a_past_time_has_no_deadline(lite, hook):
    lite.add(name="daily", cron="0 3 * * *", deadline=60, notify=hook.url)
    lite.ok("POST", "/jobs/daily/backfill", {"from": "2029-12-29", "to": "2029-12-30"})
    lite.ok("POST", "/jobs/daily/run", {"due": "2029-12-31T03:00:00Z"})
    lite.settle()
    assert [run["state"] for run in lite.runs()] == ["succeeded"] * 3
    assert events(lite, hook) == []


def test_a_catch_up_after_the_deadline_alerts_once_however_quick_it_is(app, hook):
    app.add(cron="0 * * * *", catchup="all", deadline=60, notify=hook.url)
    app.settle("2030-01-01T05:30:00Z")
    assert (len(app.runs()), events(app, hook)) == (5, ["late", "recovery"])


def test_a_retry_by_hand_is_watched_only_until_the_deadline(lite, hook):
    command = "test -e mended || exit 1; " + HANG.format("go")
    early = lite.execute(command, name="early", deadline="1h", notify=hook.url)
    past = lite.execute(command, name="past", deadline="1m", notify=hook.url)
    (lite.folder / "mended").touch()
    lite.tick(lite.now + 600)
    for run in (early, past):
        lite.ok("POST", f"/runs/{run['id']}/retry")
    lite.tick(lite.now + 3000)
    assert (events(lite, hook), hook.got[-1]["name"]) == (["failure", "failure", "late"], "early")


def test_an_edit_of_the_deadline_holds_for_a_run_under_way(app, hook):
    deadlines = {"added": (None, 60), "removed": (60, None), "later": (60, 600), "gone": (60, 60)}
    for name, (before, after) in deadlines.items():
        app.fire(app.add(HANG.format("go"), name=name, deadline=before, notify=hook.url))
        app.ok("PATCH", f"/jobs/{name}", {"deadline": after})
    app.tick()
    app.ok("DELETE", "/jobs/gone")
    app.tick(app.now + 60)
    assert (events(app, hook), hook.got[0]["name"]) == (["late"], "added")


def test_a_cluster_alerts_once(daemons, postgres, hook):
    database = postgres.new_database()
    nodes = [daemons("--database", database, name=name).launch() for name in ("a", "b")]
    first, second = (node.ready() for node in nodes)
    run = first.fire(first.add(HANG.format("go"), deadline=1, notify=hook.url))
    until(lambda: hook.got)
    time.sleep(1.5)  # Each node has checked again by now.
    (first.folder / "go").touch()
    assert second.wait(run)["state"] == "succeeded"
    until(lambda: "recovery" in hook.events())
    assert hook.events() == ["late", "recovery"]
    assert (first.log + second.log).count("is late: its deadline was") == 1


def test_a_bug_in_the_explanation_does_not_hold_the_alert_back(lite, hook):
    lite.service.explain_run = lambda db, run: 1 / 0
    lite.fire(lite.add(HANG.format("go"), deadline=60, notify=hook.url))
    lite.tick(lite.now + 60)
    assert events(lite, hook) == ["late"]


def test_a_run_keeps_the_time_that_it_had_left_when_the_clock_is_set_back(app, hook):
    job = app.add(HANG.format("go"), deadline="10m", notify=hook.url)
    app.tick("2030-01-05T00:00:00Z")
    app.wait(app.fire(job["id"]), "running")
    app.tick("2030-01-01T00:00:00Z")
    app.add()  # A write notices the step.
    app.tick("2030-01-01T00:09:59Z")
    assert events(app, hook) == []
    app.tick("2030-01-01T00:10:00Z")
    assert events(app, hook) == ["late"]

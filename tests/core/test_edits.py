"""An edit changes what it names, and only the job that was meant."""

import pytest
from harness import at

JOB = {"cron": "@daily", "exec": "true"}


def put(app, how, body):
    return (
        app.request("PUT", "/jobs", [body])
        if how == "array"
        else app.request("PUT", "/jobs/x", body)
    )


@pytest.mark.parametrize("how", ["one", "array"])
def test_put_keeps_a_pause_unless_it_names_it(app, how):
    app.add(name="x", paused=True)
    for body, is_paused in (
        ({}, True),
        ({"paused": False}, False),
        ({}, False),
        ({"paused": True}, True),
    ):
        assert put(app, how, JOB | {"name": "x"} | body).status == 200
        job = app.get("/jobs/x")
        assert (job["paused"], job["next"] is None) == (is_paused, is_paused)


@pytest.mark.parametrize("how", ["one", "array"])
def test_a_copy_from_before_a_pause_cannot_undo_it(app, how):
    copy = app.add(name="x")
    paused = app.ok("PATCH", "/jobs/x", {"paused": True})
    reply = put(app, how, copy | {"exec": "false"})
    assert (reply.status, app.get("/jobs/x")) == (409, paused)
    assert put(app, how, paused | {"exec": "false"}).status == 200


def test_the_revision_follows_edits_and_not_runs(app):
    first, twin = app.add(name="x", cron="* * * * *"), app.add(cron="* * * * *")
    app.settle("2030-01-01T00:01Z")
    app.restart()
    assert app.get("/jobs/x")["revision"] == first["revision"] != twin["revision"]
    edited = app.ok("PATCH", "/jobs/x", {"env": {"KEY": "a"}, "revision": first["revision"]})
    secret_edited = app.ok("PATCH", "/jobs/x", {"env": {"KEY": "b"}})
    assert len({job["revision"] for job in (first, edited, secret_edited)}) == 3
    stale = app.request("PATCH", "/jobs/x", {"retries": 1, "revision": edited["revision"]})
    assert (stale.status, stale.json["code"], stale.json["field"]) == (409, "conflict", "revision")


def test_a_write_whose_answer_was_lost_can_be_repeated(app):
    change = app.add(name="x") | {"retries": 3}
    assert app.ok("PUT", "/jobs/x", change) == app.ok("PUT", "/jobs/x", change)


def test_an_export_from_another_daemon_replaces_nothing(daemons, database):
    source = daemons(name="source").start()
    target = daemons(*(["--database", database] if database else [])).start()
    source.add("echo theirs")
    own = target.add("echo mine")
    exported = source.get("/jobs")
    assert target.request("PUT", "/jobs", exported).status == 409
    assert target.request("PUT", "/jobs/1", exported[0]).status == 409
    assert target.get("/jobs") == [own]


@pytest.mark.parametrize(
    "change", [{"note": "n"}, {"exec": "echo"}, {"paused": True}, {"group": "closed too"}]
)
def test_an_edit_leaves_a_queued_runs_own_priority(app, change):
    for group in ("closed", "closed%20too"):
        app.ok("PUT", f"/groups/{group}", {"limit": 0})
    run = app.fire(app.add(group="closed"))
    app.ok("PATCH", "/runs/1", {"priority": 500})
    app.ok("PATCH", "/jobs/1", change)
    assert app.wait(run, "queued")["priority"] == 500


def test_an_edit_of_the_priority_reaches_the_queue(app):
    app.ok("PUT", "/groups/closed", {"limit": 0})
    run = app.fire(app.add(group="closed"))
    app.ok("PATCH", "/jobs/1", {"priority": 9})
    assert app.wait(run, "queued")["priority"] == 9


def test_a_priority_that_was_set_while_waiting_holds_in_the_queue(app):
    app.ok("PUT", "/groups/closed", {"limit": 0})
    first = app.add("until [ -e go ]; do sleep 0.01; done")
    app.add(after=[first["id"]], group="closed")
    app.wait(app.fire(first), "running")
    app.ok("PATCH", "/runs/2", {"priority": 500})
    (app.folder / "go").touch()
    assert app.wait({"id": 2}, "queued")["priority"] == 500


@pytest.mark.parametrize(
    "change",
    [
        {"jitter": "20m"},
        {"jitter": 0},
        {"note": "n"},
        {"cron": "0 0-23 * * *"},
        {"timezone": "Europe/London"},
    ],
)
def test_an_edit_does_not_drop_a_firing_that_waits_for_its_jitter(app, change):
    job = app.add(cron="0 * * * *", jitter="50m")
    assert at(job["next"]) > at("2030-01-01T01:00:05Z")
    app.settle("2030-01-01T01:00:05Z")
    app.ok("PATCH", "/jobs/1", change)
    app.settle("2030-01-01T01:55Z")
    assert [(run["due"], run["state"]) for run in app.runs()] == [
        ("2030-01-01T01:00:00+00:00", "succeeded")
    ]


def test_an_edit_of_the_jitter_keeps_an_intervals_rhythm(app):
    app.add(cron="@every 1h", jitter=5)
    app.settle("2030-01-01T00:40Z")
    assert app.ok("PATCH", "/jobs/1", {"jitter": 0})["next"] == "2030-01-01T01:00:30+00:00"


def test_an_edit_does_not_cut_a_retrys_delay_short(app):
    run = app.fire(app.add("false", retries=1, retry_delay="1h"))
    app.until(lambda: app.get("/runs/1")["attempts"])
    app.ok("PATCH", "/jobs/1", {"exec": "true"})
    app.settle(app.now + 60)
    assert app.get("/runs/1")["state"] == "waiting"
    app.settle(app.now + 3600)
    assert app.wait(run)["state"] == "succeeded"


def test_an_edit_of_a_job_as_it_was_read_does_not_undo_its_deletion(app):
    job = app.add(name="old")
    app.ok("DELETE", "/jobs/old")
    assert app.request("PUT", "/jobs/old", job).status == 409
    assert (
        app.request(
            "PUT", "/jobs", [{name: job[name] for name in ("name", "cron", "exec", "revision")}]
        ).status
        == 409
    )
    assert app.get("/jobs") == []


def test_a_new_zone_does_not_restart_an_interval(lite):
    lite.add(cron="@every 24h")
    lite.tick(lite.now + 3600)
    assert (
        lite.ok("PATCH", "/jobs/1", {"timezone": "Asia/Tokyo"})["next"]
        == "2030-01-02T09:00:30+09:00"
    )


def test_a_new_zone_during_the_jitter_does_not_fire_an_interval_twice(lite):
    job = lite.add(cron="@every 24h", jitter="1h")
    lite.tick(lite.now + 86400)
    lite.ok("PATCH", "/jobs/1", {"timezone": "Asia/Tokyo"})
    lite.settle(lite.now + 3600)
    assert [run["state"] for run in lite.runs(job)] == ["succeeded"]

import pytest
from harness import at, lines

DAY = 86400


def test_a_one_off_job_survives_restarts_and_fires_once(app):
    job = app.add("echo ran >> ran", cron="@at 2030-01-01T09:00:00+01:00")
    assert at(job["next"]) == at("2030-01-01T08:00:00Z")
    app.restart()
    app.settle("2030-01-01T07:59:59Z")
    assert app.runs() == []
    app.settle("2030-01-01T08:00:00Z")
    app.restart()
    app.settle(app.now + DAY)
    assert (lines(app.folder / "ran"), app.get("/jobs/1")["next"]) == (["ran"], None)


def test_in_is_stored_as_the_time_it_means_and_may_be_under_a_minute(lite):
    job = lite.add(cron="@in 10s")
    assert at(job["cron"].removeprefix("@at ")) == at(job["next"]) == lite.now + 10
    lite.settle(lite.now + 5)
    assert lite.ok("PATCH", "/jobs/1", {"retries": 1})["next"] == job["next"]
    assert lite.request("POST", "/jobs", {"cron": "@every 10s", "exec": "true"}).status == 400


def test_a_repeated_put_moves_the_time_and_delete_calls_it_off(app):
    for name in ("moved", "off"):
        app.ok("PUT", f"/jobs/{name}", {"cron": "@in 10m", "exec": "true"})
    app.settle(app.now + 540)
    app.ok("PUT", "/jobs/moved", {"cron": "@in 10m", "exec": "true"})
    app.ok("DELETE", "/jobs/off")
    app.settle(app.now + 599)
    assert app.runs() == []
    app.settle(app.now + 1)
    assert [run["name"] for run in app.runs()] == ["moved"]


def test_once_it_has_fired_only_a_new_time_fires_it_again(app):
    job = app.add(cron="@in 1m", name="once")
    app.settle(app.now + 60)
    app.ok("PUT", "/jobs/once", {"cron": job["cron"], "exec": "echo changed"})
    for paused in (True, False):
        app.ok("PATCH", "/jobs/once", {"paused": paused})
    app.settle(app.now + 60)
    assert len(app.runs()) == 1
    app.ok("PUT", "/jobs/once", {"cron": "@in 240h", "exec": "true"})
    app.settle(app.now + 9 * DAY)
    app.settle(app.now + DAY)
    assert [run["state"] for run in app.runs()] == ["succeeded"] * 2


@pytest.mark.parametrize(
    ("catchup", "state"), [("once", "succeeded"), ("all", "succeeded"), ("none", "skipped")]
)
def test_a_time_that_has_passed_counts_as_missed(app, catchup, state):
    app.add(cron="@at 2029-12-01T00:00:00Z", catchup=catchup)
    app.settle()
    assert [run["state"] for run in app.runs()] == [state]


def test_it_leaves_a_week_after_its_run_ends_and_never_has_a_metric_series(app):
    app.add(cron="@in 1m", name="once")
    app.add(cron="@in 720h", name="later")
    app.settle(app.now + 60)
    assert b"job_id" not in app.request("GET", "/metrics").body
    app.settle(app.now + 6 * DAY)
    assert len(app.get("/jobs")) == 2
    app.settle(app.now + DAY + 3600)
    app.until(lambda: [job["name"] for job in app.get("/jobs")] == ["later"])


@pytest.mark.parametrize(
    "cron", ["@at", "@at tomorrow", "@at 2030-02-30T00:00:00Z", "@in", "@in -5m", "@in soon"]
)
def test_a_bad_time_is_refused(lite, cron):
    reply = lite.request("POST", "/jobs", {"cron": cron, "exec": "true"})
    assert (reply.status, reply.json["field"]) == (400, "cron")


def test_a_time_that_comes_while_the_last_run_is_going_waits_its_turn(app):
    job = {"cron": "@in 1m", "exec": "until [ -e go ]; do sleep 0.01; done"}
    for _ in range(2):
        app.ok("PUT", "/jobs/again", job)
        app.tick(app.now + 60)
    (app.folder / "go").touch()
    app.settle()
    assert [run["state"] for run in app.runs()] == ["succeeded"] * 2


def test_moving_it_calls_off_the_retry_for_the_old_time(app):
    app.ok("PUT", "/jobs/r", {"cron": "@in 1m", "exec": "false", "retries": 3, "retry_delay": "5m"})
    app.settle(app.now + 60)
    app.ok("PUT", "/jobs/r", {"cron": "@in 1d", "exec": "echo new >> ran", "retries": 3})
    app.settle(app.now + 3600)
    assert lines(app.folder / "ran") == []
    app.settle(app.now + DAY)
    assert lines(app.folder / "ran") == ["new"]


def test_how_a_delay_may_be_written(lite):
    assert lite.add(cron="TZ=Asia/Tokyo @IN 1H 5m")["next"] == "2030-01-01T10:05:30+09:00"
    for cron in ("@in 1M", "@every 1M"):
        assert (
            lite.request("POST", "/jobs", {"cron": cron, "exec": "true"}).json["code"]
            == "ambiguous"
        )

"""A request with variables is an event, and none is dropped."""

from harness import lines

BLOCK = "until [ -e go ]; do sleep 0.01; done"


def ask(app, job):
    return app.ok("POST", f"/jobs/{job}/run")


def test_quick_events_all_run_in_order(app):
    job = app.add(f"{BLOCK}; echo $MINUTELY_VAR_n >> seen")
    events = [app.fire(job, n=n) for n in range(5)]
    assert ask(app, job["id"])["state"] == "skipped", "a request without variables is no event"
    app.tick()
    (app.folder / "go").touch()
    assert [app.wait(run)["state"] for run in events] == ["succeeded"] * 5
    assert lines(app.folder / "seen") == list("01234")


def test_events_wait_for_the_whole_flow_and_outlast_a_restart(daemon):
    daemon.add(name="a")
    daemon.add(f"{BLOCK}; echo $MINUTELY_VAR_n >> seen", after=["a"])
    for n in range(3):
        assert daemon.cli("run", "a", "--var", f"n={n}").returncode == 0
    (daemon.folder / "go").touch()
    assert daemon.stop() == 0
    daemon.start()
    daemon.until(lambda: all(run["ended"] for run in daemon.runs()))
    assert lines(daemon.folder / "seen") == list("012")


def test_an_event_that_cannot_wait_is_refused_and_not_dropped(lite):
    lite.ok("PUT", "/groups/closed", {"limit": 0})
    job = lite.add(cron="* * * * *", group="closed")
    lite.fire(job)
    lite.ok(
        "POST", "/jobs/1/backfill", {"from": "2029-01-01T00:00:00Z", "to": "2029-01-07T22:39:00Z"}
    )
    reply = lite.request("POST", "/jobs/1/run", {"vars": {"n": 1}})
    assert reply.status >= 400 or reply.json["state"] == "waiting", reply


def test_only_a_later_success_is_a_recovery(app, receivers):
    hook = receivers()
    job = app.add(f"{BLOCK}; exit $MINUTELY_VAR_status", notify=hook.url)
    earlier = app.wait(app.fire(job, status=0), "running")
    app.now += 1
    assert ask(app, job["id"])["state"] == "skipped"
    (app.folder / "go").touch()
    app.wait(earlier)
    app.now += 1
    app.wait(app.fire(job, status=1))
    app.now += 1
    later = app.wait(app.fire(job, status=0))
    app.until(lambda: len(hook.got) >= 3)
    assert (hook.events(), hook.got[2]["run"]["id"]) == (
        ["skipped", "failure", "recovery"],
        later["id"],
    )


def test_an_old_run_that_ends_late_is_no_recovery(app, receivers):
    hook = receivers()
    job = app.add(
        f"[ $MINUTELY_VAR_kind = bad ] && exit 1; {BLOCK}", overlap="allow", notify=hook.url
    )
    earlier = app.wait(app.fire(job, kind="slow"), "running")
    app.now += 1
    app.wait(app.fire(job, kind="bad"))
    (app.folder / "go").touch()
    app.wait(earlier)
    app.now += 1
    later = app.wait(app.fire(job, kind="good"))
    app.until(lambda: len(hook.got) >= 2)
    assert (hook.events(), hook.got[1]["run"]["id"]) == (["failure", "recovery"], later["id"])

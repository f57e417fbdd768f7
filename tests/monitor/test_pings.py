import sqlite3

import pytest
from calls.sites import Handler
from harness import until

CHECK = "/ping/5bf66975-0000-4000-8000-000000000000"


def pings(app, site):
    app.until(lambda: not app.get("/dump")["alerts_undelivered"])
    return [path.removeprefix("/check/") for path in site.paths()]


@pytest.mark.parametrize(
    ("command", "fields", "expected"),
    [
        ("true", {}, ["start", "0"]),
        ("exit 3", {}, ["start", "3"]),
        ("sleep 30", {"timeout": 0.1}, ["start", "fail"]),
        ("echo '${setValue(no name)}'", {}, ["start", "fail"]),
        ("rm flag || ! touch flag", {"retries": 1, "retry_delay": 0}, ["start", "0"]),
        ("true", {"shards": 3}, ["start", "0"]),
        ("[ $MINUTELY_SHARD != 0 ] && sleep 0.2", {"shards": 3}, ["start", "1"]),
        ("true", {"when": "false"}, []),
    ],
)
def test_a_run_pings_its_start_and_its_result(app, sites, command, fields, expected):
    site = sites()
    job = app.add(command, ping=f"{site.url}/check", **fields)
    app.add(after=[job["id"]])  # Only a job that is followed can set variables.
    app.steps(app.fire(job))
    assert pings(app, site) == expected


def test_a_ping_keeps_the_query_and_has_the_end_of_the_output(lite, sites):
    site = sites()
    lite.execute(
        "echo saved $KEY; false", env={"KEY": "canary-key"}, ping=f"{site.url}/check/?create=1"
    )
    assert pings(lite, site) == ["start?create=1", "1?create=1"]
    assert site.calls[1].body == b"exit status 1\nsaved ***"
    assert lite.get("/jobs/1")["ping"] == "***"


def test_a_failed_call_pings_fail(lite, sites):
    site, broken = sites(), sites(lambda handler: handler.reply(500))
    lite.wait(lite.fire(lite.add(None, http=broken.url, ping=f"{site.url}/check")))
    assert pings(lite, site) == ["start", "fail"]


def test_a_ping_never_delays_or_fails_its_run(daemon, sites):
    hung = sites(Handler.hang)
    for ping in (f"{hung.url}/canary", {"file": str(daemon.folder / "missing")}):
        assert daemon.execute("true", ping=ping)["state"] == "succeeded"
    assert not hung.hang_ups
    until(lambda: "missing" in daemon.log)
    assert "canary" not in daemon.log


def test_a_healthchecks_url_in_notify_is_refused(lite):
    for url in ("https://hc-ping.com/key/slug", "http://127.0.0.1" + CHECK):
        reply = lite.request("POST", "/jobs", {"cron": "@manual", "exec": "true", "notify": url})
        assert (reply.status, "in ping" in reply.json["error"]) == (400, True)


@pytest.mark.parametrize("ending", ["", "/fail"])
def test_one_that_was_stored_before_is_told_the_truth(daemon, sites, ending):
    site = sites()
    job = daemon.add("rm flag || ! touch flag", notify=site.url + "/before")
    daemon.stop()
    with sqlite3.connect(daemon.data / "minutely.db") as database:
        database.execute("UPDATE jobs SET doc = replace(doc, '/before', ?)", [CHECK + ending])
    database.close()
    daemon.start()
    for _ in range(2):
        daemon.wait(daemon.fire(job))
    until(lambda: site.paths() == [f"{CHECK}/fail", f"{CHECK}/0"])


def test_the_success_of_an_older_run_does_not_hide_a_newer_failure(app, sites):
    site = sites()
    command = "test $MINUTELY_RUN != 2 && until [ -e go ]; do sleep 0.01; done"
    job = app.add(command, overlap="allow", ping=f"{site.url}/check")
    older = app.wait(app.fire(job), "running")
    app.tick(app.now + 10)
    app.wait(app.fire(job))
    (app.folder / "go").touch()
    assert app.wait(older)["state"] == "succeeded"
    assert (app.get("/jobs/1")["failing"], pings(app, site)) == (True, ["start", "start", "1"])
    app.wait(app.fire(job))
    assert (app.get("/jobs/1")["failing"], pings(app, site)[3:]) == (False, ["start", "0"])

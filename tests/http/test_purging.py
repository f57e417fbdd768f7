"""DELETE /jobs?project=P, and purge=true."""

import socket

import pytest
from calls.sites import Handler
from harness import is_alive, lines, until

KEY = {"Idempotency-Key": "1"}
# These hold only counts, the daemon's own state, and the hashes of keys.
LASTING_TABLES = {"meta", "tallies", "nodes", "processes", "responses", "response_jobs"}


def tables_with_rows(daemon):
    listing = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    if daemon.store.is_shared:
        listing = "SELECT tablename FROM pg_tables WHERE schemaname = current_schema()"
    with daemon.store.read() as db:
        names = [name for (name,) in db.query(listing)]
        return {name for name in names if db.query(f"SELECT 1 FROM {name} LIMIT 1")}


@pytest.fixture
def dead_receiver():
    """The URL of a port that is ours, and takes no connection."""
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{unused.getsockname()[1]}/"


def test_deleting_a_project_leaves_other_jobs_and_its_own_runs(app):
    run = app.execute("echo hello", project="ana")
    app.add(project="ana", after=1)
    kept = [app.add(project="anabel"), app.add()]
    for query in ("project=", "project=ana&id=3", "project=ana&revision=a", "purge=true"):
        assert app.request("DELETE", f"/jobs?{query}").status == 400
    assert [job["id"] for job in app.ok("DELETE", "/jobs?project=ana")] == [1, 2]
    assert (app.get("/jobs"), app.output(run)) == (kept, b"hello\n")
    assert app.ok("DELETE", "/jobs", {"project": "ana"}) == []


def test_a_project_that_another_job_follows_stays_whole(app):
    run = app.execute("true", project="ana")
    app.add(after=1)
    assert app.request("DELETE", "/jobs?project=ana&purge=true").status == 409
    assert app.get(f"/runs/{run['id']}") == run


def test_a_purge_leaves_no_row_of_a_project(app, dead_receiver):
    first = {"cron": "@daily", "exec": "echo x=1", "project": "ana"}
    app.request("POST", "/jobs", first, KEY)
    app.add("echo failing; false", project="ana", after=1, notify=dead_receiver, ping=dead_receiver)
    app.add(project="ana", after=1, cron="0 5 * * *")
    app.steps(app.fire(1, given="2"))
    app.settle("2030-01-02T00:00:01Z")
    deleted_before = app.execute("echo old", project="ana")
    app.ok("DELETE", f"/jobs/{deleted_before['job']}")
    assert tables_with_rows(app) > {"runs", "variables", "flows", "firings", "alerts", "changes"}

    assert len(app.ok("DELETE", "/jobs?project=ana&purge=true")) == 4
    assert tables_with_rows(app) - LASTING_TABLES == set()
    assert app.request("POST", "/jobs", first, KEY).status == 409
    with app.store.read() as db:
        counters = db.meta.counters
        assert '"body":""' in db.value("SELECT doc FROM responses")
    assert (counters["bytes"], counters["pruned"]) == (0, counters["run"])


@pytest.mark.parametrize("path", ["/jobs/1?purge=true", "/jobs?id=1&purge=true"])
def test_a_job_can_be_purged_after_it_was_deleted(lite, path):
    lite.execute("echo gone")
    kept = lite.execute("echo kept")
    lite.ok("DELETE", "/jobs/1")
    lite.ok("DELETE", path)
    assert (lite.runs(), lite.output(kept)) == ([kept], b"kept\n")
    assert lite.request("DELETE", path).status == 404


def test_a_flow_goes_on_without_a_purged_step(app):
    app.add("test -e ready", name="first")
    app.add("echo gone", name="gone", after="first", on="always")
    app.add(name="kept", after="first")
    run = app.fire("first")
    app.steps(run)
    app.ok("DELETE", "/jobs/gone", {"purge": True})
    (app.folder / "ready").touch()
    app.ok("POST", f"/flows/{run['flow']}/retry")
    assert app.states(run) == {"first": "succeeded", "kept": "succeeded"}


def test_what_is_running_is_ended_and_brings_nothing_back(app, sites):
    site = sites(Handler.hang)
    script = "echo $$ > pid; while :; do echo more; sleep 0.05; done"
    command = app.add(script, project="ana", retries=2, overlap="wait")
    call = app.add(None, http=site.url, project="ana", retries=2)
    running = app.fire(command)
    app.fire(command)
    app.fire(call)
    app.until(lambda: app.output(running) and site.calls)

    app.ok("DELETE", "/jobs?project=ana&purge=true")
    [pid] = lines(app.folder / "pid")
    app.until(lambda: site.hang_ups and not is_alive(pid))
    app.settle()
    assert tables_with_rows(app) - LASTING_TABLES == set()
    assert (app.execute("true")["state"], app.service.scheduler_error) == ("succeeded", None)


def test_a_purge_through_one_node_ends_a_command_on_another(daemons, postgres):
    database = postgres.new_database()
    here, there = (daemons("--database", database, name=name).start() for name in ("a", "b"))
    here.fire(here.add("echo $$ > pid; echo begun; sleep 60", project="ana", nodes="b"))
    [pid] = until(lambda: lines(here.folder / "pid"))
    assert here.cli("rm", "--project", "").returncode == 1
    assert here.cli("rm", "--purge").returncode == 2
    assert here.cli("rm", "--project", "ana", "--purge").stderr == ""
    until(lambda: not is_alive(pid))
    assert there.execute("true", nodes="b")["state"] == "succeeded"
    assert len(there.runs()) == 1


def test_a_purge_does_not_end_the_run_of_a_job_that_stays(app):
    app.add(name="first")
    app.add("until [ -e go ]; do sleep 0.01; done", name="stays", after=["first"])
    app.fire("first")
    step = app.wait({"id": 2}, "running")
    app.ok("PATCH", "/jobs/stays", {"after": [], "cron": "@manual"})
    assert app.request("DELETE", "/jobs/first?purge=true").status == 409
    (app.folder / "go").touch()
    assert app.wait(step)["state"] == "succeeded"
    assert app.request("DELETE", "/jobs/first?purge=true").status == 200

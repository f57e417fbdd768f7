"""History levels off, in runs and in bytes, and gives way before jobs do."""

import pytest
from harness import until
from troubles import HAS_NAMESPACES, filled, small_disk

from minutely.core import queries

NOISY = "head -c 104000 /dev/urandom | base64"
needs_namespaces = pytest.mark.skipif(not HAS_NAMESPACES, reason="mount namespaces need root")


def test_pruning_keeps_up_when_something_is_always_about_to_fire(embed, database):
    app = embed(database, "--history", 1)
    app.ok(
        "POST",
        "/jobs",
        [{"cron": "* * * * *", "exec": "true", "jitter": 60, "when": "false"}] * 2000,
    )
    for _ in range(5 * 12):
        app.tick(app.now + 5)
    app.until(lambda: app.get("/stats")["states"]["skipped"] > 7500)
    app.until(lambda: app.tick(app.now + 0.05) or len(app.runs()) < 3000, 15)


def test_the_oldest_output_goes_first_at_the_limit_in_bytes(embed, database):
    app = embed(database, "--history-size", "2MB")
    jobs = [app.add(NOISY), app.add(NOISY)]
    runs = [app.wait(app.fire(jobs[n % 2])) for n in range(40)]

    def sizes():
        return [len(app.output(run)) for run in runs]

    app.until(lambda: app.tick(app.now + 10) or sum(sizes()) <= 2_100_000, 15)
    is_kept = [size > 130_000 for size in sizes()]
    assert is_kept == sorted(is_kept)
    assert sum(is_kept) >= 5, "no more goes than must"
    assert [run["state"] for run in app.runs()] == ["succeeded"] * 40


def test_a_long_run_keeps_its_new_output_while_older_output_is_there(embed, database):
    app = embed(database, "--history-size", "500KB")
    long_run = app.wait(
        app.fire(app.add(f"until [ -e go ]; do sleep 0.01; done; {NOISY}")), "running"
    )
    job = app.add(NOISY)
    earlier = [app.wait(app.fire(job)) for _ in range(2)]
    app.now += 60
    (app.folder / "go").touch()
    app.wait(long_run)
    app.until(lambda: len(app.output(earlier[0])) < 130_000)
    assert all(len(app.output(run)) > 130_000 for run in (earlier[1], long_run))


def test_ordinary_use_is_far_below_the_default_limit(lite):
    job = lite.add(NOISY)
    runs = [lite.wait(lite.fire(job)) for _ in range(20)]
    lite.settle(lite.now + 3600)
    assert all(len(lite.output(run)) > 130_000 for run in runs)


@pytest.mark.parametrize("size", ["lots", "-1", "5 parsecs", "2"])
def test_a_limit_that_is_no_size_ends_the_start(daemons, size):
    daemon = daemons(f"--history-size={size}").launch()
    assert (daemon.process.wait(30), size in daemon.log) == (1, True)


@needs_namespaces
def test_old_output_gives_way_on_a_small_disk(daemons, tmp_path):
    with small_disk(tmp_path / "small", 12) as (program, _):
        daemon = daemons("--data", tmp_path / "small", program=program).start()
        job = daemon.add(NOISY)
        for _ in range(120):
            run = daemon.wait(daemon.fire(job), seconds=10)
            assert run["state"] == "succeeded"
        assert len(daemon.output(run)) > 130_000
        assert (len(daemon.runs()), daemon.is_healthy()) == (120, True)


@needs_namespaces
def test_old_output_gives_way_when_something_else_fills_the_disk(daemons, tmp_path):
    with small_disk(tmp_path / "small", 30) as (program, disk):
        daemon = daemons("--data", tmp_path / "small", program=program).start()
        job = daemon.add(NOISY)
        for _ in range(60):
            daemon.wait(daemon.fire(job))
        assert daemon.stop() == 0
        with filled(disk):
            daemon.flags += ["--history", "1"]
            daemon.start()
            until(lambda: daemon.request("POST", "/jobs/1/run").status == 202, 15)
            assert daemon.wait({"id": 61})["state"] == "succeeded"


@needs_namespaces
def test_health_tells_the_truth_while_nothing_can_be_written(daemons, tmp_path):
    with small_disk(tmp_path / "small", 8) as (program, disk):
        daemon = daemons("--data", tmp_path / "small", program=program).start()
        job = {"cron": "@manual", "exec": "true " + NOISY * 2000}
        with filled(disk):
            until(lambda: daemon.request("POST", "/jobs", job).status == 503)
            until(
                lambda: (
                    daemon.request("POST", "/jobs", {"cron": "@manual", "exec": "true"}).status
                    == 503
                )
            )
            until(lambda: daemon.request("GET", "/healthz").status == 503, 10)
        until(daemon.is_healthy)
        assert daemon.execute("true")["state"] == "succeeded"


def test_a_backlog_does_not_make_pruning_read_more(embed, postgres):
    """With no statistics yet, PostgreSQL could read the whole backlog for each old run."""
    app = embed(postgres.new_database())
    app.ok("PUT", "/groups/held", {"limit": 0})
    for _ in range(2):
        job = app.add(cron="@daily", group="held")
        app.ok("POST", f"/jobs/{job['id']}/backfill", {"from": "2020-01-01", "to": "2022-01-01"})
    app.ok("DELETE", "/jobs/1")
    with app.store.write() as db:
        explain = "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT id FROM runs"
        plan = db.query(f"{explain} {queries.FLOWS_ENDED_FIRST}", 1, 420, 400)
    assert plan[0][0][0]["Plan"]["Shared Hit Blocks"] < 20 * 420
    assert "runs_active" not in str(plan)

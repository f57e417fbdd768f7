"""When jobs fire and in which order they start, by a clock that the test moves."""

import pytest
from harness import at, lines

from minutely.core.jobs import find_job
from minutely.flows import steering

BLOCK = "until [ -e go ]; do sleep 0.01; done"
NOTE_DUE = 'echo "$MINUTELY_DUE" >> dues'


def outcomes(app, job=None):
    return [(run["due"][11:16], run["state"]) for run in app.runs(job)]


def test_a_firing_happens_once_also_across_a_restart(app):
    job = app.add(NOTE_DUE, cron="* * * * *")
    app.settle("2030-01-01T00:00:59.999Z")
    assert app.runs() == []
    app.settle("2030-01-01T00:01Z")
    app.restart()
    app.settle()
    assert lines(app.folder / "dues") == ["2030-01-01T00:01:00+00:00"]
    job = app.get(f"/jobs/{job['id']}")
    assert (job["next"], job["last"]["state"]) == ("2030-01-01T00:02:00+00:00", "succeeded")


@pytest.mark.parametrize("call", [("DELETE", "/jobs/1"), ("PATCH", "/jobs/1", {"paused": True})])
def test_a_job_deleted_or_paused_at_the_last_moment_does_not_run(app, call):
    app.add(cron="* * * * *")
    app.settle("2030-01-01T00:00:59.999Z")
    app.ok(*call)
    app.settle("2030-01-01T00:01Z")
    assert app.runs() == []


def test_resuming_does_not_catch_up(app):
    app.add(cron="* * * * *", paused=True)
    app.settle("2030-01-01T05:00:30Z")
    assert app.ok("PATCH", "/jobs/1", {"paused": False})["next"] == "2030-01-01T05:01:00+00:00"


@pytest.mark.parametrize(
    ("catchup", "ran"),
    [
        ("once", ["08:00"]),
        ("none", []),
        ("all", [f"{n // 60:02}:{n % 60:02}" for n in range(381, 481)]),
    ],
)
def test_after_downtime(app, catchup, ran):
    app.add(NOTE_DUE, cron="* * * * *", catchup=catchup)
    app.now = at("2030-01-01T08:00:10Z")
    app.restart()
    app.settle()
    assert [due[11:16] for due in lines(app.folder / "dues")] == ran
    (missed,) = app.get("/runs?state=skipped")
    assert "missed the firings from 2030-01-01T00:01" in missed["reason"]
    assert app.get("/jobs/1")["next"] == "2030-01-01T08:01:00+00:00"


def test_a_clock_that_jumps_ahead_gives_one_run(app):
    app.now = at("2030-01-01T09:00:00Z")
    app.add(cron="0 * * * *")
    app.settle("2030-01-01T15:10Z")
    assert outcomes(app) == [("10:00", "skipped"), ("15:00", "succeeded")]
    assert app.get("/jobs/1")["next"] == "2030-01-01T16:00:00+00:00"


def test_a_clock_set_back_repeats_nothing(app):
    app.add(cron="0 12 * * *")
    app.settle("2030-01-01T12:00Z")
    for disturb in (
        lambda: None,
        app.restart,
        lambda: app.ok("PATCH", "/jobs/1", {"cron": "0 12 * * 0-6"}),
    ):
        app.settle("2030-01-01T11:58Z")
        disturb()
        app.settle("2030-01-01T12:00Z")
    assert outcomes(app) == [("12:00", "succeeded")]


def test_a_clock_that_was_years_ahead_does_not_stop_jobs_for_years(app):
    app.add(cron="0 12 * * *")
    app.settle("2040-01-01T12:00Z")
    app.settle("2030-01-01T00:05Z")
    assert app.get("/jobs/1")["next"] == "2030-01-01T12:00:00+00:00"


def test_every_keeps_its_rhythm_through_downtime_and_edits(app):
    app.add(cron="@every 90s")
    app.settle("2030-01-01T01:00:40Z")
    assert app.ok("PATCH", "/jobs/1", {"retries": 1})["next"] == "2030-01-01T01:02:00+00:00"


def test_jitter_is_a_fixed_offset_for_each_job(app):
    jobs = [app.add(cron="0 * * * *", jitter="10m") for _ in range(5)]
    offsets = [at(job["next"]) - at("2030-01-01T01:00Z") for job in jobs]
    assert len(set(offsets)) == 5
    assert all(0 <= offset <= 600 for offset in offsets)
    app.settle(at("2030-01-01T01:00Z") + min(offsets))
    assert outcomes(app) == [("01:00", "succeeded")]
    app.settle("2030-01-01T01:10Z")
    assert [at(job["next"]) - at("2030-01-01T02:00Z") for job in app.get("/jobs")] == pytest.approx(
        offsets
    )


def test_reboot_runs_at_each_start_and_manual_never(app):
    boot, _, _ = (
        app.add(cron="@reboot"),
        app.add(cron="@manual"),
        app.add(cron="@reboot", paused=True),
    )
    app.settle("2031-01-01T00:00Z")
    assert app.runs() == []
    app.restart()
    app.settle()
    assert [(run["job"], run["state"]) for run in app.runs()] == [(boot["id"], "succeeded")]


@pytest.mark.parametrize(
    ("overlap", "meanwhile", "finally_"),
    [
        ("skip", ["running", "skipped"], ["succeeded", "skipped"]),
        ("wait", ["running", "waiting"], ["succeeded", "succeeded"]),
        ("replace", ["cancelled", "running"], ["cancelled", "succeeded"]),
        ("allow", ["running", "running"], ["succeeded", "succeeded"]),
    ],
)
def test_overlap(app, overlap, meanwhile, finally_):
    app.add(BLOCK, cron="* * * * *", overlap=overlap)
    app.tick("2030-01-01T00:01Z")
    app.tick("2030-01-01T00:02Z")
    app.until(lambda: [run["state"] for run in app.runs()] == meanwhile)
    assert all(run["reason"] for run in app.runs() if run["state"] != "running")
    (app.folder / "go").touch()
    app.settle()
    assert [run["state"] for run in app.runs()] == finally_


def test_retries_wait_twice_as_long_each_time(app):
    run = app.fire(app.add("echo try >> tries; wc -l < tries; exit 3", retries=2, retry_delay=100))
    start = app.now
    for seconds, tries in ((0, 1), (99, 1), (101, 2), (299, 2), (303, 3), (9999, 3)):
        app.settle(start + seconds)
        assert len(lines(app.folder / "tries")) == tries
    run = app.wait(run)
    assert (run["state"], run["attempt"], [past["exit_code"] for past in run["attempts"]]) == (
        "failed",
        3,
        [3, 3],
    )
    assert (app.output(run, "?attempt=1"), app.output(run)) == (b"1\n", b"3\n")


def test_a_run_can_be_cancelled_and_retried(app):
    run = app.fire(app.add(BLOCK, retries=5))
    app.wait(run, "running")
    assert app.request("POST", "/runs/1/retry").status == 409
    app.ok("POST", "/runs/1/cancel")
    assert app.wait(run)["state"] == "cancelled"
    assert app.request("POST", "/runs/1/cancel").status == 409
    (app.folder / "go").touch()
    assert app.wait(app.ok("POST", "/runs/1/retry"))["state"] == "succeeded"


def test_a_full_pool_queues_and_drops_nothing(embed, database):
    app = embed(database, "--max-running", 2)
    for _ in range(12):
        app.add(BLOCK, cron="* * * * *")
    app.tick("2030-01-01T00:01Z")
    app.tick()
    assert [run["state"] for run in app.runs()] == ["running"] * 2 + ["queued"] * 10
    (app.folder / "go").touch()
    app.settle()
    assert [run["state"] for run in app.runs()] == ["succeeded"] * 12


def test_priority_orders_the_queue_and_waiting_raises_it(app):
    app.ok("PUT", "/groups/g", {"limit": 0})

    def queue(name, priority):
        return app.fire(app.add(f"echo {name} >> order", group="g", priority=priority))

    queue("old", 0)
    app.now += 600
    _, raised, _, _ = queue("low", 1), queue("raised", 0), queue("high", 50), queue("middle", 5)
    app.ok("PATCH", f"/runs/{raised['id']}", {"priority": 20})
    assert app.execute("true")["state"] == "succeeded", "a full group holds up nothing else"
    assert app.ok("PUT", "/groups/g", {"limit": 1}) == {
        "name": "g",
        "limit": 1,
        "has_limit": True,
        "jobs": 5,
        "running": 0,
        "queued": 5,
    }
    app.settle()
    assert lines(app.folder / "order") == ["high", "raised", "old", "middle", "low"]


def test_a_job_deleted_while_running_does_not_touch_its_namesake(app):
    old = app.add(BLOCK, name="job", cron="* * * * *", overlap="wait")
    running, waiting = app.fire(old), app.fire(old)
    app.wait(running, "running")
    app.ok("DELETE", "/jobs/job")
    new = app.add(name="job", cron="* * * * *")
    app.tick("2030-01-01T00:01Z")
    app.until(lambda: outcomes(app, new) == [("00:01", "succeeded")])
    (app.folder / "go").touch()
    assert [app.wait(run)["state"] for run in (running, waiting)] == ["succeeded", "cancelled"]
    assert len(app.runs(old)) == 2


def test_history_is_pruned_with_its_output_and_a_lower_limit_covers_old_runs(embed, database):
    app = embed(database, "--history", 5)

    def kept():
        with app.store.read() as db:
            return [run["id"] for run in app.runs()], db.value("SELECT COUNT(*) FROM outputs")

    job = app.add("seq 1000")
    for _ in range(12):
        app.wait(app.fire(job))
    app.until(lambda: kept() == ([8, 9, 10, 11, 12], 5))
    app.restart(history=2)
    app.until(lambda: kept() == ([11, 12], 2))
    app.ok("DELETE", "/jobs/1")
    app.now += 8 * 86400
    app.until(lambda: kept() == ([], 0))
    assert app.get("/stats")["states"]["succeeded"] == 12
    assert app.fire(app.add())["id"] == 13


def test_a_claim_whose_answer_was_lost_is_queued_again(app):
    app.execute("true")  # A command can be claimed only while the keeper runs.
    job = app.add(NOTE_DUE)
    with app.store.write() as db:
        run = {"id": steering.run_now(db, find_job(db, str(job["id"])), {}).id}
        assert app.service.supervisor.claim(db)
    assert app.wait(run)["state"] == "succeeded"
    assert len(lines(app.folder / "dues")) == 1


def test_statistics_and_metrics(app):
    parser = pytest.importorskip(
        "prometheus_client.parser", reason="prometheus-client is not installed"
    )

    app.add(cron="0 12 * * *", name='a "quoted" \\ name', project="p")
    app.settle("2030-01-01T12:00:00.2Z")
    app.now += 86000
    app.execute("false")
    stats = app.get("/stats")
    assert (stats["today"]["states"], stats["yesterday"]["projects"]) == (
        {"failed": 1},
        {"p": {"succeeded": 1}},
    )
    assert app.get("/stats?timezone=Pacific/Auckland")["today"]["date"] == "2030-01-03"
    assert [job["job"] for job in stats["longest"]] == [1]
    families = parser.text_string_to_metric_families(app.request("GET", "/metrics").body.decode())
    found = {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }
    assert found["minutely_runs_total", "failed"] == 1
    assert found["minutely_duration_seconds_count",] == 2
    assert (
        found["minutely_lateness_seconds_bucket", "0.1"],
        found["minutely_lateness_seconds_count",],
    ) == (0, 1)
    assert found["minutely_queue_length",] == 0
    success = found["minutely_job_last_success_timestamp_seconds", "1", 'a "quoted" \\ name', "p"]
    assert success == pytest.approx(at("2030-01-01T12:00Z"), abs=30)

import re
import shutil
import subprocess
import sys
from urllib.parse import urlencode

import pytest
from harness import ROOT, at


def samples(app):
    parser = pytest.importorskip("prometheus_client.parser")
    families = parser.text_string_to_metric_families(app.request("GET", "/metrics").body.decode())
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_statistics_and_metrics(app):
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
    found = samples(app)
    assert found["minutely_runs_total", "failed"] == 1
    assert found["minutely_duration_seconds_count",] == 2
    assert (
        found["minutely_lateness_seconds_bucket", "0.1"],
        found["minutely_lateness_seconds_count",],
    ) == (0, 1)
    assert found["minutely_queue_length",] == 0
    success = found["minutely_job_last_success_timestamp_seconds", "1", 'a "quoted" \\ name', "p"]
    assert success == pytest.approx(at("2030-01-01T12:00Z"), abs=30)


def test_each_job_has_what_a_rule_needs(app):
    app.ok("PUT", "/crontab", b"0 3 * * * backup --all\n")
    app.execute("false", paused=True, cron="@daily")
    found = samples(app)

    def of(*labels):
        return {
            key[0].split("_", 2)[2].partition("_time")[0]: n
            for key, n in found.items()
            if key[1:] == labels
        }

    now = pytest.approx(app.now, abs=30)
    fresh = {"last_success": 0, "last_failure": 0, "created": now, "paused": 0}
    assert of("1", "backup", "") == fresh | {"next": at("2030-01-01T03:00Z")}
    memory = app.get("/runs/1")["peak_memory"]
    failed = {"last_failure": now, "paused": 1, "peak_memory_bytes": memory}
    assert of("2", "job 2", "") == fresh | failed
    app.ok("DELETE", "/jobs/2")
    assert b'job_id="2"' not in app.request("GET", "/metrics").body


def test_promtool_accepts_the_metrics_and_the_rules_use_only_those(lite):
    if not shutil.which("promtool"):
        pytest.skip("promtool is not installed")
    lite.execute("true", cron="@daily", name="é\\", project='"')
    lite.ok("PUT", "/crontab", b"@hourly false\n")
    lite.settle(lite.now + 3600)
    text = lite.request("GET", "/metrics").body.decode()
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    used = set(re.findall(r"minutely_\w+", (ROOT / "deploy/prometheus-rules.yaml").read_text()))
    assert used and used <= set(re.findall(r"^minutely_\w+", text, re.MULTILINE))


def test_a_run_counts_once_on_the_day_of_its_last_end_and_no_counter_goes_down(app):
    first = app.add(name="first")
    app.add("test -e fixed", name="step", after="first", project="p", retries=1, retry_delay=0)
    run = app.fire(first)
    app.steps(run)
    before = app.get("/stats")
    assert (before["today"]["states"], before["today"]["flows"]) == (
        {"succeeded": 1, "failed": 1},
        {"failed": 1},
    )
    (app.folder / "fixed").touch()
    app.tick(app.now + 86400)
    app.ok("POST", f"/flows/{run['flow']}/retry")
    app.steps(run)
    stats = app.get("/stats")
    assert (stats["states"]["failed"], stats["states"]["succeeded"], stats["flows"]) == (
        0,
        2,
        {"succeeded": 1},
    )
    assert (stats["yesterday"]["projects"], stats["yesterday"]["flows"]) == (
        {"": {"succeeded": 1}},
        {},
    )
    assert (stats["today"]["projects"], stats["today"]["flows"]) == (
        {"p": {"succeeded": 1}},
        {"succeeded": 1},
    )
    for day in (stats["today"], stats["yesterday"]):
        assert (
            len(app.get("/runs?" + urlencode({"since": day["since"], "until": day["until"]})))
            == day["total"]
        )
    assert samples(app)["minutely_runs_total", "failed"] == 1


def test_a_day_with_a_clock_change_has_its_true_bounds(lite):
    lite.tick("2030-03-31T12:00Z")
    today = lite.get("/stats?timezone=Europe/Berlin")["today"]
    assert (today["since"], today["until"]) == (
        "2030-03-31T00:00:00+01:00",
        "2030-04-01T00:00:00+02:00",
    )


def test_the_overviews_counts_are_those_of_the_filters(app):
    app.execute("false", project="b")
    app.add(paused=True, project="a")
    app.wait(app.fire(app.add("sleep 300")), "running")
    app.ok("PUT", "/groups/closed", {"limit": 0})
    app.fire(app.add(group="closed"))
    app.ok("DELETE", f"/jobs/{app.execute('false', project='gone')['job']}")
    app.tick(app.now + 100)
    overview = app.get("/overview")
    for name in ("failing", "paused", "running", "overdue"):
        assert overview.pop(name) == len(app.get(f"/jobs?{name}=true")) == 1
    rest = {
        "role": "admin",
        "timezone": "UTC",
        "jobs": 4,
        "projects": ["a", "b"],
        "sources": [],
        "nodes_down": [],
    }
    assert overview == rest


def test_the_dump_has_the_state_and_no_secret(embed, database, sites):
    url = sites().url + "/canary"
    app = embed(database, "--notify", url)
    app.wait(app.fire(app.add("sleep 300", env={"A": "canary"}, notify=url, ping=url)), "running")
    dump = app.request("GET", "/dump")
    assert [len(dump.json[part]) for part in ("jobs", "runs", "nodes")] == [1, 1, 1]
    assert b"canary" not in dump.body


def test_a_firing_whose_shards_have_all_succeeded_in_the_end_is_not_failing(lite):
    wait_for_go = "until [ -e go ]; do sleep 0.01; done"
    command = f"if [ $MINUTELY_SHARD = 0 ]; then {wait_for_go}; else test -e mended; fi"
    lite.fire(lite.add(command, shards=2))
    lite.wait({"id": 2}, "failed")
    (lite.folder / "mended").touch()
    lite.tick(lite.now + 10)
    lite.wait(lite.ok("POST", "/runs/2/retry"), "succeeded")
    (lite.folder / "go").touch()
    lite.settle()
    assert not lite.get("/jobs/1")["failing"]


def test_the_retry_of_an_older_run_does_not_hide_a_newer_failure(lite):
    job = lite.add("test -e mended")
    older = lite.wait(lite.fire(job))
    lite.tick(lite.now + 60)
    lite.wait(lite.fire(job))
    (lite.folder / "mended").touch()
    lite.wait(lite.ok("POST", f"/runs/{older['id']}/retry"), "succeeded")
    assert lite.get("/jobs/1")["failing"]


def test_cpu_time_and_peak_memory(app, sites):
    """The memory is that of an attempt which failed, and the CPU time that of the success."""
    hog = f"{sys.executable} -c 'b\"x\" * 60_000_000'"
    command = f"test -e tried && exit 0; touch tried; {hog}; exit 1"
    run = app.execute(command, name="hog", retries=1, retry_delay=0)
    app.execute(None, name="call", http=sites().url)
    peak = run["attempts"][0]["peak_memory"]
    longest = {job["name"]: job for job in app.get("/stats")["longest"]}
    assert peak > 60_000_000 > run["peak_memory"]
    assert longest["hog"]["peak_memory"] == peak
    assert longest["hog"]["mean_cpu_seconds"] == round(run["cpu_seconds"], 3)
    assert (longest["call"]["mean_cpu_seconds"], longest["call"]["peak_memory"]) == (None, None)
    found = samples(app)
    assert found["minutely_job_peak_memory_bytes", "1", "hog", ""] == peak
    assert found["minutely_job_mean_cpu_seconds", "1", "hog", ""] == run["cpu_seconds"]
    assert ("minutely_job_mean_cpu_seconds", "2", "call", "") not in found

"""No step runs on half its input, beside itself, or without its clean-up."""

import re

import pytest
from harness import ROOT, lines

BLOCK = "until [ -e go ]; do sleep 0.01; done"
ALONE = f"mkdir busy || touch doubled; {BLOCK}; rmdir busy"


@pytest.fixture
def regions(app):
    app.add(name="start")
    for name in ("eu", "us"):
        app.add(name=name, after=["start"])
    app.add("touch published", name="publish", after=["eu", "us"])
    app.add(name="announce", after=["publish"])
    app.add(name="handler", after=["us", "publish"], on="failure")
    app.add(name="tidy", after=["publish"], on="always")
    return app


def test_a_paused_step_has_not_succeeded(regions):
    regions.ok("PATCH", "/jobs/us", {"paused": True})
    steps = regions.steps(regions.fire("start"))
    assert {name for name, step in steps.items() if step["started"]} == {"start", "eu", "tidy"}
    assert (steps["publish"]["state"], "paused" in steps["publish"]["reason"]) == ("skipped", True)
    assert regions.get("/flows/1")["state"] != "succeeded"


def test_a_flow_whose_last_step_is_paused_has_not_succeeded(app):
    app.add(name="last", after=[app.add(name="first")["id"]], paused=True)
    app.steps(app.fire("first"))
    assert app.get("/flows/1")["state"] != "succeeded"


def test_the_flow_goes_on_by_a_retry_once_the_step_is_resumed(regions):
    regions.ok("PATCH", "/jobs/us", {"paused": True})
    first = regions.fire("start")
    paused = regions.steps(first)["us"]
    assert not (regions.folder / "published").exists()
    regions.ok("PATCH", "/jobs/us", {"paused": False})
    regions.ok("POST", f"/runs/{paused['id']}/retry")
    assert [name for name, state in regions.states(first).items() if state != "succeeded"] == [
        "handler"
    ]


def test_a_step_that_is_switched_off_lets_the_flow_go_on(regions):
    regions.ok("PATCH", "/jobs/us", {"when": "false"})
    assert regions.states(regions.fire("start"))["announce"] == "succeeded"
    assert regions.get("/flows/1")["state"] == "succeeded"


@pytest.mark.parametrize("path", ["/flows/1/retry", "/runs/2/retry"])
def test_always_steps_below_a_retried_step_run_again(app, path):
    for name, after, on in (
        ("extract", None, "success"),
        ("load", "extract", "success"),
        ("index", "load", "success"),
        ("report", "load", "failure"),
        ("tidy", "index", "always"),
        ("aside", "extract", "always"),
    ):
        command = f"echo {name} >> ran" + "; [ -e mended ]" * (name == "load")
        app.add(command, name=name, on=on, **({"after": [after]} if after else {}))
    first = app.fire("extract")
    assert app.states(first)["tidy"] == "succeeded"
    (app.folder / "ran").unlink()
    (app.folder / "mended").touch()
    app.ok("POST", path)
    app.steps(first)
    assert lines(app.folder / "ran") == ["load", "index", "tidy"]
    assert app.get("/flows/1")["state"] == "succeeded"


def test_a_clean_up_that_still_runs_at_the_retry_runs_again_after_it(app):
    app.add("echo load >> ran; [ -e mended ]", name="load")
    app.add(f"{BLOCK}; echo tidy >> ran", after=["load"], on="always")
    first = app.fire("load")
    app.wait({"id": 2}, "running")
    (app.folder / "mended").touch()
    reply = app.request("POST", "/flows/1/retry")
    app.wait(first)
    (app.folder / "go").touch()
    app.steps(first)
    ran = lines(app.folder / "ran")
    assert (reply.status, ran.count("load"), ran.count("tidy"), ran[-1]) in [
        (200, 2, 2, "tidy"),
        (409, 1, 1, "tidy"),
    ]


def test_the_manuals_workflow_can_be_retried(lite):
    manual = (ROOT / "docs/workflows.md").read_text()
    lite.ok("POST", "/jobs", re.search(r"<<'END'\n(.*?)\nEND", manual, re.DOTALL)[1].encode())
    lite.ok("PATCH", "/jobs/load", {"retries": 0})
    (lite.folder / "orders.csv").write_text("book,12\nlamp,30\n")
    (lite.folder / "warehouse.csv").mkdir()
    first = lite.fire("extract")
    assert lite.states(first)["load"] == "failed"
    (lite.folder / "warehouse.csv").rmdir()
    lite.ok("POST", "/flows/1/retry")
    assert lite.states(first)["load"] == "succeeded"
    assert lines(lite.folder / "warehouse.csv") == ["book,12", "lamp,30"]
    assert not list(lite.folder.glob("staged*"))


@pytest.mark.parametrize(
    ("overlap", "meanwhile", "in_the_end"),
    [
        ("skip", ["running", "skipped"], ["succeeded", "skipped"]),
        ("wait", ["running", "waiting"], ["succeeded", "succeeded"]),
        ("replace", ["cancelled", "running"], ["cancelled", "succeeded"]),
        ("allow", ["running", "running"], ["succeeded", "succeeded"]),
    ],
)
def test_overlap_holds_for_a_job_that_runs_as_a_step(app, overlap, meanwhile, in_the_end):
    step = app.add(BLOCK, after=[app.add(name="first")["id"]], overlap=overlap)
    app.fire("first")
    app.wait({"id": 2}, "running")
    app.ok("POST", f"/jobs/{step['id']}/run")
    app.until(lambda: [run["state"] for run in app.runs(step)] == meanwhile, 10)
    (app.folder / "go").touch()
    assert [app.wait(run)["state"] for run in app.runs(step)] == in_the_end


def test_a_step_does_not_start_beside_a_run_by_hand(app):
    step = app.add(ALONE, name="step", after=[app.add(name="first")["id"]])
    by_hand = app.wait(app.ok("POST", "/jobs/step/run"), "running")
    first = app.wait(app.fire("first"))
    app.tick()
    assert [run["state"] for run in app.runs(step)] == ["running", "waiting"]
    (app.folder / "go").touch()
    assert (app.wait(by_hand)["state"], app.states(first)["step"]) == ("succeeded", "succeeded")
    assert not (app.folder / "doubled").exists()


def test_a_retry_does_not_start_a_step_beside_a_run_by_hand(app):
    step = app.add("false", name="step", after=[app.add(name="first")["id"]])
    app.steps(app.fire("first"))
    app.ok("PATCH", "/jobs/step", {"exec": ALONE})
    app.wait(app.ok("POST", "/jobs/step/run"), "running")
    app.request("POST", "/flows/1/retry")
    app.tick()
    assert [run["state"] for run in app.runs(step)] in (
        ["waiting", "running"],
        ["failed", "running"],
    )
    (app.folder / "go").touch()
    app.until(lambda: all(run["ended"] for run in app.runs()))
    assert not (app.folder / "doubled").exists()


@pytest.mark.parametrize("depth", [1, 2])
def test_a_clean_up_below_a_cancelled_step_waits_for_the_steps_above(app, depth):
    app.add("touch input; until [ -e go ]; do sleep 0.01; done; cat input", name="step0")
    for number in range(1, depth + 1):
        app.add(name=f"step{number}", after=[f"step{number - 1}"])
    tidy = app.add("rm input", name="tidy", after=[f"step{depth}"], on="always")
    first = app.wait(app.fire("step0"), "running")
    app.ok("POST", f"/runs/{app.get(f'/jobs/step{depth}')['last']['id']}/cancel")
    app.tick()
    assert app.runs(tidy)[0]["state"] == "waiting"
    (app.folder / "go").touch()
    states = app.states(first)
    assert (states["step0"], states[f"step{depth}"], states["tidy"]) == (
        "succeeded",
        "cancelled",
        "succeeded",
    )


def test_a_step_that_was_held_back_during_a_pause_does_not_run(app):
    app.add("until [ -e go ]; do sleep 0.01; done", name="first")
    for name in ("paused", "off", "on"):
        app.add(name=name, after=["first"], shards=2)
    first = app.wait(app.fire("first"), "running")
    app.ok("POST", f"/flows/{first['flow']}/pause")
    (app.folder / "go").touch()
    app.settle()
    app.ok("PATCH", "/jobs", [{"id": "paused", "paused": True}, {"id": "off", "when": "false"}])
    app.ok("POST", f"/flows/{first['flow']}/resume")
    assert app.states(first) == {
        "first": "succeeded",
        "paused": "skipped",
        "off": "skipped",
        "on": "succeeded",
    }
    assert sum(run["state"] == "succeeded" for run in app.runs()) == 3


def test_a_flow_with_a_deleted_step_can_be_retried(app):
    app.add("until [ -e go ]; do sleep 0.01; done", name="first")
    app.add(name="gone", after=["first"])
    app.add("test -e mended", name="load", after=["first"])
    first = app.fire("first")
    app.ok("DELETE", "/jobs/gone")
    (app.folder / "go").touch()
    assert app.states(first)["load"] == "failed"
    (app.folder / "mended").touch()
    app.ok("POST", f"/flows/{first['flow']}/retry")
    assert app.states(first)["load"] == "succeeded"


def test_a_backfill_to_today_stops_at_the_present(lite):
    job = lite.add(cron="0 */12 * * *")
    runs = lite.ok(
        "POST", f"/jobs/{job['id']}/backfill", {"from": "2029-12-31", "to": "2030-01-01"}
    )
    assert [run["due"][:13] for run in runs] == ["2029-12-31T00", "2029-12-31T12", "2030-01-01T00"]


def test_a_step_whose_first_shard_has_run_runs_the_others_after_a_pause(app):
    app.add(name="first")
    part = app.add(
        "until [ -e go ]; do sleep 0.01; done", name="part", after=["first"], shards=3, group="one"
    )
    first = app.fire("first")
    app.until(lambda: any(run["state"] == "running" for run in app.runs(part)))
    app.ok("POST", f"/flows/{first['flow']}/pause")
    (app.folder / "go").touch()
    app.ok("PATCH", "/jobs/part", {"when": "false"})
    app.ok("POST", f"/flows/{first['flow']}/resume")
    app.settle()
    assert [run["state"] for run in app.runs(part)] == ["succeeded"] * 3

"""Nothing runs on input that is not there yet, or later than its job allows."""

import pytest


def states(app, job):
    return [run["state"] for run in app.runs(job)]


def test_no_step_runs_for_a_date_whose_flow_still_waits(app):
    app.add("false", name="source", cron="0 1 * * *")
    app.add(name="gate", cron="0 2 * * *", after=["source"])
    app.add(name="near", after=["gate"])
    far = app.add(name="far", after=["near"])
    app.settle("2030-01-01T01:00:00Z")
    app.settle("2030-01-01T02:00:00Z")
    for name in ("near", "far"):
        answer = app.request("POST", f"/jobs/{name}/run", {"due": "2030-01-01"})
        assert answer.status == 409
        assert b"of gate has not succeeded" in answer.body
    app.ok("POST", "/jobs/far/run", {"due": "2030-01-01", "force": True})
    app.settle()
    assert states(app, far) == ["succeeded"]


@pytest.mark.parametrize(("mended_at", "state"), [("02:30", "succeeded"), ("23:00", "skipped")])
def test_mending_brings_a_gate_back_only_within_its_max_delay(lite, mended_at, state):
    source = lite.add("test -e ok", name="source", cron="0 1 * * *")
    gate = lite.add(cron="5 1,2 * * *", after=["source"], max_delay="2h")
    for time in ("01:00", "01:05", "02:05", mended_at):
        lite.settle(f"2030-01-01T{time}:00Z")
    assert states(lite, gate)[0] == "skipped"
    (lite.folder / "ok").touch()
    lite.ok("POST", f"/runs/{lite.runs(source)[0]['id']}/retry", {})
    lite.settle()
    assert states(lite, gate)[0] == state
    if state == "skipped":
        lite.ok("POST", f"/runs/{lite.runs(gate)[0]['id']}/retry", {})
        lite.settle()
        assert states(lite, gate)[0] == "succeeded"


def set_clock_back(app, time):
    app.settle(time)
    app.add()  # A write notices the step.


def test_a_success_counts_no_more_when_its_due_time_comes_again(app):
    app.add(name="source", cron="0 3 * * *")
    app.add(name="step", after=["source"])
    join = app.add(name="join", after=["step"], period="today")
    gates = [
        app.add(cron="0 2 * * *", after=[name], period="today", starts="2030-01-05")
        for name in ("source", "step", "join")
    ]
    for time in ("02:00", "03:00"):
        app.settle(f"2030-01-05T{time}:00Z")
    joined = states(app, join).count("succeeded")
    set_clock_back(app, "2030-01-04T12:00:00Z")
    app.settle("2030-01-05T02:00:00Z")
    assert [states(app, gate) for gate in gates] == [["succeeded", "waiting"]] * 3
    app.settle("2030-01-05T03:00:00Z")
    assert [states(app, gate) for gate in gates] == [["succeeded", "succeeded"]] * 3
    assert states(app, join).count("succeeded") == joined + 1


def test_a_success_stays_when_its_due_time_does_not_come_again(lite):
    source = lite.add(name="source", cron="0 3 * * *")
    gate = lite.add(cron="0 4 * * *", after=["source"])
    lite.settle("2030-01-01T03:00:00Z")
    set_clock_back(lite, "2030-01-01T02:30:00Z")
    lite.settle("2030-01-01T04:00:00Z")
    assert states(lite, source) == states(lite, gate) == ["succeeded"]

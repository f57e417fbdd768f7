"""Jobs that have a time of their own, and wait there for others."""

import pytest
from flows.nights import live_through, nightly
from harness import lines


def add_gate(app, parent="a", **fields):
    """It notes its own day, and that of the success which opened it."""
    command = "echo $(echo $MINUTELY_DUE | cut -c9-10):$MINUTELY_VAR_a >> reported"
    return app.add(command, cron="0 6 * * *", after=[parent], **fields)


def reported(app):
    return lines(app.folder / "reported")


def test_a_run_by_hand_opens_a_gate_once(app):
    app.add("rm mended", name="extract", cron="0 1 * * *")
    gate = app.add(cron="0 6 * * *", after=["extract"])
    live_through(app, [1], [1, 6, 9])
    (app.folder / "mended").touch()
    app.fire("extract")
    app.settle()
    live_through(app, [2], [1, 6])
    assert [(run["state"], run["cause"]) for run in app.runs(gate)] == [
        ("succeeded", None),
        ("waiting", "gate"),
    ]


def test_a_gate_that_gave_up_waits_again_when_retried_and_starts_when_forced(app):
    app.add("false", name="extract", cron="0 1 * * *")
    gate = app.add(cron="0 6 * * *", after=["extract"])
    live_through(app, [1, 2], [1, 6])
    skipped = app.runs(gate)[0]
    assert (skipped["state"], skipped["cause"]) == ("skipped", "gate")
    assert app.ok("POST", f"/runs/{skipped['id']}/retry")["state"] == "waiting"
    app.ok("POST", f"/runs/{skipped['id']}/retry", {"force": True})
    assert app.wait(skipped)["state"] == "succeeded"
    assert app.runs(gate)[1]["state"] == "waiting"


@pytest.mark.parametrize(("hour", "expected"), [(1, ["01:01", "02:02"]), (7, ["02:01"])])
def test_a_gate_gets_the_variables_of_the_success_in_its_period(app, hour, expected):
    nightly(app, a=hour)
    add_gate(app, when="a > 0")
    live_through(app, [1, 2], [hour, 6])
    assert reported(app) == expected


@pytest.mark.parametrize("parent", ["a", 3], ids=["job", "join"])
def test_after_a_failed_night_the_next_nights_success_opens_only_its_own_gate(app, parent):
    nightly(app, a=1, b=2)
    gate = add_gate(app, parent)
    (app.folder / "a-02").touch()
    live_through(app, [1, 2, 3], [1, 2, 6])
    assert reported(app) == ["01:01", "03:03"]
    assert [run["state"] for run in app.runs(gate)] == ["succeeded", "skipped", "succeeded"]


@pytest.mark.parametrize("through_a_join", [False, True])
def test_a_later_firing_of_an_hourly_job_does_not_stand_in_for_the_latest(app, through_a_join):
    parent = app.add("test -e mended", name="a", cron="0 * * * *")
    if through_a_join:
        app.add(name="b", cron="0 * * * *")
        parent = app.add(after=["a", "b"], period="this_hour")
    gate = add_gate(app, parent["id"])
    live_through(app, [1], [6])
    (app.folder / "mended").touch()
    live_through(app, [1], [7])
    assert [run["state"] for run in app.runs(gate)] == ["waiting"]
    app.ok("POST", "/jobs/a/run", {"due": "2030-01-01T06:00"})
    app.settle()
    assert [run["state"] for run in app.runs(gate)] == ["succeeded"]


def test_a_run_by_hand_above_a_join_opens_the_gate_below_it_once(app):
    nightly(app, a=1, b=2)
    add_gate(app, 3)
    (app.folder / "a-01").touch()
    live_through(app, [1], [1, 2, 6, 9])
    (app.folder / "a-01").rename(app.folder / "a-02")
    app.fire("a")
    app.settle()
    live_through(app, [2], [1, 2, 6])
    assert reported(app) == ["01:01"]


@pytest.mark.parametrize(
    ("catchup", "expected"),
    [("all", ["02:02", "03:03", "04:04"]), ("once", ["04:04"])],
)
@pytest.mark.parametrize("slower", ["a", "gate"])
def test_a_gate_that_catches_up_runs_for_the_days_that_have_a_success(
    app, catchup, expected, slower
):
    nightly(app, a=1)
    add_gate(app, name="gate", catchup="all")
    live_through(app, [1], [1, 6])
    app.ok("PUT", "/groups/held", {"limit": 0})
    app.ok("PATCH", "/jobs/a", {"catchup": catchup})
    app.ok("PATCH", f"/jobs/{slower}", {"group": "held"})
    live_through(app, [4], [7])
    app.ok("PUT", "/groups/held", {"limit": 1})
    app.settle()
    assert reported(app) == ["01:01", *expected]


def test_the_success_that_a_gate_needs_outlasts_the_history(embed, database):
    app = embed(database, "--history", 2)
    nightly(app, a=1)
    add_gate(app)
    live_through(app, [1], [1])
    (app.folder / "a-01").touch()
    for _ in range(5):
        app.wait(app.fire("a"))
    app.until(lambda: len(app.runs({"id": 1})) <= 2)
    live_through(app, [1], [6])
    assert reported(app) == ["01:01"]


def test_a_run_by_hand_counts_also_before_the_gate_begins_to_wait(app):
    app.add("rm mended", name="a", cron="0 1 * * *")
    gate = add_gate(app, jitter=3600)
    live_through(app, [1], [1])
    app.settle("2030-01-01T06:00:30Z")
    (app.folder / "mended").touch()
    app.wait(app.fire("a"))
    live_through(app, [1, 2], [7])
    assert [run["state"] for run in app.runs(gate)] == ["succeeded", "waiting"]

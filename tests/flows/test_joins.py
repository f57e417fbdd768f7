"""Jobs that follow jobs of different flows, and the list of flows."""

import pytest
from harness import lines

BLOCK = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def load(app):
    for name in ("eu", "us"):
        app.add(f'echo "\\${{setValue({name}=$MINUTELY_VAR_n)}}"; test $MINUTELY_VAR_n != bad', name=name)
    return app.add("echo $MINUTELY_VAR_eu+$MINUTELY_VAR_us >> loaded", name="load", after=["eu", "us"])


def test_a_join_runs_once_for_each_full_set_with_the_latest_variables(app, load):
    app.add("echo $MINUTELY_VAR_eu >> reported", name="report", after=["load"])
    for name, value in (("eu", 1), ("eu", 2), ("us", "bad")):
        app.wait(app.fire(name, n=value))
    (waiting,) = app.runs(load)
    assert (waiting["cause"], waiting["reason"], waiting["waits_for"]) == ("join", "waits for a success of us", [2])
    app.restart()
    for name, value in (("us", 3), ("us", 4), ("eu", 5), ("eu", 6)):
        app.fire(name, n=value)
        app.settle()
    assert (lines(app.folder / "loaded"), lines(app.folder / "reported")) == (["2+3", "5+4"], ["2", "5"])
    assert [run["state"] for run in app.runs(load)] == ["succeeded", "succeeded", "waiting"]


def test_after_one_failure_a_join_does_not_take_yesterdays_half(app, load):
    for name, command in (("eu", f"{BLOCK}; cat day"), ("us", "test -e mended && cat day")):
        script = f'day=$({command}) && echo "\\${{setValue({name}=$day)}}"'
        app.ok("PATCH", f"/jobs/{name}", {"cron": "@daily", "exec": script})
    for day in (1, 2, 3):
        (app.folder / "day").write_text(str(day))
        app.tick(app.now + 86400)
        app.wait(app.get("/jobs/us")["last"])
        (app.folder / "go").touch()
        app.settle()
        (app.folder / "go").rename(app.folder / "mended")
    assert lines(app.folder / "loaded") == ["2+2", "3+3"]


def test_a_set_that_is_full_while_the_join_runs_waits_its_turn(app, load):
    app.ok("PATCH", "/jobs/load", {"exec": f"{BLOCK}; echo $MINUTELY_VAR_eu >> loaded"})
    for value in (1, 2):
        for name in ("eu", "us"):
            app.wait(app.fire(name, n=value))
    assert [run["state"] for run in app.runs(load)] == ["running", "waiting"]
    (app.folder / "go").touch()
    app.settle()
    assert lines(app.folder / "loaded") == ["1", "2"]


def test_a_waiting_join_follows_edits(app, load):
    app.add(name="asia")
    app.ok("PATCH", "/jobs/load", {"after": ["eu", "us", "asia"]})
    for name in ("eu", "us"):
        app.wait(app.fire(name, n=1))
    app.ok("PATCH", "/jobs/load", {"after": ["eu", "us"]})
    assert app.wait(app.runs(load)[0])["state"] == "succeeded"
    app.wait(app.fire("eu", n=2))
    app.ok("PATCH", "/jobs/us", {"cron": None, "after": ["eu"]})
    assert app.runs(load)[1]["state"] == "skipped"
    assert app.states(app.fire("eu", n=3)) == dict.fromkeys(("eu", "us", "load"), "succeeded")


def test_a_paused_join_does_not_run(app, load):
    app.ok("PATCH", "/jobs/load", {"paused": True})
    for name in ("eu", "us"):
        app.wait(app.fire(name, n=1))
    assert [(run["state"], run["cause"]) for run in app.runs(load)] == [("skipped", "paused")]


def test_flows_are_listed_filtered_and_counted(app):
    def listed(query=""):
        return [(flow["id"], flow["state"]) for flow in app.get(f"/flows?{query}")]

    app.add(name="a", overlap="wait")
    app.add(f"{BLOCK}; test -e mended", name="b", after=["a"])
    app.execute("true")
    first, second = app.wait(app.fire("a"))["flow"], app.fire("a")["flow"]
    assert listed() == [(second, "waiting"), (first, "running")]
    assert listed("state=waiting") == listed("limit=1") == [(second, "waiting")]
    app.ok("POST", f"/flows/{first}/pause")
    assert listed("state=paused") == listed(f"before={second}&job=a") == [(first, "paused")]
    app.ok("POST", f"/flows/{first}/resume")
    (app.folder / "go").touch()
    app.settle()
    assert listed("state=failed") == [(second, "failed"), (first, "failed")]
    app.tick(app.now + 86400)
    (app.folder / "mended").touch()
    app.ok("POST", f"/flows/{first}/retry")
    app.settle()
    stats = app.get("/stats")
    assert (stats["yesterday"]["flows"], stats["today"]["flows"]) == ({"failed": 1}, {"succeeded": 1})
    assert listed("since=2030-01-02") == [(first, "succeeded")]


def test_a_large_variable_is_stored_once_for_a_thousand_shards(app):
    app.ok("PUT", "/groups/held", {"limit": 0})
    app.add(name="a")
    app.add(name="b", after=["a"], shards=1000, group="held")
    first = app.wait(app.fire("a", **{f"v{n}": "x" * 8000 for n in range(100)}))
    with app.store.read() as db:
        stored = sum(db.value(f"SELECT SUM(LENGTH(doc)) FROM {table}") for table in ("runs", "variables"))
    assert stored < 3_000_000
    reply = app.request("GET", f"/flows/{first['flow']}")
    assert (len(reply.json["runs"]), len(reply.body) < 1_000_000) == (1001, True)
    assert app.get("/runs/900")["vars"]["v99"] == "x" * 8000


def test_a_waiting_join_keeps_one_copy_of_each_variable(app, load):
    for value in range(5):
        app.wait(app.fire("eu", n=value))
    (waiting,) = app.runs(load)
    with app.store.read() as db:
        assert db.value("SELECT COUNT(*) FROM variables WHERE flow = ?", waiting["flow"]) == 2
    assert waiting["vars"] == {"n": 4, "eu": "4"}

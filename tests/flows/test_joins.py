"""Jobs that follow jobs of different flows, and the list of flows."""

import pytest
from flows.nights import live_through, nightly
from harness import lines

BLOCK = "until [ -e go ]; do sleep 0.01; done"


@pytest.fixture
def load(app):
    for name in ("eu", "us"):
        app.add(
            f'echo "\\${{setValue({name}=$MINUTELY_VAR_n)}}"; test $MINUTELY_VAR_n != bad',
            name=name,
        )
    return app.add(
        "echo $MINUTELY_VAR_eu+$MINUTELY_VAR_us >> loaded", name="load", after=["eu", "us"]
    )


def test_a_join_runs_once_for_each_full_set_with_the_latest_variables(app, load):
    app.add("echo $MINUTELY_VAR_eu >> reported", name="report", after=["load"])
    for name, value in (("eu", 1), ("eu", 2), ("us", "bad")):
        app.wait(app.fire(name, n=value))
    (waiting,) = app.runs(load)
    assert (waiting["cause"], waiting["reason"], waiting["waits_for"]) == (
        "join",
        "waits for a success of us",
        [2],
    )
    app.restart()
    for name, value in (("us", 3), ("us", 4), ("eu", 5), ("eu", 6)):
        app.fire(name, n=value)
        app.settle()
    assert (lines(app.folder / "loaded"), lines(app.folder / "reported")) == (
        ["2+3", "5+4"],
        ["2", "5"],
    )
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
    assert (stats["yesterday"]["flows"], stats["today"]["flows"]) == (
        {"failed": 1},
        {"succeeded": 1},
    )
    assert listed("since=2030-01-02") == [(first, "succeeded")]


def test_a_large_variable_is_stored_once_for_a_thousand_shards(app):
    app.ok("PUT", "/groups/held", {"limit": 0})
    app.add(name="a")
    app.add(name="b", after=["a"], shards=1000, group="held")
    first = app.wait(app.fire("a", **{f"v{n}": "x" * 8000 for n in range(100)}))
    with app.store.read() as db:
        stored = sum(
            db.value(f"SELECT SUM(LENGTH(doc)) FROM {table}") for table in ("runs", "variables")
        )
    assert stored < 3_000_000
    reply = app.request("GET", f"/flows/{first['flow']}")
    assert (len(reply.json["runs"]), len(reply.body) < 1_000_000) == (1001, True)
    assert app.get("/runs/900")["vars"]["v99"] == "x" * 8000


def test_a_join_gets_one_copy_of_each_variable(app, load):
    for value in range(5):
        app.wait(app.fire("eu", n=value))
    app.fire("us", n=9)
    app.settle()
    (run,) = app.runs(load)
    with app.store.read() as db:
        assert db.value("SELECT COUNT(*) FROM variables WHERE flow = ?", run["flow"]) == 3
    assert run["vars"] == {"n": 9, "eu": "4", "us": "9"}


@pytest.mark.parametrize(
    "failures", [["a-02"], ["b-02"], ["c-02"], ["a-02", "a-03"], ["c-02", "a-03"]]
)
@pytest.mark.parametrize("hours", [(1, 2, 3), (6, 7, 19)])
def test_staggered_jobs_stay_in_step_through_failed_nights(app, failures, hours):
    nightly(app, **dict(zip("abc", hours, strict=True)))
    for name in failures:
        (app.folder / name).touch()
    good_days = [
        day for day in ("01", "02", "03", "04") if not any(name.endswith(day) for name in failures)
    ]
    assert live_through(app, range(1, 5), hours) == [f"{day}+{day}+{day}" for day in good_days]


def test_a_failed_night_can_be_mended(app):
    nightly(app, a=1, b=2)
    (app.folder / "a-01").touch()
    assert live_through(app, [1], [1, 2]) == []
    (app.folder / "a-01").unlink()
    app.ok("POST", "/runs/1/retry")
    app.settle()
    assert live_through(app, [2], [1, 2]) == ["01+01", "02+02"]


def test_jobs_round_the_clock_are_joined_each_day(lite):
    hours = {f"h{hour}": hour for hour in range(1, 24, 3)}
    nightly(lite, **hours)
    assert live_through(lite, [1, 2], hours.values()) == [
        "+".join([day] * 8) for day in ("01", "02")
    ]


def test_backfills_are_merged_day_by_day(app):
    nightly(app, a=1, b=2)
    for name in "ab":
        app.ok("POST", f"/jobs/{name}/backfill", {"from": "2029-12-11", "to": "2029-12-13"})
        app.settle()
    app.ok("POST", "/jobs/b/backfill", {"from": "2029-12-20", "to": "2029-12-20"})
    app.settle()
    assert live_through(app, [1], [1, 2]) == ["11+11", "12+12", "13+13", "01+01"]
    assert [run["date"] for run in app.runs() if not run["ended"]] == ["2029-12-20"]
    live_through(app, [2], [1, 2])
    assert [run["date"] for run in app.runs() if run["state"] != "succeeded"] == ["2029-12-20"]
    assert [run for run in app.runs() if not run["ended"]] == []


@pytest.mark.parametrize(
    ("period", "merged"),
    [(None, ["01+01", "02+02", "03+03"]), ({"a": "yesterday"}, ["01+02", "02+03"])],
)
def test_a_night_goes_over_midnight_only_if_the_period_says_so(lite, period, merged):
    nightly(lite, a=22, b=2)
    lite.ok("PATCH", "/jobs/3", {"period": period})
    assert live_through(lite, [1, 2, 3], [2, 22]) == merged


def test_a_join_of_a_join_stays_in_step(app):
    nightly(app, a=1, b=2)
    app.add(
        'echo "\\${setValue(c=$(echo $MINUTELY_DUE | cut -c9-10))}"', name="c", cron="0 3 * * *"
    )
    app.add("echo $MINUTELY_VAR_a+$MINUTELY_VAR_c >> top", after=[3, "c"])
    (app.folder / "a-02").touch()
    live_through(app, range(1, 5), [1, 2, 3])
    assert lines(app.folder / "top") == ["01+01", "03+03", "04+04"]


@pytest.mark.parametrize("path", ["/runs/2/retry", "/jobs/b/run"])
def test_an_extra_success_does_not_spoil_the_next_night(app, path):
    nightly(app, a=1, b=2)
    live_through(app, [1, 2], [1, 2, 10])
    app.ok("POST", path.replace("2", str(app.runs({"id": 2})[0]["id"])))
    app.settle()
    assert live_through(app, [3], [1, 2]) == ["01+01", "02+02", "03+03"]


def test_each_day_that_is_caught_up_is_merged(app):
    nightly(app, a=1, b=2)
    app.ok("PATCH", "/jobs", [{"id": name, "catchup": "all"} for name in "ab"])
    assert live_through(app, [3], [3]) == ["01+01", "02+02", "03+03"]


def test_a_weekly_job_is_joined_with_that_days_daily_one(app):
    nightly(app, a=1, b=1)
    slower = "sleep 0.1; " + app.get("/jobs/b")["exec"]
    app.ok("PATCH", "/jobs", [{"id": "a", "cron": "0 1 * * THU"}, {"id": "b", "exec": slower}])
    assert live_through(app, range(1, 5), [1]) == ["03+03"]


def test_runs_do_not_pile_up_behind_a_paused_job(lite):
    nightly(lite, a=1, b=2)
    lite.ok("PATCH", "/jobs/a", {"paused": True})
    live_through(lite, range(1, 5), [2])
    assert [run["state"] for run in lite.runs({"id": 3})] == ["skipped"] * 3 + ["waiting"]


def test_a_night_can_be_mended_after_a_later_one_was_merged(app):
    nightly(app, a=1, b=2)
    (app.folder / "a-01").touch()
    assert live_through(app, [1, 2], [1, 2]) == ["02+02"]
    given_up = app.runs({"id": 3})[0]
    assert (given_up["state"], given_up["cause"]) == ("skipped", "join")
    assert "a success of a (due 2030-01-01T01:00:00+00:00)" in given_up["reason"]
    (app.folder / "a-01").unlink()
    app.ok("POST", "/runs/1/retry")
    app.settle()
    assert live_through(app, [3], [1, 2]) == ["02+02", "01+01", "03+03"]
    assert [run["state"] for run in app.runs({"id": 3})] == ["succeeded"] * 3
    assert app.get("/stats")["states"]["skipped"] == 0


def test_backfills_are_merged_though_a_night_comes_between_them(app):
    nightly(app, a=1, b=2)
    for name in "ab":
        app.ok("POST", f"/jobs/{name}/backfill", {"from": "2029-12-11", "to": "2029-12-13"})
        app.settle()
        live_through(app, [1] if name == "a" else [], [1, 2])
    assert lines(app.folder / "merged") == ["01+01", "11+11", "12+12", "13+13"]
    assert {run["state"] for run in app.runs()} == {"succeeded"}


def test_a_time_that_is_still_to_fire_cannot_be_backfilled(app):
    nightly(app, a=1, b=2)
    refused = app.request("POST", "/jobs/a/backfill", {"from": "2029-12-31", "to": "2030-01-03"})
    assert (refused.status, refused.json["field"], app.runs()) == (400, "to", [])


def test_the_flows_of_a_step_are_those_that_it_is_in(app):
    app.add(name="a")
    app.add(name="b", after=["a"])
    app.add(name="c", after=["b"])
    flows = [app.steps(app.fire(name))[name]["flow"] for name in "abc"]
    assert [flow["id"] for flow in app.get("/flows?job=b")] == [flows[1], flows[0]]
    assert app.request("GET", "/flows?state=lost").status == 400


def test_a_backfill_of_both_jobs_merges_a_failed_night_once(app):
    nightly(app, a=1, b=2)
    (app.folder / "a-01").touch()
    live_through(app, [1, 2], [1, 2])
    (app.folder / "a-01").unlink()
    for name in "ab":
        app.ok("POST", f"/jobs/{name}/backfill", {"from": "2030-01-01", "to": "2030-01-01"})
        app.settle()
        assert lines(app.folder / "merged") == ["02+02", "01+01"]

"""GET /jobs/ID/grid and GET /workflows. The daemon's clock begins on 1 January 2030."""

import pytest

from minutely.grid.cells import Cell, Outcome, cell_of, counting_outcome

FAILS_ON_THE_SECOND = 'test "$MINUTELY_DUE_DATE" != 2030-01-02 -o -e mended'


def cells(app, job, query="days=3"):
    return {row["name"]: row["cells"] for row in app.get(f"/jobs/{job}/grid?{query}")["rows"]}


def states(app, job, query="days=3"):
    rows = cells(app, job, query)
    return {name: [cell and cell["state"] for cell in row] for name, row in rows.items()}


def run_three_nights(app):
    for day in (1, 2, 3):
        app.settle(f"2030-01-0{day}T01:00:00Z")


def add_joined_workflow(app):
    app.add(name="eu", cron="0 1 * * *")
    app.add(name="us", cron="0 1 * * *")
    app.add(name="clean", after=["eu"])
    app.add(FAILS_ON_THE_SECOND, name="merge", after=["clean", "us"])
    app.add(name="mail", after=["merge"])
    app.add(name="alarm", after=["merge"], on="failure")


@pytest.mark.parametrize(
    ("found", "no_run_at", "expected"),
    [
        ([], None, None),
        ([], "T", Cell("no_run", no_run_at="T")),
        (["succeeded"], None, Cell("succeeded", 1)),
        (["succeeded"], "T", Cell("no_run", no_run_at="T")),
        (["failed"], "T", Cell("failed", 1, "T", failed_flows=(1,))),
        (["succeeded"] * 2, None, Cell("succeeded", 2, counts={"succeeded": 2})),
        (
            ["not_needed", "succeeded"],
            None,
            Cell("succeeded", 2, counts={"not_needed": 1, "succeeded": 1}),
        ),
        (
            ["lost", "failed", "running"],
            None,
            Cell("failed", 2, None, {"lost": 1, "failed": 1, "running": 1}, (1, 2)),
        ),
    ],
)
def test_a_cell_shows_its_worst_firing(found, no_run_at, expected):
    outcomes = [Outcome(state, id, id) for id, state in enumerate(found, 1)]
    assert cell_of(outcomes, no_run_at) == expected


def test_the_later_flow_counts_and_within_it_the_worse_shard():
    failed = Outcome("failed", 1, 1)
    for other, expected in (
        (Outcome("succeeded", 2, 1), "failed"),
        (Outcome("queued", 2, 2), "queued"),
    ):
        assert counting_outcome(failed, other).state == expected
        assert counting_outcome(other, failed).state == expected


def test_the_grid_covers_joined_flows_from_any_of_its_jobs(app):
    add_joined_workflow(app)
    run_three_nights(app)
    assert list(states(app, "eu").items()) == [
        ("eu", ["succeeded"] * 3),
        ("clean", ["succeeded"] * 3),
        ("us", ["succeeded"] * 3),
        ("merge", ["succeeded", "failed", "succeeded"]),
        ("mail", ["succeeded", "skipped", "succeeded"]),
        ("alarm", ["not_needed", "succeeded", "not_needed"]),
    ]
    assert app.get("/jobs/mail/grid") == app.get("/jobs/us/grid")
    assert states(app, "eu", "to=2030-01-01&days=2")["eu"] == [None, "succeeded"]
    (failed,) = app.get("/runs?state=failed")
    assert cells(app, "eu")["merge"][1] == {
        "state": "failed",
        "run": failed["id"],
        "failed_flows": [failed["flow"]],
    }


def test_a_night_that_was_run_again_shows_its_latest_run(app):
    app.add(name="extract", cron="0 1 * * *")
    app.add(FAILS_ON_THE_SECOND, name="load", after=["extract"])
    run_three_nights(app)
    (app.folder / "mended").touch()
    again = app.wait(app.ok("POST", "/jobs/load/run", {"due": "2030-01-02"}))
    assert cells(app, "load")["load"][1] == {"state": "succeeded", "run": again["id"]}


def test_several_firings_are_counted_and_one_without_a_run_is_named(app):
    app.add(name="ingest", cron="0 * * * *", timezone="Asia/Tokyo", catchup="none")
    app.add(name="count", after=["ingest"])
    for hour in (1, 2):
        app.settle(f"2030-01-01T0{hour}:00:00Z")
    (cell,) = cells(app, "ingest", "days=1")["count"]
    assert (cell["state"], cell["counts"]) == ("succeeded", {"succeeded": 2})
    app.ok("PATCH", "/jobs/ingest", {"paused": True})
    app.settle("2030-01-01T16:30:00Z")  # In Tokyo it is now the 2nd.
    before, first, second = cells(app, "ingest")["count"]
    assert before is None
    assert (first["state"], first["no_run_at"]) == ("no_run", "2030-01-01T12:00:00+09:00")
    assert second == {"state": "no_run", "no_run_at": "2030-01-02T00:00:00+09:00"}


def test_the_jobs_below_a_gate_wait_with_it(app):
    app.add("false", name="load", cron="0 1 * * *")
    app.add(name="report", cron="0 1 * * *", after=["load"])
    app.add(name="mail", after=["report"])
    run_three_nights(app)
    assert states(app, "load")["mail"] == ["skipped", "skipped", "waiting"]
    assert cells(app, "load")["mail"] == cells(app, "load")["report"]


def test_a_job_lacks_no_run_of_the_nights_before_it_joined_a_flow(app):
    app.add(name="first", cron="0 1 * * *")
    app.add(name="later")
    run_three_nights(app)
    app.ok("PATCH", "/jobs/later", {"cron": None, "after": ["first"]})
    assert states(app, "first")["later"] == [None] * 3


def test_a_pruned_night_is_empty_and_not_called_a_missing_run(embed, database):
    app = embed(database, "--history", 2)
    app.add(name="lone", cron="0 1 * * *")
    run_three_nights(app)
    app.until(lambda: len(app.runs()) == 2)
    assert states(app, "lone") == {"lone": [None, "succeeded", "succeeded"]}


def test_the_list_has_each_workflow_once_with_the_job_that_failed(app):
    assert app.get("/workflows") == []
    add_joined_workflow(app)
    app.add(name="lone")
    app.add(name="other")
    app.add(name="Below", after=["other"])
    run_three_nights(app)
    joined, other = app.get("/workflows")
    assert [job["name"] for job in joined["firsts"]] == ["eu", "us", "merge"]
    assert (joined["jobs"], other["jobs"]) == (6, 2)
    assert [(day["state"], day["name"]) for day in joined["recent"][-4:]] == [
        (None, None),
        ("succeeded", "eu"),
        ("failed", "merge"),
        ("succeeded", "eu"),
    ]
    assert app.get("/workflows?search=below") == app.get("/workflows?offset=1") == [other]
    assert app.get("/workflows?limit=1") == [joined]


@pytest.mark.parametrize("query", ["days=0", "days=367", "to=soon", "to=0001-01-01", "from=1"])
def test_a_bad_query_names_its_field(lite, query):
    lite.add(name="a")
    reply = lite.request("GET", f"/jobs/a/grid?{query}")
    assert 400 <= reply.status < 500
    assert query.partition("=")[0] in reply.json["error"]


def test_a_job_lacks_no_run_from_before_it_had_a_schedule(lite):
    lite.add(name="first", cron="@manual")
    lite.add(name="second", after=["first"])
    lite.settle("2030-01-02T12:00:00Z")
    lite.ok("PATCH", "/jobs/first", {"cron": "0 1 * * *", "paused": True})
    lite.settle("2030-01-03T12:00:00Z")
    row = [None, None, "no_run"]
    assert states(lite, "first") == {"first": row, "second": row}

"""`max_delay` beside shards, edits and steps."""


def states(app):
    return [(run["state"], run["cause"]) for run in app.runs()]


def test_once_a_shard_has_started_the_others_run_too(app):
    block = "until [ -e go ]; do sleep 0.01; done"
    app.add(block, cron="0 1 * * *", shards=3, group="one-at-a-time", max_delay=60)
    app.tick("2030-01-01T01:00Z")
    app.wait({"id": 1}, "running")
    app.tick("2030-01-01T02:00Z")
    (app.folder / "go").touch()
    app.until(lambda: states(app) == [("succeeded", None)] * 3)


def test_if_no_shard_has_started_all_are_skipped(app):
    app.ok("PUT", "/groups/held", {"limit": 0})
    app.add(cron="0 1 * * *", shards=3, group="held", max_delay=60)
    app.tick("2030-01-01T01:00Z")
    app.tick("2030-01-01T01:01Z")
    assert states(app) == [("skipped", "missed")] * 3


def test_an_edit_reaches_the_runs_that_have_not_started(app):
    app.ok("PUT", "/groups/held", {"limit": 0})
    app.add(cron="0 1 * * *", group="held", max_delay=60)
    app.add(cron="0 1 * * *", group="held")
    app.tick("2030-01-01T01:00Z")
    app.ok("PATCH", "/jobs", [{"id": 1, "max_delay": None}, {"id": 2, "max_delay": 60}])
    app.tick("2030-01-01T01:02Z")
    assert states(app) == [("queued", "group"), ("skipped", "missed")]


def test_it_is_refused_where_it_would_do_nothing(lite):
    lite.add(name="first")
    reply = lite.request("POST", "/jobs", {"exec": "true", "after": "first", "max_delay": 60})
    assert (reply.status, reply.json["field"]) == (400, "max_delay")

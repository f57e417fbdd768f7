"""When a job is purged, nothing about it stays in the tables of the alerts."""

import threading

TABLES = ("alerts", "alert_states", "deadlines", "join_watches")


def counts(app):
    with app.store.read() as db:
        return [db.value(f"SELECT COUNT(*) FROM {table}") for table in TABLES]


def test_a_purge_drops_the_alerts_pings_and_state_of_that_job_alone(app, sites):
    down = sites(lambda handler: handler.reply(503))
    app.execute("false", name="other", notify=down.url)
    app.add(name="first")
    fields = {"notify": down.url, "ping": down.url, "deadline": "1h"}
    app.add(
        "test -e tried && sleep 300; touch tried; false", name="gone", after=["first"], **fields
    )
    app.steps(app.fire("first"))
    app.wait(app.fire("gone"), "running")
    assert counts(app) == [5, 2, 1, 1]
    app.ok("DELETE", "/jobs/gone?purge=true")
    assert counts(app) == [1, 1, 0, 0]


def test_an_alert_that_is_on_its_way_during_the_purge_does_not_come_back(lite, sites):
    is_purged = threading.Event()
    hook = sites(lambda handler: is_purged.wait(30) and handler.reply(503))
    lite.execute("false", name="gone", notify=hook.url)
    lite.until(lambda: hook.calls)
    lite.ok("DELETE", "/jobs/gone?purge=true")
    is_purged.set()
    # A receiver gets one alert at a time, so this one leaves after the first one's failure.
    lite.execute("false", notify=hook.url)
    lite.until(lambda: len(hook.calls) == 2)
    assert counts(lite)[0] == 1


def test_a_purged_projects_name_leaves_the_statistics(app):
    for project in ("customer-7", "customer-8", None):
        app.execute("true", project=project)
    app.ok("DELETE", "/jobs?project=customer-7&purge=true")
    today = app.get("/stats")["today"]
    assert today["projects"] == {"": {"succeeded": 2}, "customer-8": {"succeeded": 1}}
    assert today["total"] == 3

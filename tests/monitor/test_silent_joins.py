"""A join alerts even if none of the firings that it needs ever ends."""

import pytest

from minutely.monitor.silent_joins import CHECKED_UNTIL, PAUSE_SECONDS

HANG = "while [ ! -e go ]; do sleep 0.02; done"


def alerts_at(app, hook, time):
    """The texts of the alerts so far, once the joins have been checked at this time."""

    def is_checked():
        with app.store.read() as db:
            return db.meta.counters.get(CHECKED_UNTIL) == app.now - PAUSE_SECONDS

    app.tick(time)
    app.until(is_checked)
    app.until(lambda: not app.get("/dump")["alerts_undelivered"])
    return [alert["text"] for alert in hook.got]


def test_a_join_whose_parents_are_paused_alerts_once_for_each_period(app, receivers):
    hook = receivers()
    app.add(name="feed", cron="0 1 * * *", paused=True)
    join = app.add(name="load", after=["feed"], period="today", notify=hook.url)
    app.add(name="resting", after=["feed"], period="today", notify=hook.url, paused=True)
    assert alerts_at(app, hook, "2030-01-01T01:02:00Z") == []
    assert alerts_at(app, hook, "2030-01-02T01:02:00Z") == [
        "load was skipped for 2030-01-01: "
        "it waited in vain for a success of feed (due 2030-01-01T01:00:00+00:00)"
    ]
    assert (hook.got[0]["event"], hook.got[0]["run"]) == ("skipped", None)
    app.restart()
    assert len(alerts_at(app, hook, "2030-01-03T01:02:00Z")) == 2
    app.ok("POST", "/jobs/feed/run", {"due": "2030-01-01"})
    app.settle()
    assert [(run["date"], run["state"]) for run in app.runs(join)] == [("2030-01-01", "succeeded")]
    app.until(lambda: hook.events() == ["skipped", "skipped", "recovery"])


@pytest.mark.parametrize(("command", "count"), [("true", 0), (HANG, 1)])
def test_a_join_alerts_if_its_parent_hangs(lite, receivers, command, count):
    hook = receivers()
    lite.add(command, name="feed", cron="0 1 * * *", overlap="allow")
    lite.add(after=["feed"], period="today", notify=hook.url)
    lite.tick("2030-01-01T01:00:00Z")
    if not count:
        lite.settle()
    lite.tick("2030-01-02T01:00:00Z")
    assert len(alerts_at(lite, hook, "2030-01-02T01:02:00Z")) == count


def test_a_join_does_not_alert_while_its_parent_catches_up(lite, receivers):
    hook = receivers()
    lite.add(HANG, name="feed", cron="0 1 * * *", catchup="all")
    lite.add(after=["feed"], period="today", notify=hook.url)
    assert alerts_at(lite, hook, "2030-01-03T05:00:00Z") == []

"""The keeper runs only while a command does, or is about to."""

import time

import pytest
from harness import is_alive, keepers, lines, until

from minutely.executors import commands


@pytest.fixture
def brief(monkeypatch):
    """The keeper lingers for a moment only."""
    monkeypatch.setattr(commands, "LINGER_SECONDS", 0.2)
    monkeypatch.setattr(commands, "ROUND_SECONDS", 0.02)


def has_keeper(app):
    return bool(keepers(app.settings.data))


def test_a_daemon_that_only_makes_calls_has_no_keeper(app, receivers):
    site = receivers()
    app.add(None, http={"url": site.url, "body": {}}, cron="* * * * *")
    app.add("true", cron="0 12 * * *")
    app.tick("2030-01-01T00:00:59Z")
    app.settle("2030-01-01T00:01:00Z")
    app.restart()
    assert [run["state"] for run in app.runs()] == ["succeeded"]
    assert list(app.settings.data.glob("*.keeper")) == []


def test_the_keeper_starts_ahead_of_a_command_and_leaves_after_it(brief, app):
    app.add("true", cron="* * * * *")
    app.tick("2030-01-01T00:00:50Z")
    assert not has_keeper(app)
    for minute in ("00", "01"):
        app.tick(f"2030-01-01T00:{minute}:58Z")
        app.until(lambda: has_keeper(app))
        app.settle(app.now + 2)
        app.until(lambda: not has_keeper(app))
    assert [run["state"] for run in app.runs()] == ["succeeded", "succeeded"]


def test_runs_that_come_just_as_the_keeper_leaves_start_once(brief, lite, monkeypatch):
    monkeypatch.setattr(commands, "LINGER_SECONDS", 0.02)
    job = lite.add("echo $PPID >> parents")
    for number in range(12):
        assert lite.wait(lite.fire(job))["state"] == "succeeded"
        time.sleep(number * 0.005)
        lite.tick()
    parents = lines(lite.folder / "parents")
    assert len(parents) == 12
    assert len(set(parents)) > 1


def test_the_keeper_stays_while_a_background_child_may_print(brief, lite, capfd):
    lite.execute("(sleep 1; echo late; touch done) &")
    (keeper,) = keepers(lite.settings.data)
    lite.until(lambda: not is_alive(keeper.pid))
    assert (lite.folder / "done").exists()
    until(lambda: "run=1 | late" in capfd.readouterr().out)

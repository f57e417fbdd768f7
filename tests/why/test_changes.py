"""Who did what: every way in, no secret, and the bounds."""

import json
import subprocess
import sys
import time
from contextlib import closing

import pytest
from harness import ROOT, until

from app import open_store
from minutely import settings
from minutely.why import pruning, queries
from minutely.why.rows import Downtime

BY = "the full token at 127.0.0.1"


def actions(app, query=""):
    """Oldest first."""
    return [(each["action"], each["name"]) for each in app.get(f"/changes?{query}")][::-1]


def stored(app):
    with app.store.read() as db:
        documents = [document for (document,) in db.query("SELECT doc FROM changes")]
        assert db.meta.counters[queries.CHANGE_BYTES] == sum(map(len, documents))
    return documents


def test_the_life_of_a_job(app):
    app.add(name="report", cron="0 7 * * *")
    app.tick("2030-01-01T00:10:00Z")
    app.request("PATCH", "/jobs/1", {"cron": "0 8 * * *", "retries": 2}, {"Minutely-Actor": "al"})
    app.ok("PATCH", "/jobs/1", {"retries": 2})
    app.ok("PATCH", "/jobs/1", {"paused": True})
    app.ok("PATCH", "/jobs/1", {"paused": False, "note": "n"})
    app.ok("DELETE", "/jobs/1")
    deleted, resumed, paused, edited, created = app.get("/changes?job=report")
    assert edited == {
        "id": 2,
        "time": "2030-01-01T00:10:00+00:00",
        "job": 1,
        "name": "report",
        "run": None,
        "action": "edited",
        "by": f'{BY} (says "al")',
        "fields": {
            "cron": {"was": "0 7 * * *", "now": "0 8 * * *"},
            "retries": {"was": 0, "now": 2},
        },
        "text": "edited report: cron, retries",
    }
    assert (created["action"], created["by"], created["fields"]) == ("created", BY, {})
    assert paused["text"] == "paused report"
    assert resumed["text"] == "resumed report, and edited it: note"
    assert deleted["fields"]["exec"] == {"was": "true", "now": None}
    assert [each["id"] for each in app.get("/changes?job=1&before=4&limit=2")] == [3, 2]
    assert len(app.get("/changes?since=2030-01-01T00:05")) == 4


def test_what_is_refused_or_only_tried_leaves_nothing(app):
    jobs = [{"name": "a", "exec": "true", "cron": "@daily"}, {"exec": "true", "after": ["none"]}]
    assert app.request("POST", "/jobs", jobs).status == 400
    jobs[1]["after"] = ["a"]
    jobs[1]["name"] = "b"
    app.ok("PUT", "/jobs?dry_run=true", jobs)
    assert app.get("/changes") == []


def test_an_apply_and_a_renamed_parent(app):
    text = (
        b"- {name: a, exec: 'true', cron: '@daily'}\n- {name: gone, exec: 'true', cron: '@daily'}\n"
    )
    app.ok("PUT", "/apply?source=team.yaml", text)
    app.ok("PUT", "/apply?source=team.yaml&prune=true", text.splitlines(keepends=True)[0])
    assert {each["by"] for each in app.get("/changes")} == {f"{BY} through team.yaml"}
    assert actions(app) == [("created", "a"), ("created", "gone"), ("deleted", "gone")]
    app.add(name="old")
    app.add(name="step", after=["old"])
    app.ok("PATCH", "/jobs/old", {"name": "new"})
    assert app.get("/changes?job=step")[0]["fields"] == {"after": {"was": ["old"], "now": ["new"]}}


def test_a_one_off_job_that_expires(lite):
    lite.add(name="once", cron="@in 1m")
    lite.settle(lite.now + 60)
    lite.tick("2030-02-01T00:00:00Z")
    deleted = lite.until(lambda: lite.get("/changes?before=3")[:-1])[0]
    assert (deleted["action"], deleted["by"]) == ("deleted", "the daemon")


def test_steering(app):
    app.ok("PUT", "/groups/g", {"limit": 0})
    app.fire(app.add(name="a", cron="@daily", group="g"))
    app.ok("PATCH", "/runs/1", {"priority": 5})
    for call in ("flows/1/pause", "flows/1/resume", "flows/1/cancel", "flows/1/retry"):
        app.ok("POST", f"/{call}")
    app.ok("POST", "/runs/1/cancel")
    app.ok("POST", "/runs/1/retry")
    app.ok("POST", "/jobs/a/backfill", {"from": "2029-12-01", "to": "2029-12-02"})
    app.ok("PATCH", "/nodes/here", {"enabled": False})
    app.ok("DELETE", "/groups/g")
    app.ok("PATCH", "/nodes/here", {"enabled": True})
    changes = app.get("/changes")[::-1]
    assert [each["text"] for each in changes] == [
        "set the limit of group g",
        "created a",
        "asked for run 1 of a",
        "set the priority of run 1 of a",
        "paused flow 1 of a",
        "resumed flow 1 of a",
        "cancelled flow 1 of a",
        "retried flow 1 of a",
        "cancelled run 1 of a",
        "retried run 1 of a",
        "backfilled a",
        "disabled node here",
        "removed the limit of group g",
        "enabled node here",
    ]
    assert changes[0]["fields"] == {"limit": {"was": 1, "now": 0}}
    assert changes[3]["fields"] == {"priority": {"was": 0, "now": 5}}


def test_a_changed_secret_shows_as_changed_but_is_not_stored(app):
    def secrets(number):
        url = f"http://127.0.0.1:1/canary{number}"
        return {"notify": [url], "ping": {"secret": url}}

    def call(number):
        return {"url": "http://127.0.0.1:1/", "headers": {"X-Key": f"canary{number}"}}

    app.add(name="a", env={"A": "canary1", "SAME": "canary", "GONE": "canary"}, **secrets(1))
    app.ok("PUT", "/jobs/b", {"cron": "@manual", "http": call(1)})
    env = {"A": "canary2", "SAME": "***", "NEW": {"secret": "canary"}}
    app.ok("PUT", "/jobs/a", {"cron": "@manual", "exec": "true", "env": env, **secrets(2)})
    app.ok("PATCH", "/jobs/b", {"http": call(2)})
    of_b, of_a = app.get("/changes?limit=2")
    assert of_b["fields"] == {"http.headers.X-Key": {"was": "***", "now": "***"}}
    assert of_a["fields"] == {
        "env.A": {"was": "***", "now": "***"},
        "env.GONE": {"was": "***", "now": None},
        "env.NEW": {"was": None, "now": {"secret": "***"}},
        "notify": {"was": ["***1"], "now": ["***1"]},
        "ping": {"was": {"secret": "***"}, "now": {"secret": "***"}},
    }
    app.ok("PUT", "/jobs/b", {"cron": "@manual", "exec": "true"})
    app.ok("DELETE", "/jobs/a")
    assert "canary" not in "".join(stored(app))


def test_a_long_value_is_cut(lite):
    lite.add(name="a")
    lite.ok("PATCH", "/jobs/a", {"exec": "é" * 30_000})
    assert lite.get("/changes")[0]["fields"]["exec"]["now"] == "é" * 2000 + "..."
    assert len(stored(lite)[1]) < 2500


@pytest.mark.parametrize("claim", ["x" * 101, 'al") (by root', "a\x1bb", "\xff"])
def test_a_bad_claim_is_refused(lite, claim):
    job = {"exec": "true", "cron": "@daily"}
    reply = lite.request("POST", "/jobs", job, {"Minutely-Actor": claim})
    assert (reply.status, lite.get("/jobs")) == (400, [])
    assert "Minutely-Actor" in reply.json["error"]


def test_a_purge_takes_the_changes_too(app):
    for name, project in (("a", "p"), ("earlier", "p"), ("b", None), ("other", "q")):
        app.add(name=name, project=project)
    app.ok("DELETE", "/jobs/earlier")
    app.ok("DELETE", "/jobs/other")
    app.tick("2030-02-01T00:00:00Z")
    app.until(lambda: app.get("/jobs/2/why")["cause"] == "pruned")
    app.ok("DELETE", "/jobs/b?purge=true")
    app.ok("DELETE", "/jobs?project=p&purge=true")
    assert actions(app) == [("created", "other"), ("deleted", "other")]
    assert len(stored(app)) == 2


def test_many_edits_push_out_neither_a_pause_nor_another_job(app):
    app.add(name="quiet", cron="@hourly", paused=True)
    app.add(name="busy", cron="@hourly", paused=True)
    for number in range(12):
        app.ok("PATCH", "/jobs/busy", {"note": str(number)})
    pruning.Pruner(app.store, 5, 10**9).prune_changes()
    assert actions(app) == [("created", "quiet"), ("created", "busy"), *[("edited", "busy")] * 5]
    for number in range(12):
        app.ok("PATCH", "/jobs/busy", {"note": str(number) * 2000})
    pruning.Pruner(app.store, 100, 30_000).prune_changes()
    assert 20_000 < sum(map(len, stored(app))) <= 27_000
    assert actions(app)[:2] == [("created", "quiet"), ("created", "busy")]
    assert app.get("/changes")[0]["id"] == 26


def test_among_small_jobs_the_oldest_go_but_not_a_present_pause(app):
    app.add(name="paused", cron="@hourly", paused=True)
    app.ok("POST", "/jobs", [{"exec": "true", "cron": "@yearly"}] * 100)
    pruning.Pruner(app.store, 100, 3000).prune_changes()
    ids = [each["id"] for each in app.get("/changes")]
    assert ids == [*range(101, 101 - len(ids) + 1, -1), 1]
    assert 2000 < sum(map(len, stored(app))) <= 2700
    app.tick("2030-01-01T02:00:00Z")
    assert BY in app.get("/jobs/paused/why")["text"]


def test_a_paused_job_and_questions_about_it_write_nothing(lite):
    def writes():
        with lite.store.read() as db:
            return db.meta.counters["write"]

    lite.add(name="a", cron="* * * * *", paused=True)
    before = writes()
    lite.tick(lite.now + 3600)
    assert lite.get("/jobs/a/why")["cause"] == "paused"
    pruning.Pruner(lite.store, 100, 10**6).prune_changes()
    assert writes() == before


def test_a_time_before_the_kept_changes_is_not_guessed_at(lite):
    lite.add(name="a", cron="@hourly", paused=True)
    for hour, minute in ((2, 1), (4, 2), (6, 3)):
        lite.tick(f"2030-01-01T0{hour}:30:00Z")
        lite.ok("PATCH", "/jobs/a", {"cron": f"{minute} * * * *"})
    pruning.Pruner(lite.store, 2, 10**9).prune_changes()
    causes = [lite.get(f"/jobs/a/why?at=2030-01-01T0{hour}:10")["cause"] for hour in (1, 3, 5)]
    assert causes == ["pruned", "pruned", "paused"]


@pytest.mark.parametrize(
    ("sizes", "excess", "level"),
    [
        ([90_000, 20_000], 10_000, 80_000),
        ([90_000, 80_000], 30_000, 70_000),
        ([90_000, 80_000], 900_000, pruning.SMALL_JOB_BYTES),
        ([], 1, pruning.SMALL_JOB_BYTES),
    ],
)
def test_the_largest_jobs_are_cut_to_one_level(sizes, excess, level):
    assert pruning.level_to_cut_to(sizes, excess) == level


def test_a_real_daemon_and_the_command_line(daemons):
    daemon = daemons("--log-format", "json", env={"LOGNAME": "zoë"}).start()
    daemon.add(name="report", cron="* * * * *", paused=True)
    daemon.ok("POST", "/jobs", [{"exec": "true", "cron": "@yearly"}] * 50)
    assert daemon.cli("resume", "report").returncode == 0
    lines = daemon.cli("changes", "report").stdout.splitlines()
    assert lines[0].endswith('(says "zoë") resumed report') and "  the account " in lines[0]
    assert lines[1] == "    paused: true -> false"
    assert json.loads(daemon.cli("changes", "--limit", 1, "--json").stdout)[0]["id"] == 52
    found = daemon.cli("why", "report", "--at", "2020-01-01T07:00")
    assert found.stdout.startswith("report did not run at 2020-01-01 07:00 UTC, since it did not")
    assert "\nNext start: " in found.stdout
    until(lambda: "resumed report" in daemon.log)
    logged = [json.loads(line) for line in daemon.log.splitlines() if '"event":"change"' in line]
    done = [each["message"].removeprefix(each["by"]) for each in logged]
    assert done == [" created report", " created 50 jobs", " resumed report"]


def downtimes_of(daemon):
    chosen = settings.load(["--data", str(daemon.data), *daemon.flags])
    with closing(open_store(chosen)) as store, store.read() as db:
        return db.find(Downtime, "ORDER BY id")


def test_a_crash_and_a_stop_are_told_apart(daemons, database):
    daemon = daemons(*(["--database", database] if database else [])).start()
    daemon.kill()
    daemon.start().stop()
    daemon.start().stop()
    crash, stop = downtimes_of(daemon)
    assert (crash.was_crash, stop.was_crash) == (True, False)
    assert crash.since < crash.until <= stop.since < stop.until


def test_a_cluster_is_down_only_while_all_its_nodes_are(daemons, postgres):
    url = postgres.new_database()
    first = daemons("--database", url, name="first").start()
    second = daemons("--database", url, name="second").start()
    second.stop()
    second.start()
    assert downtimes_of(first) == []
    first.stop()
    one_was_left = time.time()
    second.stop()
    first.start()
    (downtime,) = downtimes_of(first)
    assert downtime.since > one_was_left and not downtime.was_crash


def test_the_commands_load_no_server_code():
    code = (
        "import sys, minutely.why.commands; print('flask' in sys.modules, 'msgspec' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert printed.split() == ["False", "False"]

"""Gates and joins that the release with format 2 stored go on under periods."""

import json
import subprocess
import sys

import pytest
from harness import ROOT, lines

from minutely import log

FORMAT_2_COMMIT = "f82829f"
# This runs under the old release, with that release's own harness.
OLD_DAYS = r"""
import json, os, sys
from pathlib import Path
from harness import Embedded

app = Embedded(Path.cwd(), sys.argv[1] or None)
app.settle("2029-12-29T00:00:30Z")

def source(name, cron, **fields):
    day = "day=$(echo $MINUTELY_DUE | cut -c9-10)"
    sets = f'echo "\\${{setValue({name}=$day)}}"'
    app.add(f"{day}; test ! -e {name}-$day && {sets}", name=name, cron=cron, **fields)

def follower(name, *after, **fields):
    values = "+".join(f"$MINUTELY_VAR_{each}" for each in after)
    app.add(f"echo {values} >> {name}", name=name, after=after, **fields)

def live(*times):
    for time in times:
        app.settle(f"2029-12-{time}:00:00Z")

for name, cron in dict(a="0 1 * * *", b="0 2 * * *", late="0 22 * * *").items():
    source(name, cron)
rare = dict(h1="0 * 5 5 *", h2="30 * 5 5 *", sat="0 3 * * SAT", tue="0 3 * * TUE")
for name, cron in rare.items():
    source(name, cron)
for name in ("x", "y"):
    source(name, "@manual")
follower("same_day", "a", "b")
follower("overnight", "late", "b")
follower("hourly", "h1", "h2")
follower("weekly", "sat", "tue")
follower("unpaired", "b", "tue")
follower("events", "x", "y")
follower("gate", "a", cron="0 6 * * *")

Path("a-29").touch()
for name in ("x", "y", "x"):
    app.fire(name)
    app.settle()
live("29T01", "29T02", "29T06", "29T22", "30T01", "30T02", "30T06", "30T22")
Path("a-31").touch()
live("31T01", "31T02", "31T06", "31T22")
Path("revisions").write_text(json.dumps({job["id"]: job["revision"] for job in app.get("/jobs")}))
app.close()
"""


@pytest.fixture
def upgraded(embed, database, tmp_path, monkeypatch):
    """Today's daemon at the turn of the year, on what the old one left, and its log."""
    archive = subprocess.run(["git", "archive", FORMAT_2_COMMIT], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the git history is not there")
    old = tmp_path / "old"
    old.mkdir()
    subprocess.run(["tar", "x"], cwd=old, input=archive.stdout, check=True)
    monkeypatch.setenv("PYTHONPATH", f"{old}:{old / 'tests'}")
    monkeypatch.setenv("TZ", "UTC")
    subprocess.run([sys.executable, "-c", OLD_DAYS, database or ""], cwd=tmp_path, check=True)
    monkeypatch.delenv("PYTHONPATH")
    logged = []
    monkeypatch.setattr(log, "info", lambda message, *_, **__: logged.append(message))
    return embed(database), logged


def revised_jobs(app):
    before = json.loads((app.folder / "revisions").read_text())
    return {job["name"] for job in app.get("/jobs") if job["revision"] != before[str(job["id"])]}


def test_joins_keep_their_pairing_and_waiting_runs_go_on(upgraded):
    app, logged = upgraded
    periods = {job["name"]: job["period"] for job in app.get("/jobs") if job["after"]}
    assert periods == {
        "same_day": "today",
        "overnight": {"late": "yesterday", "b": "today"},
        "hourly": "this_hour",
        "weekly": "this_week",
        "unpaired": None,
        "events": None,
        "gate": None,
    }
    assert revised_jobs(app) == {"same_day", "overnight", "hourly", "weekly"}
    assert [line.split()[0] for line in logged if "no period pairs" in line] == ["unpaired"]
    assert any(json.dumps(periods["overnight"]) in line for line in logged)

    def results():
        names = ("same_day", "overnight", "unpaired", "events", "gate")
        return {name: lines(app.folder / name) for name in names}

    app.settle()
    before = results()
    assert before == {
        "same_day": ["30+30"],
        "overnight": ["29+30", "30+31"],
        "unpaired": [],
        "events": ["29+29"],
        "gate": ["30"],
    }
    waiting = {run["name"]: run["waits_for"] for run in app.get("/runs?state=waiting")}
    assert (waiting["same_day"], waiting["gate"], waiting["events"]) == ([1], [1], [9])

    for day in ("29", "31"):
        (app.folder / f"a-{day}").unlink()
        app.ok("POST", "/jobs/a/run", {"due": f"2029-12-{day}"})
        app.settle()
    app.ok("POST", "/jobs/b/run", {"due": "2029-12-30"})  # Half of a day that has been merged.
    app.fire("y")
    for hour in (1, 2, 3, 6):
        app.settle(f"2030-01-01T{hour:02}:00Z")
    assert {name: found[len(before[name]) :] for name, found in results().items()} == {
        "same_day": ["29+29", "31+31", "01+01"],
        "overnight": ["31+01"],
        "unpaired": ["01+01"],
        "events": ["29+01"],
        "gate": ["29", "31", "01"],
    }
    assert len(app.get("/runs?date=2029-12-30&job=a")) == 1

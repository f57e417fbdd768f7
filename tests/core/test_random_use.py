"""Edits, pauses, events, retries, clock steps and restarts in any order, against a model."""

import tempfile
from collections import Counter
from pathlib import Path

import pytest
from harness import Embedded, at, lines

pytest.importorskip("hypothesis")

from hypothesis import settings, stateful
from hypothesis import strategies as st

from minutely.store.rows import Job, Run

# The file `fail` decides the result, so that a retry can turn out otherwise.
COMMAND = "echo $MINUTELY_RUN >> started; [ ! -e fail ]"
PERIODS = {"* * * * *": 60, "*/2 * * * *": 120, "*/5 * * * *": 300}
SCHEDULED = st.sampled_from(["first", "lone"])
ANY_JOB = st.sampled_from(["first", "step", "tidy", "lone"])
CHANGES = st.sampled_from(
    [
        *({"overlap": value} for value in ("skip", "wait", "replace", "allow")),
        *(
            {"priority": 5},
            {"note": "n"},
            {"project": "p"},
            {"timeout": 600},
            {"retries": 0},
            {"retries": 1},
        ),
        *(
            {"group": "g"},
            {"group": None},
            {"when": "false"},
            {"when": None},
            {"jitter": 50},
            {"jitter": 0},
        ),
    ]
)
FOLLOWS_FROM_OTHERS = ("revision", "next", "description", "last", "recent", "failing")


class Use(stateful.RuleBasedStateMachine):
    def __init__(self, folder, database):
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.app = Embedded(self.folder, database)
        common = {"exec": COMMAND, "cwd": str(self.folder), "retry_delay": 30, "env": {"KEY": "k"}}
        scheduled = common | {"cron": "* * * * *", "catchup": "all"}
        self.app.add(**scheduled, name="first", jitter=50)
        self.app.add(**common, name="step", after=["first"], retries=1)
        self.app.add(**common, name="tidy", after=["step"], on="always")
        self.app.add(**scheduled, name="lone", retries=1, jitter=50)
        self.jobs = {job["name"]: job for job in self.app.get("/jobs")}
        self.owed = {"first": set(), "lone": set()}  # The due times that must have a record.
        self.unsure = {
            "first": set(),
            "lone": set(),
        }  # A pause or a new schedule came within their jitter.
        self.events, self.reached = [], 0
        self.came_again = Counter()  # After a long step back, these times may fire once more.

    def edit(self, name, change, method="PATCH"):
        before, runs_before = self.app.get(f"/jobs/{name}"), self.app.runs()
        body = change
        if method == "PUT":
            body = {field: value for field, value in before.items() if field != "paused"} | change
        self.jobs[name] = after = self.app.ok(method, f"/jobs/{name}", body)
        for field in before.keys() - FOLLOWS_FROM_OTHERS:
            assert (field, after[field]) == (field, (before | change)[field])
        if not change.keys() & {"cron", "paused", "jitter"}:
            assert after["next"] == before["next"]
        if "priority" not in change:
            now = {run["id"]: run["priority"] for run in self.app.runs()}
            assert all(
                now[run["id"]] == run["priority"] for run in runs_before if run["state"] == "queued"
            )
        if name in self.owed and change.keys() & {"cron", "paused"}:
            pending = self.owed[name] - self.recorded(name).keys()
            self.owed[name] -= pending
            self.unsure[name] |= pending

    def recorded(self, name):
        runs = self.app.runs(self.jobs[name])
        return Counter(at(run["due"]) for run in runs if run["trigger"] in ("schedule", "catchup"))

    def move_clock(self, seconds):
        for name, owed in self.owed.items():
            period, start = PERIODS[self.jobs[name]["cron"]], int(self.app.now)
            if not self.jobs[name]["paused"]:
                moments = range(max(start, self.reached) + 1, start + seconds + 1)
                owed.update(moment for moment in moments if moment % period == 0)
        self.app.now += seconds

    @stateful.rule(name=ANY_JOB, change=CHANGES, method=st.sampled_from(["PATCH", "PUT"]))
    def change_a_field(self, name, change, method):
        self.edit(name, change, method)

    @stateful.rule(name=SCHEDULED, cron=st.sampled_from(list(PERIODS)))
    def change_the_schedule(self, name, cron):
        if cron != self.jobs[name]["cron"]:
            self.edit(name, {"cron": cron})

    @stateful.rule(name=ANY_JOB)
    def pause_or_resume(self, name):
        self.edit(name, {"paused": not self.jobs[name]["paused"]})

    @stateful.rule(name=ANY_JOB)
    def send_an_event(self, name):
        self.events.append(self.app.fire(name, n=len(self.events))["id"])

    @stateful.rule(
        place=st.integers(0, 7),
        call=st.sampled_from(
            [
                "runs/retry",
                "runs/cancel",
                "flows/retry",
                "flows/cancel",
                "flows/pause",
                "flows/resume",
            ]
        ),
    )
    def steer(self, place, call):
        for run in self.app.get("/runs?limit=8")[place:][:1]:
            kind, action = call.split("/")
            path = f"/{kind}/{run['id' if kind == 'runs' else 'flow']}/{action}"
            assert self.app.request("POST", path).status in (200, 409)

    @stateful.rule()
    def raise_a_queued_run(self):
        for run in self.app.get("/runs?state=queued&limit=1"):
            self.app.ok("PATCH", f"/runs/{run['id']}", {"priority": 500})

    @stateful.rule(limit=st.integers(0, 1))
    def limit_the_group(self, limit):
        self.app.ok("PUT", "/groups/g", {"limit": limit})

    @stateful.rule(fails=st.booleans())
    def break_or_mend_the_commands(self, fails):
        (self.folder / "fail").touch() if fails else (self.folder / "fail").unlink(missing_ok=True)

    @stateful.rule(seconds=st.sampled_from([7, 31, 60, 200]))
    def let_time_pass(self, seconds):
        self.move_clock(seconds)

    @stateful.rule(seconds=st.sampled_from([20, 100]))
    def set_the_clock_back(self, seconds):
        self.reached = max(self.reached, int(self.app.now))
        minutes = range(int(self.app.now - seconds) // 60 * 60, int(self.app.now) + 1, 60)
        for name in self.owed:
            # Time that comes again may fire what it did not fire before, as after a resume.
            self.unsure[name].update(minutes)
        if self.reached - self.app.now + seconds >= 60:
            self.came_again.update(minutes)
        self.app.now -= seconds

    @stateful.rule(downtime=st.sampled_from([0, 150]))
    def restart(self, downtime):
        self.move_clock(downtime)
        self.app.restart()

    @stateful.invariant()
    def all_is_accounted_for(self):
        self.app.settle()
        for name, owed in self.owed.items():
            recorded = self.recorded(name)
            assert all(count <= 1 + self.came_again[due] for due, count in recorded.items())
            assert recorded.keys() <= owed | self.unsure[name]
            assert {
                due for due in owed if due + self.jobs[name]["jitter"] <= self.app.now
            } <= recorded.keys()
        runs, starts = self.app.runs(), Counter(map(int, lines(self.folder / "started")))
        for run in runs:
            assert starts[run["id"]] == sum(
                bool(attempt["started"]) for attempt in [*run["attempts"], run]
            )
            assert run["ended"] or self.has_a_true_reason(run, runs), run
            assert not (run["id"] in self.events and run["cause"] == "overlap"), run

    @stateful.invariant()
    def the_columns_repeat_the_documents(self):
        with self.app.store.write() as db:
            for kind in Job, Run:
                names = kind.columns + kind.steady_columns
                stored = db.query(f"SELECT {','.join(names)} FROM {kind.table} ORDER BY id")
                rows = db.find(kind, "ORDER BY id")
                assert stored == [tuple(getattr(row, name) for name in names) for row in rows]

    def has_a_true_reason(self, run, runs):
        others = [other for other in runs if not other["ended"] and other is not run]
        of_its_flow = [other for other in others if other["flow"] == run["flow"]]
        return run["reason"] and {
            "parents": any(other["job"] in run["after"] for other in of_its_flow),
            "retry": bool(run["attempts"]),
            "pause": self.app.get(f"/flows/{run['flow']}")["state"] == "paused",
            "turn": len(others) > len(of_its_flow),
            "busy": any(other["job"] == run["job"] for other in others),
            "group": any(group["limit"] == 0 for group in self.app.get("/groups")),
        }.get(run["cause"])

    def teardown(self):
        """With every hindrance gone, everything ends."""
        try:
            (self.folder / "fail").unlink(missing_ok=True)
            self.limit_the_group(1)
            for name in self.owed:
                self.app.ok("PATCH", f"/jobs/{name}", {"paused": True})
            for flow in {run["flow"] for run in self.app.runs() if not run["ended"]}:
                self.app.request("POST", f"/flows/{flow}/resume")
            self.app.settle(self.app.now + 7200)
            assert [run for run in self.app.runs() if not run["ended"]] == []
        finally:
            self.app.close()


def test_any_mix_keeps_the_promises(tmp_path, request, database):
    new_database = request.getfixturevalue("postgres").new_database if database else lambda: None
    chosen = settings(
        max_examples=4 if database else 15, stateful_step_count=40, phases=["generate"]
    )
    stateful.run_state_machine_as_test(lambda: Use(tmp_path, new_database()), settings=chosen)

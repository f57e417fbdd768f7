"""For every due time of every job, `why` gives a cause, and it is the true one.

The truth comes from what each test did to the daemon, and from the list of runs. Set WHY_SEEDS to
try more cases than the usual few.
"""

import os
import random
from datetime import UTC, datetime

import pytest
from flows import test_against_the_model as periods
from harness import at

pytest.importorskip("hypothesis")

from core import test_random_use as random_use
from hypothesis import settings, stateful

SEEDS = int(os.environ.get("WHY_SEEDS", 3))
HOUR = 3600
DAY = 86400


def iso(moment):
    return datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def why(app, job, moment):
    found = app.get(f"/jobs/{job}/why?at={iso(moment)}")
    assert found["text"].endswith("."), found
    assert "None" not in found["text"], found
    assert found["run"] or found["cause"], found
    return found


class UseWithWhy(random_use.Use):
    """Edits, pauses, events, retries, clock steps and restarts, in any order."""

    def __init__(self, folder, database):
        super().__init__(folder, database)
        self.was_paused = {name: {} for name in self.owed}  # By due time.
        self.came_twice = set()

    def move_clock(self, seconds):
        start = int(self.app.now)
        for name, was_paused in self.was_paused.items():
            period = random_use.PERIODS[self.jobs[name]["cron"]]
            for moment in range(start + 1, start + seconds + 1):
                if moment % period == 0:
                    was_paused[moment] = self.jobs[name]["paused"]
                if moment <= self.reached:
                    self.came_twice.add(moment)
        super().move_clock(seconds)

    def check_due_times(self, last):
        self.app.settle()
        runs = self.app.runs()
        for name, was_paused in self.was_paused.items():
            # A time that waits for its jitter is still to come.
            come = [due for due in sorted(was_paused) if due + 50 <= self.app.now]
            for due in come[-last:]:
                self.check_due_time(name, due, runs)

    def check_due_time(self, name, due, runs):
        found = why(self.app, name, due)
        own = [run for run in runs if run["name"] == name and at(run["due"]) == due]
        fired = [run for run in own if run["trigger"] in ("schedule", "catchup")]
        if due in self.came_twice and not fired:
            return  # The time came under two timings, and either one is true of it.
        assert at(found["due"]) == due, found
        if not fired:
            cause = "paused" if self.was_paused[name][due] else "missed"
            assert (found["run"], found["cause"]) == (None, cause), found
            return
        assert [found[key] for key in ("run", "state", "cause")] == [
            fired[-1][key] for key in ("id", "state", "cause")
        ]
        if name == "first":
            flow = {run["name"]: run for run in runs if run["flow"] == fired[-1]["flow"]}
            for step in ("step", "tidy"):
                assert why(self.app, step, due)["run"] == flow.get(step, fired[-1])["id"]

    @stateful.invariant()
    def the_latest_causes_are_true(self):
        self.check_due_times(last=2)
        for run in self.app.get("/runs?limit=3"):
            found = self.app.get(f"/jobs/{run['job']}/why?run={run['id']}")
            assert (found["state"], found["cause"]) == (run["state"], run["cause"])
            assert "None" not in found["text"], found

    def teardown(self):
        try:
            self.check_due_times(last=1000)
        finally:
            super().teardown()


def test_in_any_mix_of_use(tmp_path, request, database):
    new_database = request.getfixturevalue("postgres").new_database if database else lambda: None
    examples = 1 if database else 2 * SEEDS
    chosen = settings(max_examples=examples, stateful_step_count=40, phases=["generate"])
    stateful.run_state_machine_as_test(
        lambda: UseWithWhy(tmp_path, new_database()), settings=chosen
    )


class Life:
    """One job of a file, through pauses, outages, exceptions and other schedules."""

    def __init__(self, app, chance):
        self.app = app
        self.chance = chance
        self.file = app.settings.jobs
        self.every_hours = 1
        self.excluded_days = set()
        self.is_paused = False
        self.is_loaded = True
        self.causes = {}  # By due time. None means that the job ran.
        app.add(name="step", after=["job"])

    def pass_time(self, is_down):
        start = int(self.app.now)
        until = start + self.chance.randint(1, 9) * HOUR
        step = self.every_hours * HOUR
        for due in range(start - start % step + step, until, step):
            self.causes[due] = self.cause_at(due, is_down)
            if not is_down:
                self.app.settle(due)
        if is_down:
            self.app._stop()
            self.app.now = until
            self.app.restart()
        self.app.settle(until)

    def cause_at(self, due, is_down):
        if iso(due)[:10] in self.excluded_days:
            return "excluded"
        if self.is_paused:
            return "paused"
        if not self.is_loaded:
            return "not_loaded"
        return "missed" if is_down else None

    def edit(self, fields):
        self.app.ok("PATCH", "/jobs/job", fields)

    def live(self):
        self.pass_time(is_down=False)

    def be_down(self):
        self.pass_time(is_down=True)

    def pause_or_resume(self):
        self.is_paused = not self.is_paused and self.chance.random() < 0.7
        self.edit({"paused": self.is_paused})

    def reschedule(self):
        self.every_hours = self.chance.choice([1, 2, 3])
        self.file.write_text(job_file(self.every_hours, self.excluded_days))
        self.is_loaded = True
        self.app.restart(jobs=self.file)

    def exclude_a_day(self):
        self.excluded_days = {iso(self.app.now + self.chance.randint(-1, 1) * DAY)[:10]}
        self.reschedule()

    def unload(self):
        self.is_loaded = False
        self.app.restart(jobs=None)

    def check(self, name):
        kept = {at(run["due"]): run for run in self.app.runs() if run["name"] == name}
        for due, cause in self.causes.items():
            found = why(self.app, name, due + self.chance.choice([0, 1, HOUR - 1]))
            assert at(found["due"]) == due, found
            if cause is None and found["run"]:
                assert (found["run"], found["state"]) == (kept[due]["id"], "succeeded"), found
            elif found["cause"] == "pruned":
                assert cause in (None, "missed") and self.app.settings.history < 10, found
            else:
                assert cause and found["cause"] == cause, found
            assert cause != "missed" or "No daemon ran from" in found["text"], found


def job_file(every_hours, excluded_days):
    fields = f'cron: "0 */{every_hours} * * *", except: {sorted(excluded_days)}'
    return f'- {{name: job, exec: "true", catchup: none, {fields}}}\n'


@pytest.mark.parametrize("seed", range(SEEDS))
def test_through_outages_exceptions_and_pruning(embed, tmp_path, seed):
    chance = random.Random(seed)
    (tmp_path / "jobs.yaml").write_text(job_file(1, set()))
    history = 3 if seed % 3 == 2 else 1000
    life = Life(embed(None, "--jobs", tmp_path / "jobs.yaml", "--history", history), chance)
    troubles = [life.pause_or_resume, life.reschedule, life.exclude_a_day, life.unload]
    for _ in range(15):
        chance.choice([life.live, life.live, life.be_down])()
        chance.choice([*troubles, life.live])()
    life.check("job")
    life.check("step")
    assert len(set(life.causes.values())) >= 3


# With seed 4, an edit moves the past times of a join.
@pytest.mark.parametrize("seed", range(4, 4 + SEEDS))
def test_in_pipelines_with_periods(embed, seed):
    chance = random.Random(seed)
    trial = periods.Trial(embed(), chance)
    troubles = [trial.be_down, trial.pause_or_resume, trial.reschedule, trial.backfill, trial.mend]
    while trial.app.now < trial.start + 6 * DAY:
        chance.choice([trial.live] * 5 + troubles)()
        trial.app.settle()
    runs = {run["id"]: run for run in trial.app.runs()}
    for job in trial.jobs:
        # Of a join's firings with one due time, the last is the one that is explained.
        firings = {
            each.due: each for each in job.firings if trial.start < each.due <= trial.app.now
        }
        for due, firing in firings.items():
            check_firing(trial, job, firing, why(trial.app, job.name, due), runs)


def check_firing(trial, job, firing, found, runs):
    run = runs.get(found["run"])
    is_done = bool(run) and (
        run["state"] == "succeeded" or run["cause"] in ("condition", "unneeded")
    )
    if firing.name in job.done:
        assert is_done, (job.name, firing, found)
    elif run and run["state"] == "succeeded":
        assert run["name"] != job.name, found
    if run:
        assert (run["date"], run["cause"]) == (str(firing.date), found["cause"]), found
    else:
        assert at(found["due"]) == firing.due, found
        own = [each for each in runs.values() if each["name"] == job.name]
        assert (firing.due, str(firing.date)) not in {(at(it["due"]), it["date"]) for it in own}, (
            found
        )
    if run and run["missing"]:
        assert run["missing"][0]["job"] in [link["id"] for link in found["links"]]

"""Random pipelines live through weeks of trouble, and the daemon must do just what the model does.

Each command logs its date, its due time and the names of all its variables, and sets one that
names itself. So the log shows exactly which firings each run was given. Set PERIOD_SEEDS to try
more pipelines than the usual few.
"""

import os
import random
from collections import Counter
from datetime import UTC, datetime

import pytest
from flows.model import DAY, Job, Model
from harness import at, lines

SEEDS = int(os.environ.get("PERIOD_SEEDS", 5))
DAYS = 15
ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Pacific/Auckland"]
# Each start is shortly before a clock change, a month's end, or both.
STARTS = ["2030-02-27T00:00:30Z", "2030-03-24T12:00:30Z", "2030-10-22T18:00:30Z"]
WORDS = ["today"] * 5 + ["yesterday"] * 3 + ["this_week", "last_week", "this_month", "last_month"]
HOUR_WORDS = ["this_hour", "last_hour"]
COMMAND = """
marks=$(env | sed -n 's/^MINUTELY_VAR_\\([^=]*\\)=.*/\\1/p' | tr '\\n' ' ')
due=$(date -d $MINUTELY_DUE +%s)
echo NAME $MINUTELY_DUE_DATE $due $marks >> started
test ! -e NAME.broken || exit 1
echo "\\${setValue(NAME_$(echo $MINUTELY_DUE_DATE | cut -c6,7,9,10)_$due=1)}"
"""


def random_cron(chance):
    minute, hour = chance.choice([0, 0, 30]), chance.choice([0, 1, 2, 2, 3, 12, 22, 23])
    days = chance.choice(["* * *"] * 5 + ["* * MON-FRI", "* * SUN,WED"])
    hours = chance.choice([hour, hour, hour, f"{hour},{(hour + 9) % 24}", "*/12"])
    return f"{minute} {hours} {days}"


def random_jobs(chance):
    jobs = []
    for number in range(7):
        kind = "source" if number < 2 else chance.choice(["gate", "join", "join", "step"])
        job = Job(f"{kind}{number}", chance.choice(ZONES))
        if kind in ("source", "gate"):
            job.cron, job.catchup = random_cron(chance), chance.choice(["once", "all"])
        if kind == "step":
            job.above, job.is_off = chance.choice(jobs), chance.random() < 0.25
        if kind in ("gate", "join"):
            words = WORDS + HOUR_WORDS + ["latest"] * 8 * (kind == "gate")
            parents = chance.sample(jobs, chance.randint(1, 2))
            job.words = {parent: chance.choice(words) for parent in parents}
        jobs.append(job)
    return jobs


def as_json(job):
    fields = {"name": job.name, "exec": COMMAND.replace("NAME", job.name), "timezone": job.zone}
    if job.cron:
        fields |= {"cron": job.cron, "catchup": job.catchup}
    if job.above:
        fields |= {"after": [job.above.name], "when": str(not job.is_off).lower()}
    if job.words:
        period = {parent.name: word for parent, word in job.words.items()}
        fields |= {"after": list(period), "period": period}
    return fields


def iso(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


class Trial:
    """Does each thing to the daemon and to the model."""

    def __init__(self, app, chance):
        self.app, self.chance = app, chance
        app.settle(chance.choice(STARTS))
        self.start = app.now
        self.overdue = {}  # When each run was first seen waiting after the next one was due.
        self.jobs = random_jobs(chance)
        self.sources = [job for job in self.jobs if job.cron and not job.words]
        self.model = Model(self.jobs, app.now, app.now - 130 * DAY, app.now + 130 * DAY)
        created = app.ok("POST", "/jobs", [as_json(job) for job in self.jobs])
        self.ids = {job: shown["id"] for job, shown in zip(self.jobs, created, strict=True)}
        # Only a job that is followed sets variables, so give each a follower that never runs.
        app.add(cron="@manual", after=list(self.ids.values()))

    def break_some(self, jobs, likelihood):
        for job in self.jobs:
            job.is_broken = job in jobs and self.chance.random() < likelihood
            marker = self.app.folder / f"{job.name}.broken"
            marker.touch() if job.is_broken else marker.unlink(missing_ok=True)

    def live(self):
        until = self.app.now + self.chance.uniform(0.2, 1.2) * DAY
        dues = {each.due for job in self.jobs if job.cron for each in job.firings}
        for due in sorted(due for due in dues if self.app.now < due <= until):
            self.break_some(self.jobs, 0.1)
            self.move_to(due)
        self.move_to(int(until) + 0.5)

    def move_to(self, time):
        self.app.settle(time)
        self.model.pass_time(time)

    def be_down(self):
        self.break_some([], 0)
        self.move_to(int(self.app.now + self.chance.uniform(0.5, 2.5) * DAY) + 0.5)

    def restart(self):
        self.app.restart()

    def pause_or_resume(self):
        job = self.chance.choice(self.sources)
        job.is_paused = not job.is_paused and self.chance.random() < 0.6
        self.app.ok("PATCH", f"/jobs/{job.name}", {"paused": job.is_paused})

    def reschedule(self):
        job = self.chance.choice(self.sources)
        if job.has_fired:
            self.break_some([], 0)
            cron = random_cron(self.chance)
            zone = self.chance.choice([job.zone, job.zone, self.chance.choice(ZONES)])
            self.app.ok("PATCH", f"/jobs/{job.name}", {"cron": cron, "timezone": zone})
            self.model.reschedule(job, cron, zone)

    def past_firings(self, job):
        return [each for each in job.firings if self.start - 9 * DAY < each.due <= self.app.now]

    def backfill(self):
        job = self.chance.choice([job for job in self.jobs if not job.above] + self.sources)
        past = self.past_firings(job)
        if past:
            self.break_some(self.sources, 0.1)
            first = self.chance.choice(past).due
            last = min(first + self.chance.randint(0, 5) * DAY, past[-1].due)
            self.app.ok("POST", f"/jobs/{job.name}/backfill", {"from": iso(first), "to": iso(last)})
            self.model.ask(job, [each for each in past if first <= each.due <= last])

    def mend(self):
        self.break_some([], 0)
        job = self.chance.choice(self.sources)
        undone = [each for each in self.past_firings(job) if each.name not in job.done]
        for own in self.chance.sample(undone[-6:], min(len(undone), 3)):
            failed = [run for run in self.runs(job) if at(run["due"]) == own.due]
            if failed and failed[-1]["state"] == "failed" and self.may_retry:
                self.app.ok("POST", f"/flows/{failed[-1]['flow']}/retry")
            else:
                self.app.ok("POST", f"/jobs/{job.name}/run", {"due": iso(own.due)})
            self.model.ask(job, [own])
            self.app.settle()

    @property
    def may_retry(self):
        """With a short history, a run may be pruned between finding it and retrying it."""
        return self.app.settings.history > 10

    def runs(self, job):
        return self.app.runs({"id": self.ids[job]})

    def compare_commands(self):
        started = Counter()
        for line in lines(self.app.folder / "started"):
            name, day, due, *marks = line.split()
            started[name, day, int(due), frozenset(marks)] += 1
        expected = Counter(self.model.started)
        assert (started - expected, expected - started) == (Counter(), Counter())

    def compare_waits(self):
        """A waiting run names just what it lacks, and waits no longer than it may."""
        waiting = self.app.get("/runs?state=waiting&limit=10000")
        for job in [job for job in self.jobs if job.words]:
            runs = [
                run for run in waiting if run["job"] == self.ids[job] and run["flow"] == run["id"]
            ]
            if job.cron:
                assert {at(run["due"]) for run in runs} == job.lacking.keys() - job.given_up
            for run in runs:
                self.compare_wait(job, run)

    def compare_wait(self, job, run):
        alike = [
            it for it in job.firings if (it.due, str(it.date)) == (at(run["due"]), run["date"])
        ]
        shown = sorted((each["job"], at(each["due"])) for each in run["missing"])
        lacks = [
            sorted((self.ids[it], each.due) for it, each in self.model.missing(job, own))[:100]
            for own in alike
        ]
        assert shown and shown in lacks, run
        if self.app.now >= self.model.deadline(job, alike[0]):
            first_seen = self.overdue.setdefault(run["id"], self.app.now)
            assert self.app.now < first_seen + DAY, run


@pytest.mark.parametrize("seed", range(SEEDS))
def test_the_daemon_does_what_the_model_does(embed, request, seed):
    chance = random.Random(seed)
    database = request.getfixturevalue("postgres").new_database() if seed % 20 == 4 else None
    trial = Trial(embed(database, "--history", chance.choice([2, 1000])), chance)
    troubles = [trial.be_down, trial.restart, trial.pause_or_resume, trial.reschedule]
    actions = [trial.live] * 6 + [trial.backfill, trial.mend] * 3 + troubles
    while trial.app.now < trial.start + DAYS * DAY:
        action = chance.choice(actions)
        print(iso(trial.app.now), action.__name__)
        action()
        trial.app.settle()
        trial.compare_commands()
        trial.compare_waits()
    assert len(trial.model.started) > DAYS / 2

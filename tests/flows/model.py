"""The rule of periods a second time, slow and obvious, with none of the daemon's code for it.

Every job's firings are written out in a list for the whole simulated time, and every question is
answered by reading those lists through.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from itertools import count, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from minutely.schedule import rules

DAY = 86400
UNITS = ["hour", "day", "week", "month"]


class Firing(NamedTuple):
    name: object  # This is its due time, or for a join the start of its period.
    due: int
    date: date
    time: int  # This says which hour is its own.


def unit_of(word):
    return "day" if word in ("today", "yesterday") else word.partition("_")[2]


def start_of(unit, day, time):
    """The hour, the date, the Monday or the first of the month, which names a period."""
    if unit == "hour":
        return time // 3600
    days_back = {"day": 0, "week": day.weekday(), "month": day.day - 1}[unit]
    return day - timedelta(days_back)


def period_named(word, own):
    unit = unit_of(word)
    start = start_of(unit, own.date, own.time)
    if word == "today" or word.startswith("this"):
        return start
    return start - 1 if unit == "hour" else start_of(unit, start - timedelta(1), 0)


@dataclass
class Result:
    number: int  # Results are numbered in the order in which they came.
    marks: frozenset  # These name every run whose variables it passes on.
    is_off: bool = False


@dataclass(eq=False)
class Job:
    name: str
    zone: str
    cron: str | None = None
    words: dict = field(default_factory=dict)  # By followed job, for a gate or a join.
    above: "Job | None" = None  # This is set for a step.
    catchup: str = "once"
    is_off: bool = False
    is_paused: bool = False
    is_broken: bool = False
    has_fired: bool = False
    in_use_since: float = 0
    kept_since: float = float("inf")
    firings: list = field(default_factory=list)
    done: dict = field(default_factory=dict)
    made_at: dict = field(default_factory=dict)
    decided_at: dict = field(default_factory=dict)
    # These firings have a run that lacks its period. Each has the time until which it is patient.
    lacking: dict = field(default_factory=dict)
    given_up: set = field(default_factory=set)

    @property
    def is_join(self):
        return bool(self.words) and not self.cron


class Model:
    def __init__(self, jobs, now, first, last):
        self.jobs = jobs  # Parents come before their followers.
        self.now, self.first, self.last = now, first, last
        self.asked_since = now - 10 * DAY  # No test runs an earlier firing.
        self.numbers = count(1)
        self.started = []  # Each command that was started: its job, date, due time and marks.
        for job in jobs:
            job.in_use_since = now
            if job.cron:
                job.firings = self.firings_of_schedule(job, first)
        self.derive_firings()

    def firings_of_schedule(self, job, after):
        dues = rules.parse(job.cron, job.zone).firings(after)
        return [
            Firing(due, due, datetime.fromtimestamp(due, ZoneInfo(job.zone)).date(), due)
            for due in takewhile(lambda due: due < self.last, dues)
        ]

    def derive_firings(self):
        self.known_needs, self.known_periods = {}, {}
        for job in self.jobs:
            if job.above:
                job.firings = job.above.firings
            elif job.is_join:
                job.firings = []
                for own in self.periods_of(job):
                    needed = self.needs(job, own).values()
                    if all(needed):
                        due = max(each.due for firings in needed for each in firings)
                        job.firings.append(own._replace(due=due))

    def periods_of(self, join):
        unit = min(map(unit_of, join.words.values()), key=UNITS.index)
        if unit == "hour":
            for time in range(int(self.first) // 3600 * 3600, int(self.last), 3600):
                yield Firing(
                    time, 0, datetime.fromtimestamp(time, ZoneInfo(join.zone)).date(), time
                )
            return
        for time in range(int(self.first), int(self.last), DAY):
            day = datetime.fromtimestamp(time, ZoneInfo("UTC")).date()
            if {"day": True, "week": day.weekday() == 0, "month": day.day == 1}[unit]:
                yield Firing(day, 0, day, 0)

    def needs(self, job, own):
        """By followed job, the firings that a run needs."""
        if (job, own.name) not in self.known_needs:
            found = self.known_needs[job, own.name] = {}
            for parent, word in job.words.items():
                if word == "latest":
                    previous = max((it.due for it in job.firings if it.due < own.due), default=0)
                    since = [each for each in parent.firings if previous < each.due <= own.due]
                    found[parent] = since[-1:]
                else:
                    found[parent] = self.by_period(parent, unit_of(word))[period_named(word, own)]
        return self.known_needs[job, own.name]

    def by_period(self, job, unit):
        if (job, unit) not in self.known_periods:
            periods = self.known_periods[job, unit] = defaultdict(list)
            for each in job.firings:
                periods[start_of(unit, each.date, each.due)].append(each)
        return self.known_periods[job, unit]

    def missing(self, job, own):
        needs = self.needs(job, own)
        return [(it, each) for it in needs for each in needs[it] if each.name not in it.done]

    def results(self, job, own):
        return [it.done[each.name] for it, some in self.needs(job, own).items() for each in some]

    # What happens.

    def pass_time(self, until):
        """Nothing fires before `until`, as when the daemon is down, and then all that is due."""
        before, self.now = self.now, until
        for job in self.jobs:
            dues = [each for each in job.firings if before < each.due <= until]
            if job.cron and dues and not job.is_paused:
                job.has_fired = True
                is_catching_up = job.catchup == "all" and len(dues) > 1
                for own in dues if is_catching_up else dues[-1:]:
                    self.fire(job, own, is_patient=is_catching_up)
        self.settle()

    def ask(self, job, firings):
        job.has_fired = True
        for own in firings:
            job.in_use_since = min(job.in_use_since, own.due)
            self.fire(job, own, is_patient=True)
        self.settle()

    def reschedule(self, job, cron, zone):
        """The job keeps the firings that it had, from the first date on which it was in use."""
        if (cron, zone) == (job.cron, job.zone):
            return
        first_date = datetime.fromtimestamp(job.in_use_since, ZoneInfo(job.zone))
        job.kept_since = min(
            job.kept_since, first_date.replace(hour=0, minute=0, second=0).timestamp()
        )
        kept = [each for each in job.firings if job.kept_since <= each.due <= self.now]
        job.cron, job.zone = cron, zone
        new = self.firings_of_schedule(job, self.first)
        job.firings = [each for each in new if each.due < job.kept_since] + kept
        job.firings += [each for each in new if each.due > self.now]
        old_firings = {(join, own.name) for join in self.jobs for own in join.firings}
        self.derive_firings()
        for join in self.jobs:  # An edit makes no run: only the end of a firing does.
            for own in join.firings:
                if (join, own.name) not in old_firings:
                    join.made_at[own.name] = next(self.numbers)
        for gate in self.jobs:  # An edit starts no run that was skipped.
            for own in gate.firings:
                if own.name in gate.given_up and self.can_be_decided(gate, own):
                    gate.given_up.remove(own.name)
                    del gate.lacking[own.name]
        self.settle()

    def fire(self, job, own, is_patient):
        if job.words:
            job.lacking[own.name] = self.now + DAY if is_patient else 0
            job.given_up.discard(own.name)
        else:
            self.run(job, own, frozenset())

    def settle(self):
        for job in self.jobs:
            for own in [each for each in job.firings if self.asked_since <= each.due <= self.now]:
                if job.words and self.is_wanted(job, own) and self.can_be_decided(job, own):
                    self.decide(job, own)
                elif job.cron and own.name in job.lacking and self.now >= self.deadline(job, own):
                    job.given_up.add(own.name)

    def is_wanted(self, job, own):
        if own.name in job.lacking:
            return True
        if not job.is_join or self.missing(job, own):
            return False
        numbers = [result.number for result in self.results(job, own)]
        if own.name in job.decided_at:
            return min(numbers) > job.decided_at[own.name]
        return max(numbers) > job.made_at.get(own.name, 0)

    def can_be_decided(self, job, own):
        return not all(self.needs(job, own).values()) or not self.missing(job, own)

    def deadline(self, job, own):
        next_due = min((it.due for it in job.firings if it.due > own.due), default=self.last)
        return max(next_due, job.lacking.get(own.name, 0))

    def decide(self, job, own):
        job.lacking.pop(own.name, None)
        job.given_up.discard(own.name)
        job.decided_at[own.name] = next(self.numbers)
        is_empty = not all(self.needs(job, own).values())
        if is_empty or all(result.is_off for result in self.results(job, own)):
            self.switch_off(job, own, frozenset())
        else:
            self.run(job, own, frozenset().union(*(it.marks for it in self.results(job, own))))

    def run(self, job, own, marks):
        if job.is_off:
            self.switch_off(job, own, marks)
            return
        self.started.append((job.name, str(own.date), own.due, marks))
        if job.is_broken:
            job.done.pop(own.name, None)
            return
        marks |= {f"{job.name}_{own.date:%m%d}_{own.due}"}
        job.done[own.name] = Result(next(self.numbers), marks)
        for step in self.jobs:
            if step.above is job:
                self.run(step, own, marks)

    def switch_off(self, job, own, marks):
        job.done[own.name] = Result(next(self.numbers), marks, is_off=True)
        for step in self.jobs:
            if step.above is job:
                self.switch_off(step, own, marks)

"""The deadlines of a join's firings that have no run yet.

A join gets its run only when one of the firings that it needs has ended. If all of them hang or are
paused, deadlines.py has no run to watch. So for a join, and for the steps below one, the times to
look come from the join's timetable.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from minutely.core.service import Service
from minutely.flows import ledger
from minutely.flows.links import Links
from minutely.flows.rows import FiringRow
from minutely.flows.timetable import Firing, JoinTimetable
from minutely.monitor import decisions, queries
from minutely.monitor.alerts import Alerts, Lateness, explained
from minutely.monitor.rows import FOLLOWER_DEADLINES, JoinWatch
from minutely.store import events
from minutely.store.rows import Job
from minutely.store.session import Session

LOOK_AHEAD_SECONDS = 3600


class Watched(NamedTuple):
    """A job with a deadline whose firings are those of a join."""

    watch: JoinWatch
    job: Job
    timetable: JoinTimetable
    deadline: float

    def unchecked_firings(self, until: float) -> list[Firing]:
        """The firings that have not been checked, and whose deadlines come by this time."""
        start = math.floor(self.watch.checked_due) + 1
        end = math.floor(until - self.deadline) + 1
        return list(self.timetable.between(start, end))


class JoinDeadlines:
    def __init__(self, service: Service, alerts: Alerts) -> None:
        self._service = service
        self._alerts = alerts
        self._version: object = None
        self._next_check = math.inf

    def on_jobs_saved(self, db: Session, edits: list[events.JobEdit]) -> None:
        """Steps get a row too, since an edit of another job can put them below a join."""
        jobs = [edit.job for edit in edits if decisions.changes_follower_deadline(edit)]
        known = db.get_many(JoinWatch, [job.id for job in jobs])
        for job in jobs:
            watch = known.get(job.id) or JoinWatch(job.id)
            watch.checked_due = max(db.now - (job.spec.deadline or 0), watch.alerted_due)
            db.save(watch)
            db.next_number(FOLLOWER_DEADLINES)

    def on_clock_set_back(self, db: Session, steps: list[float]) -> None:
        for watch in queries.join_watches(db):
            watch.checked_due = min(watch.checked_due, db.now)
            watch.alerted_due = min(watch.alerted_due, db.now)
            db.save(watch)
            db.next_number(FOLLOWER_DEADLINES)

    def check(self) -> None:
        with self._service.store.read() as db:
            self._plan_next_check(db)
            if db.now < self._next_check:
                return
        with self._service.store.write() as db:
            late = [self._check_one(db, each) for each in _watched(db)]
            self._alerts.report_late(db, [each for each in late if each])
        self._version = None

    def _plan_next_check(self, db: Session) -> None:
        """The timetables are read again after an edit, after a check, and once an hour."""
        counters = db.meta.counters
        if FOLLOWER_DEADLINES not in counters:
            return
        hour = db.now // LOOK_AHEAD_SECONDS
        version = (counters[FOLLOWER_DEADLINES], counters.get("links"), hour)
        if version == self._version:
            return
        deadlines = [
            firing.due + each.deadline
            for each in _watched(db)
            for firing in each.unchecked_firings(until=db.now + LOOK_AHEAD_SECONDS)
        ]
        self._next_check = min(deadlines, default=math.inf)
        self._version = version

    def _check_one(self, db: Session, watched: Watched) -> Lateness | None:
        """Of the deadlines that passed while no daemon ran, only the last one alerts."""
        passed = watched.unchecked_firings(until=db.now)
        if not passed:
            return None
        firing = passed[-1]
        is_late = not watched.job.paused and _lacks_run(db, _join_above(db, watched.job), firing)
        watched.watch.checked_due = firing.due
        if is_late:
            watched.watch.alerted_due = firing.due
        db.save(watched.watch)
        if not is_late:
            return None
        why = explained(partial(self._service.explain_due, db, watched.job, firing.due))
        return Lateness(watched.job, firing.due + watched.deadline, why, run=None)


def _watched(db: Session) -> Iterator[Watched]:
    watches = {watch.id: watch for watch in queries.join_watches(db)}
    jobs = [job for job in db.get_many(Job, watches).values() if not job.deleted]
    links = Links()
    links.load(db, [job.id for job in jobs])
    for job in jobs:
        timetable = links.timetables[job.id]
        if job.spec.deadline and isinstance(timetable, JoinTimetable):
            yield Watched(watches[job.id], job, timetable, job.spec.deadline)


def _join_above(db: Session, job: Job) -> Job:
    """The join that begins this job's flow, which may be the job itself."""
    while job.is_step:
        job = queries.a_parent_of(db, job.id)
    return job


def _lacks_run(db: Session, join: Job, firing: Firing) -> bool:
    """A join that is paused is to have no run, and nor is one that was made after the due time."""
    if join.paused or join.is_unloaded or firing.due < (join.periods.join_since or 0):
        return False
    return db.get(FiringRow, ledger.row_id(join.id, firing.key)) is None

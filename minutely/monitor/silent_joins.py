"""The alert `skipped` for a firing of a join that never got a run.

A join gets its run only when one of the firings that it needs has ended. If all of them hang or
fell in a pause, there is no run to skip when the join's next firing is due, so this alerts instead.
"""

import math
from typing import NamedTuple

from minutely.core.service import Service
from minutely.flows import ledger, standing, timetable
from minutely.flows.links import Links
from minutely.flows.needs import Follower
from minutely.flows.rows import FiringRow
from minutely.flows.timetable import Firing
from minutely.monitor import messages, queries
from minutely.monitor.alerts import Alerts
from minutely.store.rows import Job
from minutely.store.session import Session

# The joins are looked at this often at most, and this long after the time in question. By then
# the jobs that they follow have begun to catch up after a downtime.
PAUSE_SECONDS = 60
LOOK_AHEAD_SECONDS = 3600
# This counter of the meta row is the time up to which the joins' due times have been checked.
CHECKED_UNTIL = "joins checked until"


class Overtaken(NamedTuple):
    """A firing of a join whose next firing is due."""

    join: Follower
    own: Firing
    later: Firing


class SilentJoins:
    def __init__(self, service: Service, alerts: Alerts) -> None:
        self._service = service
        self._alerts = alerts
        self._minute: float | None = None
        self._links_version: int | None = None
        self._next_due = 0.0

    def on_clock_set_back(self, db: Session, steps: list[float]) -> None:
        if db.meta.counters.get(CHECKED_UNTIL, 0) > db.now:
            db.meta.counters[CHECKED_UNTIL] = math.floor(db.now)
            db.save(db.meta)

    def check(self) -> None:
        store = self._service.store
        now = store.clock()
        until = math.floor(now) - PAUSE_SECONDS
        is_catching_up = store.opened > until or self._service.due < until
        if is_catching_up or now // PAUSE_SECONDS == self._minute:
            return
        self._check_until(until)
        self._minute = now // PAUSE_SECONDS

    def _check_until(self, until: int) -> None:
        """The joins are read only after an edit, when one was due, and once an hour."""
        with self._service.store.read() as db:
            version = db.meta.counters.get("links")
            if version == self._links_version and until < self._next_due:
                return
            since = db.meta.counters.get(CHECKED_UNTIL, 0)
            joins = _joins_with_periods(db)
            overtaken = _overtaken(joins, since, until)
            silent = _not_below_replays(db, _without_run(db, overtaken))
            texts = _describe(db, silent)
        if overtaken:
            self._report(texts, since, until)
        self._links_version = version
        self._next_due = _next_due(joins, until)

    def _report(self, texts: dict[int, str], since: int, until: int) -> None:
        with self._service.store.write() as db:
            if db.meta.counters.get(CHECKED_UNTIL, 0) == since:  # Or another node was quicker.
                db.meta.counters[CHECKED_UNTIL] = until
                db.save(db.meta)
                self._alerts.report_skipped_without_run(db, texts)


def _joins_with_periods(db: Session) -> list[Follower]:
    ids = queries.ids_of_joins(db)
    links = Links()
    links.load(db, ids)
    return [links.followers[id] for id in ids if links.timetables[id]]


def _next_due(joins: list[Follower], after: int) -> int:
    """When the next of these joins is due, or the end of the look ahead if that is sooner."""
    soonest = after + LOOK_AHEAD_SECONDS
    for table in {join.timetable for join in joins if join.timetable}:
        firing = next(table.between(after + 1, soonest), None)
        if firing:
            soonest = firing.due
    return soonest


def _overtaken(joins: list[Follower], since: int, until: int) -> list[Overtaken]:
    """For each join that was due between these times, its last firing but one."""
    long_ago = until - timetable.LONGEST_GAP_SECONDS
    found = []
    for join in joins:
        later = timetable.last_firing(join.timetable, max(since, long_ago), until)
        if later:
            own = timetable.last_firing(join.timetable, long_ago, later.due - 1)
            if own:
                found.append(Overtaken(join, own, later))
    return found


def _without_run(db: Session, overtaken: list[Overtaken]) -> list[Overtaken]:
    """Those that were owed a run and have none."""
    jobs = db.get_many(Job, [each.join.job for each in overtaken])
    owed = [each for each in overtaken if _is_owed(jobs[each.join.job], each.own)]
    db.get_many(FiringRow, [ledger.row_id(each.join.job, each.own.key) for each in owed])
    return [each for each in owed if not _may_have_run(db, each)]


def _not_below_replays(db: Session, silent: list[Overtaken]) -> list[Overtaken]:
    """A catch-up or a backfill that is under way may yet bring a join its run."""
    if not silent:
        return []
    replaying = [run.job for run in queries.unfinished_runs(db) if run.is_replay]
    expectant = queries.jobs_below(db, replaying)
    return [each for each in silent if each.join.job not in expectant]


def _is_owed(job: Job, own: Firing) -> bool:
    return not (job.paused or job.is_unloaded) and own.due >= (job.periods.join_since or 0)


def _may_have_run(db: Session, overtaken: Overtaken) -> bool:
    """An old firing's row may have been pruned, though only once the next firing had a run."""
    join, own, later = overtaken
    is_old = own.due < db.now - ledger.KEEP_SECONDS
    return _has_run(db, join, own) or (is_old and _has_run(db, join, later))


def _has_run(db: Session, join: Follower, own: Firing) -> bool:
    row = db.get(FiringRow, ledger.row_id(join.job, own.key))
    return bool(row and (row.run or row.open_runs))


def _describe(db: Session, silent: list[Overtaken]) -> dict[int, str]:
    """By job, the text of the alert for each of these firings that lacks something."""
    reader = standing.Reader(db, [(each.join, each.own) for each in silent])
    jobs = db.get_many(Job, [each.join.job for each in silent])
    texts = {}
    for join, own, _ in silent:
        stands = reader.standing(join, own)
        if stands.lacking:
            name = messages.public_name(jobs[join.job])
            lacked = standing.in_words(db, stands)
            texts[join.job] = f"{name} was skipped for {own.date}: it waited in vain for {lacked}"
    return texts

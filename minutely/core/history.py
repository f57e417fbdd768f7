"""Pruning, so that the disk use levels off. A firing's runs go together, and only once all have ended."""

import time
from collections import Counter

from minutely.core import outputs
from minutely.core.jobs import KEEP_SECONDS, mark_deleted
from minutely.core.service import Service
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session

JOBS_AT_ONCE = 200
FLOWS_AT_ONCE = 400
RUN_BYTES = 600  # What a run's row counts for, against --history-size.
# With NOT EXISTS, PostgreSQL may read all the runs that have not ended, once for each flow.
HAS_ENDED = (
    "id = flow AND (SELECT COUNT(*) = COUNT(ended) FROM runs step WHERE step.flow = runs.id)"
)
# Of a job's oldest firings, those that ended first: a run that hung for a day must not go the moment that it ends.
# Those that ended within some seconds of each other go in the order of their ids.
ENDED_FIRST = f"""WHERE id IN (SELECT id FROM runs WHERE job = ? AND {HAS_ENDED} ORDER BY id LIMIT ?)
    ORDER BY (SELECT CAST(MAX(ended + 2) / 10 AS BIGINT) FROM runs step WHERE step.flow = runs.id), id LIMIT ?"""


def plug(service: Service) -> None:
    history = History(service)
    service.store.subscribe(events.RUN_ENDED, history.notice)
    service.every(1, history.prune)


class History:
    def __init__(self, service: Service) -> None:
        self.store, self.settings = service.store, service.settings
        self._overfull: set[int] = set()
        self._has_searched = False

    def prune(self) -> None:
        """It waits a little for a quiet moment, and then goes on until all is done: so it keeps up under any load."""
        with self.store.read() as db:
            if not self._has_searched:
                too_many = db.query(
                    "SELECT id FROM jobs WHERE flows_kept > ?", self.settings.history
                )
                self._overfull.update(id for (id,) in too_many)
                self._has_searched = True
            expired = [
                id
                for (id,) in db.query("SELECT id FROM jobs WHERE expires <= ? LIMIT 100000", db.now)
            ]
            is_too_big = _bytes_over_limit(db, self.settings.history_size) > 0
        job_ids = list(self._overfull.union(expired))
        self._overfull.difference_update(job_ids)
        if job_ids or is_too_big:
            self.store.wait_for_quiet(rows=1000)
        while is_too_big:
            with self.store.write() as db:
                is_too_big = make_room(db, self.settings.history_size) or self._drop_oldest_runs(db)
            time.sleep(0.002)  # Let the scheduler have the lock.
        while job_ids:
            with self.store.write() as db:
                if self._prune_jobs(db, list(db.get_many(Job, job_ids[-JOBS_AT_ONCE:]).values())):
                    del job_ids[-JOBS_AT_ONCE:]
            time.sleep(0.002)

    def notice(self, db: Session, ended: list[Run]) -> None:
        for job in db.get_many(Job, {run.root for run in ended}).values():
            if job.flows_kept > self.settings.history:
                self._overfull.add(job.id)
            if (
                job.is_once
                and job.last_due
                and job.next is None
                and not (job.paused or job.deleted)
            ):
                job.expires = db.now + KEEP_SECONDS
                db.save(job)

    def _prune_jobs(self, db: Session, jobs: list[Job]) -> bool:
        """True if that was all."""
        # A backlog that still waits is no history, and does not push out what is.
        unended = "SELECT root, COUNT(DISTINCT flow) FROM runs WHERE root IN ? AND ended IS NULL GROUP BY root"
        active = Counter(dict(db.query(unended, [job.id for job in jobs])))
        expired = [job for job in jobs if job.expires and job.expires <= db.now]
        # A file would bring its one-off job back, and it would fire again.
        for job in [job for job in expired if not job.deleted and (job.source or job.is_followed)]:
            job.expires = None
            db.save(job)
        mark_deleted(
            db, [job for job in expired if job.expires and not job.deleted and not active[job.id]]
        )
        gone = {job.id for job in expired if job.deleted}
        cases, room = [], FLOWS_AT_ONCE
        for job in jobs:
            excess = (
                job.flows_kept - active[job.id] - (0 if job.id in gone else self.settings.history)
            )
            if (count := min(excess, room)) > 0:
                cases.append((job.id, count + 20, count))
                room -= count
        firsts = db.find_each(Run, ENDED_FIRST, cases)
        _delete_flows(db, firsts)
        if gone:
            db.change(
                "DELETE FROM jobs WHERE id IN ? AND NOT EXISTS (SELECT 1 FROM runs WHERE job = jobs.id)",
                [*gone],
            )
            db.change(
                "UPDATE jobs SET expires = ? WHERE id IN ?", db.now + (3600 if room else 0), [*gone]
            )
        return room > 0 or not firsts

    def _drop_oldest_runs(self, db: Session) -> bool:
        count = min(
            _bytes_over_limit(db, self.settings.history_size, counts_disk=False) // RUN_BYTES,
            FLOWS_AT_ONCE,
        )
        firsts = db.find(Run, f"WHERE {HAS_ENDED} ORDER BY id LIMIT ?", count) if count > 0 else []
        _delete_flows(db, firsts)
        return bool(firsts)


def _bytes_over_limit(db: Session, limit: int, counts_disk: bool = True) -> int:
    counters = Counter(db.meta.counters)
    over = counters["bytes"] + RUN_BYTES * (counters["run"] - counters["pruned"]) - limit
    return max(over, db.store.missing_bytes(db) if counts_disk and counters["bytes"] else 0)


def make_room(db: Session, limit: int) -> bool:
    """Old output gives way before the limit is passed, or the disk is full."""
    if (excess := min(_bytes_over_limit(db, limit), 8 << 20)) <= 0:
        return False
    runs = []
    for run, stored_bytes in db.query(
        "SELECT run, COALESCE(stored_bytes, LENGTH(doc)) FROM outputs ORDER BY run LIMIT 1000"
    ):
        if excess > 0:
            runs.append(run)
            excess -= stored_bytes
    return bool(runs) and outputs.drop(db, "outputs", "run IN ?", runs) > 0


def _delete_flows(db: Session, firsts: list[Run]) -> None:
    if not (flows := [run.flow for run in firsts]):
        return
    db.get_many(Job, (run.job for run in firsts))
    for run in firsts:
        db.job_of(run).flows_kept -= 1
        db.save(db.job_of(run))
        db.emit(events.FLOWS_PRUNED, run)
    db.dispatch_events()
    ids = [id for (id,) in db.query("SELECT id FROM runs WHERE flow IN ?", flows)]
    outputs.drop(db, "outputs", "run IN ?", ids)
    outputs.drop(db, "variables", "flow IN ?", flows)
    db.change("DELETE FROM runs WHERE id IN ?", ids)
    db.next_number("pruned", len(ids))

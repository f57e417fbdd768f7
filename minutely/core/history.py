"""Pruning, so that the disk use levels off. A flow's runs go together, once all have ended."""

import time
from collections import Counter

from minutely.core import queries
from minutely.core.jobs import KEEP_SECONDS, mark_deleted
from minutely.core.service import Service
from minutely.output import evicting
from minutely.output.queries import delete_outputs
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session

# One transaction does no more than this, so that it holds the lock only briefly.
JOBS_AT_ONCE = 200
FLOWS_AT_ONCE = 400
PAUSE_SECONDS = 0.002  # Between two transactions, this lets the scheduler have the lock.

RUN_BYTES = 600  # A run's row counts for this much against --history-size.
# A deleted job whose runs cannot go yet is looked at again after this long.
RECHECK_SECONDS = 3600


def plug(service: Service) -> None:
    history = History(service)
    service.store.subscribe(events.RUN_ENDED, history.note_ended)
    service.store.subscribe(events.JOB_PURGED, purge)
    service.every(1, history.prune)


class History:
    def __init__(self, service: Service) -> None:
        self._store = service.store
        self._flows_per_job = service.settings.history
        self._size_limit = service.settings.history_size
        # These jobs have too many flows. One search at the start finds those that nobody noted.
        self._overfull: set[int] = set()
        self._has_searched = False

    def note_ended(self, db: Session, ended: list[Run]) -> None:
        """Note the jobs that are to be pruned, and the one-off jobs that have done their work."""
        for job in db.get_many(Job, {run.root for run in ended}).values():
            if job.flows_kept > self._flows_per_job:
                self._overfull.add(job.id)
            if _has_fired_for_good(job):
                job.expires = db.now + KEEP_SECONDS
                db.save(job)

    def prune(self) -> None:
        """Wait a little for a quiet moment, then go on until all is done, whatever the load."""
        with self._store.read() as db:
            job_ids = self._take_jobs_to_prune(db)
            is_too_big = _bytes_to_free(db, self._size_limit) > 0
        if job_ids or is_too_big:
            self._store.wait_for_quiet(rows=1000)
        while is_too_big:
            with self._store.write() as db:
                is_too_big = make_room(db, self._size_limit) or self._drop_oldest_flows(db)
            time.sleep(PAUSE_SECONDS)
        while job_ids:
            with self._store.write() as db:
                jobs = db.get_many(Job, job_ids[-JOBS_AT_ONCE:])
                is_done = self._prune_jobs(db, list(jobs.values()))
            if is_done:
                del job_ids[-JOBS_AT_ONCE:]
            time.sleep(PAUSE_SECONDS)

    def _take_jobs_to_prune(self, db: Session) -> list[int]:
        if not self._has_searched:
            self._overfull.update(queries.jobs_with_more_flows_than(db, self._flows_per_job))
            self._has_searched = True
        job_ids = list(self._overfull.union(queries.expired_jobs(db)))
        self._overfull.difference_update(job_ids)
        return job_ids

    def _prune_jobs(self, db: Session, jobs: list[Job]) -> bool:
        """Prune what one transaction can of these jobs. Returns whether that was all."""
        # A backlog that still waits is no history, and does not push out what is.
        unended = queries.count_unended_flows(db, [job.id for job in jobs])
        gone = _expire(db, jobs, unended)
        counts = {}
        room = FLOWS_AT_ONCE
        for job in jobs:
            to_keep = 0 if job.id in gone else self._flows_per_job
            count = min(job.flows_kept - unended[job.id] - to_keep, room)
            if count > 0:
                counts[job.id] = count
                room -= count
        firsts = queries.flows_that_ended_first(db, counts)
        if not evicting.thin_out(db, [run.flow for run in firsts]):
            return False
        _delete_flows(db, firsts)
        if gone:
            again_at = db.now + RECHECK_SECONDS if room else db.now
            queries.delete_jobs_without_runs(db, list(gone), again_at)
        return room > 0 or not firsts

    def _drop_oldest_flows(self, db: Session) -> bool:
        """With no output left to drop, whole flows must go. Returns whether any did."""
        count = min(_bytes_over(db, self._size_limit) // RUN_BYTES, FLOWS_AT_ONCE)
        firsts = queries.oldest_ended_flows(db, count) if count > 0 else []
        _delete_flows(db, firsts)
        return bool(firsts)


def make_room(db: Session, limit: int) -> bool:
    """Drop output if the limit is passed or the disk is nearly full. Returns whether any went."""
    to_free = _bytes_to_free(db, limit)
    return to_free > 0 and evicting.evict(db, to_free)


def spare_the_disk(db: Session) -> None:
    """Unlike the limit, a disk that is nearly full cannot wait for the next round of pruning."""
    to_free = db.store.missing_bytes(db)
    if to_free > 0:
        evicting.evict(db, to_free)


def purge(db: Session, jobs: list[Job]) -> None:
    """Delete these jobs for good, with their runs, which have all been ended, and their output."""
    job_ids = [job.id for job in jobs]
    _delete_flows(db, queries.first_runs_of_jobs(db, job_ids))
    steps_of_other_flows = queries.runs_of_jobs(db, job_ids)
    variable_ids = [id for run in steps_of_other_flows for id in run.sets.values()]
    queries.delete_variables(db, "id", variable_ids)
    _delete_runs(db, [run.id for run in steps_of_other_flows])
    queries.delete_jobs_without_runs(db, job_ids, db.now)


def _bytes_over(db: Session, limit: int) -> int:
    counters = Counter(db.meta.counters)
    runs_kept = counters["run"] - counters["pruned"]
    return counters["bytes"] + RUN_BYTES * runs_kept - limit


def _bytes_to_free(db: Session, limit: int) -> int:
    """What must go for the sake of --history-size or of the disk, whichever asks for more."""
    for_the_disk = db.store.missing_bytes(db) if db.meta.counters.get("bytes") else 0
    return max(_bytes_over(db, limit), for_the_disk)


def _has_fired_for_good(job: Job) -> bool:
    has_fired = bool(job.is_once and job.last_due) and job.next is None
    return has_fired and not job.paused and not job.deleted


def _expire(db: Session, jobs: list[Job], unended: Counter[int]) -> set[int]:
    """Delete the one-off jobs whose time is up. Returns the ids of the jobs that are to go."""
    expired = [job for job in jobs if job.expires and job.expires <= db.now]
    finished = []
    for job in expired:
        if _must_stay(job):
            job.expires = None
            db.save(job)
        elif not job.deleted and not unended[job.id]:
            finished.append(job)
    mark_deleted(db, finished)
    return {job.id for job in expired if job.deleted}


def _must_stay(job: Job) -> bool:
    """A file would bring its one-off job back to fire again, and followers still name theirs."""
    return not job.deleted and bool(job.source or job.is_followed)


def _delete_flows(db: Session, firsts: list[Run]) -> None:
    if not firsts:
        return
    jobs = db.get_many(Job, [run.job for run in firsts])
    for run in firsts:
        jobs[run.job].flows_kept -= 1
        db.save(jobs[run.job])
        db.emit(events.FLOWS_PRUNED, run)
    db.dispatch_events()  # The receivers may still want to read the runs.
    flows = [run.flow for run in firsts]
    queries.delete_variables(db, "flow", flows)
    _delete_runs(db, queries.run_ids_of_flows(db, flows))


def _delete_runs(db: Session, run_ids: list[int]) -> None:
    delete_outputs(db, run_ids)
    queries.delete_runs(db, run_ids)

"""Keeps on each job how its runs have fared, so that a list of jobs need not read their runs."""

from minutely.core import queries
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session

RECENT_RESULTS = 12


def note_results(db: Session, ended: list[Run]) -> None:
    """A firing has succeeded only when all its shards have."""
    db.get_many(Job, (run.job for run in ended))
    sharded_flows = {run.flow for run in ended if run.shards > 1}
    not_to_count = queries.firings_not_succeeded(db, sharded_flows)
    for run in ended:
        job = db.job_of(run)
        run.project = job.project or ""
        job.recent = (*job.recent, run.state)[-RECENT_RESULTS:]
        if run.is_failure:
            _note_failure(job, run)
        elif run.state == "succeeded" and (run.flow, run.job) not in not_to_count:
            not_to_count.add((run.flow, run.job))  # Its other shards must not count again.
            _note_success(job, run)
            db.emit(events.FIRING_SUCCEEDED, run)
        db.save(run)
        db.save(job)


def _note_failure(job: Job, run: Run) -> None:
    job.failing = 1
    job.failed_at = run.ended
    job.failed_flow = max(job.failed_flow, run.flow)


def _note_success(job: Job, run: Run) -> None:
    job.succeeded_at = run.ended
    started_after_the_failure = (run.first_started or 0) > (job.failed_at or 0)
    if run.flow >= job.failed_flow or started_after_the_failure:
        job.failing = 0

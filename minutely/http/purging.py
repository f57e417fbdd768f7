"""Removing all that is kept of deleted jobs. Each package deletes its own rows on JOB_PURGED."""

from minutely.core import lifecycle
from minutely.errors import Refusal
from minutely.http import queries
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session


def purge(db: Session, deleted: list[Job]) -> None:
    """A command or a call that still runs is ended by its node, which finds that its run is gone.

    Whatever that attempt reports later belongs to no run, and is dropped.
    """
    job_ids = [job.id for job in deleted]
    unended = queries.unended_runs_of(db, job_ids)
    _refuse_to_end_other_jobs(unended, set(job_ids))
    for run in unended:
        lifecycle.transition(db, run, "end", "deleted", "its job was purged")
    db.dispatch_events()  # Their receivers may store alerts and changes, which must go too.
    _leave_other_flows(db, [job.id for job in deleted if job.is_follower])
    for job in deleted:
        db.emit(events.JOB_PURGED, job)
    db.dispatch_events()


def _refuse_to_end_other_jobs(unended: list[Run], purged_ids: set[int]) -> None:
    """A job that is to stay may still be a step in a flow that is to go."""
    for run in unended:
        if run.job not in purged_ids:
            message = f"run {run.id}, of a job that is to stay, has not ended in flow {run.flow}"
            raise Refusal(f"{message}; wait for that run, or cancel it", "conflict")


def _leave_other_flows(db: Session, job_ids: list[int]) -> None:
    """The flows in which these jobs were steps stay, and must name no step that they lack."""
    gone = set(job_ids)
    for run in queries.runs_beside_steps_of(db, job_ids):
        if gone.intersection(run.parents + run.followers):
            run.parents = tuple(id for id in run.parents if id not in gone)
            run.followers = tuple(id for id in run.followers if id not in gone)
            db.save(run)

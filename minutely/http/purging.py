"""Removing all that is kept of deleted jobs. Each package deletes its own rows on JOB_PURGED."""

from minutely.core import lifecycle
from minutely.http import queries
from minutely.store import events
from minutely.store.rows import Job
from minutely.store.session import Session


def purge(db: Session, deleted: list[Job]) -> None:
    """A command or a call that still runs is ended by its node, which finds that its run is gone.

    Whatever that attempt reports later belongs to no run, and is dropped.
    """
    job_ids = [job.id for job in deleted]
    for run in queries.unended_runs_of(db, job_ids):
        lifecycle.transition(db, run, "end", "deleted", "its job was purged")
    db.dispatch_events()  # Their receivers may store alerts and changes, which must go too.
    _leave_other_flows(db, [job.id for job in deleted if job.is_follower])
    for job in deleted:
        db.emit(events.JOB_PURGED, job)
    db.dispatch_events()


def _leave_other_flows(db: Session, job_ids: list[int]) -> None:
    """The flows in which these jobs were steps stay, and must name no step that they lack."""
    gone = set(job_ids)
    for run in queries.runs_beside_steps_of(db, job_ids):
        if gone.intersection(run.parents + run.followers):
            run.parents = tuple(id for id in run.parents if id not in gone)
            run.followers = tuple(id for id in run.followers if id not in gone)
            db.save(run)

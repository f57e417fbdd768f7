"""A node that was taken for dead is back, and its keeper still has a command or its result. So that run is not lost."""

from msgspec.structs import replace

from minutely.core import firing, lifecycle
from minutely.store import events
from minutely.store.rows import Job, Process, Run
from minutely.store.session import Session


def reclaim(me: Process, db: Session, found: list[Run]) -> None:
    db.get_many(Job, (run.job for run in found))
    fronts = firing.active_runs(db, (run.job for run in found))
    for run in found:
        spec, front = db.job_of(run).spec, fronts.get(run.job, run)
        if (
            front.flow != run.flow and spec.overlap != "allow"
        ):  # Or a retry would start beside that later run.
            run.retried = spec.retries
        db.emit(events.RUN_REOPENED, replace(run))
        lifecycle.transition(db, run, "reclaim")
        run.owner, run.attempt_id, run.lost_attempt_id = me.id, run.lost_attempt_id, None
        if run.lost_stop_cause:
            lifecycle.transition(
                db, run, "cancel", run.lost_stop_cause, "it was to be ended while its node was away"
            )
        db.emit(events.RUN_RECLAIMED, run)

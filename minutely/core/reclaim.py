"""Taking back a lost run, when its node returns and its keeper still has the command or result."""

from msgspec.structs import replace

from minutely.core import firing, lifecycle
from minutely.store import events
from minutely.store.rows import Job, Process, Run
from minutely.store.session import Session


def reclaim(me: Process, db: Session, lost: list[Run]) -> None:
    db.get_many(Job, (run.job for run in lost))
    active_by_job = firing.active_runs(db, (run.job for run in lost))
    for run in lost:
        spec = db.job_of(run).spec
        has_fired_again = active_by_job.get(run.job, run).flow != run.flow
        if has_fired_again and spec.overlap != "allow":
            run.retried = spec.retries  # A retry would start beside that later run.
        db.emit(events.RUN_REOPENED, replace(run))
        lifecycle.transition(db, run, "reclaim")
        run.owner = me.id
        run.attempt_id = run.lost_attempt_id
        run.lost_attempt_id = None
        if run.lost_stop_cause:
            reason = "it was to be ended while its node was away"
            lifecycle.transition(db, run, "cancel", run.lost_stop_cause, reason)
        db.emit(events.RUN_RECLAIMED, run)

"""A node that was taken for dead is back, and its keeper still has a command or its result. So that run is not lost."""

from msgspec.structs import replace

from minutely.core import firing, life
from minutely.store.rows import Job, Node, Run
from minutely.store.session import Session


def reclaim(me: Node, db: Session, found: list[Run]) -> None:
    db.get_many(Job, (run.job for run in found))
    fronts = firing.front_runs(db, (run.job for run in found))
    for run in found:
        spec, front = db.job_of(run).spec, fronts.get(run.job, run)
        if (
            front.flow != run.flow and spec.overlap != "allow"
        ):  # Or a retry would start beside that later run.
            run.retried = spec.retries
        db.announce("reopened", replace(run))
        life.move(db, run, "reclaim")
        run.owner, run.mark, run.lost_mark = me.id, run.lost_mark, None
        if run.lost_stop:
            life.move(
                db, run, "cancel", run.lost_stop, "it was to be ended while its node was away"
            )
        db.announce("reclaimed", run)

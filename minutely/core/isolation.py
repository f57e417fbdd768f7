"""A tick that fails for a cause that nobody foresaw is done again piece by piece, so that one job fails alone."""

from collections.abc import Callable
from functools import partial

from minutely import log
from minutely.core import firing
from minutely.core.service import Service
from minutely.errors import Outage, Refusal
from minutely.store.rows import Job
from minutely.store.session import Session

MOST_PIECES = 300


def one_by_one(service: Service, fire: Callable[[Session, int], None]) -> None:
    supervisor = service.supervisor
    for report in list(supervisor.reports.values())[:MOST_PIECES]:
        if not _works(service, partial(supervisor.store_reports, reports=[report])):
            log.info(
                f"the result of {supervisor.attempts.get(report.attempt_id)} cannot be stored; a restart tries again",
                "error",
            )
            del supervisor.reports[report.attempt_id]
    for _ in range(0 if service.process.is_draining else MOST_PIECES):
        if not _works(service, lambda db: fire(db, 1)):
            with service.store.write() as db:
                for job in db.find(Job, firing.DUE, db.now, 1):
                    firing.give_up(
                        db, job, Refusal("an internal error, which the daemon's log shows")
                    )


def _works(service: Service, work: Callable[[Session], None]) -> bool:
    try:
        with service.store.write() as db:
            work(db)
    except Outage:
        raise
    except Exception as error:
        log.exception(error)
        return False
    return True

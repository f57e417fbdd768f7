"""After a bug in a tick, find the job that meets it, so that this job fails alone.

The tick was rolled back. Each piece of it is now done in a transaction of its own, and a piece that
fails again ends its runs with the cause "internal".
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from minutely import log
from minutely.core import firing, lifecycle, queries
from minutely.core.service import Service
from minutely.errors import Outage
from minutely.store.rows import Job, Run
from minutely.store.session import Session

MOST_PIECES = 300  # If there are more, the next tick fails too, and then the next ones are done.
REASON = "it met an internal error, which the daemon's log shows"

FindDueJobs = Callable[[Session, int], list[Job]]
Fire = Callable[[Session, list[Job]], None]


def fail_alone(service: Service, bug: Exception, find_due_jobs: FindDueJobs, fire: Fire) -> None:
    log.exception(bug)
    _store_each_result(service)
    if not service.is_stopping:
        _end_each_wait(service)
        _fire_each_job(service, find_due_jobs, fire)
    with _forgiving(service) as db:
        service.supervisor.record_results(db)
        claims = service.supervisor.claim(db)
    service.supervisor.start(claims)


def _store_each_result(service: Service) -> None:
    supervisor = service.supervisor
    for run_id, status in supervisor.unstored_statuses()[:MOST_PIECES]:
        if not _works(service, partial(supervisor.store_statuses, statuses=[status])):
            _fail_run(service, run_id)


def _end_each_wait(service: Service) -> None:
    def end_wait(db: Session, run_id: int) -> None:
        runs = firing.find_waits_that_are_over(db)
        firing.end_waits(db, [run for run in runs if run.id == run_id])

    with service.store.read() as db:
        runs = firing.find_waits_that_are_over(db)
    for run in runs[:MOST_PIECES]:
        if not _works(service, partial(end_wait, run_id=run.id)):
            _fail_run(service, run.id)


def _fire_each_job(service: Service, find_due_jobs: FindDueJobs, fire: Fire) -> None:
    with service.store.read() as db:
        count = len(find_due_jobs(db, MOST_PIECES))
    for _ in range(count):
        if not _works(service, lambda db: fire(db, find_due_jobs(db, 1))):
            with _forgiving(service) as db:
                for job in find_due_jobs(db, 1):
                    firing.fail_firing(db, job, "internal", REASON)


def _fail_run(service: Service, run_id: int) -> None:
    """End the run, and the steps that wait in its flow, since the bug may keep them waiting."""
    with _forgiving(service) as db:
        run = db.get(Run, run_id)
        if not run or run.ended:
            return
        for waiting in queries.waiting_runs_of_flow(db, run.flow):
            if waiting is not run:
                lifecycle.transition(db, waiting, "end", "internal", REASON)
        lifecycle.transition(db, run, "end", "internal", REASON)


def _works(service: Service, piece: Callable[[Session], None]) -> bool:
    try:
        with service.store.write() as db:
            piece(db)
    except Outage:
        raise
    except Exception as bug:
        log.exception(bug)
        return False
    return True


@contextmanager
def _forgiving(service: Service) -> Iterator[Session]:
    """A transaction that goes on when the receiver of an event fails."""
    with service.store.write() as db:
        db.on_receiver_error = log.exception
        yield db

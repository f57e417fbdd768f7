"""What to do when the machine's clock is set. The rules are those of Debian's cron."""

import time
from contextlib import suppress

from minutely import log
from minutely.core import queries
from minutely.core.edits import next_due
from minutely.core.jobs import KEEP_SECONDS
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.store import events
from minutely.store.rows import Job
from minutely.store.session import Session

NOTICED_SECONDS = 5  # A smaller change is a drift, or a slow answer from the database.
# After a longer step back than this, schedules that follow real time go on at once.
REAL_TIME_SECONDS = 60
# After a longer step back than this, the clock counts as corrected, and fixed times go on too.
CORRECTION_SECONDS = 3 * 3600


def plug(service: Service) -> None:
    watch = ClockWatch(service)
    service.store.subscribe(events.CLOCK_SET_BACK, move_times_back)
    service.start_steps.append(watch.look)
    service.every(1, watch.look)


class ClockWatch:
    """Compares the clock with the monotonic one, which nobody can set.

    A write notices a step back by itself, also one that came while no daemon ran. But it knows only
    the time of the write before, which on an idle daemon may be long ago.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._offset: float | None = None

    def look(self) -> None:
        offset = self._service.store.clock() - time.monotonic()
        step = 0 if self._offset is None else offset - self._offset
        if step < -REAL_TIME_SECONDS:
            with self._service.store.write() as db:
                _move_jobs_back(db, -step)
            self._service.wake()
        if abs(step) > NOTICED_SECONDS:
            direction = "ahead" if step > 0 else "back"
            log.info(f"the clock was set {direction} by {abs(step):.0f} s", "clock")
        self._offset = offset


def move_times_back(db: Session, steps: list[float]) -> None:
    """The clock was ahead. Nothing must wait until it gets there again."""
    step = steps[0]
    _move_jobs_back(db, step)
    for run in queries.all_unended_runs(db):
        if run.wake_at:
            run.wake_at -= step
        if run.start_by:
            run.start_by -= step
        if run.queue_rank:
            run.queue_rank -= step
        db.save(run)


def _move_jobs_back(db: Session, step: float) -> None:
    """Doing this twice for one step changes nothing more, so every node may do it."""
    db.store.opened = min(db.store.opened, db.now)
    for job in queries.jobs_that_follow_the_clock(db):
        _move_records_back(job, db.now)
        with suppress(Refusal):  # A schedule that cannot be read has no next time.
            _move_schedule_back(job, db.now, step)
        db.save(job)


def _move_records_back(job: Job, now: float) -> None:
    job.created = min(job.created, now)
    job.schedule_changed_at = min(job.schedule_changed_at, now)
    if job.succeeded_at:
        job.succeeded_at = min(job.succeeded_at, now)
    if job.failed_at:
        job.failed_at = min(job.failed_at, now)
    if job.expires:
        job.expires = min(job.expires, now + KEEP_SECONDS)


def _move_schedule_back(job: Job, now: float, step: float) -> None:
    """A job goes on after its last firing. With that forgotten, it goes on from now."""
    if job.is_once:
        return
    seconds_ahead = (job.last_due or 0) - now
    goes_on_at_once = job.spec.schedule.follows_real_time and step > REAL_TIME_SECONDS
    if seconds_ahead > CORRECTION_SECONDS or (goes_on_at_once and seconds_ahead > 0):
        job.last_due = None
    due = next_due(job, now)
    if due:  # A job has no next time if the clock was ahead of its `ends`.
        job.set_next(min(due, job.due or due))

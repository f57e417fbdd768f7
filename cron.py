"""The scheduler: a due time becomes a run, the run is claimed and started, and its result is recorded.

APScheduler says when to look, and the database says what is due. So a restart changes nothing, and nor does
a second worker, which is one of gunicorn's processes.
"""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger
from apscheduler.triggers.date import DateTrigger

from minutely.core import firing, headstart, isolation, outlook
from minutely.core.outlook import Outlook
from minutely.core.service import Service
from minutely.errors import Outage, Refusal
from minutely.schedule.rules import Schedule
from minutely.store.rows import Job
from minutely.store.session import Session

JOBS_PER_TICK = 256  # So that the API gets its turn.


class ScheduleTrigger(BaseTrigger):  # type: ignore[misc]
    """Our schedule, for APScheduler. Its own CronTrigger numbers the weekdays differently from cron."""

    def __init__(self, schedule: Schedule, clock: Callable[[], float]) -> None:
        self.schedule, self.clock = schedule, clock

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        skew = (
            self.clock() - time.time()
        )  # The database's clock decides, and it may be another machine's.
        due = self.schedule.after(max(previous or now, now).timestamp() + skew + 0.001)
        return None if due is None else datetime.fromtimestamp(due - skew, UTC)


class Scheduler:
    def __init__(self, service: Service) -> None:
        self.service, self.store = service, service.store
        self.supervisor = (
            service.supervisor
        )  # Our end of the socket to exec.py: orders go out, and reports come in.
        # A trigger only wakes the loop, so it needs no pool of threads, and it is never too late to do so.
        self.triggers = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            job_defaults={"misfire_grace_time": None},
        )
        self._registered_for: object = None

    def start(self) -> None:
        self.triggers.start()
        self.service.try_and_log(
            self.look
        )  # The first request then finds all that a crash left mended.
        threading.Thread(target=self.loop, name="scheduler", daemon=True).start()

    def loop(self) -> None:
        """Whatever fails, it goes on: results wait in the keeper, and due times in the database."""
        while not self.supervisor.is_drained():
            self.service.wait()  # For a trigger, a write through the API, or a report from the keeper.
            self.service.try_and_log(self.look)
        self.triggers.shutdown(wait=False)
        self.service.finish()

    def look(self) -> None:
        """While there is nothing to do, this takes no lock and writes nothing."""
        if not self.service.become_scheduler():  # The first call takes over from the daemon before.
            return  # Another worker schedules. This one serves the API, and stands by.
        ahead = outlook.read(self.service)
        if ahead.has_work:  # A due time, a queued run or a report.
            try:
                self.tick(ahead)
            except Outage:  # The database is away, and the next look tries again.
                raise
            except Exception:
                isolation.one_by_one(
                    self.service, self.fire
                )  # Again, job by job, so that a bad one fails alone.
                raise
            ahead = outlook.read(self.service)
        if ahead.is_due:
            self.service.wake()
        elif (
            ahead.version != self._registered_for
        ):  # A job was edited, or the next due time is another.
            self.register_triggers(ahead)

    def register_triggers(self, ahead: Outlook) -> None:
        """One for each distinct schedule that comes soon, and one date for a retry or any other single time."""
        schedules, single_time = outlook.upcoming(self.store, ahead)
        self.triggers.remove_all_jobs()
        for schedule in schedules:
            self.triggers.add_job(self.service.wake, ScheduleTrigger(schedule, self.store.clock))
        if single_time:
            moment = datetime.fromtimestamp(time.time() + single_time - self.store.clock(), UTC)
            self.triggers.add_job(self.service.wake, DateTrigger(moment))
        self._registered_for = ahead.version

    def tick(self, ahead: Outlook) -> None:
        """Record, fire and claim, in one transaction."""
        with self.store.write() as db:
            if (
                ahead.is_burst_near
            ):  # Many jobs are due in a moment: do the work now, and commit on the second.
                headstart.act_as_at(db, ahead.due)
            self.supervisor.record_results(db)
            db.dispatch_events()  # Features act on the results now: a flow that has just ended holds up no firing.
            if not self.service.process.is_draining:  # That is, unless the daemon is stopping.
                firing.end_waits(db)  # Such as the delay before a retry.
                self.fire(db, headstart.MOST_JOBS if ahead.is_burst_near else JOBS_PER_TICK)
                db.dispatch_events()
            claimed = self.supervisor.claim(
                db
            )  # Queued runs become running, as far as there are slots.
        # Only now, with the claims on disk. Were it the other way round, a crash could start a command twice.
        self.supervisor.start(claimed)

    def fire(self, db: Session, most: int) -> None:
        """Make a run of each due time and move its job's next time on, as one step: so each fires once."""
        runs = []
        for job in db.find(Job, firing.DUE, db.now, most):
            try:
                dues, last = firing.catch_up(
                    db, job
                )  # The times to run, nearly always one, and the latest.
            except Refusal as refusal:
                firing.give_up(db, job, refusal)
                continue
            runs += [
                firing.new_run(db, job, due, "catchup" if len(dues) > 1 else "schedule")
                for due in dues
            ]
            job.last_due = last
            job.set_next(job.spec.schedule.after(last))
            db.save(job)
        firing.admit(
            db, runs
        )  # Each is queued; or, if its job is still running, it waits or is skipped.

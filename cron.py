"""The scheduler: a due time becomes a run, the run is started, and its result is recorded.

APScheduler says when to look, and the database says what is due. So a restart loses nothing, and a
second daemon on the same database fires nothing twice. The commands themselves are run by the
keeper, which is exec.py: a separate process that outlives the daemon.

APScheduler wakes the loop, and the loop polls the database. If a poll finds work, a tick does that
work in one transaction.
"""

import threading
from datetime import UTC

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from minutely.core import firing, headstart, isolation, next_work
from minutely.core.next_work import NextWork
from minutely.core.service import Service
from minutely.core.triggers import IntervalJobStore, IntervalTrigger, ScheduleTrigger, keep_awake
from minutely.errors import Outage, Refusal
from minutely.store.rows import Job
from minutely.store.session import Session


class Scheduler:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.store = service.store
        self.supervisor = service.supervisor  # It starts the runs, and collects their results.
        # APScheduler is the daemon's only clock. All that it does is to wake a thread. So it needs
        # no pool of threads, and being late is no reason for it to leave anything out.
        self.apscheduler = BackgroundScheduler(
            timezone=UTC,
            jobstores={"intervals": IntervalJobStore()},
            executors={"default": DebugExecutor()},
            job_defaults={"misfire_grace_time": None},
        )
        service.apscheduler = self.apscheduler
        self._registered_version: object = None
        self._poll_seconds = 0.0

    def start(self) -> None:
        self.apscheduler.start()
        keep_awake(self.apscheduler, self.service.stopped)
        # The first round comes before the first request, which then finds any crash mended.
        self.service.run_round(self.poll)
        threading.Thread(target=self.loop, name="scheduler", daemon=True).start()

    def loop(self) -> None:
        """Go on whatever fails: results wait in the keeper, and due times in the database."""
        while not self.supervisor.is_drained():
            self.register_poll()
            self.service.wait_until_woken()  # By a trigger, a write through the API, or a result.
            self.service.run_round(self.poll)
        self.service.finish()
        self.apscheduler.shutdown(wait=False)

    def poll(self) -> None:
        """Do the work that is due, and have APScheduler wake the loop for the next."""
        if not self.service.become_scheduler():
            return  # Another of gunicorn's workers schedules. This one only serves the API.
        work = next_work.read(self.service)
        if work.needs_tick:
            try:
                self.tick(work)
            except Outage:
                raise  # The database is away, and the next poll tries again.
            except Exception as bug:
                isolation.fail_alone(self.service, bug, find_due_jobs, fire)
            work = next_work.read(self.service)
        if work.is_due:
            self.service.wake()  # There was more than one tick takes.
        elif work.version != self._registered_version:
            self.register_triggers(work)

    def tick(self, work: NextWork) -> None:
        """Record results, fire the due jobs and claim queued runs, all in one transaction."""
        # This is store.write(), which begins a moment early if many jobs are due together.
        with headstart.transaction(self.store, work) as db:
            self.supervisor.record_results(db)
            db.dispatch_events()  # Act on the results now: a run that has ended holds up no firing.
            if not self.service.is_stopping:
                firing.end_waits(db, firing.find_waits_that_are_over(db))
                fire(db, find_due_jobs(db, work.batch_size))
                db.dispatch_events()
            claims = self.supervisor.claim(db)  # Queued runs become running, while slots are free.
        # The commands start only now, when the claims are on disk. The other way round, a crash
        # between the two steps would start a command twice. This way, the next daemon asks the
        # keeper about each claim, and queues a run again only if the keeper never heard of it.
        self.supervisor.start(claims)

    def register_triggers(self, work: NextWork) -> None:
        """Give APScheduler a trigger for each of the schedules that fire next."""
        schedules = next_work.upcoming_schedules(self.store, work)
        self.apscheduler.remove_all_jobs(jobstore="default")
        for schedule in schedules:
            self.apscheduler.add_job(self.service.wake, ScheduleTrigger(schedule, self.store.clock))
        self._registered_version = work.version

    def register_poll(self) -> None:
        """Wake the loop regularly too, since another process may have written to the database."""
        seconds = self.service.poll_seconds()
        if seconds != self._poll_seconds:
            self._poll_seconds = seconds
            self.apscheduler.add_job(
                self.service.wake,
                IntervalTrigger(seconds),
                id="poll",
                jobstore="intervals",
                replace_existing=True,
            )


def find_due_jobs(db: Session, limit: int) -> list[Job]:
    """This query alone decides that a job is due."""
    return db.find(Job, "WHERE next <= ? ORDER BY next, priority DESC, id LIMIT ?", db.now, limit)


def fire(db: Session, due_jobs: list[Job]) -> None:
    """Make a run for each due time, and move the job's next time on.

    Both happen in one transaction, so whoever looks next finds both done or neither. That is why
    each time fires once.
    """
    runs = []
    for job in due_jobs:
        try:
            schedule = job.spec.schedule
        except Refusal as refusal:  # Its time zone may be gone from this machine.
            firing.give_up(db, job, refusal)
            continue
        times = firing.times_to_run(db, job)  # There are several only after downtime.
        for due in times.to_run:
            runs.append(firing.new_run(db, job, due, times.trigger))
        job.last_due = times.last
        job.set_next(schedule.after(times.last))
        db.save(job)
    firing.admit(db, runs)  # Each is queued, unless its job's earlier run has not ended.

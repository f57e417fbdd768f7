"""What the API, the scheduler and the other packages share. Each `plug` function is given this.

Workflows and placement are part of the engine, which calls them through the store:
- `wait_for_periods` keeps back the runs that need firings of other jobs first. flows/ sets it.
- `planner` says which runs a firing needs, and queues them. flows/ sets it.
- `placement` says which process gets a queued run. cluster/ sets it.
Every other package takes part by receiving the events of store/events.py.
"""

import math
import os
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any

from minutely import log
from minutely.core import firing, job_summaries, queue
from minutely.core.health import Health
from minutely.core.job_inputs import InputRules
from minutely.core.periodic import PeriodicWork
from minutely.core.triggers import IntervalTrigger
from minutely.errors import Explained, Outage
from minutely.store import events
from minutely.store.database import Store
from minutely.store.rows import Job, Process, Run
from minutely.store.session import Session

if TYPE_CHECKING:
    from flask import Blueprint

    from minutely.executors.supervisor import Supervisor
    from minutely.settings import Settings

STALLED_SECONDS = 8


class Service:
    supervisor: "Supervisor"  # executors/ sets this.
    apscheduler: Any  # cron.py sets this.
    list_nodes: Callable[[], Sequence[object]]  # cluster/ sets this, for GET /dump.

    def __init__(self, settings: "Settings", store: Store) -> None:
        self.settings = settings
        self.store = store
        # The process gets its ids when it becomes the scheduler.
        self.process = Process(
            id="",
            name=settings.node,
            instance_id="",
            slots=settings.max_running,
            labels=settings.labels,
            boot=_boot_id(),
        )
        self.blueprints: list[Blueprint] = []
        # This says in a few sentences what holds a run up, or why it ended so. why/ sets it.
        self.explain_run: Callable[[Session, Run], str] = lambda db, run: run.reason or ""
        # This says the same of a job's due time, which may have no run.
        self.explain_due: Callable[[Session, Job, float], str] = lambda db, job, due: ""
        self.input_rules = InputRules(settings.timezone, [])

        # The worker that schedules takes these steps in order, before anything fires.
        # A step that returns False, or raises, is tried again at the next poll.
        self.start_steps: list[Callable[[], bool | None]] = []
        self.stop_steps: list[Callable[[], None]] = []
        self.hold_lock_or_exit: Callable[[], None] = lambda: None  # scheduler_lock.py sets this.
        self.stopped = threading.Event()
        self.quit: Callable[[], None] = lambda: None  # server.py makes this stop the whole daemon.

        self.due = math.inf  # This is the next time at which a job fires or a wait is over.
        self.last_round_at = time.monotonic()  # This is when the scheduler last finished a round.
        self.scheduler_error: str | None = None
        self._logged_error: str | None = None
        # Unlike an Event, this queue is safe to use in a signal handler.
        self._wakes: SimpleQueue[None] = SimpleQueue()

        self.health = Health()
        self.health.add_check(self._scheduler_problem)
        store.wait_for_periods = lambda db, runs: runs
        store.planner = firing.make_ready
        store.placement = lambda db: queue.Slots(db, self.process)
        store.subscribe(events.RUN_ENDED, job_summaries.note_results)
        store.subscribe(events.RUN_ENDED, firing.open_next)

    @property
    def is_stopping(self) -> bool:
        return self.process.is_draining

    def every(self, seconds: float, work: Callable[[], object]) -> PeriodicWork:
        """Have the worker that schedules do this periodic work, on a thread of its own."""
        periodic = PeriodicWork(work)

        def start() -> None:
            periodic.start()
            self.apscheduler.add_job(periodic.wake, IntervalTrigger(seconds), jobstore="intervals")
            self.stop_steps.insert(0, periodic.stop)

        self.start_steps.append(start)
        return periodic

    def become_scheduler(self) -> bool:
        """Take the start steps that are left. False while another worker schedules."""
        self.hold_lock_or_exit()
        while self.start_steps:
            if self.start_steps[0]() is False:
                return False
            del self.start_steps[0]
        return True

    def wake(self) -> None:
        """Have the scheduler look for work now. Any thread may call this."""
        self._wakes.put(None)

    def wait_until_woken(self) -> None:
        self._wakes.get()
        with suppress(Empty):  # One round serves all the wakes that have gathered.
            while True:
                self._wakes.get_nowait()

    def poll_seconds(self) -> float:
        """How often the scheduler looks at the database when nothing wakes it."""
        if self.is_stopping:
            return 0.05
        if self.store.is_shared:  # Another node may give this one a run at any moment.
            return 0.05 if self.supervisor.was_busy_lately else 0.2
        return 0.2 if self.scheduler_error else 1

    def run_round(self, poll: Callable[[], None]) -> None:
        """One round of the scheduler. A failure is logged once, and is unhealthy while it lasts."""
        try:
            poll()
        except Exception as error:
            if self._logged_error != str(error):
                log.exception(error)
            self._logged_error = str(error)
            self.scheduler_error = _safe_to_show(error)
        else:
            self.scheduler_error = self._logged_error = None
            self.last_round_at = time.monotonic()

    def finish(self) -> None:
        """Take the stop steps, the last one first."""
        for step in reversed(self.stop_steps):
            try:
                step()
            except Exception as error:
                log.exception(error)
        self.stopped.set()

    def check_health(self) -> None:
        """Raise an Outage that names the cause, unless the daemon is doing its work."""
        if self.is_stopping:
            raise Outage("the daemon is shutting down")
        if problem := self.health.problem():
            raise Outage(problem)

    def _scheduler_problem(self) -> str | None:
        store = self.store
        problem = (
            store.lost_files() or store.corruption or store.write_error or self.scheduler_error
        )
        if not problem and time.monotonic() - self.last_round_at > STALLED_SECONDS:
            return (
                f"the scheduler has not finished a round for {STALLED_SECONDS} s, "
                "as when the database is locked or does not answer"
            )
        return problem


def _safe_to_show(error: Exception) -> str:
    """/healthz is open to all, and only an Explained error is sure to hold no secret."""
    if isinstance(error, Explained):
        return str(error)
    return f"the scheduler fails with {type(error).__name__}; the daemon's log has the details"


def _boot_id() -> str:
    """An id that all the workers of one gunicorn master share, so that a new worker is no boot."""
    if boot_id := os.environ.get("MINUTELY_BOOT"):  # server.py sets it in the master.
        return boot_id
    if os.environ.get("SERVER_SOFTWARE", "").startswith("gunicorn"):  # This master is the user's.
        import psutil

        master = psutil.Process(os.getppid())
        return f"{master.pid}-{int(master.create_time())}"
    return secrets.token_hex(6)

"""The scheduler: a due time becomes runs, queued runs start, and their results are recorded.

It remembers nothing that matters: each tick reads the database, decides and writes, in one transaction.
So a restart, a clock that jumps and a second machine are all the same case.
"""

import math
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from queue import Empty, SimpleQueue

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from exec import LOW_WATER, Runner
from minutely import firing, log, runs, startup, supervision
from minutely.chores import Chores
from minutely.command import KILL_AFTER_SECONDS, Command
from minutely.errors import Refusal
from minutely.membership import Member
from minutely.rows import Job, Run
from minutely.settings import Settings
from minutely.store import Session, Store

BATCH = 3 * LOW_WATER  # Few enough that a crash cuts off few claims, and that the API gets its turn.
MAX_CATCHUP = 100
MISSED_SECONDS = 60
STALLED_SECONDS = 15
OUTLOOK = """SELECT
    (SELECT MIN(next) FROM jobs WHERE next IS NOT NULL),
    (SELECT MIN(turn) FROM runs WHERE state = 'waiting' AND turn IS NOT NULL),
    EXISTS (SELECT 1 FROM runs WHERE state = 'queued') OR EXISTS (SELECT 1 FROM alerts WHERE turn <= ?)"""


class Scheduler:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings, self.store = settings, store
        self.member = Member(settings, store)
        self.chores = Chores(self.member)
        self.runner = Runner(self.wake, self._supervise)
        self.commands: dict[tuple[int, int], Command] = {}  # From the claim until the result is on disk.
        self.is_seated = self.is_draining = False
        self.stopped = threading.Event()
        # The alarm clock only wakes the loop, so it needs no pool of threads.
        self._alarms = BackgroundScheduler(timezone=UTC, executors={"default": DebugExecutor()})
        self._alarm_at: float | None = None
        self._wakes: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, safe in a signal handler.
        self._deadline = math.inf
        self._followed = self._last_busy = time.monotonic()
        self._problem: str | None = None

    def start(self) -> None:
        self._alarms.start()
        self._try_pass()  # The first request then finds the crontab loaded and a crash's runs mended.
        threading.Thread(target=self._loop, name="scheduler", daemon=True).start()

    def wake(self) -> None:
        self._wakes.put(None)

    def drain(self, grace_seconds: float) -> None:
        """Start nothing new, give the running commands this long, and stop."""
        self.is_draining = self.member.node.is_draining = True
        self._deadline = min(self._deadline, time.monotonic() + grace_seconds)
        self.wake()

    def check_health(self) -> None:
        if self.is_draining:
            raise Refusal("the daemon is shutting down", "unavailable")
        if self._problem or time.monotonic() - self.member.ticked > STALLED_SECONDS:
            raise Refusal("the scheduler is not ticking; the daemon's log says why", "unavailable")

    def tick(self) -> None:
        """Record, fire and claim. Tests call it by hand, with a clock of their own in the store."""
        node, finished = self.member.node, self.runner.finished[:]
        with self.store.write() as db:
            supervision.record(db, node, finished)
            is_busy = finished or self.runner.unstarted.qsize()
            if not is_busy or db.now_monotonic - self._followed > 0.2:
                self._followed = db.now_monotonic
                supervision.follow(db, node, self.commands)
            self.chores.mend(db)
            firing.end_waits(db)
            firing.settle(db, self.settings.notify)  # First, so that a flow that has just ended is no overlap.
            if not self.is_draining:
                self._fire(db)
                firing.settle(db, self.settings.notify)
            claimed = self.member.claim(db, BATCH - self.runner.unstarted.qsize())
            self.chores.deliver(db)
        # Only now, with the claim on disk: after a crash a command may be missing, but never doubled.
        for command in claimed:
            self.commands[command.run, command.attempt] = command
            self.runner.unstarted.put(command)
        for command in finished:
            self.commands.pop((command.run, command.attempt), None)
        del self.runner.finished[: len(finished)]

    def _fire(self, db: Session) -> None:
        """Record the runs that are due and move each job's next time on, as one step: so each fires once."""
        firsts: list[Run] = []
        for job in db.find(Job, "WHERE next <= ? ORDER BY next, priority DESC, id LIMIT ?", db.now, BATCH):
            spec, first, now = job.spec, job.due, db.now - job.jitter_seconds
            dues = spec.schedule.latest(first, now, MAX_CATCHUP if spec.catchup == "all" else 1)
            last = dues[-1]
            was_down = self.member.node.started - job.jitter_seconds > last + 1
            if spec.catchup == "none" and (was_down or now - last > MISSED_SECONDS):
                dues = []
            if first not in dues:
                firing.record_missed(db, job, first, dues[0] if dues else last + 1)
            firsts += [firing.new_flow(db, job, due, "catchup" if dues[1:] else "schedule") for due in dues]
            job.last_due = last
            job.aim_at(spec.schedule.after(last))
        if firsts:
            firing.admit(db, firsts)

    def _loop(self) -> None:
        while not self._is_drained():
            with suppress(Empty):
                self._wakes.get(timeout=self._poll_seconds())
                while not self._wakes.empty():
                    self._wakes.get()
            self._try_pass()
        self.chores.finish()
        self.member.leave()
        log.flush(1)
        self.stopped.set()

    def _try_pass(self) -> None:
        """Whatever fails, the loop goes on: results wait in memory, and due times in the database."""
        try:
            self._pass()
            self.member.ticked, self._problem = time.monotonic(), None
        except Exception as error:
            if self._problem != str(error):
                log.fault(error)
            self._problem = str(error)
            time.sleep(0.2)

    def _pass(self) -> None:
        if not self.is_seated and not self.is_draining and self.member.take_seat():
            for command in startup.join(self.member, self.wake):
                self.commands[command.run, command.attempt] = command
                self.runner.watch(command)
            self.is_seated = True
        due, has_work = self._look_ahead()
        if not self.is_seated:  # Another worker schedules. This one serves the API, and stands by.
            if due < self.store.clock() - 4 * STALLED_SECONDS:
                raise Refusal("the worker that schedules has stalled")
            return
        if has_work or self.commands or due <= self.store.clock() or self.chores.are_due():
            self.tick()
            due, _ = self._look_ahead()
        if due - self.store.clock() > 0.2 and self.chores.tidy():
            self.wake()
        self._set_alarm(due)

    def _look_ahead(self) -> tuple[float, bool]:
        """When the next thing is due, and whether anything is queued. It takes no lock, and writes nothing."""
        with self.store.read() as db:
            *times, has_work = db.query(OUTLOOK, db.now)[0]
        return min((moment for moment in times if moment is not None), default=math.inf), has_work

    def _set_alarm(self, due: float) -> None:
        # Set only at the last moment, so that a change of the clock cannot leave it wrong for long.
        seconds = due - self.store.clock()
        if seconds <= 0 and not self.is_draining:
            self.wake()
        elif 0 < seconds < 2 and due != self._alarm_at:
            self._alarm_at, local = due, datetime.fromtimestamp(time.time() + seconds, UTC)
            self._alarms.add_job(
                self._ring, "date", run_date=local, id="next", replace_existing=True, misfire_grace_time=None
            )
            if seconds > 0.5:
                firing.rehearse(self.store, due)

    def _ring(self) -> None:
        self._alarm_at = None
        self.wake()

    def _poll_seconds(self) -> float:
        """Polling is for what other processes wrote, and for output; due times have the alarm."""
        if self.commands:
            self._last_busy = time.monotonic()
        if self.store.is_shared:
            return 0.05 if time.monotonic() - self._last_busy < 1 and not self.commands else 0.2
        return 0.25 if self.commands else 1

    def _supervise(self, command: Command) -> None:
        self.member.check_lease(command)
        if time.monotonic() >= self._deadline:
            command.stop("cancelled", runs.SHUTDOWN)

    def _is_drained(self) -> bool:
        is_too_late = time.monotonic() > self._deadline + KILL_AFTER_SECONDS + 3  # To store the last results.
        return self.is_draining and (not self.commands or is_too_late)

"""What the API, the scheduler and the features share. A feature's `plug` function is given one of these.

Three seams let a feature take part in a transaction. Each is an attribute of the store:
- `listeners`: functions that get a batch of news, such as the runs that have "ended". docs/tour.md lists the topics.
- `planner`: says which runs a firing needs. By default, just the one.
- `placement`: says which node gets a queued run. By default, this one.
"""

import math
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

from minutely import log
from minutely.core import firing, queue
from minutely.core.drafts import InputRules
from minutely.core.health import Health
from minutely.errors import Outage
from minutely.store import events
from minutely.store.database import Store
from minutely.store.rows import Process

if TYPE_CHECKING:
    from flask import Blueprint

    from minutely.executors.supervisor import Supervisor
    from minutely.settings import Settings

STALLED_SECONDS = 15


class Service:
    supervisor: "Supervisor"

    def __init__(self, settings: "Settings", store: Store) -> None:
        self.settings, self.store = settings, store
        boot = os.environ.get("MINUTELY_BOOT") or secrets.token_hex(6)
        self.process = Process("", settings.node, "", settings.max_running, settings.labels, boot)
        self.blueprints: list[Blueprint] = []
        # For the one worker that schedules: in order, before anything fires. A step that returns False is tried again.
        self.start_steps: list[Callable[[], bool | None]] = []
        self.stop_steps: list[Callable[[], None]] = []
        self.wakes: SimpleQueue[None] = SimpleQueue()  # Unlike an Event, safe in a signal handler.
        self.stopped = threading.Event()
        self.passed = time.monotonic()  # When the scheduler's loop last came round.
        self.problem: str | None = None
        self.due = math.inf  # The next time at which there is something to do.
        self.head_start = math.inf  # When to begin on a burst that is due then.
        self.quit: Callable[[], None] = lambda: None  # Stops the whole daemon.
        self.input_rules = InputRules(settings.timezone, [])
        self.health = Health()
        store.planner = firing.make_ready
        store.placement = lambda db: queue.Slots(db, self.process)
        store.subscribe(events.RUN_ENDED, firing.note_results)
        store.subscribe(events.RUN_ENDED, firing.open_next)

    def every(self, seconds: float, work: Callable[[], object]) -> None:
        """Have the worker that schedules do this again and again, on a thread of its own."""

        def loop() -> None:
            while not self.stopped.wait(seconds):
                try:
                    work()
                except Exception as error:
                    if not isinstance(error, Outage):  # The scheduler reports an outage, once.
                        log.exception(error)

        self.start_steps.append(
            lambda: threading.Thread(target=loop, name=work.__name__, daemon=True).start()
        )

    def become_scheduler(self) -> bool:
        """Take the start steps that are left. False while another worker schedules."""
        while self.start_steps and self.start_steps[0]() is not False:
            del self.start_steps[0]
        return not self.start_steps

    def wake(self) -> None:
        self.wakes.put(None)

    def wait(self) -> None:
        """Until woken. The time limit is for what other processes write, and for a trigger that rang a little early."""
        is_busy = self.process.is_draining or (
            self.store.is_shared and self.supervisor.was_busy_lately
        )
        seconds = 0.05 if is_busy else 0.2 if self.store.is_shared else 1
        if 0 < (left := self.due - self.store.clock()) < 0.05:
            seconds = left
        seconds = max(min(seconds, self.head_start - self.store.clock()), 0)
        with suppress(Empty):
            self.wakes.get(timeout=seconds)
            while True:
                self.wakes.get_nowait()

    def try_and_log(self, work: Callable[[], None]) -> None:
        """One round of the scheduler's loop. A failure is logged once, and shows in /healthz until it is over."""
        try:
            work()
            self.passed, self.problem = time.monotonic(), None
        except Exception as error:
            if self.problem != str(error):
                log.exception(error)
            self.problem = str(error)
            self.stopped.wait(0.2)
            self.wake()

    def finish(self) -> None:
        for step in reversed(self.stop_steps):
            try:
                step()
            except Exception as error:
                log.exception(error)
        self.stopped.set()

    def check_health(self) -> None:
        if self.process.is_draining:
            raise Outage("the daemon is shutting down")
        if problem := self.health.problem():
            raise Outage(problem)
        if self.store.corruption:
            raise Outage(self.store.corruption)
        if (
            self.problem
            or self.store.write_error
            or time.monotonic() - self.passed > STALLED_SECONDS
        ):
            raise Outage("the scheduler is not ticking; the daemon's log says why")

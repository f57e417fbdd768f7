"""What the scheduler has to do next. It is read without the write lock, so an idle daemon rests."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

from minutely.core import headstart, queries
from minutely.core.service import Service
from minutely.core.triggers import SingleTime, Times
from minutely.errors import Refusal
from minutely.store.database import Store
from minutely.store.session import CLOCK_STEP_SECONDS

JOBS_PER_TICK = 256  # The write lock is then free for the API between two ticks.
MAX_TRIGGERS = 16  # Each costs time when it fires, and later ones can be registered later.


class NextWork(NamedTuple):
    due: float  # This is the earliest time at which a job fires or a wait is over.
    is_due: bool
    needs_tick: bool  # There is a due time, a result to store, or a queued run that may start.
    head_start: float  # Work on a burst of jobs begins then; see headstart.py.
    has_head_start: bool
    version: object  # When this changes, the triggers must be registered again.

    @property
    def batch_size(self) -> int:
        return headstart.MOST_JOBS if self.has_head_start else JOBS_PER_TICK


def read(service: Service) -> NextWork:
    service.supervisor.listen()
    with service.store.read() as db:
        state = queries.scheduler_state(db, service.process.id)
        now = db.store.clock()
        head_start = math.inf if service.is_stopping else headstart.begins_at(db, state.due)
    service.due = state.due
    service.supervisor.look_ahead()

    counters = state.meta.counters
    is_due = state.due <= now and not service.is_stopping
    has_head_start = now >= head_start
    # Any write mends the first of these, and finds out whether the second is over.
    needs_write = now < state.meta.time - CLOCK_STEP_SECONDS or bool(service.store.write_error)
    has_runs = service.supervisor.has_work(counters.get("write"), state.has_queue, state.owns_runs)
    needs_tick = is_due or has_head_start or needs_write or has_runs

    clock_offset = round(now - time.monotonic())
    version = (state.due, head_start, counters.get("edit"), clock_offset)
    return NextWork(state.due, is_due, needs_tick, head_start, has_head_start, version)


def upcoming_schedules(store: Store, work: NextWork) -> set[Times]:
    """The schedules of the jobs that fire next, and the single times that none of them has."""
    schedules: set[Times] = set()
    single_times = {work.due, work.head_start} - {math.inf}
    with store.read() as db:
        jobs = queries.next_jobs(db, MAX_TRIGGERS)
    for job in jobs:
        with suppress(Refusal):  # A schedule that cannot be read fails when its time comes.
            schedule = job.spec.schedule
            # An interval, a one-off job and a job with jitter start at a single time instead.
            if schedule.fields and schedule.after(db.now) == job.next:
                schedules.add(schedule)
                single_times.discard(job.next or 0)
    return schedules | {SingleTime(moment) for moment in single_times}

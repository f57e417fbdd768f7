"""What lies ahead for the scheduler, read without the write lock."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

import msgspec

from minutely.core import headstart
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.schedule.rules import Schedule
from minutely.store.database import Store
from minutely.store.rows import Job, Meta
from minutely.store.session import CLOCK_STEP_SECONDS

MAX_TRIGGERS = 16  # Each costs time when it fires, and the later ones can be registered later.
OUTLOOK = """SELECT doc,
    (SELECT MIN(next) FROM jobs WHERE next IS NOT NULL),
    (SELECT MIN(wake_at) FROM runs WHERE state = 'waiting' AND wake_at IS NOT NULL),
    EXISTS (SELECT 1 FROM runs WHERE queue_key IS NOT NULL),
    EXISTS (SELECT 1 FROM runs WHERE owner = ?) FROM meta"""


class Outlook(NamedTuple):
    due: float  # The earliest time at which a job fires or a wait is over.
    is_due: bool
    has_work: bool
    is_burst_near: bool
    version: object  # Changes when the triggers must: with that time, with any node's edit, or with the clock.


def read(service: Service) -> Outlook:
    service.supervisor.listen()
    with service.store.read() as db:
        document, *times, has_queue, owns_runs = db.query(OUTLOOK, service.process.id)[0]
        meta, now = msgspec.json.decode(document, type=Meta), db.store.clock()
        service.due = due = min(
            (moment for moment in times if moment is not None), default=math.inf
        )
        service.head_start = (
            math.inf if service.process.is_draining else headstart.begins_at(db, due)
        )
    is_burst_near = now >= service.head_start
    is_due = due <= now and not service.process.is_draining
    needs_mending = now < meta.time - CLOCK_STEP_SECONDS or bool(service.store.write_error)
    has_news = service.supervisor.has_work(meta.counters.get("write"), has_queue, owns_runs)
    version = (due, meta.counters.get("edit"), round(now - time.monotonic()))
    return Outlook(
        due, is_due, is_due or is_burst_near or needs_mending or has_news, is_burst_near, version
    )


def upcoming(store: Store, ahead: Outlook) -> tuple[set[Schedule], float | None]:
    """The schedules of the jobs that fire next, and the earliest due time if none of them has it."""
    schedules, single_time = set(), ahead.due if store.clock() < ahead.due < math.inf else None
    with store.read() as db:
        jobs = db.find(Job, "WHERE next IS NOT NULL ORDER BY next LIMIT ?", MAX_TRIGGERS)
    for job in jobs:
        with suppress(Refusal):
            if job.spec.schedule.fields and job.spec.schedule.after(db.now) == job.next:
                schedules.add(job.spec.schedule)
                single_time = None if job.next == ahead.due else single_time
    return schedules, single_time

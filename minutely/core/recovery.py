"""Taking over from the daemon before, and mending what a wrong clock left."""

import os
import secrets
import zlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from minutely.core import firing, lifecycle
from minutely.core.jobs import KEEP_SECONDS, next_due
from minutely.core.service import Service
from minutely.errors import Outage, Refusal
from minutely.store import events, folder
from minutely.store.rows import Job, Node, Process, Run
from minutely.store.session import Session

CORRECTION_SECONDS = (
    3 * 3600
)  # As in Debian's cron: after a longer step back, times that have fired fire again.


def keeper_files(service: Service) -> Path:
    """The path that the lock and the keeper's files share, but for their endings."""
    if service.store.is_shared:
        return service.settings.data / f"minutely.{zlib.crc32(service.process.name.encode()):08x}"
    return service.settings.data / "minutely"


def plug(service: Service) -> None:
    """Of the processes that share a data folder, the one that gets the lock schedules."""
    node, store, files = service.process, service.store, keeper_files(service)

    def try_lock() -> bool:
        if (seat := folder.try_lock(Path(f"{files}.lock"))) is None:
            with store.read() as db:
                if db.query(
                    "SELECT 1 FROM jobs WHERE next < ? ORDER BY next LIMIT 1",
                    db.now - firing.MISSED_SECONDS,
                ):
                    raise Outage("the worker that schedules has stalled")
            return False
        node.id, store.opened = secrets.token_hex(6), store.clock()
        if store.is_shared:
            if not os.pread(seat, 64, 0):
                os.pwrite(seat, node.id.encode(), 0)
            node.instance_id = os.pread(seat, 64, 0).decode()
        service.stop_steps += [lambda: os.close(seat), service.supervisor.close]
        return True

    service.start_steps.append(try_lock)
    service.store.subscribe(events.CLOCK_SET_BACK, follow_clock)


def recover(service: Service) -> None:
    """The daemons that held this seat before are surely dead. This one inherits their runs."""
    me = service.process
    with service.store.write() as db:
        before = [
            node
            for node in db.find(Process)
            if node.instance_id == me.instance_id or not db.store.is_shared
        ]
        db.change("DELETE FROM processes WHERE id IN ?", [node.id for node in before])
        for run in db.find(Run, "WHERE owner IN ?", [node.id for node in before]):
            run.owner = me.id
            db.save(run)
        server = db.get(Node, me.name) or Node(me.name)
        if not db.store.is_shared:  # A container has a new host name at each start.
            db.change("DELETE FROM nodes")
        me.started = me.seen = db.now
        db.save(server)
        db.save(me)
        release_orphans(db)
        _wake_jobs(db, me, is_boot=all(node.boot != me.boot for node in before))


def release_orphans(db: Session, away: Sequence[str] = ()) -> None:
    """Deal with the runs of nodes that are gone. Those that are only away keep the commands that still live."""
    gone = "owner IS NOT NULL AND (owner IN ? OR owner NOT IN (SELECT id FROM processes))"
    orphans = db.find(Run, f"WHERE {gone}", list(away))
    db.get_many(Job, (run.job for run in orphans))
    for run in orphans:
        if run.state == "queued":
            lifecycle.requeue(db, run, run.priority)
        elif run.owner not in away or db.job_of(run).spec.failover:
            spec = db.job_of(run).spec
            if run.state == "running" and not (
                spec.failover or spec.http
            ):  # Its command may well go on.
                run.lost_attempt_id, run.lost_stop_cause = run.attempt_id, run.stop_cause
            lifecycle.finish_attempt(
                db, run, "crash", f"the daemon on {run.node} went away while it ran", db.now
            )


def follow_clock(db: Session, steps: list[float]) -> None:
    """The clock was ahead. Nothing must wait until it gets there again."""
    step = steps[0]
    for job in db.find(Job, "WHERE is_once = 0 OR expires IS NOT NULL"):
        job.schedule_changed_at, job.created = (
            min(job.schedule_changed_at, db.now),
            min(job.created, db.now),
        )
        job.succeeded_at = job.succeeded_at and min(job.succeeded_at, db.now)
        job.failed_at = job.failed_at and min(job.failed_at, db.now)
        job.expires = job.expires and min(job.expires, db.now + KEEP_SECONDS)
        if not job.is_once and (job.last_due or 0) > db.now + CORRECTION_SECONDS:
            job.last_due = None
        if job.succeeded_due > db.now + CORRECTION_SECONDS:
            job.succeeded_due = db.now
        job.used_up = {id: min(due, db.now + CORRECTION_SECONDS) for id, due in job.used_up.items()}
        with suppress(Refusal):
            if job.due and (due := next_due(job, db.now)):
                job.set_next(min(due, job.due))
        db.save(job)
    for run in db.find(Run, "WHERE ended IS NULL"):
        run.wake_at = run.wake_at and run.wake_at - step
        run.queue_rank = run.queue_rank and run.queue_rank - step
        run.since = run.since and (run.since - step if step > CORRECTION_SECONDS else run.since)
        if run.cause == "join":
            run.due = min(run.due, db.now)
        db.save(run)
    db.store.opened = min(db.store.opened, db.now)


def _wake_jobs(db: Session, me: Process, is_boot: bool) -> None:
    runs = []
    for job in db.find(Job, "WHERE at_boot = 1 AND deleted IS NULL"):
        if job.has_invalid_schedule:
            with suppress(Refusal):
                job.set_next(next_due(job, db.now))
                job.has_invalid_schedule = False
                db.save(job)
        elif is_boot and not job.spec.paused and not job.is_unloaded:
            runs.append(firing.new_run(db, job, int(db.now), "reboot"))
            runs[-1].preferred_node = me.name
    firing.admit(db, runs)

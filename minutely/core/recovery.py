"""Becoming the scheduler, and taking up what the daemon before left."""

import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from minutely.core import firing, lifecycle, queries
from minutely.core.decisions import MISSED_SECONDS
from minutely.core.edits import next_due
from minutely.core.service import Service
from minutely.errors import Outage, Refusal
from minutely.store import folder
from minutely.store.rows import Job, Node, Process, Run
from minutely.store.session import Session


def keeper_files(service: Service) -> Path:
    """The path that the scheduler lock and the keeper's files share, but for their endings."""
    if service.store.is_shared:
        return folder.node_files(service.settings.data, service.process.name)
    return service.settings.data / "minutely"


def take_scheduler_lock(service: Service, files: Path) -> bool:
    """Of the processes that share a data folder, the one that gets this lock schedules."""
    store = service.store
    lock = folder.try_lock(Path(f"{files}.lock"))
    if lock is None:
        with store.read() as db:
            if queries.is_any_job_due_before(db, db.now - MISSED_SECONDS):
                raise Outage("the worker that schedules has stalled")
        return False
    store.opened = store.clock()
    service.process.id = secrets.token_hex(6)
    if store.is_shared:
        try:
            service.process.instance_id = _instance_id(lock, service.process.id)
        except OSError as error:
            os.close(lock)  # Otherwise the next try would take this worker for another one.
            raise Outage(f"cannot write to the data folder: {error.strerror}") from None
    service.stop_steps += [partial(os.close, lock), service.supervisor.close]
    return True


def _instance_id(lock: int, new_id: str) -> str:
    """The lock file holds an id that tells this data folder's daemons from those of others."""
    if not os.pread(lock, 64, 0):
        os.pwrite(lock, new_id.encode(), 0)
    return os.pread(lock, 64, 0).decode()


def recover(service: Service) -> None:
    """The daemons that held the scheduler lock before are surely dead. Inherit their runs."""
    me = service.process
    with service.store.write() as db:
        earlier = db.find(Process)
        if db.store.is_shared:
            earlier = [process for process in earlier if process.instance_id == me.instance_id]
        earlier_ids = [process.id for process in earlier]
        queries.delete_processes(db, earlier_ids)
        for run in queries.runs_owned_by(db, earlier_ids):
            run.owner = me.id
            db.save(run)
        _register(db, me)
        release_abandoned_runs(db)
        _start_jobs(db, me, is_boot=all(process.boot != me.boot for process in earlier))


def release_abandoned_runs(db: Session, away: Sequence[str] = ()) -> None:
    """Deal with the runs of processes that are gone.

    A process that is only `away`, as for an upgrade, keeps those of its commands that have no
    `failover`.
    """
    abandoned = queries.abandoned_runs(db, list(away))
    db.get_many(Job, (run.job for run in abandoned))
    for run in abandoned:
        if run.state == "queued":
            lifecycle.requeue(db, run, run.priority)
        elif run.owner not in away or db.job_of(run).spec.failover:
            _give_up_as_lost(db, run)


def _give_up_as_lost(db: Session, run: Run) -> None:
    spec = db.job_of(run).spec
    may_go_on = run.state == "running" and not spec.failover and not spec.http
    if may_go_on:  # If its node comes back with the command, reclaim.py knows it by these.
        run.lost_attempt_id = run.attempt_id
        run.lost_stop_cause = run.stop_cause
    reason = f"the daemon on {run.node} went away while it ran"
    lifecycle.finish_attempt(db, run, "crash", reason, db.now)


def _register(db: Session, me: Process) -> None:
    node = db.get(Node, me.name) or Node(me.name)
    if not db.store.is_shared:  # A container has a new host name at each start.
        queries.delete_all_nodes(db)
    me.started = me.seen = db.now
    db.save(node)
    db.save(me)


def _start_jobs(db: Session, me: Process, is_boot: bool) -> None:
    """Fire the @reboot jobs, and try again to read the schedules that could not be read."""
    runs = []
    for job in queries.jobs_for_boot(db):
        if job.has_invalid_schedule:
            with suppress(Refusal):
                job.set_next(next_due(job, db.now))
                job.has_invalid_schedule = False
                db.save(job)
        elif is_boot and not job.spec.paused and not job.is_unloaded:
            run = firing.new_run(db, job, int(db.now), "reboot")
            run.preferred_node = me.name
            runs.append(run)
    firing.admit(db, runs)

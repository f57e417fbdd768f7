"""Taking up the runs that an earlier daemon, or a node that is gone, has left."""

from collections.abc import Sequence
from contextlib import suppress

from minutely.core import firing, lifecycle, queries
from minutely.core.edits import next_due
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.store.rows import Job, Node, Process, Run
from minutely.store.session import Session


def recover(service: Service) -> None:
    """The daemons that held the scheduler lock before are surely dead. Inherit their runs."""
    me = service.process
    with service.store.write() as db:
        earlier = db.find(Process)
        is_boot = not any(_has_same_master(process, me) for process in earlier)
        if db.store.is_shared:
            earlier = [process for process in earlier if process.instance_id == me.instance_id]
        earlier_ids = [process.id for process in earlier]
        queries.delete_processes(db, earlier_ids)
        for run in queries.runs_owned_by(db, earlier_ids):
            run.owner = me.id
            db.save(run)
        _register(db, me)
        release_abandoned_runs(db)
        _start_jobs(db, me, is_boot)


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


def stop_waiting_for_earlier_daemons(service: Service) -> None:
    """This node has a new data folder, so no daemon will inherit from one of it that is away.

    Such a daemon counts as silent from now on. Before its runs are lost, this one has a few seconds
    to take over those that a keeper still has.
    """
    with service.store.write() as db:
        for process in db.find(Process):
            if process.name == service.process.name and process.is_away:
                process.is_away = False
                process.seen = db.now
                db.save(process)


def _has_same_master(process: Process, me: Process) -> bool:
    return process.name == me.name and process.boot == me.boot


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

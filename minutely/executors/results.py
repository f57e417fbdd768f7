"""Writing to the database what the executors report: output, and the results of attempts."""

from collections.abc import Collection
from functools import partial
from typing import cast

from minutely import log
from minutely.core import decisions, history, lifecycle, reclaim, variables
from minutely.errors import Refusal
from minutely.executors import queries
from minutely.executors.base import AttemptId
from minutely.executors.start_requests import label_of
from minutely.keeper.messages import Status
from minutely.output import storing
from minutely.store.rows import Cause, Job, Process, Run
from minutely.store.session import Session


def store(db: Session, me: Process, statuses: list[Status]) -> None:
    current = _with_their_runs(db, me, statuses)
    with_output = [(run, status) for run, status in current if status.size]
    if with_output:
        history.spare_the_disk(db)  # This comes first, so that only older output makes room.
        storing.store(db, with_output)
    storing.save_backlogs(db, current, me.instance_id)
    followed = queries.followed_jobs(db, [db.job_of(run) for run, status in current if status.sets])
    for run, status in current:
        if status.started:
            run.started = _database_time(db, status.started)
        if status.ended:
            _conclude(db, run, status, is_followed=run.job in followed)


def take_over(db: Session, me: Process, attempt_ids: Collection[AttemptId]) -> None:
    """Our executors have these attempts, so their runs are ours, whichever daemon claimed them.

    In a cluster, a daemon whose lock file is new does not know which daemon came before it. So it
    has inherited none of that daemon's runs.
    """
    if not db.store.is_shared:
        return
    texts = {str(attempt_id) for attempt_id in attempt_ids}
    runs = db.get_many(Run, (attempt_id.run for attempt_id in attempt_ids))
    for run in runs.values():
        if run.attempt_id in texts and _is_attempting(run) and run.owner != me.id:
            run.owner = me.id
            db.save(run)
    reclaim_lost(db, me, attempt_ids)


def reclaim_lost(db: Session, me: Process, attempt_ids: Collection[AttemptId]) -> None:
    """In a cluster, take back those of these attempts that other nodes have given up as lost."""
    if not db.store.is_shared:
        return
    texts = {str(attempt_id) for attempt_id in attempt_ids}
    runs = db.get_many(Run, (attempt_id.run for attempt_id in attempt_ids))
    lost = [run for run in runs.values() if run.lost_attempt_id in texts]
    if lost:
        reclaim.reclaim(me, db, lost)
    db.dispatch_events()


def put_back(db: Session, run: Run) -> None:
    """The run was claimed, but its attempt never started. So that attempt does not count."""
    claimed_at = run.started
    run.started = None
    run.node = None
    if not run.attempts:
        run.first_started = None
    if run.stop_cause:
        lifecycle.transition(db, run, "end", run.stop_cause, run.reason)
    elif db.job_of(run).deleted:
        lifecycle.transition(db, run, "end", "deleted", "its job was deleted")
    else:
        lifecycle.enqueue(db, run, claimed_at)


def log_ended_attempts(db: Session, attempts: list[Run]) -> None:
    for run in attempts:
        fields = label_of(run)
        if run.http_status:
            fields["http_status"] = run.http_status
        else:
            fields["exit_code"] = run.exit_code
        fields["seconds"] = round((run.ended or 0) - (run.started or 0), 3)
        if run.reason:
            fields["reason"] = run.reason
        db.after_commit.append(partial(log.write, run.state, fields))


def _with_their_runs(db: Session, me: Process, statuses: list[Status]) -> list[tuple[Run, Status]]:
    """Pair each status with its run, and drop the statuses that come too late.

    A status counts only while its attempt is the one that the run has under way on this node. So a
    node that was taken for dead cannot write to a run that has gone on without it.
    """
    attempt_ids = [AttemptId.parse(status.attempt_id) for status in statuses]
    runs = db.get_many(Run, (attempt_id.run for attempt_id in attempt_ids))
    db.get_many(Job, (run.job for run in runs.values()))
    take_over(db, me, attempt_ids)
    under_way = {
        run.attempt_id: run for run in runs.values() if run.owner == me.id and _is_attempting(run)
    }
    return [
        (under_way[status.attempt_id], status)
        for status in statuses
        if status.attempt_id in under_way
    ]


def _is_attempting(run: Run) -> bool:
    """A lost run that has not ended is an orphan, whose command may still be running."""
    return run.state in ("running", "lost") and run.ended is None


def _conclude(db: Session, run: Run, result: Status, is_followed: bool) -> None:
    cause = cast("Cause | None", result.cause)
    reason = result.reason
    # The result of an orphan has no start time either, since its new keeper did not start it.
    if not result.started and cause != "crash":
        put_back(db, run)
        return
    run.exit_code = result.exit_code
    run.http_status = result.http_status
    run.cpu_seconds = result.cpu_seconds
    run.peak_memory = result.peak_memory
    if cause and decisions.counts_as_success(db.job_of(run).spec, run, cause):
        cause = None
        reason = None
    run.sets = {}
    # Only a follower could use a variable. Any other job's output is just text.
    if result.sets and is_followed:
        try:
            run.sets = variables.store(db, run, result.sets)
        except Refusal as refusal:
            if cause is None:
                cause = "variable"
                reason = str(refusal)
    ended = _database_time(db, result.ended)
    lifecycle.finish_attempt(db, run, cause, reason, ended, result.retry_after)


def _database_time(db: Session, monotonic_time: float) -> float:
    return round(db.now + monotonic_time - db.now_monotonic, 6)

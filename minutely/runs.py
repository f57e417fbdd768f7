"""The life of one run: waiting, queued, running, ended, and perhaps another attempt."""

from copy import copy

import msgspec

from minutely.rows import Attempt, Hold, Run, State
from minutely.store import Session

SECONDS_PER_PRIORITY = 60  # A minute in the queue is worth one point, so nothing starves.
MAX_RETRY_DELAY_SECONDS = 3600
MAX_FAILOVERS = 10  # A command that kills its machine must not be passed around for ever.
SHUTDOWN = "cut off by the daemon's shutdown"
NEWS_OF_STATE = {"failed": "failure", "timed_out": "timeout", "lost": "lost"}


def wait(db: Session, run: Run, hold: Hold, reason: str, until: float | None = None) -> None:
    run.state, run.hold, run.reason, run.turn = "waiting", hold.value, reason, until
    run.owner = run.lane = None
    db.save(run)


def enqueue(db: Session, run: Run, since: float | None = None) -> None:
    if run.is_paused:
        return wait(db, run, Hold.PAUSE, "its flow is paused")
    spec = db.job_of(run).spec
    run.state, run.hold, run.owner, run.group_name = "queued", 0, None, spec.group
    run.turn = (since or db.now) - run.priority * SECONDS_PER_PRIORITY
    run.lane = msgspec.json.encode((spec.group, spec.nodes, run.pin)).decode()
    group, nodes = spec.group and f" in group {spec.group}", spec.nodes and f" on {' or '.join(spec.nodes)}"
    run.reason = f"waits for a free slot{group or ''}{nodes or ''}"
    db.save(run)


def requeue(db: Session, run: Run, priority: int) -> None:
    """Queue a queued run anew. The time that it has waited still counts."""
    since = run.turn and run.turn + run.priority * SECONDS_PER_PRIORITY
    run.priority = priority
    enqueue(db, run, since)


def finish_attempt(db: Session, run: Run, state: State, reason: str | None, ended: float) -> None:
    """The run's command is over: try again if the job asks for that, or else end the run."""
    job = db.job_of(run)
    run.state, run.reason, run.ended = state, reason, ended
    may_repeat = not job.deleted and not run.stop
    if may_repeat and state in ("failed", "timed_out") and run.retried < job.spec.retries:
        cap = max(job.spec.retry_delay, MAX_RETRY_DELAY_SECONDS)
        delay = min(job.spec.retry_delay * 2**run.retried, cap)
        run.retried += 1
        renew(run)
        return wait(db, run, Hold.DELAY, f"waits {delay:g} s to try again", until=ended + delay)
    if news := "shutdown" if reason == SHUTDOWN else NEWS_OF_STATE.get(state):
        db.news.append((news, copy(run)))
    wants_failover = may_repeat and job.spec.failover and news in ("lost", "shutdown")
    if wants_failover and sum(attempt.state == "lost" for attempt in run.attempts) < MAX_FAILOVERS:
        renew(run)
        return enqueue(db, run)
    end(db, run, state, reason, ended)


def end(db: Session, run: Run, state: State, reason: str | None, ended: float | None = None) -> None:
    run.state, run.reason, run.ended, run.hold = state, reason, ended or round(db.now, 6), 0
    run.turn = run.lane = run.owner = run.stop = run.mark = run.pid = None
    db.save(run)
    db.ended.append(run)


def cancel(db: Session, run: Run, reason: str) -> None:
    if run.state in ("waiting", "queued"):
        end(db, run, "cancelled", reason)
    elif run.ended is None:  # Only its own node can end a command.
        run.stop = reason
        db.save(run)


def renew(run: Run) -> None:
    """Make an ended run ready for another attempt."""
    if run.started and run.ended:
        past = Attempt(run.state, run.exit_code, run.reason, run.node, run.started, run.ended)
        run.attempts = (*run.attempts, past)
        run.attempt += 1
    run.started = run.ended = run.exit_code = run.node = run.pid = None
    run.sets, run.is_blocked = {}, False

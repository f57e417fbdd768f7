"""The life of a run: one table of what may happen to it, and one function that makes it happen."""

from typing import Literal
from zlib import crc32

from msgspec.structs import replace

from minutely.core import decisions
from minutely.core.decisions import AfterAttempt
from minutely.errors import Bug
from minutely.store import events
from minutely.store.rows import Attempt, Cause, Run, State, WaitReason
from minutely.store.session import Session
from minutely.store.spec import SECONDS_PER_PRIORITY

# The API shows a run's state. Inside there are more phases before its end, and only one after.
Phase = Literal["waiting", "queued", "assigned", "running", "stopping", "orphaned", "ended"]
Action = Literal["wait", "queue", "assign", "start", "cancel", "orphan", "end", "reclaim"]

TRANSITIONS: dict[Phase, dict[Action, Phase]] = {
    "waiting": {"wait": "waiting", "queue": "queued", "cancel": "ended", "end": "ended"},
    "queued": {
        "wait": "waiting",
        "queue": "queued",
        "cancel": "ended",
        "assign": "assigned",
        "end": "ended",
    },
    # It has a slot on a process, which has not started it yet.
    "assigned": {
        "wait": "waiting",
        "queue": "queued",
        "cancel": "ended",
        "start": "running",
        "end": "ended",
    },
    "running": {
        "wait": "waiting",
        "queue": "queued",
        "cancel": "stopping",
        "orphan": "orphaned",
        "end": "ended",
    },
    # It was cancelled, and its processes are being ended.
    "stopping": {"cancel": "stopping", "orphan": "orphaned", "end": "ended"},
    # Its keeper died, so its result cannot be known. It holds its slot while its processes live.
    # It has the state `lost` already, but it has not ended.
    "orphaned": {
        "wait": "waiting",
        "queue": "queued",
        "cancel": "orphaned",
        "orphan": "orphaned",
        "end": "ended",
    },
    "ended": {"wait": "waiting", "reclaim": "running"},
}
STATE_OF_PHASE: dict[Phase, State] = {
    "waiting": "waiting",
    "queued": "queued",
    "assigned": "queued",
    "running": "running",
    "stopping": "running",
    "orphaned": "lost",
}
# The state of an ended run follows from its cause.
ENDINGS: dict[State, tuple[Cause | None, ...]] = {
    "succeeded": (None,),
    "failed": ("exit", "http", "unstartable", "variable", "condition_error", "internal"),
    "timed_out": ("timeout",),
    "lost": ("crash", "lease"),
    "cancelled": ("request", "replaced", "deleted", "shutdown"),
    "skipped": ("overlap", "missed", "gate", "join", "blocked", "paused", "condition", "unneeded"),
}
STATE_OF_CAUSE = {cause: state for state, causes in ENDINGS.items() for cause in causes}
WAIT_REASON_OF_CAUSE: dict[Cause | None, WaitReason] = {
    "parents": WaitReason.STEPS,
    "busy": WaitReason.STEPS,
    "retry": WaitReason.RETRY,
    "pause": WaitReason.PAUSE,
    "gate": WaitReason.GATE,
    "turn": WaitReason.TURN,
    "join": WaitReason.JOIN,
}
EVENT_OF_PHASE = {
    "running": events.RUN_STARTED,
    "stopping": events.RUN_STOPPING,
    "ended": events.RUN_ENDED,
}


def phase_of(run: Run) -> Phase:
    if run.ended is not None:
        return "ended"
    if run.state == "queued":
        return "assigned" if run.owner else "queued"
    if run.state == "running":
        return "stopping" if run.stop_cause else "running"
    return "orphaned" if run.state == "lost" else "waiting"


def transition(
    db: Session,
    run: Run,
    action: Action,
    cause: Cause | None = None,
    reason: str | None = None,
    at: float | None = None,
) -> None:
    """Move a run to its next phase, save it, and emit the event of that phase.

    `at` is a time for the new phase: when its wait is over, its rank in the queue, or its end.
    """
    phase = TRANSITIONS[phase_of(run)].get(action)
    if not phase:
        raise Bug(f"cannot {action} run {run.id}, which is {run.state}")
    run.state = STATE_OF_PHASE.get(phase) or STATE_OF_CAUSE[cause]
    run.cause = cause
    run.reason = reason
    _set_phase_fields(run, phase, at, db.now)
    if phase in ("waiting", "queued", "ended"):  # It gives up its slot.
        run.owner = run.attempt_id = run.stop_cause = None
    elif action == "cancel":
        run.stop_cause = cause
        run.cause = "stopping"
    db.save(run)
    if phase in EVENT_OF_PHASE:
        db.emit(EVENT_OF_PHASE[phase], run)


def _set_phase_fields(run: Run, phase: Phase, at: float | None, now: float) -> None:
    """Each of these fields has a value in one phase only, which keeps its index small."""
    run.wait_reason = 0
    run.wake_at = run.queue_rank = run.queue_key = run.ended = None
    if phase == "waiting":
        run.wait_reason = WAIT_REASON_OF_CAUSE[run.cause].value
        run.wake_at = at
    elif phase in ("queued", "assigned"):
        run.queue_rank = at
    elif phase == "ended":
        run.ended = at or now


def enqueue(db: Session, run: Run, since: float | None = None) -> None:
    """Put a run in the queue, as if it had been there `since` that time."""
    if run.is_paused:
        transition(db, run, "wait", "pause", "its flow is paused")
        return
    rank = (since or db.now) - run.priority * SECONDS_PER_PRIORITY
    transition(db, run, "queue", "slot", at=rank)
    spec = db.job_of(run).spec
    run.group_name = spec.group
    run.is_call = int(spec.http is not None)
    # An index cannot hold a long list of nodes, so a checksum stands for the list.
    nodes = crc32(repr(spec.nodes).encode()) if spec.nodes else ""
    run.queue_key = f"{spec.group!r}/{run.preferred_node!r}/{nodes}/{run.is_call}"


def requeue(db: Session, run: Run, priority: int) -> None:
    """Give an unstarted run this priority, and its job's present needs. Its wait still counts."""
    if run.queue_rank is None:
        run.priority = priority
        db.save(run)
    else:
        queued_since = run.queue_rank + run.priority * SECONDS_PER_PRIORITY
        run.priority = priority
        enqueue(db, run, queued_since)


def start(db: Session, run: Run, node: str) -> None:
    transition(db, run, "start")
    run.node = node
    run.started = db.now
    run.first_started = run.first_started or db.now


def finish_attempt(
    db: Session,
    run: Run,
    cause: Cause | None,
    reason: str | None,
    ended: float,
    retry_after: float = 0,
) -> None:
    """The run's command or call is over. Try again if the job asks for that, or end the run.

    `retry_after` is how many seconds a server has asked to be left alone.
    """
    job = db.job_of(run)
    result = replace(run, state=STATE_OF_CAUSE[cause], cause=cause, reason=reason, ended=ended)
    db.emit(events.ATTEMPT_ENDED, result)
    decision = decisions.after_attempt(job, run, cause)
    if decision is AfterAttempt.END:
        transition(db, run, "end", cause, reason, ended)
        return
    renew(run, result)
    if decision is AfterAttempt.FAIL_OVER:
        enqueue(db, run)
    else:
        delay = decisions.retry_delay(job.spec, run.retried, retry_after)
        run.retried += 1
        transition(db, run, "wait", "retry", f"waits {delay:g} s to try again", ended + delay)


def renew(run: Run, result: Run) -> None:
    """File the result of the last attempt, and clear the run for another."""
    if result.started and result.ended:
        attempt = Attempt(
            state=result.state,
            exit_code=result.exit_code,
            reason=result.reason,
            node=result.node,
            started=result.started,
            ended=result.ended,
            http_status=result.http_status,
            cpu_seconds=result.cpu_seconds,
            peak_memory=result.peak_memory,
        )
        run.attempts = (*run.attempts, attempt)
        run.attempt += 1
    run.started = run.exit_code = run.http_status = run.node = run.lost_attempt_id = None
    run.cpu_seconds = run.peak_memory = run.start_by = None
    run.was_moved = False
    run.sets = {}
    run.output_size = run.output_rows = 0

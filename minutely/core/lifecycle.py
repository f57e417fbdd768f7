"""The life of a run: one table of what may happen to it, and one function that makes it happen."""

from typing import Literal
from zlib import crc32

from msgspec.structs import replace

from minutely.errors import Bug
from minutely.store import events
from minutely.store.rows import Attempt, Cause, Run, State, WaitReason
from minutely.store.session import Session

Phase = Literal["waiting", "queued", "assigned", "running", "stopping", "orphaned", "ended"]
Event = Literal["wait", "queue", "assign", "start", "cancel", "orphan", "end", "reclaim"]

TRANSITIONS: dict[Phase, dict[Event, Phase]] = {
    "waiting": {"wait": "waiting", "queue": "queued", "cancel": "ended", "end": "ended"},
    "queued": {"wait": "waiting", "queue": "queued", "cancel": "ended", "assign": "assigned"},
    "assigned": {"wait": "waiting", "queue": "queued", "cancel": "ended", "start": "running"},
    "running": {
        "wait": "waiting",
        "queue": "queued",
        "cancel": "stopping",
        "orphan": "orphaned",
        "end": "ended",
    },
    "stopping": {"cancel": "stopping", "orphan": "orphaned", "end": "ended"},
    # Its keeper died, so its result cannot be known; but it holds its slot while its processes live.
    "orphaned": {
        "wait": "waiting",
        "queue": "queued",
        "cancel": "orphaned",
        "orphan": "orphaned",
        "end": "ended",
    },
    "ended": {"wait": "waiting", "reclaim": "running"},
}
# The API shows fewer phases than there are, and more kinds of end.
STATE_OF_PHASE: dict[Phase, State] = {
    "waiting": "waiting",
    "queued": "queued",
    "assigned": "queued",
    "running": "running",
    "stopping": "running",
    "orphaned": "lost",
}
ENDINGS: dict[State, tuple[Cause | None, ...]] = {
    "succeeded": (None,),
    "failed": ("exit", "http", "unstartable", "variable", "condition_error"),
    "timed_out": ("timeout",),
    "lost": ("crash", "lease"),
    "cancelled": ("request", "replaced", "deleted", "shutdown"),
    "skipped": ("overlap", "missed", "gate", "blocked", "paused", "condition", "unneeded"),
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

SECONDS_PER_PRIORITY = 60  # A minute in the queue is worth one point, so nothing starves.
MAX_RETRY_DELAY_SECONDS = 3600
MAX_FAILOVERS = 10  # A command that kills its machine must not be passed around for ever.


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
    event: Event,
    cause: Cause | None = None,
    reason: str | None = None,
    at: float | None = None,
) -> None:
    """`at` is when a wait is over, a place in the queue, or when it ended. The new phase is announced."""
    phase = TRANSITIONS[phase_of(run)].get(event)
    if not phase:
        raise Bug(f"cannot {event} run {run.id}, which is {run.state}")
    run.state = STATE_OF_PHASE.get(phase) or STATE_OF_CAUSE[cause]
    run.cause, run.reason = cause, reason
    run.wait_reason = WAIT_REASON_OF_CAUSE[cause].value if phase == "waiting" else 0
    run.wake_at = at if phase == "waiting" else None
    run.queue_rank = at if run.state == "queued" else None
    run.ended = (at or db.now) if phase == "ended" else None
    run.queue_key = None
    if phase in ("waiting", "queued", "ended"):
        run.owner = run.attempt_id = run.stop_cause = None
    elif event == "cancel":
        run.cause, run.stop_cause = "stopping", cause
    db.save(run)
    if phase in EVENT_OF_PHASE:
        db.emit(EVENT_OF_PHASE[phase], run)


def enqueue(db: Session, run: Run, since: float | None = None) -> None:
    if run.is_paused:
        return transition(db, run, "wait", "pause", "its flow is paused")
    spec = db.job_of(run).spec
    transition(db, run, "queue", "slot", at=(since or db.now) - run.priority * SECONDS_PER_PRIORITY)
    run.group_name = spec.group
    # A checksum, since an index cannot hold a long list of nodes.
    run.queue_key = f"{spec.group!r}/{run.preferred_node!r}/{crc32(repr(spec.nodes).encode()) if spec.nodes else ''}"


def requeue(db: Session, run: Run, priority: int) -> None:
    """Give a run that has not started this priority, and its job's needs as they are now. Its wait still counts."""
    since = run.queue_rank and run.queue_rank + run.priority * SECONDS_PER_PRIORITY
    run.priority = priority
    enqueue(db, run, since) if run.state == "queued" else db.save(run)


def finish_attempt(
    db: Session, run: Run, cause: Cause | None, reason: str | None, ended: float
) -> None:
    """Its command is over: try again if the job asks for that, or else end the run."""
    job = db.job_of(run)
    result = replace(run, state=STATE_OF_CAUSE[cause], cause=cause, reason=reason, ended=ended)
    db.emit(events.ATTEMPT_ENDED, result)
    may_repeat = cause is not None and not job.deleted and not run.stop_cause
    is_cut_off = cause in ("crash", "lease", "shutdown")
    if (
        may_repeat
        and is_cut_off
        and job.spec.failover
        and sum(a.state == "lost" for a in run.attempts) < MAX_FAILOVERS
    ):
        renew(run, result)
        enqueue(db, run)
    elif may_repeat and result.state != "lost" and run.retried < job.spec.retries:
        longest = max(job.spec.retry_delay, MAX_RETRY_DELAY_SECONDS)
        delay = min(job.spec.retry_delay * 2**run.retried, longest)
        run.retried += 1
        renew(run, result)
        transition(db, run, "wait", "retry", f"waits {delay:g} s to try again", ended + delay)
    else:
        transition(db, run, "end", cause, reason, ended)


def renew(run: Run, result: Run) -> None:
    """File the result of the last attempt, and clear the run for another."""
    if result.started and result.ended:
        past = (
            result.state,
            result.exit_code,
            result.reason,
            result.node,
            result.started,
            result.ended,
        )
        run.attempts = (*run.attempts, Attempt(*past, result.http_status))
        run.attempt += 1
    run.started = run.exit_code = run.http_status = run.node = run.lost_attempt_id = None
    run.sets, run.output_size, run.output_rows = {}, 0, 0

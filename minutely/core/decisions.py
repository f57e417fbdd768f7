"""The scheduler's decisions. Each is a pure function: it reads no database, and changes nothing."""

from enum import Enum, auto
from typing import NamedTuple

from minutely.store.rows import Cause, Job, Run, Trigger
from minutely.store.spec import Spec

MAX_WAITING = 10_000
MAX_CATCHUP = 100
MISSED_SECONDS = 60
MAX_RETRY_DELAY_SECONDS = 3600
MAX_FAILOVERS = 10  # A command that kills its machine must not be passed around for ever.


class Overlap(Enum):
    START = auto()
    WAIT = auto()
    REPLACE = auto()  # Cancel the earlier runs, and wait until they are gone.
    SKIP = auto()
    BACKLOG_FULL = auto()


def overlap(
    job: Job, run: Run, active: Run | None, is_behind_replay: bool, backlog: int
) -> Overlap:
    """What to do with a new run.

    `active` is the job's earlier run, if that has not ended. `backlog` counts the runs that are
    already waiting for it.
    """
    policy = job.spec.overlap
    if active is None or (policy == "allow" and not run.is_replay):
        return Overlap.START
    if is_behind_replay or _must_go_in_order(job, run, active):
        policy = "wait"
    if not _is_irreplaceable(job, run):
        if policy == "skip":
            return Overlap.SKIP
        if backlog >= MAX_WAITING:
            return Overlap.BACKLOG_FULL
    return Overlap.REPLACE if policy == "replace" else Overlap.WAIT


def _must_go_in_order(job: Job, run: Run, active: Run) -> bool:
    """A replay skips nothing. Nor does a job that wants every firing, while none can start."""
    wants_every_firing = job.spec.catchup == "all" and run.trigger == "schedule"
    return run.is_replay or (wants_every_firing and active.state == "queued")


def _is_irreplaceable(job: Job, run: Run) -> bool:
    """No later firing could stand in for an event with variables, a join or a one-off job."""
    is_one_off = run.trigger == "schedule" and bool(job.is_once)
    return bool(run.inherited) or run.trigger == "after" or is_one_off


class CatchUp(NamedTuple):
    to_run: list[int]
    last: int  # This is the latest time that has come, whether it is run or not.

    @property
    def trigger(self) -> Trigger:
        return "catchup" if len(self.to_run) > 1 else "schedule"


def catch_up(spec: Spec, first: int, now: float, watched_since: float) -> CatchUp:
    """Which of a job's times to run, from its `first` due time until now. Nearly always it is one.

    `watched_since` is when a scheduler began to watch this schedule.
    """
    times = spec.schedule.latest(first, now, MAX_CATCHUP if spec.catchup == "all" else 1)
    last = times[-1]
    is_missed = watched_since > last + 1 or now - last > MISSED_SECONDS
    if spec.catchup == "none" and is_missed:
        return CatchUp([], last)
    if spec.max_delay:
        times = [due for due in times if now - due < spec.max_delay]
    return CatchUp(times, last)


class AfterAttempt(Enum):
    END = auto()
    RETRY = auto()
    FAIL_OVER = auto()


def after_attempt(job: Job, run: Run, cause: Cause | None) -> AfterAttempt:
    """What to do with a run whose attempt has ended for this cause. No cause is a success."""
    if cause is None or job.deleted or run.stop_cause:
        return AfterAttempt.END
    if job.spec.failover and cause in ("crash", "lease", "shutdown"):
        times_lost = [attempt.state for attempt in run.attempts].count("lost")
        if times_lost < MAX_FAILOVERS:
            return AfterAttempt.FAIL_OVER
    return AfterAttempt.RETRY if _may_retry(job.spec, run, cause) else AfterAttempt.END


def _may_retry(spec: Spec, run: Run, cause: Cause) -> bool:
    if cause in ("crash", "lease"):
        return False  # A lost command may have done its work, so only `failover` starts it again.
    if _status_of(run, cause) in spec.no_retry:
        return False
    return run.retried < spec.retries


def counts_as_success(spec: Spec, run: Run, cause: Cause | None) -> bool:
    """Whether an attempt that ended for this cause has succeeded, by its job's `success`."""
    return cause is None or _status_of(run, cause) in spec.success


def _status_of(run: Run, cause: Cause) -> int | None:
    """The status that the attempt ended with by itself. One that timed out, say, has none."""
    if cause == "exit":
        return run.exit_code
    return run.http_status if cause == "http" else None


def retry_delay(spec: Spec, retried: int, retry_after: float = 0) -> float:
    """The delay doubles with each retry, up to an hour or the job's own longer delay.

    A server's Retry-After can lengthen it, to an hour at most.
    """
    longest = max(spec.retry_delay, MAX_RETRY_DELAY_SECONDS)
    own_delay = min(spec.retry_delay * 2**retried, longest)
    return float(max(own_delay, min(retry_after, MAX_RETRY_DELAY_SECONDS)))

"""What is worth an alert, and when a delivery is tried again. Nothing here reads or writes."""

from collections.abc import Iterable
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from minutely.monitor.rows import Alert, AlertState
from minutely.store.events import JobEdit
from minutely.store.rows import Job, Run

QUIET_SECONDS = 3600
FLAPPING_ALERTS = 6  # After this many alerts in an hour, a recovery is not to be believed.
SUCCESSES_TO_KNOW_DURATION = 3
SLOW_MARGIN_SECONDS = 10

MAX_DELAY_SECONDS = 300
GIVE_UP_SECONDS = 86400
PING_GIVE_UP_SECONDS = 300  # A later ping would say that the job ran then.
MAX_REJECTIONS = 5
TRIES_BEFORE_NEWEST = 5
TRY_LATER_STATUSES = (408, 429)

EVENT_OF_CAUSE = {
    "timeout": "timeout",
    "overlap": "skipped",
    "gate": "skipped",
    "join": "skipped",
    "missed": "missed",
}


class Decision(NamedTuple):
    should_alert: bool
    state: AlertState  # This is the state to store, whether or not there is an alert.


class Result(Enum):
    """How one try of a delivery went."""

    DELIVERED = auto()
    FAILED = auto()  # The receiver is down, or says that it has a problem of its own.
    REJECTED = auto()  # The receiver says that the request is wrong.
    UNREPEATABLE = auto()  # It failed, and another try would repeat it for those who did get it.


def event_of_end(run: Run) -> str | None:
    """Name the event for a run that has ended, or return None if its end is no trouble."""
    if run.state == "failed":
        return "failure"
    if run.cause != "replaced":
        return EVENT_OF_CAUSE.get(run.cause or "")
    if run.is_failure:
        return "failure"
    # Without this, a job that hangs until its next firing replaces it would never alert.
    if run.first_started and run.origin != "manual" and not run.was_moved:
        return "timeout"
    return None


def decide_trouble(state: AlertState, event: str, firing: int, now: float) -> Decision:
    """Each event alerts once an hour, until the job recovers."""
    state = replace(state, troubled_firing=max(state.troubled_firing, firing))
    if has_alerted_lately(state, event, now):
        return Decision(False, state)
    troubles = state.troubles | {event: now}
    alerted = (*within_last_hour(state.alerted, now), now)
    return Decision(True, replace(state, troubles=troubles, alerted=alerted))


def decide_recovery(state: AlertState, now: float) -> Decision:
    """A recovery alerts if there was a trouble, unless the job keeps failing and recovering."""
    if not state.troubles or is_flapping(state.alerted, now):
        return Decision(False, state)
    alerted = (*within_last_hour(state.alerted, now), now)
    return Decision(True, AlertState(state.id, alerted=alerted))


def ends_trouble(success: Run, job: Job, state: AlertState) -> bool:
    """An earlier firing's success proves nothing, unless it started after the failure ended."""
    if success.flow >= state.troubled_firing:
        return True
    if job.failed_at is None or job.failed_flow < state.troubled_firing:
        return False
    return (success.first_started or 0) > job.failed_at


def is_slow(job: Job, seconds_running: float) -> bool:
    """A slow run takes twice its job's longest recent success, plus a margin."""
    if job.successes < SUCCESSES_TO_KNOW_DURATION:
        return False
    return seconds_running > 2 * job.peak_seconds + SLOW_MARGIN_SECONDS


def is_asked_for_the_past(run: Run) -> bool:
    """A backfill, or a run by hand that stands for a past firing, begins late on purpose."""
    return run.origin == "backfill" or (run.origin == "manual" and run.period.key is not None)


def changes_deadline(edit: JobEdit) -> bool:
    """Tell whether runs that exist already may now have another deadline."""
    if edit.before:
        return edit.before.deadline != edit.job.spec.deadline
    # A new job has no run, but a flow that still waits can get it as a step.
    return changes_follower_deadline(edit)


def changes_follower_deadline(edit: JobEdit) -> bool:
    """Tell whether a step or a join has got a deadline, or has one and follows other jobs now."""
    new = edit.job.spec
    if not new.deadline or not new.after or new.cron:
        return False
    old = edit.before
    return not old or (old.deadline, old.after, old.cron) != (new.deadline, new.after, new.cron)


def watched_runs(job_id: int, flow: list[Run]) -> list[Run]:
    """The runs of a flow that must end by a job's deadline.

    For the first job, that is all of them. A step has its own runs, once its flow has opened.
    """
    return [run for run in flow if job_id in (run.job, run.root) or _has_yet_to_open(run)]


def _has_yet_to_open(run: Run) -> bool:
    return not run.is_open and run.ended is None


def furthest_unended(runs: list[Run]) -> Run | None:
    """The run that holds the others up: one that waits for its parents is not the cause."""
    unended = [run for run in runs if run.ended is None]
    return min(unended, key=lambda run: (run.cause == "parents", run.wait_reason), default=None)


def has_alerted_lately(state: AlertState, event: str, now: float) -> bool:
    return bool(within_last_hour([state.troubles.get(event, 0)], now))


def is_flapping(alerted: Iterable[float], now: float) -> bool:
    return len(within_last_hour(alerted, now)) >= FLAPPING_ALERTS


def within_last_hour(moments: Iterable[float], now: float) -> list[float]:
    # A moment lies ahead if the clock has been set back.
    return [moment for moment in moments if abs(now - moment) < QUIET_SECONDS]


def result_of_status(status: int) -> Result:
    if 200 <= status < 300:
        return Result.DELIVERED
    if 300 <= status < 500 and status not in TRY_LATER_STATUSES:
        return Result.REJECTED
    return Result.FAILED


def retry_delay(
    result: Result, tries: int, age_seconds: float, is_ping: bool, retry_after: float = 0
) -> float | None:
    """Return the seconds until the next try, or None if there is to be none.

    `retry_after` is how long the receiver has asked to be left alone.
    """
    if result in (Result.DELIVERED, Result.UNREPEATABLE):
        return None
    if result is Result.REJECTED and tries >= MAX_REJECTIONS:
        return None
    if age_seconds > (PING_GIVE_UP_SECONDS if is_ping else GIVE_UP_SECONDS):
        return None
    own_delay = min(2 ** (tries - 1), MAX_DELAY_SECONDS)
    return float(max(own_delay, retry_after))


def may_be_superseded(alert: Alert) -> bool:
    """Tell whether the newest alert of the same subject is tried if this one's next try fails.

    An alert that a part of its receivers has got is stuck because the others are down.
    """
    return alert.tries + 1 >= TRIES_BEFORE_NEWEST and not alert.done

"""The alert `late`: runs have been queued for a slot or a node for too long.

It is one alert for all of them. Whether it stands is stored, so a cluster sends it once, and its
recovery follows even after a restart.
"""

from functools import partial
from typing import NamedTuple

from minutely import log
from minutely.core.service import Service
from minutely.http import views
from minutely.monitor import decisions, messages, queries
from minutely.monitor.outbox import Outbox
from minutely.monitor.rows import QUEUE_STATE_ID, AlertState
from minutely.store.rows import Run
from minutely.store.session import Session
from minutely.store.spec import SECONDS_PER_PRIORITY

LATE_SECONDS = 300
# A group's limit and a low priority are the user's own choices, so those waits are no trouble.
LATE_CAUSES = ("slot", "node")
OLDEST_RUNS_READ = 500
ALL_CLEAR = "no run has been queued for over 5 minutes any more"


class Change(NamedTuple):
    event: str
    text: str
    state: AlertState


class QueueWatch:
    def __init__(self, service: Service, outbox: Outbox) -> None:
        self._service = service
        self._outbox = outbox

    def check(self) -> None:
        with self._service.store.read() as db:
            if not _find_change(db):
                return
        with self._service.store.write() as db:
            change = _find_change(db)  # Another node may have been quicker.
            if change:
                self._announce(db, change)

    def _announce(self, db: Session, change: Change) -> None:
        settings = self._service.settings
        db.save(change.state)
        body = messages.about_daemon(settings, change.event, change.text, page="runs")
        self._outbox.add(db, settings.notify, "queue", body)
        db.after_commit.append(partial(log.info, change.text, change.event))


def _find_change(db: Session) -> Change | None:
    """Tell whether the queue has become late, or has recovered, since the last alert."""
    state = queries.alert_states(db, [QUEUE_STATE_ID])[QUEUE_STATE_ID]
    lateness = _describe_lateness(db)
    if not lateness:
        decision = decisions.decide_recovery(state, db.now)
        return Change("recovery", ALL_CLEAR, decision.state) if decision.should_alert else None
    if state.troubles:
        return None
    decision = decisions.decide_trouble(state, "late", firing=0, now=db.now)
    return Change("late", lateness, decision.state)


def _describe_lateness(db: Session) -> str | None:
    """Say which run has been queued for longest and why, if that is too long."""
    reasons = _blocked_queues(db)
    if not reasons:
        return None
    oldest = queries.oldest_queued_runs(db, list(reasons), OLDEST_RUNS_READ)
    run = min(oldest, key=_queued_since, default=None)
    if not run or db.now - _queued_since(run) <= LATE_SECONDS:
        return None
    minutes = int(db.now - _queued_since(run)) // 60
    name = messages.public_name(db.job_of(run))
    reason = reasons[run.queue_key or ""]
    count = queries.count_queued_runs(db, list(reasons))
    return (
        f"runs are late: {name} (run {run.id}) has been queued for {minutes} minutes, "
        f"and {reason}; {count} queued in all"
    )


def _blocked_queues(db: Session) -> dict[str, str | None]:
    """Return the reason for each queue key that lacks a slot or a node.

    The runs that share a key need the same things, so one of them speaks for all.
    """
    runs = queries.oldest_run_of_each_queue(db)
    return {
        run.queue_key: view.reason
        for run, view in zip(runs, views.runs(db, runs), strict=True)
        if run.queue_key and view.cause in LATE_CAUSES
    }


def _queued_since(run: Run) -> float:
    """A run's rank is the time at which it was queued, less a bonus for its priority."""
    return (run.queue_rank or 0) + run.priority * SECONDS_PER_PRIORITY

"""The alerts that cannot wait until a run ends, since it may never: `slow` and `lost`."""

import math
import time

from minutely.core.service import Service
from minutely.monitor import decisions, queries
from minutely.monitor.alerts import Alerts, RunEvent
from minutely.store.rows import Job, Run
from minutely.store.session import Session


class RunningWatch:
    """Watches the runs of this process. It times them on the monotonic clock, which never steps."""

    def __init__(self, service: Service, alerts: Alerts) -> None:
        self._service = service
        self._alerts = alerts
        self._started_at: dict[str | None, float] = {}  # The keys are attempt ids.
        self._checked_at = -math.inf

    def check(self) -> None:
        with self._service.store.read() as db:
            runs = queries.started_runs_of(db, self._service.process.id)
            self._note_starts(db, runs)
            troubles = self._new_troubles(db, runs)
        if not troubles:
            return
        with self._service.store.write() as db:
            current = db.get_many(Run, troubles)
            unended = [RunEvent(troubles[id], run) for id, run in current.items() if run.owner]
            self._alerts.consider(db, unended)

    def _note_starts(self, db: Session, runs: list[Run]) -> None:
        """An attempt that the last check did not see is no older than that check.

        Only the first check, which finds the runs of the daemon before, trusts the wall clock.
        """
        now = time.monotonic()
        started_at = {}
        for run in runs:
            by_wall_clock = now - max(db.now - (run.started or db.now), 0)
            estimate = max(by_wall_clock, self._checked_at)
            started_at[run.attempt_id] = self._started_at.get(run.attempt_id, estimate)
        self._started_at = started_at
        self._checked_at = now

    def _new_troubles(self, db: Session, runs: list[Run]) -> dict[int, str]:
        """Return the event of each run that is in a trouble of which nobody has been told."""
        db.get_many(Job, (run.job for run in runs))
        troubled = []
        for run in runs:
            event = self._trouble_of(run, db.job_of(run))
            if event and self._alerts.is_heard(db, run):
                troubled.append(RunEvent(event, run))
        states = queries.alert_states(db, (run.job for _, run in troubled))
        return {
            run.id: event
            for event, run in troubled
            if not decisions.has_alerted_lately(states[run.job], event, db.now)
        }

    def _trouble_of(self, run: Run, job: Job) -> str | None:
        if run.state == "lost":  # Its keeper has died, and its command lives on.
            return "lost"
        if decisions.is_slow(job, self._checked_at - self._started_at[run.attempt_id]):
            return "slow"
        return None

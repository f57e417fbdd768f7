"""What a scheduler does now and then: mend, prune and deliver alerts."""

import math
import time

from minutely import firing, history, supervision, workflow
from minutely.delivery import Courier
from minutely.membership import Member
from minutely.rows import Hold, Job, Run
from minutely.store import Session

PRUNE_SECONDS = 5
RECONCILE_SECONDS = 60
LAST_ALERTS_SECONDS = 2
CLOCK_CORRECTION_SECONDS = 3 * 3600  # As in Debian's cron.


class Chores:
    def __init__(self, member: Member) -> None:
        self.member, self.store = member, member.store
        self.courier = Courier(self.store)
        self._reap_due = self._prune_due = self._reconcile_due = -math.inf
        self._pruned_at_run: int | None = None
        self._last_now = math.inf

    def are_due(self) -> bool:
        return time.monotonic() >= self._reap_due or self._is_clock_corrected(self.store.clock())

    def mend(self, db: Session) -> None:
        """Before anything fires."""
        if self._is_clock_corrected(db.now):
            _forget_the_future(db)
        self._last_now = db.now
        if db.now_monotonic >= self._reap_due:
            self._reap_due = db.now_monotonic + (0.5 if self.store.is_shared else RECONCILE_SECONDS)
            self.member.reap(db)
            supervision.release_orphans(db)

    def deliver(self, db: Session) -> None:
        if db.query("SELECT 1 FROM alerts WHERE turn <= ? LIMIT 1", db.now) and self.member.is_leader(db):
            self.courier.dispatch(db)

    def tidy(self) -> bool:
        """When nothing is about to fire; in a cluster, only on the leader. True if there is more to do."""
        now = time.monotonic()
        if now < self._prune_due:
            return False
        self._prune_due = now + PRUNE_SECONDS
        with self.store.write() as db:
            if not self.member.is_leader(db):
                return False
            if is_reconciling := now >= self._reconcile_due:
                self._reconcile_due = now + RECONCILE_SECONDS
                _reconcile(db)
                firing.settle(db, self.member.settings.notify)
            last_run = db.meta.counters.get("run")
            if (is_reconciling or last_run != self._pruned_at_run) and history.prune(db, self.member.settings.history):
                self._prune_due, self._pruned_at_run = now, -1
                return True
            self._pruned_at_run = last_run
        return False

    def finish(self) -> None:
        """Give the last alerts a moment to leave. Those that do not are sent after the next start."""
        deadline = time.monotonic() + LAST_ALERTS_SECONDS
        while self.courier.busy and time.monotonic() < deadline:
            time.sleep(0.02)

    def _is_clock_corrected(self, now: float) -> bool:
        return now < self._last_now - CLOCK_CORRECTION_SECONDS


def _forget_the_future(db: Session) -> None:
    """The clock was far ahead and has been put right; jobs must not wait until it gets there again."""
    for job in db.find(Job, "WHERE last_due > ?", db.now + CLOCK_CORRECTION_SECONDS):
        job.last_due = None
        job.aim_at(None if job.spec.paused or job.deleted else job.spec.schedule.after(db.now))
        db.save(job)


def _reconcile(db: Session) -> None:
    """Restart any flow that waits although nothing of its job is under way."""
    stalled = "SELECT root FROM runs WHERE ended IS NULL GROUP BY root HAVING MIN(hold) IN (?, ?)"
    roots = [root for (root,) in db.query(stalled, Hold.PARENTS.value, Hold.TURN.value)]
    for front in firing.front_runs(db, roots).values():
        if front.hold == Hold.TURN:
            firing.open_flow(db, front)
        else:
            workflow.consider(db, db.find(Run, "WHERE flow = ? AND hold = ?", front.flow, Hold.PARENTS.value))

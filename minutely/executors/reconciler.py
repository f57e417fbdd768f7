"""Keeps the database and the executors in agreement about what runs on this node.

They can disagree after a crash of the daemon or the keeper, after a commit whose answer was lost,
after a cancel that another process wrote, and after this node was taken for dead.
"""

import math
import time
from collections.abc import Mapping
from functools import partial

from minutely.core import lifecycle
from minutely.executors import queries, results
from minutely.executors.base import AttemptId, Executor, Fate
from minutely.keeper.messages import KEEPER_DIED
from minutely.store.rows import Job, Process, Run
from minutely.store.session import Session

BUSY_INTERVAL_SECONDS = 0.2  # While results pour in, comparing in every tick would cost too much.
QUEUE_INTERVAL_SECONDS = 1  # A queue can move without any write, as it does when a load falls.


class Reconciler:
    def __init__(self, process: Process, executors: Mapping[str, Executor]) -> None:
        self._process = process
        self._executors = executors
        self._last_write: int | None = None
        self._last_time = -math.inf

    def insist(self) -> None:
        """Have the next tick compare, whether the database has changed or not."""
        self._last_write = None
        self._last_time = -math.inf

    @property
    def is_overdue(self) -> bool:
        return time.monotonic() - self._last_time > BUSY_INTERVAL_SECONDS

    def is_behind(self, write: int | None, has_queue: bool, owns_runs: bool) -> bool:
        """Whether a write that matters to this node may have come since the last comparison."""
        if has_queue and time.monotonic() - self._last_time > QUEUE_INTERVAL_SECONDS:
            return True
        if write == self._last_write:
            return False
        is_busy = any(each.attempts or each.survivors for each in self._executors.values())
        return has_queue or owns_runs or is_busy

    def reconcile(self, db: Session, just_ended: list[AttemptId]) -> None:
        """`just_ended` are the attempts whose results this transaction stores."""
        self._last_time = db.now_monotonic
        self._last_write = db.meta.counters.get("write")
        self._reclaim_survivors(db)
        runs = queries.runs_under_way(db, self._process.id)
        db.get_many(Job, (run.job for run in runs))
        accounted_for = set(just_ended)
        for run in runs:
            attempt_id = AttemptId.parse(run.attempt_id or "")
            accounted_for.add(attempt_id)
            self._account_for(db, run, attempt_id)
        self.pass_on_stops(db, runs)
        for executor in self._executors.values():
            self._deal_with_strays(db, executor, executor.attempts.keys() - accounted_for)

    def pass_on_stops(self, db: Session, runs: list[Run]) -> None:
        """End the attempts of those runs that were cancelled, once that is on disk."""
        for run in runs:
            if run.owner == self._process.id and run.attempt_id and run.stop_cause:
                attempt_id = AttemptId.parse(run.attempt_id)
                stop = self._executors[attempt_id.kind].stop
                db.after_commit.append(partial(stop, attempt_id, run.stop_cause, run.reason or ""))

    def _reclaim_survivors(self, db: Session) -> None:
        """A lost run whose command lives on becomes this node's again, so its timeout holds.

        A run that is not lost stays with its owner, which may be another node on this data folder.
        """
        for executor in self._executors.values():
            if executor.survivors:
                results.reclaim_lost(db, self._process, executor.survivors)
                db.after_commit.append(executor.survivors.clear)

    def _account_for(self, db: Session, run: Run, attempt_id: AttemptId) -> None:
        """The database says that this attempt runs here."""
        executor = self._executors[attempt_id.kind]
        title = executor.attempts.get(attempt_id)
        if title:
            return
        job = db.job_of(run)
        seconds_used = db.now - (run.started or db.now)
        if title is not None:
            executor.adopt(attempt_id, job, seconds_used)
            return
        match executor.recover(attempt_id, run, job, seconds_used):
            case Fate.NEVER_STARTED:
                results.put_back(db, run)
            case Fate.DIED_WITH_DAEMON:
                reason = "the daemon died during the call"
                lifecycle.finish_attempt(db, run, "crash", reason, db.now)
            case Fate.ORPHANED if not run.stop_cause:
                lifecycle.transition(db, run, "orphan", "crash", KEEPER_DIED)

    def _deal_with_strays(self, db: Session, executor: Executor, strays: set[AttemptId]) -> None:
        """The executor runs these attempts, and the database does not say so."""
        results.take_over(db, self._process, strays)
        runs = db.get_many(Run, (attempt_id.run for attempt_id in strays))
        taken_over = {run.attempt_id for run in runs.values() if run.owner == self._process.id}
        for attempt_id in strays:
            if str(attempt_id) in taken_over:
                continue
            # A database that is new, or was restored from a backup, has not deleted this run.
            was_known = attempt_id.run <= db.meta.counters.get("run", 0)
            if was_known and attempt_id.run not in runs:
                executor.stop(attempt_id, "deleted", "its run was deleted")
            else:
                executor.disown(attempt_id)

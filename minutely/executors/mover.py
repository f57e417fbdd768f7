"""The thread that empties the spool. It says when chunks move, and output/moving.py says how."""

import math
import threading
import time
from functools import partial

from minutely.core import history
from minutely.core.service import Service
from minutely.executors.base import Inbox
from minutely.keeper.spool import Spool
from minutely.output import moving
from minutely.output.queries import Backlog
from minutely.store.rows import Job, Run
from minutely.store.session import Session

PAUSE_SECONDS = 0.002  # Between two transactions, this lets the scheduler have the lock.
GIVE_WAY_SECONDS = 0.05  # A transaction waits up to so long for the statuses to be stored first.
LULL_SECONDS = 0.05  # With no status for so long, a burst is taken to be over.
BURST_SECONDS = 1  # A pass waits up to so long for that.
LAST_SECONDS = 5  # A daemon that stops goes on moving for so long. The next one does the rest.


class Mover:
    def __init__(self, service: Service, inbox: Inbox, spool: Spool) -> None:
        self._service = service
        self._inbox = inbox
        self._spool = spool
        self._make_room = partial(history.make_room, limit=service.settings.history_size)
        self._may_have_backlogs = True  # While this is false, the database need not be asked.
        self._stop_at = math.inf
        self._is_moving = threading.Lock()
        service.start_steps.append(self._take_over_spool)
        self._thread = service.every(1, self.empty_spool)

    def open(self) -> None:
        self._service.stop_steps.append(self.close)

    def close(self) -> None:
        """The data folder of a cluster's node may not outlast its daemon, so empty the spool."""
        deadline = time.monotonic() + LAST_SECONDS
        self._stop_at = deadline
        self._thread.wake()
        while self._has_work() and self._spool.files() and time.monotonic() < deadline:
            time.sleep(PAUSE_SECONDS)
        self._stop_at = 0

    def note_backlogs(self, db: Session, backlogs: list[Backlog]) -> None:
        db.after_commit.append(self._wake)

    def remove_purged(self, db: Session, jobs: list[Job]) -> None:
        """Remove the chunks of jobs that are purged. This must come before their runs go."""
        job_ids = {job.id for job in jobs}
        files = self._spool.files()
        runs = db.get_many(Run, {file.run for file in files}).values()
        run_ids = {run.id for run in runs if run.job in job_ids or run.root in job_ids}
        purged = [file for file in files if file.run in run_ids]
        db.after_commit.append(partial(self._spool.remove, purged))

    def empty_spool(self) -> None:
        store = self._service.store
        with self._is_moving:
            while self._may_have_backlogs and time.monotonic() < self._stop_at:
                self._may_have_backlogs = False
                try:
                    self._make_a_pass()
                except Exception:
                    self._may_have_backlogs = True
                    raise
        if time.monotonic() < self._stop_at:
            moving.remove_strays(store, self._spool, self._service.process.instance_id)

    def _take_over_spool(self) -> None:
        moving.take_over_spool(self._service.store, self._spool, self._service.process.instance_id)

    def _make_a_pass(self) -> None:
        store = self._service.store
        instance_id = self._service.process.instance_id
        if self._spool.files() and not self._service.is_stopping:
            self._wait_for_lull()
            store.wait_for_quiet(rows=1000)
        if moving.move_some(store, self._spool, instance_id, self._make_room, self._give_way):
            self._may_have_backlogs = True

    def _wait_for_lull(self) -> None:
        """While results pour in, compressing would take the processor from them."""
        deadline = time.monotonic() + BURST_SECONDS
        while time.monotonic() < deadline:
            if not self._inbox and time.monotonic() - self._inbox.last_added_at > LULL_SECONDS:
                return
            time.sleep(LULL_SECONDS / 2)

    def _give_way(self) -> bool:
        """Let the scheduler go first, and return whether to go on."""
        deadline = time.monotonic() + GIVE_WAY_SECONDS
        time.sleep(PAUSE_SECONDS)
        while self._inbox and time.monotonic() < deadline:
            time.sleep(PAUSE_SECONDS)
        return time.monotonic() < self._stop_at

    def _has_work(self) -> bool:
        return self._may_have_backlogs or self._is_moving.locked()

    def _wake(self) -> None:
        self._may_have_backlogs = True
        self._thread.wake()

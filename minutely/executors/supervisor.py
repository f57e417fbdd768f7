"""The supervisor carries runs from the queue to the executors, and their results back.

In each tick the scheduler calls record_results() and claim() inside its transaction, and start()
after the commit. Only then do attempts start, and only then are stored results forgotten. So a
crash at any moment starts no attempt twice, and loses no result.
"""

import math
import time
from functools import partial

from minutely import log
from minutely.core import queue, variables
from minutely.core.service import Service
from minutely.executors import results
from minutely.executors.base import CALL, COMMAND, AttemptId, Claim, Executor, Inbox, Lease
from minutely.executors.draining import Draining
from minutely.executors.reconciler import Reconciler
from minutely.keeper import messages
from minutely.keeper.messages import Status
from minutely.store.rows import Job, Run
from minutely.store.session import Session

MAX_OUTPUT_BYTES = 4 << 20  # In one transaction, so that other work gets its turn.
MAX_RUNS_NAMED = 20


class Supervisor:
    def __init__(
        self, service: Service, inbox: Inbox, lease: Lease, executors: list[Executor]
    ) -> None:
        self.service = service
        self.inbox = inbox
        self.lease = lease
        self.executors = {executor.kind: executor for executor in executors}
        self.reconciler = Reconciler(service.process, self.executors)
        self.draining = Draining(service, executors)
        self.is_waiting_for_keeper = False  # A run has its slot, and the keeper is starting.
        # No later daemon can take up a call, so a stop that leaves commands may wait this long.
        self.calls_may_last_until = 0.0
        self._recorded: list[Status] = []  # The statuses in the present transaction.
        self._last_start = -math.inf

    @property
    def attempts(self) -> dict[AttemptId, str]:
        """Every attempt under way, with the title of its job."""
        attempts = {}
        for executor in self.executors.values():
            attempts.update(executor.attempts)
        return attempts

    @property
    def was_busy_lately(self) -> bool:
        return time.monotonic() - self._last_start < 1

    @property
    def lease_until(self) -> float:
        return self.lease.until

    @lease_until.setter
    def lease_until(self, until: float) -> None:
        self.lease.until = until

    def listen(self) -> None:
        """Let the executors do their rounds. The scheduler calls this at least once a second."""
        for executor in self.executors.values():
            has_news = executor.poll()
            if executor.availability.publish() or has_news:
                self.reconciler.insist()

    def look_ahead(self) -> None:
        """Call this when `service.due` has been brought up to date."""
        for executor in self.executors.values():
            executor.look_ahead()

    def has_work(self, write: int | None, has_queue: bool, owns_runs: bool) -> bool:
        """Whether a tick is needed. `write` is the number of the database's latest write."""
        is_short = any(executor.availability.awaits_try for executor in self.executors.values())
        if self.inbox or is_short:
            return True
        return self.reconciler.is_behind(write, has_queue, owns_runs)

    def record_results(self, db: Session) -> None:
        """Store the results of the attempts that have ended, and the output of the others."""
        self._recorded = messages.most_urgent(self.inbox.peek(), MAX_OUTPUT_BYTES)
        self.store_statuses(db, self._recorded)
        if not self._recorded or self.reconciler.is_overdue:
            self.reconciler.reconcile(db, _ended_attempts(self._recorded))

    def unstored_statuses(self) -> list[tuple[int, Status]]:
        """Each status comes with the id of its run."""
        return [(AttemptId.parse(status.attempt_id).run, status) for status in self.inbox.peek()]

    def store_statuses(self, db: Session, statuses: list[Status]) -> None:
        results.store(db, self.service.process, statuses)

    def claim(self, db: Session) -> list[Claim]:
        """Mark queued runs as running here, as far as there are slots."""
        # While this worker waited for the database, another may have become the scheduler.
        self.service.hold_lock_or_exit()
        lease_until = self.lease.until
        for executor in self.executors.values():
            executor.availability.publish()
        held_back: list[Run] = []
        runs = queue.claim(db, self.service.process, partial(self._can_start, db, held_back))
        self.is_waiting_for_keeper = bool(held_back)
        variables.preload(db, runs)
        claim_id = f"{self.service.process.id}-{db.meta.counters.get('write')}"
        claims = []
        for run in runs:
            job = db.job_of(run)
            attempt_id = AttemptId(self._executor_for(job).runner, claim_id, run.id)
            run.attempt_id = str(attempt_id)
            claims.append(Claim(attempt_id, run, job, variables.of(db, run), lease_until))
        return claims

    def start(self, claims: list[Claim]) -> None:
        """After the commit: start the claimed runs, and let go of the results that are on disk."""
        for kind, executor in self.executors.items():
            executor.availability.note_try()
            own_claims = [claim for claim in claims if claim.attempt_id.kind == kind]
            if own_claims:
                executor.start(own_claims)
                self._last_start = time.monotonic()
        self.forget(self._recorded)
        self._recorded = []
        if self.inbox or len(claims) >= queue.MAX_CLAIMS:
            self.service.wake()  # One transaction did not take it all.

    def forget(self, stored: list[Status]) -> None:
        self.inbox.remove(stored)
        ended = _ended_attempts(stored)
        for kind, executor in self.executors.items():
            own_attempts = [attempt_id for attempt_id in ended if attempt_id.kind == kind]
            if own_attempts:
                executor.forget(own_attempts)

    def renew_lease(self, until: float) -> None:
        self.lease.until = until
        for executor in self.executors.values():
            executor.renew_lease()

    def drain(self, grace_seconds: float, ends_commands: bool) -> None:
        self.draining.begin(grace_seconds, ends_commands)

    def is_drained(self) -> bool:
        return self.draining.is_done(self.calls_may_last_until)

    def describe(self) -> str:
        """Name the runs that are under way, for the log."""
        runs = [f"{title} (run {attempt_id.run})" for attempt_id, title in self.attempts.items()]
        text = ", ".join(runs[:MAX_RUNS_NAMED])
        if len(runs) > MAX_RUNS_NAMED:
            text += f" and {len(runs) - MAX_RUNS_NAMED} more"
        return text

    def close(self) -> None:
        if self.attempts:
            log.info(f"leaving {self.describe()} running; the next daemon takes them up", "stop")
        for executor in self.executors.values():
            executor.close()

    def _executor_for(self, job: Job) -> Executor:
        return self.executors[CALL if job.spec.http else COMMAND]

    def _can_start(self, db: Session, held_back: list[Run], run: Run) -> bool:
        is_ready = self._executor_for(db.job_of(run)).get_ready()
        if not is_ready:
            held_back.append(run)
        return is_ready


def _ended_attempts(statuses: list[Status]) -> list[AttemptId]:
    return [AttemptId.parse(status.attempt_id) for status in statuses if status.ended]

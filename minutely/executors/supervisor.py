"""Between the runs that this node owns and their commands: start them, keep the two in step, record the results."""

import math
import os
import time
from collections.abc import Callable, Collection, Mapping
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Protocol, cast

from minutely import log
from minutely.core import history, lifecycle, outputs, queue, reclaim, variables
from minutely.errors import Refusal
from minutely.executors import start_requests
from minutely.executors.link import Link
from minutely.keeper.messages import KEEPER_DIED, KILL_AFTER_SECONDS, StartRequest, Status
from minutely.store.rows import Cause, Job, Process, Run, Variable
from minutely.store.session import Session

MAX_OUTPUT_BYTES = 2 << 20  # In one transaction.
ORDERS_AT_ONCE = 32  # The keeper starts on these while the next are prepared.
SHUTDOWN = "cut off by the daemon's shutdown"
CALL = "call"  # In a mark, in place of a keeper's id.
Claim = tuple[Run, Job, Mapping[str, Variable]]


class Caller(Protocol):
    """Runs the jobs that have `http`, inside the daemon. It hands its reports to Supervisor.receive."""

    def start(
        self, order: StartRequest, run: Run, job: Job, given: Mapping[str, Variable]
    ) -> None: ...
    def stop(self, attempt_id: str, cause: str, reason: str) -> None: ...


class Supervisor:
    caller: Caller
    history_size: int

    def __init__(self, node: Process, program: Path, files: Path, wake: Callable[[], None]) -> None:
        self.process, self.wake = node, wake
        self.link = Link(program, files, self.receive)
        self.attempts: dict[
            str, str
        ] = {}  # Each command under way and its job's title, until its result is on disk.
        self.reports: dict[str, Status] = {}  # The latest of each command, until it is on disk.
        self.lease_until = math.inf  # In a cluster: when the failover commands must end.
        self.stop_at = math.inf
        self.calls_may_last_until = (
            0.0  # Nobody can take up a call, so a stop may wait a little longer for one.
        )
        self.ends_commands = False
        self._folder = os.getcwd()
        self._keeper = ""
        self._inbox: dict[str, Status] = {}
        self._recorded: list[Status] = []
        self._followed_write: int | None = None
        self._followed_at = self._claimed_at = self._lease_at_claim = 0.0

    def receive(self, reports: list[Status]) -> None:
        """From any thread."""
        self._inbox.update({report.attempt_id: report for report in reports})
        self.wake()

    def renew_lease(self, until: float) -> None:
        self.lease_until = until
        self.link.send(("lease", until))

    def listen(self) -> None:
        """Take in the reports, and see to it that there is a keeper."""
        is_up = self.link.is_up
        for attempt_id in list(self._inbox):
            self.reports[attempt_id] = self._inbox.pop(attempt_id)
        if not is_up:
            self._keeper, known = self.link.connect(self.lease_until)
            # A result that has arrived stands, also if its keeper has died since.
            self.reports = {
                attempt_id: report for attempt_id, report in self.reports.items() if report.ended
            }
            calls = [attempt_id for attempt_id in self.attempts if attempt_id.startswith(CALL)]
            self.attempts = {
                attempt_id: self.attempts.get(attempt_id, "")
                for attempt_id in (*calls, *self.reports, *known)
            }
            self._followed_write = None

    def has_work(self, write: int | None, has_queue: bool, owns_runs: bool) -> bool:
        """`write` counts the database's writes. A queue can also move without one, as when a load falls."""
        is_behind = write != self._followed_write and bool(has_queue or owns_runs or self.attempts)
        return (
            bool(self.reports)
            or is_behind
            or (has_queue and time.monotonic() - self._followed_at > 1)
        )

    @property
    def was_busy_lately(self) -> bool:
        return time.monotonic() - self._claimed_at < 1

    def record_results(self, db: Session) -> None:
        """Store what the commands have printed, and the results of those that have ended."""
        self._recorded, size = [], 0
        for report in sorted(self.reports.values(), key=attrgetter("ended")):
            if size < MAX_OUTPUT_BYTES:
                self._recorded.append(report)
                size += len(report.head) + len(report.tail)
        self.store_reports(db, self._recorded)
        if not self._recorded or db.now_monotonic - self._followed_at > 0.2:
            self._follow(db)

    def store_reports(self, db: Session, reports: list[Status]) -> None:
        runs = db.get_many(Run, (_run_id(report.attempt_id) for report in reports))
        db.get_many(Job, (run.job for run in runs.values()))
        _find_lost(db, self.process, [report.attempt_id for report in reports])
        # The fence: a node that was taken for dead cannot write to a run that has gone on without it.
        current = {run.attempt_id: run for run in runs.values() if run.owner == self.process.id}
        pairs = [
            (current[report.attempt_id], report)
            for report in reports
            if report.attempt_id in current
        ]
        outputs.store(db, [(run, report) for run, report in pairs if report.size])
        if any(report.size for _, report in pairs):
            history.make_room(db, self.history_size)
        for run, report in pairs:
            if report.started:
                run.started = round(db.now + report.started - db.now_monotonic, 6)
            if report.ended:
                _conclude(db, run, report)

    def pass_on_stops(self, db: Session, runs: list[Run]) -> None:
        for run in runs:
            if run.owner == self.process.id and run.attempt_id and run.stop_cause:
                db.after_commit.append(
                    partial(self._stop, run.attempt_id, run.stop_cause, run.reason or "")
                )

    def _follow(self, db: Session) -> None:
        """Mend any disagreement between the database and the keeper."""
        self._followed_at, self._followed_write = db.now_monotonic, db.meta.counters.get("write")
        owned = {
            run.attempt_id: run
            for run in db.find(Run, "WHERE owner = ? AND state <> 'queued'", self.process.id)
        }
        db.get_many(Job, (run.job for run in owned.values()))
        for attempt_id, run in owned.items():
            if attempt_id in self.attempts:
                self.attempts[attempt_id] = db.job_of(run).title
            else:
                self._account_for(db, run)
        self.pass_on_stops(db, list(owned.values()))
        ended = {report.attempt_id for report in self._recorded if report.ended}
        strays = self.attempts.keys() - owned.keys() - ended
        _find_lost(db, self.process, strays)
        for attempt_id in strays:
            if attempt_id.startswith(CALL):
                self.caller.stop(attempt_id, "lease", "its node was taken for dead")
            else:
                self.link.send(("disown", attempt_id))

    def claim(self, db: Session) -> list[Claim]:
        self._lease_at_claim = self.lease_until
        runs = queue.claim(db, self.process)
        variables.preload(db, runs)
        for run in runs:
            runner = CALL if db.job_of(run).spec.http else self._keeper
            run.attempt_id = f"{runner}.{self.process.id}-{db.meta.counters.get('write')}.{run.id}"
        return [(run, db.job_of(run), variables.of(db, run)) for run in runs]

    def start(self, claims: list[Claim]) -> None:
        """After the commit. It also lets the keeper forget the results that are now on disk."""
        if claims:
            self._claimed_at = time.monotonic()
        if len(claims) >= queue.MAX_CLAIMS:
            self.wake()
        for first in range(0, len(claims), ORDERS_AT_ONCE):
            prepared = [self._prepare(*claim) for claim in claims[first : first + ORDERS_AT_ONCE]]
            self.link.send(*(("start", *order) for order in prepared if order))
        for report in self._recorded:
            del self.reports[report.attempt_id]
        if ended := [report.attempt_id for report in self._recorded if report.ended]:
            for attempt_id in ended:
                self.attempts.pop(attempt_id, None)
            self.link.send(*(("forget", attempt_id) for attempt_id in ended))

    def drain(self, grace_seconds: float, ends_commands: bool) -> None:
        """Start nothing new, and give the commands this long. Then end them, or leave them to the next daemon."""
        self.stop_at = min(self.stop_at, time.monotonic() + grace_seconds)
        self.ends_commands |= ends_commands
        self.process.is_draining = True
        self.wake()

    def is_drained(self) -> bool:
        overtime = time.monotonic() - self.stop_at
        if overtime < 0:
            return self.process.is_draining and not self.attempts
        doomed = [
            attempt_id
            for attempt_id in self.attempts
            if self.ends_commands or attempt_id.startswith(CALL)
        ]
        if not self.ends_commands and time.monotonic() < self.calls_may_last_until:
            self.stop_at = time.monotonic()
            return not doomed
        for attempt_id in doomed:
            self._stop(attempt_id, "shutdown", SHUTDOWN)
        return (
            not doomed or overtime > KILL_AFTER_SECONDS + 3
        )  # With time to store the last results.

    def describe(self) -> str:
        runs = [
            f"{title} (run {_run_id(attempt_id)})"
            for attempt_id, title in self.attempts.copy().items()
        ]
        return ", ".join(runs[:20]) + (f" and {len(runs) - 20} more" if runs[20:] else "")

    def close(self) -> None:
        if self.attempts:
            log.info(f"leaving {self.describe()} running; the next daemon takes them up", "stop")
        self.link.close(will_exit=not self.attempts)

    def _prepare(self, run: Run, job: Job, given: Mapping[str, Variable]) -> StartRequest | None:
        self.attempts[attempt_id := run.attempt_id or ""] = job.title
        try:
            order = start_requests.order_for(run, job, given, self._folder, self._lease_at_claim)
            if not job.spec.http:
                return order
            self.caller.start(order, run, job, given)
        except Exception as error:  # Whatever is wrong with one run, the others start.
            if not isinstance(error, Refusal):
                log.exception(error)
            now, problem = (
                time.monotonic(),
                error if isinstance(error, Refusal) else "an internal error",
            )
            self.receive([Status(attempt_id, now, now, "unstartable", f"cannot start: {problem}")])
        return None

    def _stop(self, attempt_id: str, cause: str, reason: str) -> None:
        if attempt_id.startswith(CALL):
            self.caller.stop(attempt_id, cause, reason)
        else:
            self.link.send(("stop", attempt_id, cause, reason))

    def _account_for(self, db: Session, run: Run) -> None:
        """The database says that it runs here, and nobody here knows of it."""
        runner, claim, _ = (run.attempt_id or "").split(".")
        if run.state == "running" and (
            runner == self._keeper or (runner == CALL and self.process.id in claim)
        ):
            _put_back(db, run)  # Whoever was to start it still lives, and never heard of it.
        elif runner == CALL:
            lifecycle.finish_attempt(db, run, "crash", "the daemon died during the call", db.now)
        else:
            if not run.stop_cause:
                lifecycle.transition(db, run, "orphan", "crash", KEEPER_DIED)
            self.attempts[run.attempt_id or ""] = db.job_of(run).title
            self.link.send(
                (
                    "start",
                    *start_requests.watch_order(
                        run, db.job_of(run), db.now - (run.started or db.now)
                    ),
                )
            )


def _find_lost(db: Session, me: Process, attempt_ids: Collection[str]) -> None:
    """In a cluster, a run that the keeper has may have been given up as lost."""
    if db.store.is_shared:
        runs = db.get_many(Run, map(_run_id, attempt_ids)).values()
        if found := [run for run in runs if run.lost_attempt_id in attempt_ids]:
            reclaim.reclaim(me, db, found)
        db.dispatch_events()


def _conclude(db: Session, run: Run, report: Status) -> None:
    cause, reason = cast("Cause | None", report.cause), report.reason
    if not report.started and cause != "crash":
        return _put_back(db, run)
    run.exit_code, run.http_status = report.exit_code, report.http_status
    try:
        run.sets = variables.store(db, run, report.sets) if report.sets else {}
    except Refusal as refusal:
        cause, reason = (cause, reason) if cause else ("variable", str(refusal))
    lifecycle.finish_attempt(
        db, run, cause, reason, round(db.now + report.ended - db.now_monotonic, 6)
    )


def _put_back(db: Session, run: Run) -> None:
    """It was claimed, but its command never started."""
    run.started = run.node = None
    run.first_started = run.first_started if run.attempts else None
    if run.stop_cause or db.job_of(run).deleted:
        lifecycle.transition(
            db, run, "end", run.stop_cause or "deleted", run.reason or "its job was deleted"
        )
    else:
        lifecycle.enqueue(db, run)


def log_results(db: Session, attempts: list[Run]) -> None:
    for run in attempts:
        code = {"http_status": run.http_status} if run.http_status else {"exit_code": run.exit_code}
        seconds = {"seconds": round((run.ended or 0) - (run.started or 0), 3)}
        fields = (
            start_requests.label_of(run)
            | code
            | seconds
            | ({"reason": run.reason} if run.reason else {})
        )
        db.after_commit.append(partial(log.write, run.state, fields))


def _run_id(attempt_id: str) -> int:
    return int(attempt_id.rpartition(".")[2])

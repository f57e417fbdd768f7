"""The executor for commands. The keeper runs them, and runs only while it is needed.

The keeper is started a few seconds before a command is due, or else when one is claimed. A while
after the last command, the daemon hangs up, and the keeper exits.
"""

import math
import os
import time
from contextlib import suppress
from pathlib import Path

from minutely.core.secrets import secrets_in
from minutely.core.service import Service
from minutely.executors import queries, start_requests
from minutely.executors.backstop import Backstop
from minutely.executors.base import COMMAND, AttemptId, Claim, Executor, Fate, Inbox, Lease
from minutely.executors.connection import KeeperConnection
from minutely.executors.link import Link
from minutely.keeper import messages, processes
from minutely.keeper.messages import Message, StartRequest
from minutely.keeper.output import USUAL_LIMIT
from minutely.store.rows import Job, Run

START_AHEAD_SECONDS = 3
LINGER_SECONDS = 10
ROUND_SECONDS = 0.9  # A little less than the time between two rounds of an idle scheduler.
STARTS_AT_ONCE = 32  # The keeper begins on these while the next are prepared.


class CommandExecutor(Executor):
    kind = COMMAND
    outlives_daemon = True

    def __init__(
        self, service: Service, inbox: Inbox, lease: Lease, program: Path, path_prefix: Path
    ) -> None:
        super().__init__(service, inbox, lease)
        self.runner = ""
        self._link = Link(program, path_prefix, self.deliver, service.wake)
        self._keeper: KeeperConnection | None = None
        self._folder_id = messages.folder_id(str(path_prefix.parent))
        self._backstop = Backstop(self._folder_id)
        self._working_folder = os.getcwd()
        self._last_needed = -math.inf
        self._next_round = 0.0
        self._looked_ahead_for: tuple[float, int] | None = None

    def open(self) -> None:
        """If a keeper has ever run here, meet it first: it may have commands or results for us."""
        self._link.open()
        if self._link.has_keeper_files:
            self._link.connect()
            self._link.wait_for_outcome()

    # The keeper's comings and goings

    def poll(self) -> bool:
        keeper = self._link.connection
        is_new_keeper = keeper is not None and keeper is not self._keeper
        if keeper and is_new_keeper:
            self._meet(keeper)
        self._keeper = keeper
        self.availability.outage = self._link.problem
        if self.attempts or (keeper and keeper.has_background_output):
            self._need_keeper()
        if time.monotonic() >= self._next_round:
            self._next_round = time.monotonic() + ROUND_SECONDS
            self._do_round()
        return is_new_keeper

    def look_ahead(self) -> None:
        now = time.monotonic()
        soon = self.service.store.clock() + START_AHEAD_SECONDS
        if self.service.due > soon or now - self._last_needed < ROUND_SECONDS:
            return
        # In a burst of calls, the scheduler comes round far more often than the answer changes.
        occasion = (self.service.due, int(now))
        if occasion != self._looked_ahead_for:
            self._looked_ahead_for = occasion
            with self.service.store.read() as db:
                if queries.is_command_due(db, soon):
                    self._need_keeper()

    def get_ready(self) -> bool:
        self._need_keeper()
        return self._keeper is not None

    def close(self) -> None:
        self._link.close(waits_for_exit=not self.attempts)

    def _need_keeper(self) -> None:
        self._last_needed = time.monotonic()
        if self._keeper is None:
            self._link.connect()

    def _meet(self, keeper: KeeperConnection) -> None:
        """Take a keeper's greeting as the truth about which attempts are under way."""
        environment = start_requests.inherited_environment()
        setup = ("setup", start_requests.encoded(environment), secrets_in(environment))
        keeper.send([setup, ("lease", self.lease.until)])
        before = self.attempts
        # A result that has arrived stands, also if its keeper has died since.
        self.attempts = {
            attempt_id: title
            for attempt_id, title in before.items()
            if self.inbox.has_result(str(attempt_id))
        }
        for attempt_id in map(AttemptId.parse, keeper.attempt_ids):
            self.attempts[attempt_id] = before.get(attempt_id, "")
        if self.service.store.is_shared and keeper.id != self.runner:
            self.survivors = self._attempts_with_processes() - self.attempts.keys()
        self.runner = keeper.id

    def _attempts_with_processes(self) -> set[AttemptId]:
        found = set()
        for mark in processes.live_marks():
            folder_id, _, attempt_id = mark.decode(errors="replace").partition(".")
            if folder_id == self._folder_id:
                with suppress(ValueError):  # A command has changed its own mark.
                    found.add(AttemptId.parse(attempt_id))
        return found

    def _do_round(self) -> None:
        """Once a second: see that the keeper answers, stand in if it does not, and let it go."""
        keeper = self._keeper
        is_answering = keeper is not None and not keeper.is_silent
        overdue = self._backstop.enforce(self.attempts if is_answering else ())
        if overdue:
            self.deliver(overdue)
        if keeper is None or not is_answering:
            return
        if self._is_done_with(keeper):
            self._link.hang_up()
            self._keeper = None
        else:
            keeper.ping()

    def _is_done_with(self, keeper: KeeperConnection) -> bool:
        if self.attempts:
            return False
        if not keeper.answers_pings:  # It is of an earlier release, so it goes at the first chance.
            return True
        return time.monotonic() - self._last_needed > LINGER_SECONDS

    # Attempts

    def start(self, claims: list[Claim]) -> None:
        assert self._keeper, "get_ready() was true in this tick"
        for first in range(0, len(claims), STARTS_AT_ONCE):
            batch = claims[first : first + STARTS_AT_ONCE]
            self._keeper.start(self._prepare(batch), self.lease.until, _unusual_limits(batch))
        self._backstop.note_lease(self.lease.until)

    def stop(self, attempt_id: AttemptId, cause: str, reason: str) -> None:
        self._send([("stop", str(attempt_id), cause, reason)])

    def disown(self, attempt_id: AttemptId) -> None:
        self._send([("disown", str(attempt_id))])

    def recover(self, attempt_id: AttemptId, run: Run, job: Job, seconds_used: float) -> Fate:
        if self._keeper and attempt_id.runner == self.runner and run.state == "running":
            return Fate.NEVER_STARTED  # The same keeper did not list it, so it never started.
        self.adopt(attempt_id, job, seconds_used)
        if not self.get_ready():
            return Fate.NOT_YET_KNOWN  # The keeper's greeting will tell.
        self._send([("start", *start_requests.for_orphan(run, job, seconds_used))])
        return Fate.ORPHANED

    def adopt(self, attempt_id: AttemptId, job: Job, seconds_used: float) -> None:
        super().adopt(attempt_id, job, seconds_used)
        self._backstop.add(attempt_id, job.spec, seconds_used)

    def forget(self, attempt_ids: list[AttemptId]) -> None:
        super().forget(attempt_ids)
        self._backstop.remove(attempt_ids)
        self._send([("forget", str(attempt_id)) for attempt_id in attempt_ids])

    def renew_lease(self) -> None:
        """A keeper that does not answer gets no more time, so that its commands can fail over."""
        until = self.lease.until
        if self._link.problem is None:
            self._backstop.note_lease(until)
            self._send([("lease", until)])
        else:
            self._backstop.note_first_lease(until)

    def _prepare(self, claims: list[Claim]) -> list[StartRequest]:
        requests = []
        for claim in claims:
            self.attempts[claim.attempt_id] = claim.job.title
            try:
                requests.append(start_requests.for_claim(claim, self._working_folder))
            except Exception as error:
                self.fail_to_start(claim.attempt_id, error)
            else:
                self._backstop.add(claim.attempt_id, claim.job.spec)
        return requests

    def _send(self, batch: list[Message]) -> None:
        """Without a keeper nothing is lost: after the next greeting, all is compared anew."""
        keeper = self._keeper
        if keeper:
            keeper.send(batch)


def _unusual_limits(claims: list[Claim]) -> dict[str, int]:
    return {
        str(claim.attempt_id): claim.job.spec.output_limit
        for claim in claims
        if claim.job.spec.output_limit != USUAL_LIMIT
    }

"""What the supervisor and the two executors have in common."""

import math
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from minutely import log
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.executors.availability import Availability
from minutely.keeper.messages import SHORTAGE, Status, what_is_short
from minutely.store.rows import Job, Run, Variable

COMMAND = "command"
CALL = "call"


class AttemptId(NamedTuple):
    """Names one try at starting a run. As text, its three parts have dots between them."""

    runner: str  # The id of the keeper that was to start it, or CALL.
    claim: str  # The id of the process that claimed it, a dash, and the number of that write.
    run: int

    @classmethod
    def parse(cls, text: str) -> "AttemptId":
        runner, claim, run = text.split(".")
        return cls(runner, claim, int(run))

    def __str__(self) -> str:
        return f"{self.runner}.{self.claim}.{self.run}"

    @property
    def kind(self) -> str:
        return CALL if self.runner == CALL else COMMAND

    @property
    def claimed_by(self) -> str:
        process_id, _, _ = self.claim.partition("-")
        return process_id


class Claim(NamedTuple):
    """A run that the database now shows as running here, with all that its start needs."""

    attempt_id: AttemptId
    run: Run
    job: Job
    variables: Mapping[str, Variable]
    lease_until: float  # As it was before the claim.


class Fate(Enum):
    """What became of an attempt that the database shows as running, and its executor lacks."""

    NEVER_STARTED = auto()
    DIED_WITH_DAEMON = auto()
    ORPHANED = auto()  # Its keeper died, but its processes may live on.
    NOT_YET_KNOWN = auto()


class Lease:
    """In a cluster, `failover` attempts must end at this time, unless the heartbeat moves it on."""

    def __init__(self) -> None:
        self.until = math.inf


class Inbox:
    """The latest status of each attempt, until it is on disk. Any thread may add to it."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self.last_added_at = -math.inf
        self._wake = wake
        self._statuses: dict[str, Status] = {}
        self._lock = threading.Lock()

    def __bool__(self) -> bool:
        return bool(self._statuses)

    def add(self, statuses: list[Status]) -> None:
        """The first result of an attempt stands, whatever comes after it."""
        with self._lock:
            for status in statuses:
                if not self.has_result(status.attempt_id):
                    self._statuses[status.attempt_id] = status
        self.last_added_at = time.monotonic()
        self._wake()

    def has_result(self, attempt_id: str) -> bool:
        status = self._statuses.get(attempt_id)
        return status is not None and bool(status.ended)

    def peek(self) -> list[Status]:
        with self._lock:
            return list(self._statuses.values())

    def remove(self, statuses: list[Status]) -> None:
        """A newer status that has come in the meantime stays."""
        with self._lock:
            for status in statuses:
                if self._statuses.get(status.attempt_id) is status:
                    del self._statuses[status.attempt_id]


class Executor(ABC):
    """Runs attempts of one kind, and puts their statuses in the inbox.

    No method waits for an attempt, or for the keeper. Only the scheduler's thread calls them,
    apart from stop() and renew_lease().
    """

    kind: ClassVar[str]
    outlives_daemon: ClassVar[bool]  # Whether the next daemon can take up its attempts.
    runner: str  # The first part of the ids of new attempts.

    def __init__(self, service: Service, inbox: Inbox, lease: Lease) -> None:
        self.service = service
        self.inbox = inbox
        self.lease = lease
        self.availability = Availability(service, self.kind)
        # The attempts under way, each with its job's title, until their results are on disk.
        self.attempts: dict[AttemptId, str] = {}
        # Attempts that it does not run, but whose processes it has seen on this machine.
        self.survivors: set[AttemptId] = set()

    @abstractmethod
    def poll(self) -> bool:
        """Do what is due. Return whether `attempts` must be compared with the database anew."""

    @abstractmethod
    def get_ready(self) -> bool:
        """Return whether attempts can start now. If not, the scheduler is woken when they can."""

    @abstractmethod
    def start(self, claims: list[Claim]) -> None:
        """Start these attempts, whose claims are on disk. Each of them will get a result."""

    @abstractmethod
    def stop(self, attempt_id: AttemptId, cause: str, reason: str) -> None:
        """End an attempt. Its result will have this cause and reason."""

    @abstractmethod
    def disown(self, attempt_id: AttemptId) -> None:
        """The attempt's run is no longer this node's, and a copy may have started elsewhere."""

    @abstractmethod
    def recover(self, attempt_id: AttemptId, run: Run, job: Job, seconds_used: float) -> Fate:
        """Say what became of an attempt that is not in `attempts`, and take up what is left."""

    def adopt(self, attempt_id: AttemptId, job: Job, seconds_used: float) -> None:
        """Learn the job of an attempt that was under way before this daemon knew of it."""
        self.attempts[attempt_id] = job.title

    def forget(self, attempt_ids: list[AttemptId]) -> None:
        """The results of these attempts are on disk."""
        for attempt_id in attempt_ids:
            self.attempts.pop(attempt_id, None)

    def look_ahead(self) -> None:  # noqa: B027
        """Prepare for the jobs that are about to be due."""

    def renew_lease(self) -> None:  # noqa: B027
        """The lease has a new end."""

    def close(self) -> None:  # noqa: B027
        """The daemon is about to exit."""

    def deliver(self, statuses: list[Status]) -> None:
        """Pass statuses on to the supervisor, from any thread."""
        for status in statuses:
            if status.cause == SHORTAGE:
                self.availability.note_shortage(status.reason or "")
            elif status.started and status.ended:
                self.availability.note_room()
        self.inbox.add(statuses)

    def fail_to_start(self, attempt_id: AttemptId, error: Exception) -> None:
        """Whatever is wrong with one run, only that run fails."""
        now = time.monotonic()
        lacking = what_is_short(error)
        if lacking:
            status = Status(str(attempt_id), 0, now, SHORTAGE, lacking)
        elif isinstance(error, Refusal):
            status = Status(str(attempt_id), now, now, "unstartable", f"cannot start: {error}")
        else:
            log.exception(error)
            reason = "cannot start: an internal error"
            status = Status(str(attempt_id), now, now, "unstartable", reason)
        self.deliver([status])

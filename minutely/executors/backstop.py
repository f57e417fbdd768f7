"""The daemon's own hold on commands, for when no keeper looks after them.

While the keeper is frozen, or dead and not yet replaced, the daemon kills each command whose
timeout has passed. In a cluster, it also gives up each `failover` command whose lease has run out,
so that another node can start it.
"""

import math
import time
from collections.abc import Container
from typing import NamedTuple

from minutely.executors.base import AttemptId
from minutely.keeper import messages, processes
from minutely.keeper.messages import Status
from minutely.keeper.processes import ProcessTree
from minutely.store.spec import Spec

# So long after the end of its lease, a command has been killed by the keeper or by its guard.
GONE_AFTER_LEASE_SECONDS = 1.5
KILLED_EXIT_CODE = 137


class Limits(NamedTuple):
    started: float
    timeout: float | None
    is_leased: bool


class Backstop:
    def __init__(self, folder_id: str) -> None:
        self._folder_id = folder_id
        self._limits: dict[AttemptId, Limits] = {}
        self._keeper_lease_until = math.inf  # The latest lease that the keeper may have.

    def add(self, attempt_id: AttemptId, spec: Spec, seconds_used: float = 0) -> None:
        if spec.timeout or spec.failover:
            started = time.monotonic() - seconds_used
            self._limits[attempt_id] = Limits(started, spec.timeout, spec.failover)

    def remove(self, attempt_ids: list[AttemptId]) -> None:
        for attempt_id in attempt_ids:
            self._limits.pop(attempt_id, None)

    def note_lease(self, until: float) -> None:
        self._keeper_lease_until = until

    def note_first_lease(self, until: float) -> None:
        """No lease that the daemon before gave the keeper lasts longer than this daemon's first."""
        self._keeper_lease_until = min(self._keeper_lease_until, until)

    def enforce(self, looked_after: Container[AttemptId]) -> list[Status]:
        """Kill the other commands that are over a limit, and return their results."""
        now = time.monotonic()
        overdue = {
            attempt_id: ProcessTree(messages.mark_of(self._folder_id, str(attempt_id)))
            for attempt_id, limits in self._limits.items()
            if attempt_id not in looked_after and self._is_overdue(limits, now)
        }
        processes.kill(list(overdue.values()))
        results = []
        for attempt_id, tree in overdue.items():
            limits = self._limits.pop(attempt_id)
            if self._has_lost_lease(limits, now):
                reason = "its keeper stopped answering"
                results.append(Status(str(attempt_id), 0, now, "crash", reason))
            elif tree.members:  # If not, it may have ended in time, and the keeper will say so.
                reason = f"took longer than its timeout of {limits.timeout} s"
                result = (limits.started, now, "timeout", reason, KILLED_EXIT_CODE)
                results.append(Status(str(attempt_id), *result))
        return results

    def _is_overdue(self, limits: Limits, now: float) -> bool:
        # In a cluster, a leased command is given up within seconds, whatever its timeout is.
        if limits.is_leased and self._keeper_lease_until < math.inf:
            return self._has_lost_lease(limits, now)
        return limits.timeout is not None and now > limits.started + limits.timeout

    def _has_lost_lease(self, limits: Limits, now: float) -> bool:
        return limits.is_leased and now > self._keeper_lease_until + GONE_AFTER_LEASE_SECONDS

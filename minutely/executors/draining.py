"""How the daemon stops: it starts nothing new, and waits a while for the attempts under way.

After that grace, it ends the attempts, or leaves those that the next daemon can take up.
"""

import math
import time

from minutely.core.service import Service
from minutely.executors.base import Executor
from minutely.keeper.messages import KILL_AFTER_SECONDS

# From telling the attempts to end, until the daemon stops whether their results are stored or not.
LAST_WAIT_SECONDS = KILL_AFTER_SECONDS + 3


class Draining:
    def __init__(self, service: Service, executors: list[Executor]) -> None:
        self._service = service
        self._executors = executors
        self._grace_until = math.inf
        self._ends_commands = False

    def begin(self, grace_seconds: float, ends_commands: bool) -> None:
        """A signal handler may call this. A second call can only make the stop harsher."""
        self._grace_until = min(self._grace_until, time.monotonic() + grace_seconds)
        if ends_commands:
            self._ends_commands = True
        self._service.process.is_draining = True
        self._service.wake()

    def is_done(self, calls_may_last_until: float) -> bool:
        """Whether the daemon may exit now. This ends the attempts whose grace is over."""
        if not self._service.process.is_draining:
            return False
        now = time.monotonic()
        busy = [executor for executor in self._executors if executor.attempts]
        if now < self._grace_until:
            return not busy
        end_at = self._grace_until
        if not self._ends_commands:
            busy = [executor for executor in busy if not executor.outlives_daemon]
            end_at = max(end_at, calls_may_last_until)
        if now >= end_at:
            _end_attempts(busy)
        return not busy or now > end_at + LAST_WAIT_SECONDS


def _end_attempts(executors: list[Executor]) -> None:
    for executor in executors:
        for attempt_id in list(executor.attempts):
            executor.stop(attempt_id, "shutdown", "cut off by the daemon's shutdown")

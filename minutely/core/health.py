"""Whether the daemon is doing its work, and if not, why.

Each part that can get stuck either reports its problems, or gives a check that finds them.
/healthz names a problem at once. The log and the listeners are told if it lasts for a few seconds.
None of this needs the database, the disk or the scheduler's loop, since those may be what is stuck.
"""

import time
from collections.abc import Callable

from minutely import log

LASTING_SECONDS = 3  # A shorter problem, such as one broken connection, is not worth an alert.

Check = Callable[[], str | None]
Listener = Callable[[str | None], None]


class Health:
    def __init__(self) -> None:
        # A listener gets the causes when the daemon becomes unhealthy, and None when it recovers.
        self.listeners: list[Listener] = []
        self._reported: dict[str, str | None] = {}
        self._checks: list[Check] = []
        self._unhealthy_since: float | None = None
        self._announced: str | None = None

    def report(self, part: str, cause: str | None) -> None:
        """Say why this part is stuck, or with None that it works again. Any thread may call it."""
        self._reported[part] = cause

    def add_check(self, check: Check) -> None:
        """The check returns the cause of a problem, or None. It must be quick, and never block."""
        self._checks.append(check)

    def problem(self) -> str | None:
        """The causes of all present problems, as one text. None if the daemon is healthy."""
        causes = [*self._reported.copy().values(), *(check() for check in self._checks)]
        return "; ".join(dict.fromkeys(cause for cause in causes if cause)) or None

    def announce_changes(self) -> None:
        """Tell the log and the listeners of a problem that lasts, and of its end."""
        problem = self.problem()
        if not problem:
            self._unhealthy_since = None
            self._announce(None)
        elif self._unhealthy_since is None:
            self._unhealthy_since = time.monotonic()
        elif time.monotonic() - self._unhealthy_since >= LASTING_SECONDS:
            self._announce(problem)

    def _announce(self, problem: str | None) -> None:
        before, self._announced = self._announced, problem
        if problem == before:
            return
        if problem:
            log.info(f"unhealthy: {problem}", "unhealthy")
        else:
            log.info("healthy again", "healthy")
        if not (problem and before):  # A further cause is logged, but it is no new alert.
            for listener in self.listeners:
                listener(problem)

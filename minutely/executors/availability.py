"""Whether an executor can take work. While it cannot, its runs wait or go to other nodes."""

import math
import time

from minutely.core.service import Service

RETRY_SECONDS = 0.9  # After a shortage, the scheduler's next round tries again.
SHORTAGE_IS_OVER_SECONDS = 2  # So long after a new try, a failure would have been reported.
UNHEALTHY_AFTER_SECONDS = 5


class Availability:
    """An executor takes no work during an outage, and for a moment after a shortage.

    An outage is a keeper that is frozen or cannot start. A shortage is a start for which the
    machine had no process, memory or descriptor left.
    """

    def __init__(self, service: Service, kind: str) -> None:
        self.outage: str | None = None
        self._process = service.process
        self._kind = kind
        self._lacking = ""
        self._first_shortage = -math.inf
        self._last_shortage = -math.inf
        self._retry_at = -math.inf
        self._over_at = -math.inf
        service.health.add_check(self._health_problem)

    def note_shortage(self, lacking: str) -> None:
        now = time.monotonic()
        if now > self._over_at:
            self._first_shortage = now
        self._lacking = lacking
        self._last_shortage = now
        self._retry_at = now + RETRY_SECONDS
        self._over_at = math.inf

    @property
    def awaits_try(self) -> bool:
        """Whether a tick is needed to find out if a shortage is over."""
        return self._over_at == math.inf and self._kind not in self._process.blocked

    def note_try(self) -> None:
        """The queue has had its chance to start runs. A shortage ends only if none of them fails.

        Time alone does not end a shortage, since the scheduler's rounds may be far apart.
        """
        if self.awaits_try:
            self._over_at = time.monotonic() + SHORTAGE_IS_OVER_SECONDS

    def note_room(self) -> None:
        """An attempt has ended and given back what it used, so another start is worth a try."""
        self._retry_at = -math.inf

    def publish(self) -> bool:
        """Tell the queue whether to give this executor runs. Return whether that has changed."""
        obstacle = self.outage
        if obstacle is None and time.monotonic() < self._retry_at:
            obstacle = self._describe_shortage()
        blocked = self._process.blocked
        if obstacle == blocked.get(self._kind):
            return False
        if obstacle:
            blocked[self._kind] = obstacle
        else:
            del blocked[self._kind]
        return True

    def _health_problem(self) -> str | None:
        if self.outage:
            return self.outage
        is_over = time.monotonic() > self._over_at
        if is_over or self._last_shortage - self._first_shortage < UNHEALTHY_AFTER_SECONDS:
            return None
        return self._describe_shortage()

    def _describe_shortage(self) -> str:
        return f"{self._kind}s cannot start for lack of {self._lacking}"

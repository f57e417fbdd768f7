"""The alert `unhealthy`, and its recovery.

What is stuck may be the database, the disk, the keeper or the scheduler's loop, so these alerts use
none of them. They wait in memory and not in the outbox. Each receiver has a thread from the start,
since a machine in trouble may have none to give.
"""

import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from minutely import log
from minutely.http.signing import Signer
from minutely.monitor import decisions, messages, receivers
from minutely.monitor.decisions import Result
from minutely.monitor.rows import Alert

if TYPE_CHECKING:
    from minutely.settings import Settings

LAST_ALERT_SECONDS = 2
FLAPPING_CHECK_SECONDS = 60


class HealthAlerts:
    """Keeps one receiver informed of this daemon's health."""

    def __init__(self, settings: "Settings", url: str, signer: Signer) -> None:
        self._settings = settings
        self._signer = signer
        self._url = url
        self._thread: threading.Thread | None = None
        self._alerted: list[float] = []
        self._is_stopping = threading.Event()
        self._changed = threading.Condition()  # This guards the three attributes below.
        self._is_healthy = True
        self._is_untold = False
        self._last_problem = ""

    def start(self) -> None:
        thread = threading.Thread(target=self._work, name="health alerts", daemon=True)
        thread.start()
        self._thread = thread

    def on_change(self, problem: str | None) -> None:
        """Take note of the daemon's problem, or with None of its end. This never blocks."""
        with self._changed:
            self._is_healthy = problem is None
            if problem:
                self._last_problem = problem
                self._is_untold = True
            self._changed.notify()

    def finish(self) -> None:
        """Give an alert that is on its way a moment to leave."""
        with self._changed:
            self._is_stopping.set()
            self._changed.notify()
        if self._thread:
            self._thread.join(LAST_ALERT_SECONDS)

    def _work(self) -> None:
        """Send `unhealthy` and `recovery` in turn, so that neither can overtake the other."""
        node = self._settings.node
        while self._wait_until(self._has_untold_problem):
            self._deliver("unhealthy", f"minutely on {node} is unhealthy: {self._last_problem}")
            if not self._wait_until(self._has_recovered):
                return
            self._deliver("recovery", f"minutely on {node} is healthy again")

    def _wait_until(self, is_ready: Callable[[], bool]) -> bool:
        """Return False if the daemon stops first."""
        with self._changed:
            while not is_ready():
                if self._is_stopping.is_set():
                    return False
                self._changed.wait(FLAPPING_CHECK_SECONDS)
            self._is_untold = False
            return True

    def _has_untold_problem(self) -> bool:
        """This stays true if the problem has ended before the receiver could be told."""
        return self._is_untold

    def _has_recovered(self) -> bool:
        return self._is_healthy and not decisions.is_flapping(self._alerted, time.monotonic())

    def _deliver(self, event: str, text: str) -> None:
        """Try until the receiver has the alert, by the same rule as for a stored one."""
        body = messages.about_daemon(self._settings, event, log.mask(text), page="nodes")
        now = time.monotonic()
        self._alerted = [*decisions.within_last_hour(self._alerted, now), now]
        alert = Alert(id=0, url=self._url, next_try_at=0, created=now, body=body)
        while True:
            outcome = receivers.send(alert, self._signer)
            delay = outcome.retry_delay(alert, age_seconds=time.monotonic() - alert.created)
            alert.tries += 1
            if outcome.result is not Result.DELIVERED:
                receivers.log_failure(alert, outcome, will_retry=delay is not None)
            if delay is None or self._is_stopping.wait(delay):
                return

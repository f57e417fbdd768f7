"""Delivers stored alerts: in order for each receiver, and each on a thread, so that a slow one holds up no other."""

import threading
import time
from contextlib import suppress

from minutely import log
from minutely.core.service import Service
from minutely.errors import Outage, Refusal
from minutely.http.outgoing import explain
from minutely.monitor.receivers import TIMEOUT_SECONDS, Alert, send
from minutely.store.session import Session

MAX_AT_ONCE = 64
MAX_DELAY_SECONDS = 300
GIVE_UP_SECONDS = 86400
PING_GIVE_UP_SECONDS = 300  # A later one would say that the job ran then.
MAX_REJECTIONS = 5
LAST_ALERTS_SECONDS = 2
DUE = "SELECT id FROM alerts WHERE id IN (SELECT MIN(id) FROM alerts GROUP BY url) AND next_try_at <= ? ORDER BY next_try_at"


class DeliveryWorker:
    def __init__(self, service: Service) -> None:
        self.store, self.stopped = service.store, service.stopped
        # A daemon that runs nothing may be a restored copy, whose news would be false for the real one.
        self._is_held = not service.settings.max_running and not service.store.is_shared
        self._lock = threading.Lock()
        self._under_way: set[int] = set()
        self._results: list[tuple[Alert, int, str]] = []

    def wake(self) -> None:
        with suppress(RuntimeError):  # No thread can be had now; the next look finds the alert.
            threading.Thread(target=self.dispatch, name="alerts", daemon=True).start()

    def dispatch(self) -> None:
        """Record the deliveries that are over, and start the next. An outage of the database only delays them."""
        with self._lock, suppress(Outage):
            if self.stopped.is_set() or self._is_held:
                return
            if results := self._results[:]:
                with self.store.write() as db:
                    _record(db, results)
                del self._results[: len(results)]
                self._under_way -= {alert.id for alert, _, _ in results}
            for alert in self._claim():
                threading.Thread(
                    target=self._deliver, args=[alert], name="alert", daemon=True
                ).start()
                self._under_way.add(alert.id)

    def finish(self) -> None:
        """Give the last alerts a moment to leave. Those that do not are sent after the next start."""
        self.dispatch()
        deadline = time.monotonic() + LAST_ALERTS_SECONDS
        while (self._under_way or self._lock.locked()) and time.monotonic() < deadline:
            time.sleep(0.02)

    def _claim(self) -> list[Alert]:
        with self.store.read() as db:
            due = [id for (id,) in db.query(DUE, db.now) if id not in self._under_way]
        if not (ids := due[: MAX_AT_ONCE - len(self._under_way)]):
            return []
        with self.store.write() as db:
            claimed = db.find(Alert, "WHERE id IN ? AND next_try_at <= ?", ids, db.now)
            for alert in claimed:
                alert.next_try_at = (
                    db.now + 2 * TIMEOUT_SECONDS
                )  # Until then, no other node sends it.
                db.save(alert)
        return claimed

    def _deliver(self, alert: Alert) -> None:
        try:
            status = send(alert)
            self._results.append((alert, status, f"status {status}"))
        except Exception as error:
            self._results.append(
                (alert, 0, str(error) if isinstance(error, Refusal) else explain(error))
            )
        self.dispatch()


def _record(db: Session, results: list[tuple[Alert, int, str]]) -> None:
    over = []
    for alert, status, problem in results:
        event, is_delivered = alert.body["event"], 200 <= status < 300
        alert.tries += 1
        is_rejected = (
            300 <= status < 500
            and status not in (408, 429)
            and (alert.tries >= MAX_REJECTIONS or alert.done)
        )
        is_too_late = db.now - alert.created > (
            PING_GIVE_UP_SECONDS if event == "ping" else GIVE_UP_SECONDS
        )
        if is_over := is_delivered or is_rejected or is_too_late:
            over.append(alert.id)
        else:
            alert.next_try_at = db.now + min(2 ** (alert.tries - 1), MAX_DELAY_SECONDS)
            db.save(alert)
        if not is_delivered:
            what = (
                f"job={alert.body['job']} cannot deliver its"
                if alert.body["job"]
                else "cannot deliver a"
            )
            outcome = "giving up" if is_over else "will try again"
            log.info(
                f"{what} {event} alert: {problem}; {outcome}", "undelivered", job=alert.body["job"]
            )
    db.change("DELETE FROM alerts WHERE id IN ?", over)

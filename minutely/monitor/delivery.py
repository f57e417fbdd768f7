"""Delivers the alerts and pings of the outbox.

A receiver gets one alert at a time, oldest first, and each delivery has a thread, so a slow
receiver holds up no other. An alert that fails waits for its next try. Alerts about other subjects
pass it, but those about the same subject do not: a failure that arrived after its recovery would
leave the receiver with a false state. If the alert keeps failing, and the receiver accepts the
newest one of that subject, the older ones are dropped.
"""

import threading
import time
from collections import deque
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from minutely import log
from minutely.errors import Outage
from minutely.http.signing import Signer
from minutely.monitor import decisions, queries, receivers
from minutely.monitor.decisions import Result
from minutely.monitor.receivers import Outcome
from minutely.monitor.rows import Alert
from minutely.store.database import Store
from minutely.store.session import Session

MAX_AT_ONCE = 64
CLAIM_SECONDS = 2 * receivers.TIMEOUT_SECONDS
REST_SECONDS = 1  # A receiver that fails gets one retry in this time, however many alerts wait.
LAST_ALERTS_SECONDS = 2


class Delivery(NamedTuple):
    alert: Alert
    newest: Alert | None  # This one has the same subject, and is tried if `alert` fails.


class Report(NamedTuple):
    alert: Alert
    outcome: Outcome
    superseded_by: Alert | None = None


class DeliveryWorker:
    """One thread claims deliveries and records their outcomes. Only `_reports` is shared."""

    def __init__(self, store: Store, signer: Signer) -> None:
        self._store = store
        self._signer = signer
        self._thread: threading.Thread | None = None
        self._woken = threading.Event()
        self._stop_at: float | None = None
        self._reports: deque[Report] = deque()
        self._busy_urls: set[str] = set()
        self._failed_at: dict[str, float] = {}

    def start(self) -> None:
        thread = threading.Thread(target=self._work, name="alerts", daemon=True)
        thread.start()
        self._thread = thread

    def wake(self) -> None:
        self._woken.set()

    def finish(self) -> None:
        """Give the last alerts a moment to leave. The others are sent after the next start."""
        self._stop_at = time.monotonic() + LAST_ALERTS_SECONDS
        self.wake()
        if self._thread:
            self._thread.join(LAST_ALERTS_SECONDS)

    def _work(self) -> None:
        while True:
            self._woken.wait()
            self._woken.clear()
            stop_at = self._stop_at
            if stop_at and time.monotonic() > stop_at:
                return
            self._dispatch()
            if stop_at and not self._busy_urls:
                return

    def _dispatch(self) -> None:
        """Record the deliveries that are over, and start the next."""
        try:
            self._record_reports()
            for delivery in self._claim():
                self._start(delivery)
        except Outage:
            pass  # This only delays the alerts, and the health check reports it.
        except Exception as error:
            log.exception(error)

    def _record_reports(self) -> None:
        reports = list(self._reports.copy())
        if not reports:
            return
        with self._store.write() as db:
            _record(db, reports)
        for report in reports:
            self._reports.popleft()
            self._busy_urls.discard(report.alert.url)
            if report.outcome.result is not Result.DELIVERED:
                self._failed_at[report.alert.url] = db.now

    def _claim(self) -> list[Delivery]:
        """Take the alerts that are to be sent now, so that no other node sends them too."""
        with self._store.read() as db:
            ids = self._choose(db)
        if not ids:
            return []
        with self._store.write() as db:
            alerts = queries.alerts_still_due(db, ids)
            deliveries = _with_newest(db, alerts)
            for alert, newest in deliveries:
                alert.next_try_at = db.now + CLAIM_SECONDS * (2 if newest else 1)
                db.save(alert)
        return deliveries

    def _choose(self, db: Session) -> list[int]:
        """Choose an alert for each receiver that is free. One that rests gets only new alerts."""
        self._failed_at = {
            url: moment
            for url, moment in self._failed_at.items()
            if abs(db.now - moment) < REST_SECONDS
        }
        ids = []
        for due in queries.due_alerts(db):
            id = due.oldest_untried if due.url in self._failed_at else due.oldest
            if id is not None and due.url not in self._busy_urls:
                ids.append(id)
        return ids[: MAX_AT_ONCE - len(self._busy_urls)]

    def _start(self, delivery: Delivery) -> None:
        self._busy_urls.add(delivery.alert.url)
        thread = threading.Thread(target=self._deliver, args=[delivery], name="alert", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The machine has no thread to give, and the alert may say why.
            self._deliver(delivery)

    def _deliver(self, delivery: Delivery) -> None:
        alert, newest = delivery
        outcome = receivers.send(alert, self._signer)
        report = Report(alert, outcome)
        may_try_newest = outcome.result is not Result.DELIVERED and not outcome.retry_after
        if may_try_newest and newest:
            outcome_of_newest = receivers.send(newest, self._signer)
            if outcome_of_newest.result is Result.DELIVERED:
                report = Report(alert, outcome, superseded_by=newest)
        self._reports.append(report)
        self.wake()


def _with_newest(db: Session, alerts: list[Alert]) -> list[Delivery]:
    """Pair each alert that keeps failing with the newest one that waits behind it."""
    stuck = [alert for alert in alerts if decisions.may_be_superseded(alert)]
    newest_of_subject = queries.newest_alerts(db, [alert.subject for alert in stuck])
    deliveries = {alert.id: Delivery(alert, None) for alert in alerts}
    for alert in stuck:
        newest = newest_of_subject[alert.url, alert.subject]
        if newest.id != alert.id:
            deliveries[alert.id] = Delivery(alert, newest)
    return list(deliveries.values())


def _record(db: Session, reports: list[Report]) -> None:
    """Delete the alerts that are done with, and give each other one the time of its next try."""
    failed = [each.alert.id for each in reports if each.outcome.result is not Result.DELIVERED]
    # An alert whose job was purged during the try must not be stored again.
    purged = set(failed).difference(db.get_many(Alert, failed))
    finished = []
    for alert, outcome, superseded_by in reports:
        if alert.id in purged:
            continue
        delay = outcome.retry_delay(alert, age_seconds=db.now - alert.created)
        will_retry = delay is not None and not superseded_by
        if superseded_by:
            queries.delete_alerts_before(db, superseded_by)
            finished.append(superseded_by.id)
        elif delay is None:
            finished.append(alert.id)
        else:
            db.save(replace(alert, tries=alert.tries + 1, next_try_at=db.now + delay))
        if outcome.result is not Result.DELIVERED:
            db.after_commit.append(partial(receivers.log_failure, alert, outcome, will_retry))
    queries.delete_alerts(db, finished)

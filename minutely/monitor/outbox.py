"""The outbox: an alert is stored in the transaction that causes it, so a crash loses none."""

from collections.abc import Callable, Sequence

from minutely.core import secrets
from minutely.monitor.rows import Alert, Body
from minutely.store.session import Session
from minutely.store.spec import Secret


class Outbox:
    def __init__(self, wake_delivery: Callable[[], None]) -> None:
        self._wake_delivery = wake_delivery

    def add(self, db: Session, receivers: Sequence[Secret], subject: str, body: Body) -> None:
        """Store one copy for each receiver. Their delivery starts after the commit."""
        for receiver in receivers:
            path = secrets.path_of(receiver)
            alert = Alert(
                id=db.next_number("alert"),
                url=path or secrets.reveal(receiver),
                is_file=path is not None,
                subject=subject,
                body=body,
                created=db.now,
                next_try_at=0,
            )
            if alert.is_ping:
                # This puts pings behind alerts, so many pings to a host that is down delay none.
                alert.next_try_at = db.now
            db.save(alert)
        if self._wake_delivery not in db.after_commit:
            db.after_commit.append(self._wake_delivery)

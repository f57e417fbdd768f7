"""Delivers stored alerts: a thread for each receiver, so that a slow one holds up nothing else."""

import threading
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from minutely import log
from minutely.errors import Refusal
from minutely.rows import Alert
from minutely.store import Session, Store

MAX_RECEIVERS_AT_ONCE = 32
TIMEOUT_SECONDS = 10
MAX_DELAY_SECONDS = 300
GIVE_UP_SECONDS = 86400
MAX_REJECTIONS = 5


class Courier:
    def __init__(self, store: Store) -> None:
        self.store = store
        self.busy: set[str] = set()

    def dispatch(self, db: Session) -> None:
        for (url,) in db.query("SELECT DISTINCT url FROM alerts WHERE turn <= ?", db.now):
            if url not in self.busy and len(self.busy) < MAX_RECEIVERS_AT_ONCE:
                with suppress(RuntimeError):  # No thread can be had now; the next tick tries again.
                    threading.Thread(target=self._deliver_all, args=[url], name="alerts", daemon=True).start()
                    self.busy.add(url)

    def _deliver_all(self, url: str) -> None:
        """In order, so that a recovery never overtakes its failure."""
        try:
            with suppress(Refusal):  # In an outage the alerts stay stored, and go out after it.
                while (alert := self._oldest(url)) and self._deliver(alert):
                    pass
        finally:
            self.busy.discard(url)

    def _oldest(self, url: str) -> Alert | None:
        with self.store.write() as db:  # The lock waits out the transaction that started this thread.
            return next(iter(db.find(Alert, "WHERE url = ? ORDER BY id LIMIT 1", url)), None)

    def _deliver(self, alert: Alert) -> bool:
        try:
            status = _send(alert.url, alert.body)
            problem = None if 200 <= status < 300 else f"status {status}"
        except Exception as error:  # Its text would hold the URL, which is a secret.
            status, problem = 0, type(error).__name__
        alert.tries += 1
        is_rejected = 300 <= status < 500 and status not in (408, 429) and alert.tries >= MAX_REJECTIONS
        with self.store.write() as db:
            is_over = not problem or is_rejected or db.now - alert.created > GIVE_UP_SECONDS
            if is_over:
                db.query("DELETE FROM alerts WHERE id = ?", alert.id)
            else:
                db.save(alert)
                turn = db.now + min(2 ** (alert.tries - 1), MAX_DELAY_SECONDS)
                db.query("UPDATE alerts SET turn = ? WHERE url = ?", turn, alert.url)
        if problem:
            outcome = "giving up" if is_over else "will try again"
            log.event(f"job={alert.body['job']} cannot deliver its {alert.body['event']} alert: {problem}; {outcome}")
        return is_over


def _send(url: str, body: dict[str, Any]) -> int:
    if url.lower().startswith(("http://", "https://")):
        import urllib3

        auth = urllib3.util.parse_url(url).auth
        headers = urllib3.make_headers(user_agent="minutely", basic_auth=auth and unquote(auth))
        with urllib3.PoolManager(retries=False, timeout=TIMEOUT_SECONDS) as pool:
            return pool.request("POST", url, json=body, headers=headers, preload_content=False).status
    import apprise

    kind = apprise.NotifyType.SUCCESS if body["event"] == "recovery" else apprise.NotifyType.FAILURE
    title = f"minutely: {body['event']}"
    is_sent = apprise.Apprise(url).notify(body["text"], title, kind, body_format=apprise.NotifyFormat.TEXT)
    return 200 if is_sent else 502

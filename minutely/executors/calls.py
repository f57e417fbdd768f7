"""Makes the calls, on threads that exist only while there are some. To the core it looks like the keeper."""

import threading
import time
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass

from minutely import log
from minutely.core.service import Service
from minutely.executors.call_requests import request_for
from minutely.http.outgoing import Client, Request, explain
from minutely.keeper.messages import StartRequest, Status
from minutely.keeper.output import Output
from minutely.store.rows import Job, Run, Variable

DEFAULT_TIMEOUT_SECONDS = 300
LINGER_SECONDS = 0.05  # Long enough for a burst to reuse a thread and its connection.
WATCH_SECONDS = 0.2


@dataclass
class Exchange:
    order: StartRequest
    request: Request
    output: Output
    timeout: float
    started: float
    client: Client | None = None
    reported: int = 0  # Bytes of its output.


class Runner:
    def __init__(self, service: Service) -> None:
        self.store, self.supervisor = service.store, service.supervisor
        self._lock = threading.Condition()  # For all that follows, and for each exchange's output.
        self._open: dict[str, Exchange] = {}  # By mark, until its end is reported.
        self._untaken: deque[Exchange] = deque()
        self._idle_threads = 0
        self._is_watching = False

    def read_database_id(self) -> None:
        with self.store.read() as db:
            self._database_id = db.meta.uid

    def start(self, order: StartRequest, run: Run, job: Job, given: Mapping[str, Variable]) -> None:
        request, secrets = request_for(run, job, given, self._database_id)
        output = Output(secrets, lambda lines: log.write("output", order.label | {"lines": lines}))
        exchange = Exchange(
            order, request, output, order.timeout or DEFAULT_TIMEOUT_SECONDS, time.monotonic()
        )
        log.write("started", order.label | {"attempt": order.attempt})
        with self._lock:
            if self._idle_threads <= len(self._untaken):  # So that no call waits for a slow one.
                threading.Thread(target=self._work, name="call", daemon=True).start()
            if not self._is_watching:
                threading.Thread(target=self._watch, name="calls", daemon=True).start()
            self._is_watching, self._open[order.attempt_id] = True, exchange
            self._untaken.append(exchange)
            self._lock.notify()

    def stop(self, attempt_id: str, cause: str, reason: str) -> None:
        """The end is reported at once, since a thread that is looking up a host cannot be interrupted."""
        with self._lock:
            if exchange := self._open.get(attempt_id):
                self._end(exchange, cause, reason)
                if exchange.client:
                    exchange.client.cut()

    def _work(self) -> None:
        client = Client()
        while not client.is_cut and (exchange := self._take(client)):
            self._call(client, exchange)
        client.close()

    def _take(self, client: Client) -> Exchange | None:
        with self._lock:
            self._idle_threads += 1
            self._lock.wait_for(lambda: self._untaken, LINGER_SECONDS)
            self._idle_threads -= 1
            while self._untaken:
                if (exchange := self._untaken.popleft()).order.attempt_id in self._open:
                    exchange.client = client
                    return exchange
        return None

    def _call(self, client: Client, exchange: Exchange) -> None:
        def feed(piece: bytes) -> None:
            with self._lock:
                exchange.output.feed(piece)

        try:
            status = client.send(exchange.request, exchange.timeout + 1, feed)
        except Exception as error:
            client.close()
            return self._end(exchange, "http", f"the call failed: {explain(error)}")
        cause, reason = (None, None) if 200 <= status < 300 else ("http", f"HTTP status {status}")
        self._end(exchange, cause, reason, status)

    def _watch(self) -> None:
        """End the calls that are out of time, and pass on what the others have got so far."""
        while True:
            time.sleep(WATCH_SECONDS)
            with self._lock:
                for attempt_id, exchange in list(self._open.items()):
                    if time.monotonic() > exchange.started + exchange.timeout:
                        self.stop(attempt_id, "timeout", f"timed out after {exchange.timeout:g} s")
                    elif (
                        exchange.order.is_leased and time.monotonic() > self.supervisor.lease_until
                    ):
                        self.stop(attempt_id, "lease", "its node lost touch with the database")
                    elif exchange.output.size > exchange.reported:
                        self.supervisor.receive([_report(exchange)])
                if not self._open:
                    self._is_watching = False
                    return

    def _end(
        self, exchange: Exchange, cause: str | None, reason: str | None, status: int | None = None
    ) -> None:
        with self._lock:
            if self._open.pop(exchange.order.attempt_id, None):
                exchange.output.feed(b"")
                result = _report(exchange)._replace(
                    ended=time.monotonic(), cause=cause, reason=reason
                )
                self.supervisor.receive(
                    [result._replace(sets=exchange.output.sets, http_status=status)]
                )


def _report(exchange: Exchange) -> Status:
    output, exchange.reported = exchange.output, exchange.output.size
    return Status(
        exchange.order.attempt_id,
        exchange.started,
        head=output.head,
        tail=output.tail,
        size=output.size,
    )

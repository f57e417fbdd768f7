"""The executor for `http` jobs. It makes calls on threads that exist only while there are calls."""

import errno
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial

from minutely import log
from minutely.core.service import Service
from minutely.executors import call_requests
from minutely.executors.base import CALL, AttemptId, Claim, Executor, Fate, Inbox, Lease
from minutely.executors.start_requests import label_of
from minutely.http.outgoing import Client, Request, Response, explain
from minutely.http.signing import configured_signer
from minutely.keeper.messages import Status
from minutely.keeper.output import Output
from minutely.keeper.spool import Spool
from minutely.store.rows import Job, Run

LINGER_SECONDS = 0.05  # Long enough for a burst to use a thread and its connection again.
CHECK_SECONDS = 0.25
# With these errors no socket could be opened, so nothing has been sent.
NO_DESCRIPTOR = (errno.EMFILE, errno.ENFILE)


@dataclass
class Exchange:
    """One call, from its start until its result."""

    attempt_id: AttemptId
    request: Request
    secrets: list[str]
    output: Output
    started: float
    timeout: float
    is_leased: bool
    client: Client | None = None
    reported_size: int = 0
    # A large response is compressed as it comes, and no other call is to wait for that.
    output_lock: threading.Lock = field(default_factory=threading.Lock)

    @property
    def seconds_left(self) -> float:
        return self.started + self.timeout - time.monotonic()

    def feed(self, piece: bytes) -> None:
        with self.output_lock:
            self.output.feed(piece)

    def finish_output(self) -> dict[str, tuple[str, tuple[str, ...]]]:
        """Keep no more of the response, and return the variables that it has set."""
        with self.output_lock:
            self.output.finish()
            return dict(self.output.variables)

    def status(self) -> Status:
        output = self.output
        attempt_id = str(self.attempt_id)
        with self.output_lock:
            return Status(
                attempt_id, self.started, head=output.head, tail=output.tail, size=output.size
            )


class CallExecutor(Executor):
    kind = CALL
    outlives_daemon = False
    runner = CALL

    def __init__(self, service: Service, inbox: Inbox, lease: Lease, spool: Spool) -> None:
        super().__init__(service, inbox, lease)
        self._signer = configured_signer()
        self._spool = spool
        self._database_id = ""
        self._next_check = 0.0
        self._lock = threading.Condition()  # This guards all that follows.
        self._open: dict[AttemptId, Exchange] = {}
        self._untaken: deque[Exchange] = deque()
        self._idle_threads = 0
        if service.store.is_shared:
            # The lease runs out when the database is away, and poll() may then not be called.
            service.every(CHECK_SECONDS, self.end_calls_without_lease)

    def open(self) -> None:
        with self.service.store.read() as db:
            self._database_id = db.meta.uid

    def poll(self) -> bool:
        """Report the responses so far, and end the calls that their threads could not end."""
        if time.monotonic() < self._next_check:
            return False
        self._next_check = time.monotonic() + CHECK_SECONDS
        with self._lock:
            for exchange in list(self._open.values()):
                if exchange.seconds_left <= 0:
                    self._time_out(exchange)
                elif exchange.output.size > exchange.reported_size:
                    exchange.reported_size = exchange.output.size
                    self.deliver([exchange.status()])
        return False

    def end_calls_without_lease(self) -> None:
        if time.monotonic() > self.lease.until:
            with self._lock:
                leased = [each.attempt_id for each in self._open.values() if each.is_leased]
            for attempt_id in leased:
                self.stop(attempt_id, "lease", "its node lost touch with the database")

    def get_ready(self) -> bool:
        return True

    def start(self, claims: list[Claim]) -> None:
        for claim in claims:
            self.attempts[claim.attempt_id] = claim.job.title
            try:
                self._start_one(claim)
            except Exception as error:
                self.fail_to_start(claim.attempt_id, error)

    def stop(self, attempt_id: AttemptId, cause: str, reason: str) -> None:
        """The result comes at once, since a thread that looks up a host cannot be interrupted."""
        with self._lock:
            exchange = self._open.get(attempt_id)
            if exchange:
                self._end(exchange, cause, reason)
                if exchange.client:
                    exchange.client.cut()

    def disown(self, attempt_id: AttemptId) -> None:
        self.stop(attempt_id, "lease", "its node was taken for dead")

    def recover(self, attempt_id: AttemptId, run: Run, job: Job, seconds_used: float) -> Fate:
        if attempt_id.claimed_by == self.service.process.id and run.state == "running":
            return Fate.NEVER_STARTED
        return Fate.DIED_WITH_DAEMON

    def _start_one(self, claim: Claim) -> None:
        request, secrets = call_requests.for_claim(claim, self._database_id, self._signer)
        label = label_of(claim.run)
        output = Output(
            secrets,
            claim.job.spec.output_limit,
            log_lines=lambda lines: log.write("output", label | {"lines": lines}),
            keep_chunk=partial(self._spool.add, str(claim.attempt_id)),
        )
        spec = claim.job.spec
        timeout = spec.timeout_seconds
        assert timeout, "a call always has a timeout"
        exchange = Exchange(
            claim.attempt_id, request, secrets, output, time.monotonic(), timeout, spec.failover
        )
        with self._lock:
            if self._idle_threads <= len(self._untaken):  # No call waits for a slow one.
                self._add_thread()
            log.write("started", label | {"attempt": claim.run.attempt})
            self._open[claim.attempt_id] = exchange
            self._untaken.append(exchange)
            self._lock.notify()

    def _add_thread(self) -> None:
        try:
            threading.Thread(target=self._work, name="call", daemon=True).start()
        except RuntimeError as error:  # A thread counts against the limit on processes.
            raise OSError(errno.EAGAIN, str(error)) from error

    def _time_out(self, exchange: Exchange) -> None:
        self.stop(exchange.attempt_id, "timeout", f"timed out after {exchange.timeout:g} s")

    def _end(
        self,
        exchange: Exchange,
        cause: str | None,
        reason: str | None,
        response: Response | None = None,
    ) -> None:
        """Deliver the call's result, unless it has one already."""
        with self._lock:
            if self._open.pop(exchange.attempt_id, None):
                variables = exchange.finish_output()
                result = exchange.status()._replace(
                    ended=time.monotonic(),
                    cause=cause,
                    reason=reason,
                    sets=variables,
                    http_status=response.status if response else None,
                    retry_after=response.retry_after if response else 0,
                )
                self.deliver([result])

    # What follows runs on the calls' threads.

    def _work(self) -> None:
        client = Client()
        while not client.is_cut:
            exchange = self._take(client)
            if exchange is None:
                break
            self._call(client, exchange)
        client.close()

    def _take(self, client: Client) -> Exchange | None:
        with self._lock:
            self._idle_threads += 1
            self._lock.wait_for(lambda: self._untaken, LINGER_SECONDS)
            self._idle_threads -= 1
            while self._untaken:
                exchange = self._untaken.popleft()
                if exchange.attempt_id in self._open:  # It has not been stopped meanwhile.
                    exchange.client = client
                    return exchange
        return None

    def _call(self, client: Client, exchange: Exchange) -> None:
        try:
            response = client.fetch(exchange.request, exchange.seconds_left, exchange.feed)
        except Exception as error:
            client.close()
            self._fail(exchange, error)
            return
        if response.is_success:
            self._end(exchange, None, None, response)
        else:
            reason = log.mask(response.describe(), exchange.secrets)
            self._end(exchange, "http", reason, response)

    def _fail(self, exchange: Exchange, error: Exception) -> None:
        if isinstance(error, OSError) and error.errno in NO_DESCRIPTOR:
            with self._lock:
                if self._open.pop(exchange.attempt_id, None):
                    self.fail_to_start(exchange.attempt_id, error)
        elif exchange.seconds_left <= 0:
            self._time_out(exchange)
        else:
            self._end(exchange, "http", f"the call failed: {explain(error)}")

"""The daemon's end of one connection to the keeper. keeper/messages.py describes what is said."""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from minutely import log
from minutely.executors.launcher import log_printed
from minutely.keeper.messages import Channel, Message, StartRequest, Status

ANSWER_SECONDS = 4


class Ping(NamedTuple):
    deadline: float
    attempt_ids: list[str]  # The keeper starts these only if it answers by the deadline.


class KeeperConnection:
    """Any thread may send, and never waits in doing so. The link's thread calls exchange()."""

    def __init__(
        self,
        channel: Channel,
        greeting: list[Message],
        deliver: Callable[[list[Status]], None],
        wake_link: Callable[[], None],
    ) -> None:
        self.channel = channel
        self.id: str = greeting[0][1]
        self.attempt_ids: list[str] = greeting[0][2]
        self.answers_pings = ("answers_pings",) in greeting
        self.is_silent = False  # A ping's deadline has passed, and no answer has come since.
        self.has_background_output = False
        self._deliver = deliver
        self._wake_link = wake_link
        self._lock = threading.Lock()  # For sending, and for the three that follow.
        self._unanswered: dict[int, Ping] = {}
        self._pings_sent = 0
        self._is_closed = False

    @property
    def next_deadline(self) -> float:
        with self._lock:
            return min((ping.deadline for ping in self._unanswered.values()), default=math.inf)

    def send(self, batch: list[Message]) -> None:
        with self._lock:
            self._send(batch)

    def start(
        self, requests: list[StartRequest], lease_until: float, output_limits: dict[str, int]
    ) -> None:
        batch: list[Message] = [("lease", lease_until)]
        batch += [("output_limit", *item) for item in output_limits.items()]
        batch += [("start", *request) for request in requests]
        self._send_after_ping(batch, [request.attempt_id for request in requests])

    def ping(self) -> None:
        self._send_after_ping([], [])
        self._wake_link()  # So that its wait ends at the earliest deadline.

    def exchange(self) -> None:
        """Send what is waiting and read all that has come. Raises an OSError at the end."""
        began = time.monotonic()
        while True:
            with self._lock:
                self.channel.flush()
            batch = self.channel.receive()
            if batch is None:
                break
            self._handle(batch)
        # Whatever the keeper had written when we began has now been read.
        if self.next_deadline < began:
            self.is_silent = True
            self._give_up_pings(due_before=began)

    def close(self, has_read_all: bool) -> None:
        with self._lock:
            self._is_closed = True
            self.channel.socket.close()
        if has_read_all:
            self._give_up_pings(due_before=math.inf)

    def _send(self, batch: list[Message]) -> None:
        if not self._is_closed:
            self.channel.send(batch)
            if self.channel.has_unsent_bytes:
                self._wake_link()

    def _send_after_ping(self, batch: list[Message], attempt_ids: list[str]) -> None:
        with self._lock:
            if self._is_closed:
                self._return_to_queue(attempt_ids)
                return
            if self.answers_pings:
                self._pings_sent += 1
                ping = Ping(time.monotonic() + ANSWER_SECONDS, attempt_ids)
                self._unanswered[self._pings_sent] = ping
                batch = [("ping", self._pings_sent, ping.deadline), *batch]
            self._send(batch)

    def _give_up_pings(self, due_before: float) -> None:
        """The commands behind a ping that was not answered in time will never start."""
        with self._lock:
            late = [key for key, ping in self._unanswered.items() if ping.deadline < due_before]
            for number in late:
                self._return_to_queue(self._unanswered.pop(number).attempt_ids)

    def _return_to_queue(self, attempt_ids: list[str]) -> None:
        now = time.monotonic()
        self._deliver([Status(attempt_id, ended=now) for attempt_id in attempt_ids])

    def _handle(self, batch: list[Message]) -> None:
        statuses = []
        usage: list[Any] = []  # It belongs to the report that comes next.
        for kind, *details in batch:
            if kind == "report":
                statuses.append(Status(*details, *usage))
                usage = []
            elif kind == "usage":
                usage = details[1:]
            elif kind == "log":
                log.write(*details)
            elif kind == "pong":
                self._note_answer(*details)
            elif kind == "crash":
                log_printed(*details)
        if statuses:
            self._deliver(statuses)

    def _note_answer(self, number: int, has_background_output: bool) -> None:
        with self._lock:
            self._unanswered.pop(number, None)
        self.has_background_output = has_background_output
        self.is_silent = False

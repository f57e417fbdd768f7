"""The keeper's end of the socket. messages.py describes what is said on it."""

import os
import selectors
import socket
import sys
import time
from collections.abc import Collection, Iterator
from types import TracebackType
from typing import TYPE_CHECKING

from minutely.keeper import messages
from minutely.keeper.files import Handover, KeeperFiles
from minutely.keeper.lease import Lease
from minutely.keeper.messages import Channel, Message, StartRequest, Status, StopRequest
from minutely.keeper.outbox import Outbox
from minutely.keeper.spool import Spool

if TYPE_CHECKING:
    from minutely.keeper.pipes import Pipes

FIRST_CONNECTION_SECONDS = 5  # How long a new keeper waits for the daemon that started it.
MEND_SECONDS = 0.05  # Less than a daemon takes to start.


class DaemonConnection:
    """It never waits long for the daemon: a daemon that hangs must not hold up the commands."""

    def __init__(self, path_prefix: str, pipes: "Pipes", running: Collection[str]) -> None:
        """`running` is a live view of the ids of the attempts that the keeper looks after."""
        self.environment: dict[bytes, bytes] = {}  # What all commands inherit.
        self.secrets: list[str] = []  # What is masked in the output of all commands.
        self.output_limits: dict[str, int] = {}  # By attempt id, for the starts in this batch.
        self.spool = Spool(path_prefix)
        self.lease = Lease()
        self.outbox = Outbox()
        self.greetings = 0  # How many daemons have connected so far.
        self._pipes = pipes
        self._running = running
        self._channel: Channel | None = None
        self._is_ping_late = False
        self._expected_until = time.monotonic() + FIRST_CONNECTION_SECONDS
        self._next_mend = 0.0

        self._files = KeeperFiles(path_prefix)
        self.folder_id = self._files.folder_id
        handover = self._files.read_handover()
        self._keeper_id = handover.keeper_id or os.urandom(6).hex()
        self.outbox.log_entries += handover.log
        for result in handover.results:
            self.outbox.report(result)
        pipes.selector.register(self._files.listener, selectors.EVENT_READ)
        sys.excepthook = self._report_crash

    @property
    def is_present(self) -> bool:
        """Whether a daemon is connected, or is about to connect."""
        return self._channel is not None or time.monotonic() < self._expected_until

    def receive(self) -> Iterator[StartRequest | StopRequest]:
        """Yield the requests to start and stop commands, and deal with all other messages."""
        self._mend_files()
        self._accept()
        while (batch := self._next_batch()) is not None:
            for message in batch:
                if message[0] == "start":
                    request = StartRequest(*message[1:])
                    if self._admit(request):
                        yield request
                elif message[0] == "stop":
                    yield StopRequest(*message[1:])
                else:
                    self._handle(message)
            self._is_ping_late = False
            self.output_limits.clear()

    def send(self) -> None:
        """Send as much of the outbox as the socket takes now."""
        channel = self._channel
        if channel is None:
            return
        channel.flush()
        if not channel.has_unsent_bytes and not self.outbox.is_empty:
            channel.send(self.outbox.take_batch())
        events = selectors.EVENT_READ
        if channel.has_unsent_bytes or not self.outbox.is_empty:
            events |= selectors.EVENT_WRITE
        self._pipes.selector.modify(channel.socket, events)

    def close(self) -> None:
        """Leave the id and the results to the next keeper, which then counts as this one."""
        results = list(self.outbox.results.values())
        self._files.write_handover(Handover(self._keeper_id, results, self.outbox.log_entries))
        self._files.remove_socket()

    def _mend_files(self) -> None:
        if time.monotonic() < self._next_mend:
            return
        self._next_mend = time.monotonic() + MEND_SECONDS
        listener = self._files.listener
        self._files.mend()
        if self._files.listener is not listener:
            self._pipes.selector.unregister(listener)
            listener.close()
            self._pipes.selector.register(self._files.listener, selectors.EVENT_READ)

    def _accept(self) -> None:
        try:
            connection, _ = self._files.listener.accept()
        except OSError:
            return  # Nobody is connecting.
        self._greet(connection)

    def _greet(self, connection: socket.socket) -> None:
        # Drop the old daemon's unread requests. The new daemon then knows that an attempt that is
        # not in the greeting never started.
        self._hang_up()
        self._channel = Channel(connection)
        self._expected_until = 0
        self.greetings += 1
        self._pipes.selector.register(connection, selectors.EVENT_READ)
        attempt_ids = [*self._running, *self.outbox.results]
        self._channel.send([(messages.VERSION, self._keeper_id, attempt_ids), ("answers_pings",)])
        self.outbox.resend_results()

    def _next_batch(self) -> list[Message] | None:
        if self._channel is None:
            return None
        try:
            return self._channel.receive()
        except OSError:
            self._hang_up()
            return None

    def _hang_up(self) -> None:
        if self._channel:
            self._pipes.selector.unregister(self._channel.socket)
            self._channel.socket.close()
            self._channel = None

    def _admit(self, request: StartRequest) -> bool:
        """Decide whether to act on a request. Asking twice starts an attempt once."""
        attempt_id = request.attempt_id
        if attempt_id in self._running or attempt_id in self.outbox.results:
            return False
        if self._is_ping_late:
            self.outbox.report(Status(attempt_id, ended=time.monotonic()))
            return False
        return True

    def _handle(self, message: Message) -> None:
        match message:
            case ("forget", attempt_id):
                self.outbox.results.pop(attempt_id, None)
            case ("ping", number, deadline):
                self._is_ping_late = not self._answer_ping(number, deadline)
            case ("setup", environment, secrets):
                self.environment = environment
                self.secrets = secrets
            case ("output_limit", attempt_id, limit):
                self.output_limits[attempt_id] = limit
            case ("lease", until):
                self.lease.renew(until)
            case ("disown", attempt_id):
                self.lease.revoke(attempt_id)

    def _answer_ping(self, number: int, deadline: float) -> bool:
        """Return whether the whole answer was written to the socket before the deadline."""
        assert self._channel
        self._channel.send([("pong", number, self._pipes.has_background_output)])
        return self._channel.flush_by(deadline)

    def _report_crash(
        self, kind: type[BaseException], error: BaseException, place: TracebackType | None
    ) -> None:
        """Only the daemon that started this keeper reads its stderr, so prefer the socket."""
        import traceback

        text = "".join(traceback.format_exception(error))
        if self._channel:
            self._channel.send([("crash", text)])
            if self._channel.flush_by(time.monotonic() + 1):
                return
        sys.stderr.write(text)

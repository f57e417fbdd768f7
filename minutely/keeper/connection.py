"""The keeper's side of the line to the daemon. It holds each result until the daemon has stored it."""

import fcntl
import marshal
import os
import selectors
import socket
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from minutely.keeper import messages
from minutely.keeper.guard import Guard
from minutely.keeper.messages import Status

MAX_LOG_BYTES = 4 << 20
FIRST_CALL_SECONDS = 5


class DaemonConnection:
    def __init__(self, files: str, selector: selectors.BaseSelector) -> None:
        self.files, self.selector = files, selector
        self.environment: dict[bytes, bytes] = {}  # These three are the daemon's.
        self.secrets: list[str] = []
        self.lease_until = 0.0
        self.guard = Guard()
        self.results: dict[str, Status] = {}
        self.unsent: dict[str, Status] = {}
        self._log: list[tuple[Any, ...]] = []
        self._log_bytes = 0
        self._outgoing = bytearray()
        self._channel: messages.Channel | None = None
        self._expects_call_until = time.monotonic() + FIRST_CALL_SECONDS
        self._file = open(
            os.open(f"{files}.keeper", os.O_RDWR | os.O_CREAT, 0o600), "r+b", buffering=0
        )  # noqa: SIM115
        fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)  # One keeper for each data folder.
        self.id = self._inherit() or os.urandom(6).hex()
        self.folder_id = messages.folder_id(os.path.dirname(files))
        self._listener = socket.socket(socket.AF_UNIX)
        with messages.address(files) as address:
            with suppress(FileNotFoundError):
                os.unlink(address)
            self._listener.bind(address)
            os.chmod(address, 0o600)  # Before it listens.
        self._listener.listen()
        self._listener.setblocking(False)
        selector.register(self._listener, selectors.EVENT_READ)

    @property
    def is_needed(self) -> bool:
        return bool(self._channel) or time.monotonic() < self._expects_call_until

    def receive(self, running: Iterable[str]) -> Iterator[Any]:
        """Yields the messages that are about one command, and deals with the others."""
        with suppress(BlockingIOError):
            self._greet(self._listener.accept()[0], running)
        try:
            while self._channel:
                for kind, *details in self._channel.receive():
                    if kind == "setup":
                        self.environment, self.secrets = details
                    elif kind == "lease":
                        self.lease_until = max(self.lease_until, details[0])
                    elif kind == "forget":
                        self.results.pop(details[0], None)
                    else:
                        yield kind, *details
        except BlockingIOError:
            pass
        except OSError:
            self._hang_up()

    def report(self, report: Status) -> None:
        self.unsent[report.attempt_id] = report
        if report.ended:
            self.results[report.attempt_id] = report

    def log(self, event: str, fields: dict[str, Any]) -> None:
        """Lines wait while no daemon runs, up to a limit. The kept output does not depend on them."""
        size = len(fields.get("lines", b"")) + 300
        if self._log_bytes < MAX_LOG_BYTES <= self._log_bytes + size:
            event, fields = (
                "error",
                {"message": "dropped lines of this log: they came faster than they were read"},
            )
        if self._log_bytes < MAX_LOG_BYTES:
            self._log.append(("log", event, fields))
            self._log_bytes += size

    def send(self) -> None:
        """As much as the socket takes now: a daemon that hangs must not hold up the commands."""
        if self._channel and not self._outgoing and (self._log or self.unsent):
            self._outgoing += messages.pack(
                [*self._log, *(("report", *report) for report in self.unsent.values())]
            )
            self._log, self._log_bytes, self.unsent = [], 0, {}
        if self._channel and self._outgoing:
            with suppress(OSError):
                del self._outgoing[: self._channel.connection.send(self._outgoing)]
            has_more = self._outgoing or self._log or self.unsent
            self.selector.modify(
                self._channel.connection,
                selectors.EVENT_READ | selectors.EVENT_WRITE * bool(has_more),
            )

    def close(self) -> None:
        """Leave all to the next keeper, which then counts as this one. A keeper that is killed leaves nothing."""
        results = [tuple(report) for report in self.results.values()]
        data = b"+" + marshal.dumps(
            (self.id, time.time() - time.monotonic(), results, self._log), 4
        )
        while True:  # On a full disk, it waits for room.
            with suppress(OSError):
                if os.pwrite(self._file.fileno(), data, 0) == len(data):
                    break
            if not results or not os.path.exists(f"{self.files}.keeper"):
                break
            time.sleep(1)
        os.fsync(self._file.fileno())
        os.unlink(f"{self.files}.sock")

    def _greet(self, connection: socket.socket, running: Iterable[str]) -> None:
        """What the daemon before had not yet said is void, so the greeting is the whole truth."""
        self._hang_up()
        connection.setblocking(False)
        self._channel, self._expects_call_until = messages.Channel(connection), 0
        self.selector.register(connection, selectors.EVENT_READ)
        self._outgoing = bytearray(
            messages.pack([(messages.VERSION, self.id, [*running, *self.results])])
        )
        self.unsent |= self.results

    def _inherit(self) -> str | None:
        data = self._file.read()
        os.pwrite(
            self._file.fileno(), b"-", 0
        )  # The id passes on once. The results stay true, whoever dies.
        os.fsync(self._file.fileno())
        with suppress(EOFError, ValueError, TypeError):
            id, clock_offset, results, lines = marshal.loads(data[1:])
            shift = clock_offset - (
                time.time() - time.monotonic()
            )  # The monotonic clock restarts with the machine.
            for report in map(Status._make, results):
                self.report(
                    report._replace(
                        started=report.started and report.started + shift,
                        ended=report.ended + shift,
                    )
                )
            if data.startswith(b"+"):
                self._log = lines
                return str(id)
        return None

    def _hang_up(self) -> None:
        if self._channel:
            self.selector.unregister(self._channel.connection)
            self._channel.connection.close()
            self._channel = None

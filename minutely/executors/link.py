"""A thread that finds or starts the keeper, and then reads from it.

All waiting for the keeper is done here, so a keeper that is slow or frozen never holds up the
scheduler. The thread starts with the daemon, since there may be no room for one when it is needed.
"""

import math
import os
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from minutely import log
from minutely.errors import Outage
from minutely.executors.connection import ANSWER_SECONDS, KeeperConnection
from minutely.executors.launcher import Launcher
from minutely.keeper import messages
from minutely.keeper.messages import Channel, Message, Status

RETRY_SECONDS = 1
DIAL_SECONDS = 0.002
EXIT_SECONDS = 1  # A keeper with no commands exits well within this time after we hang up.
SILENT = "the keeper does not answer, so no command can start; it may be suspended"


class Link:
    def __init__(
        self,
        program: Path,
        path_prefix: Path,
        deliver: Callable[[list[Status]], None],
        wake_scheduler: Callable[[], None],
    ) -> None:
        self.connection: KeeperConnection | None = None
        self._path_prefix = path_prefix
        self._socket_path = f"{path_prefix}.sock"
        self._launcher = Launcher(program, path_prefix)
        self._deliver = deliver
        self._wake_scheduler = wake_scheduler
        self._connect_problem: str | None = None
        self._thread: threading.Thread | None = None
        self._is_wanted = threading.Event()
        self._has_outcome = threading.Event()
        self._is_closed = threading.Event()

    @property
    def problem(self) -> str | None:
        """Why commands cannot start, if the keeper is to blame."""
        connection = self.connection
        if connection and connection.is_silent:
            return SILENT
        return self._connect_problem

    @property
    def has_keeper_files(self) -> bool:
        return os.path.exists(f"{self._path_prefix}.keeper")

    def open(self) -> None:
        """Call this in the process that schedules, since a thread does not survive a fork."""
        self._wakes, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._wakes, selectors.EVENT_READ)
        thread = threading.Thread(target=self._run, name="keeper", daemon=True)
        thread.start()
        self._thread = thread

    def connect(self) -> None:
        """Ask for a connection, and return at once. The scheduler is woken when there is one."""
        if self.connection is None:
            self._is_wanted.set()

    def wait_for_outcome(self) -> None:
        """Wait until the first try at connecting has worked or failed."""
        self._has_outcome.wait(ANSWER_SECONDS + 1)

    def hang_up(self) -> None:
        connection = self.connection
        self.connection = None
        self._is_wanted.clear()
        if connection:
            with suppress(OSError):
                connection.channel.socket.shutdown(socket.SHUT_RDWR)

    def close(self, waits_for_exit: bool) -> None:
        if self._thread is None:
            return
        was_connected = self.connection is not None
        self._is_closed.set()
        self.hang_up()
        self._is_wanted.set()
        self._wake()
        deadline = time.monotonic() + EXIT_SECONDS
        while was_connected and waits_for_exit and time.monotonic() < deadline:
            if not os.path.exists(self._socket_path):
                break
            time.sleep(DIAL_SECONDS)

    # What follows runs on the link's thread.

    def _run(self) -> None:
        while self._is_wanted.wait() and not self._is_closed.is_set():
            try:
                self._serve(self._connect())
            except Outage as outage:
                self._note_problem(str(outage))
                self._is_closed.wait(RETRY_SECONDS)
            except Exception as error:
                log.exception(error)
                self._note_problem("the connection to the keeper broke with an internal error")
                self._is_closed.wait(RETRY_SECONDS)
        self._selector.close()
        self._wakes.close()
        self._waker.close()

    def _connect(self) -> KeeperConnection:
        """Reach the keeper of this data folder, or start one."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < deadline and not self._is_closed.is_set():
            try:
                return self._dial()
            except OSError:  # Nobody listens, or the keeper was just leaving.
                self._launcher.ensure_started()
            time.sleep(DIAL_SECONDS)
        raise Outage(f"cannot reach or start the keeper at {self._socket_path}")

    def _dial(self) -> KeeperConnection:
        channel = Channel(socket.socket(socket.AF_UNIX))
        try:
            with messages.short_path(self._socket_path) as path:
                channel.socket.connect(path)
            greeting = self._wait_for_greeting(channel)
            if greeting[0][0] != messages.VERSION:
                raise Outage("waiting for the commands of another release's keeper to end")
        except Exception:
            channel.socket.close()
            raise
        return KeeperConnection(channel, greeting, self._deliver, self._wake)

    def _wait_for_greeting(self, channel: Channel) -> list[Message]:
        """A frozen keeper has the folder's lock, so there is nothing to do but wait for it."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while (greeting := channel.receive()) is None:
            if self._is_closed.is_set():
                raise Outage(SILENT)
            if time.monotonic() >= deadline:
                self._note_problem(SILENT)
                deadline = math.inf
            self._wait(channel, deadline)
        return greeting

    def _serve(self, connection: KeeperConnection) -> None:
        """Read from the keeper until one of us hangs up."""
        self._is_wanted.clear()
        self.connection = connection
        self._note_problem(None)
        has_read_all = False
        try:
            while not self._is_closed.is_set():
                was_silent = connection.is_silent
                connection.exchange()
                if connection.is_silent != was_silent:
                    self._wake_scheduler()
                self._wait(connection.channel, connection.next_deadline)
        except OSError:
            # If we had hung up ourselves, the keeper's last words may not have reached us.
            has_read_all = self.connection is connection
            if has_read_all:
                log.info("the keeper is gone; another starts when it is needed", "error")
        finally:
            self.connection = None
            connection.close(has_read_all)
            if self._is_closed.is_set():
                self._is_wanted.set()
        self._wake_scheduler()
        self._launcher.clean_up(EXIT_SECONDS)

    def _wait(self, channel: Channel, deadline: float) -> None:
        """Wait until the socket is ready, another thread calls _wake(), or the deadline comes."""
        events = selectors.EVENT_READ
        if channel.has_unsent_bytes:
            events |= selectors.EVENT_WRITE
        seconds = None if deadline == math.inf else deadline - time.monotonic()
        self._selector.register(channel.socket, events)
        try:
            ready = self._selector.select(seconds)
        finally:
            self._selector.unregister(channel.socket)
        if any(key.fileobj is self._wakes for key, _ in ready):
            self._wakes.recv(4096)
            self._launcher.log_what_it_printed()

    def _wake(self) -> None:
        with suppress(OSError):
            self._waker.send(b"!")

    def _note_problem(self, problem: str | None) -> None:
        self._connect_problem = problem
        self._has_outcome.set()
        self._wake_scheduler()

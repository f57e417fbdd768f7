"""The daemon's line to its keeper, the process that exec.py runs as."""

import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from minutely import log
from minutely.core.secrets import secrets_in
from minutely.errors import Outage
from minutely.executors import start_requests
from minutely.keeper import messages
from minutely.keeper.messages import Status

ANSWER_SECONDS = 10


class Link:
    def __init__(self, program: Path, files: Path, receive: Callable[[list[Status]], None]) -> None:
        """The keeper's socket and its own file are `files` with their endings."""
        self.program, self.files, self.receive = program, files, receive
        self.is_up = self._is_closed = False
        self._socket = socket.socket(socket.AF_UNIX)
        self._process: subprocess.Popen[bytes] | None = None
        self._sending = threading.Lock()

    def connect(self, lease_until: float) -> tuple[str, list[str]]:
        """Reach the keeper of this data folder, or start one. Returns its id, and the marks that it knows."""
        deadline = time.monotonic() + ANSWER_SECONDS
        while not (greeting := self._try_connect()):
            if time.monotonic() > deadline:
                raise Outage(f"cannot reach or start the keeper at {self.files}.sock")
            if not self._process or self._process.poll() is not None:
                self._start_keeper()
            time.sleep(0.005)
        channel, (version, keeper, attempt_ids) = greeting
        if version != messages.VERSION:
            self._socket.close()
            raise Outage("waiting for the commands of another release's keeper to end")
        self.is_up = True
        environment = start_requests.inherited_environment()
        self.send(
            ("setup", start_requests.encoded(environment), secrets_in(environment)),
            ("lease", lease_until),
        )
        threading.Thread(target=self._listen, args=[channel], name="keeper", daemon=True).start()
        return keeper, attempt_ids

    def send(self, *batch: tuple[Any, ...]) -> None:
        """If the line is down, nothing is lost: the next connection finds out what the keeper knows."""
        with self._sending, suppress(OSError):
            self._socket.sendall(messages.pack(batch))

    def close(self, will_exit: bool) -> None:
        self._is_closed = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        deadline = time.monotonic() + 1
        while will_exit and os.path.exists(f"{self.files}.sock") and time.monotonic() < deadline:
            time.sleep(0.005)

    def _try_connect(self) -> tuple[messages.Channel, Any] | None:
        with self._sending:
            self._socket.close()
            self._socket = socket.socket(socket.AF_UNIX)
        channel = messages.Channel(self._socket)
        with suppress(OSError):
            self._socket.settimeout(ANSWER_SECONDS)
            with messages.address(str(self.files)) as address:
                self._socket.connect(address)
            greeting = channel.receive()
            self._socket.settimeout(None)
            return (channel, greeting[0]) if greeting else None
        return None

    def _start_keeper(self) -> None:
        # Without site-packages it is smaller. Its own session keeps the daemon's signals from it.
        environment = start_requests.inherited_environment() | {
            "PYTHONPATH": str(Path(log.__file__).parent.parent)
        }
        self._process = subprocess.Popen(
            [sys.executable, "-S", "-X", "utf8", self.program, self.files.absolute()],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def _listen(self, channel: messages.Channel) -> None:
        with suppress(OSError):
            while True:
                batch = channel.receive()
                for kind, *details in batch:
                    if kind == "log":
                        log.write(*details)
                if reports := [Status(*details) for kind, *details in batch if kind == "report"]:
                    self.receive(reports)
        if not self._is_closed:
            log.info("the keeper is gone; starting another", "error")
        self.is_up = False
        self.receive([])

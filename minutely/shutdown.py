"""Stopping on a signal: first the scheduler, and then the server. Until then the API answers."""

import atexit
import os
import signal
import sys
import threading
import time
from queue import SimpleQueue
from types import FrameType

from minutely import log
from minutely.core.service import Service

CALL_GRACE_SECONDS = 10  # No later daemon can take up a call, so a stop waits longer for one.


class Shutdown:
    """Turns TERM, INT and QUIT into an orderly stop.

    The handler tells the scheduler to drain. A thread waits until the scheduler has stopped, and
    then sends TERM again. This time the handler passes the signal on to the server.
    """

    def __init__(self, service: Service) -> None:
        self.service = service
        self._handler_of_server = signal.getsignal(signal.SIGTERM)
        self._notices: SimpleQueue[str] = SimpleQueue()  # It is safe to use in a signal handler.

    def install(self) -> None:
        # The thread starts now, since a limit on processes might not allow it later.
        threading.Thread(target=self._signal_again, name="shutdown", daemon=True).start()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, self._on_signal)
        self.service.quit = _stop_whole_daemon
        atexit.register(close, self.service)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        settings = self.service.settings
        if self.service.stopped.is_set():
            self._stop_server(frame)
        elif number == signal.SIGTERM:
            self._drain(settings.grace, ends_commands=settings.at_stop == "end")
        else:
            self._drain(0, ends_commands=True)

    def _drain(self, grace_seconds: float, ends_commands: bool) -> None:
        supervisor = self.service.supervisor
        if not self.service.process.is_draining:
            supervisor.calls_may_last_until = time.monotonic() + CALL_GRACE_SECONDS
            self._notices.put(_notice(supervisor.describe(), grace_seconds, ends_commands))
        supervisor.drain(grace_seconds, ends_commands)

    def _signal_again(self) -> None:
        notice = self._notices.get()
        if notice:
            log.info(notice, "stop")
        self.service.stopped.wait()
        os.kill(os.getpid(), signal.SIGTERM)

    def _stop_server(self, frame: FrameType | None) -> None:
        if callable(self._handler_of_server):
            self._handler_of_server(signal.SIGTERM, frame)
        else:
            sys.exit()  # `flask run` has no handler.


def close(service: Service) -> None:
    """The last step of a process, which leaves the commands running.

    It also runs when no signal came, as in a worker whose master was killed.
    """
    service.supervisor.drain(0, ends_commands=False)
    service.stopped.wait(10)
    service.store.finish()
    log.flush()


def _notice(runs: str, grace_seconds: float, ends_commands: bool) -> str:
    """What the log says of the runs that a stop waits for. It says nothing if there are none."""
    if not runs:
        return ""
    notice = f"stopping; waiting up to {grace_seconds:g} s for {runs}"
    return f"{notice}, then ending them" if ends_commands else notice


def _stop_whole_daemon() -> None:
    has_master = "MINUTELY_BOOT" in os.environ  # A master would only replace its worker.
    os.kill(os.getppid() if has_master else os.getpid(), signal.SIGTERM)

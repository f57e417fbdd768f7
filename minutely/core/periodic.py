"""Work that is done again and again, such as pruning the history. APScheduler says when."""

import threading
from collections.abc import Callable

from minutely import log
from minutely.errors import Outage


class PeriodicWork:
    """Each has a thread from the start: work that hangs then holds up no other work, and a daemon
    that has run out of threads can still say so.
    """

    def __init__(self, work: Callable[[], object]) -> None:
        self._work = work
        self._is_due = threading.Event()
        self._is_stopped = False

    def start(self) -> None:
        name = getattr(self._work, "__name__", "periodic")
        threading.Thread(target=self._loop, name=name, daemon=True).start()

    def wake(self) -> None:
        self._is_due.set()

    def stop(self) -> None:
        self._is_stopped = True
        self.wake()

    def _loop(self) -> None:
        while self._is_due.wait() and not self._is_stopped:
            self._is_due.clear()
            try:
                self._work()
            except Outage:
                pass  # The scheduler meets the same outage, and reports it once.
            except Exception as bug:
                log.exception(bug)

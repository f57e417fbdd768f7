"""The keeper is the parent of every command, so `kill $PPID` in one must not harm the others."""

import math
import signal
import time
from types import FrameType

# By default, each of these ends or suspends a process.
HARMFUL_SIGNALS = (
    signal.SIGHUP,
    signal.SIGINT,
    signal.SIGQUIT,
    signal.SIGABRT,
    signal.SIGUSR1,
    signal.SIGUSR2,
    signal.SIGALRM,
    signal.SIGTERM,
    signal.SIGTSTP,
    signal.SIGTTIN,
    signal.SIGTTOU,
)
SHUTDOWN_SECONDS = 5


class Shield:
    """Catches those signals and does nothing. If they were ignored, commands would be deaf too."""

    def __init__(self) -> None:
        self._last_term = -math.inf
        for number in HARMFUL_SIGNALS:
            signal.signal(number, self._note)

    def is_machine_stopping(self) -> bool:
        """A machine that shuts down sends TERM to every process, and so also to the keeper."""
        return time.monotonic() - self._last_term < SHUTDOWN_SECONDS

    def _note(self, number: int, frame: FrameType | None) -> None:
        if number == signal.SIGTERM:
            self._last_term = time.monotonic()

"""How the keeper stays fast when hundreds of commands start at once.

Outside such a burst, this changes nothing: the loop wakes at each event, and each status is sent at
once. In a burst, the loop lets exits and statuses gather, and deals with many in one go.
"""

import select
import time

from minutely.keeper.connection import DaemonConnection
from minutely.keeper.pipes import Pipes
from minutely.keeper.starter import MAX_HANDED_OUT, Starter

PAUSE_SECONDS_PER_START = 0.00015  # About half of what a start takes.
BACKLOG = 40  # With so many commands waiting to start, statuses are held back.
MAX_HOLD_SECONDS = 0.1


class Batching:
    def __init__(self, pipes: Pipes, starter: Starter, daemon: DaemonConnection) -> None:
        self._pipes = pipes
        self._starter = starter
        self._daemon = daemon
        self._hold_until = 0.0

    def wait_and_read(self, seconds: float) -> None:
        """Wait up to so long for an event, and read what the commands have printed."""
        # Each time the loop wakes, it takes the GIL from a thread that is starting a command.
        starts_ahead = self._starter.handed_out_count or self._starter.waiting_count
        if starts_ahead > 1:
            select.select([], [], [], min(starts_ahead, MAX_HANDED_OUT) * PAUSE_SECONDS_PER_START)
        self._pipes.wait_and_read(0 if self._starter.waiting_count else seconds)

    def send_statuses(self) -> None:
        """The daemon stores many results at little more cost than one."""
        now = time.monotonic()
        if now >= self._hold_until:
            self._hold_until = now + MAX_HOLD_SECONDS
            self._daemon.send()
        elif self._starter.waiting_count < BACKLOG:
            self._daemon.send()

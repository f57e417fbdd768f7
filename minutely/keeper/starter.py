"""Starting a process can block, as in a dead network folder. So threads do it, and share only two queues."""

import resource
import select
import threading
import time
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Generic, TypeVar

Item = TypeVar("Item")
AHEAD = 96  # Enough to keep the threads busy. The others stay in `waiting`, where they can still be called off.
LOW_WATER = 40
REST_SECONDS_PER_START = 0.00015  # About half of what one takes.
STUCK_SECONDS = 0.1


class Starter(Generic[Item]):
    def __init__(self, wake: Callable[[], None]) -> None:
        self.waiting: dict[Item, Callable[[], object]] = {}
        self._wake = wake
        self._under_way = 0
        self._last_progress = 0.0
        self._todo: SimpleQueue[tuple[Item, Callable[[], object]]] = SimpleQueue()
        self._done: SimpleQueue[tuple[Item, object]] = SimpleQueue()
        self._max_open = resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 32
        for _ in range(2):  # One prepares a start while the other waits for its exec.
            threading.Thread(target=self._work, daemon=True).start()

    @property
    def has_backlog(self) -> bool:
        """While it has, results are best left to gather: the daemon stores many at little more cost than one."""
        return len(self.waiting) >= LOW_WATER

    def rest(self) -> None:
        """In a burst, let exits gather too: each waking of the loop takes the GIL from a starting thread."""
        if (ahead := self._todo.qsize() or len(self.waiting)) > 1:
            select.select([], [], [], min(ahead, AHEAD) * REST_SECONDS_PER_START)

    def turn(self, open_files: int) -> Iterator[tuple[Item, object]]:
        """Hand out more work, and yield each item that is done, with what its function returned or raised."""
        now = time.monotonic()
        if not self._done.empty() or self._todo.empty():
            self._last_progress = now
        elif now - self._last_progress > STUCK_SECONDS:
            self._last_progress = now
            threading.Thread(target=self._work, daemon=True).start()
        while (
            self.waiting
            and self._todo.qsize() < AHEAD
            and open_files + self._under_way < self._max_open
        ):
            item = next(iter(self.waiting))
            self._todo.put((item, self.waiting.pop(item)))
            self._under_way += 1
        for _ in range(self._done.qsize()):
            self._under_way -= 1
            yield self._done.get()

    def _work(self) -> None:
        while True:
            item, start = self._todo.get()
            try:
                self._done.put((item, start()))
            except Exception as error:
                self._done.put((item, error))
            if self._todo.empty():
                self._wake()

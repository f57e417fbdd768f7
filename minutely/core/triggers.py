"""What APScheduler needs in order to keep the daemon's time."""

import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, Protocol

from apscheduler.jobstores.memory import MemoryJobStore
from apscheduler.schedulers.base import BaseScheduler
from apscheduler.triggers.base import BaseTrigger

SHORTEST_WAIT = timedelta(microseconds=100)
LONGEST_SLEEP_SECONDS = 1


class Times(Protocol):
    """A schedule, as far as a trigger cares."""

    def after(self, moment: float) -> float | None: ...


class SingleTime(NamedTuple):
    """A time that no schedule has, such as the end of the delay before a retry."""

    at: float

    def after(self, moment: float) -> float | None:
        return self.at if self.at > moment else None


class ScheduleTrigger(BaseTrigger):  # type: ignore[misc]
    """One of our schedules. APScheduler's own CronTrigger numbers the weekdays unlike cron."""

    def __init__(self, schedule: Times, database_clock: Callable[[], float]) -> None:
        self.schedule = schedule
        self.database_clock = database_clock
        self.created = database_clock()

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime | None:
        # The database's clock decides, and it may be that of another machine.
        skew = self.database_clock() - time.time()
        # A time that has passed while this trigger was being registered must still wake the loop.
        since = self.database_clock() if previous else self.created - 1
        due = self.schedule.after(since)
        if due is None:
            return None
        return max(datetime.fromtimestamp(due - skew, UTC), now + SHORTEST_WAIT)


class IntervalTrigger(BaseTrigger):  # type: ignore[misc]
    """Every so many seconds.

    APScheduler's own would count every interval that it missed when the clock jumps ahead.
    """

    def __init__(self, seconds: float) -> None:
        self.interval = timedelta(seconds=seconds)

    def get_next_fire_time(self, previous: datetime | None, now: datetime) -> datetime:
        return now + self.interval


class IntervalJobStore(MemoryJobStore):  # type: ignore[misc]
    """APScheduler goes by the wall clock. If that is set back, intervals must still go on."""

    def get_due_jobs(self, now: datetime) -> Any:
        for job in self.get_all_jobs():
            if job.next_run_time > now + 2 * job.trigger.interval:
                job.modify(next_run_time=now)
        return super().get_due_jobs(now)


def keep_awake(apscheduler: BaseScheduler, stopped: threading.Event) -> None:
    """Start a thread that cuts each of APScheduler's sleeps short.

    APScheduler reads the clock once more just before it sleeps. If the clock has been set back an
    hour since its first reading, it would sleep for that hour, and the whole daemon with it.
    """

    def wake_regularly() -> None:
        while not stopped.wait(LONGEST_SLEEP_SECONDS):
            apscheduler.wakeup()

    threading.Thread(target=wake_regularly, name="keep_awake", daemon=True).start()

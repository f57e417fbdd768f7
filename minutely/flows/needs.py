"""The rule of periods: which firings a run needs, and what it does about their results.

Nothing here touches the database. periods.py loads the results and acts on the decision.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from minutely.flows import dates, timetable
from minutely.flows.dates import DAY_SECONDS
from minutely.flows.timetable import Firing, JoinTimetable, Timetable

# The key of every run of a join that has no periods, since it follows no repeating schedule.
NO_PERIOD = "none"


class Followed(NamedTuple):
    """A job of another flow, as one of its followers sees it."""

    job: int
    word: str
    timetable: Timetable | None


class Need(NamedTuple):
    """What a run needs of one job: these firings, or, with None, one success of any time."""

    job: int
    firings: tuple[Firing, ...] | None


class Follower(NamedTuple):
    """A job that follows jobs of other flows: a gate if it has `cron`, and else a join."""

    job: int
    is_join: bool
    timetable: Timetable | None
    followed: tuple[Followed, ...]

    def has_key(self, key: str) -> bool:
        """Whether a run with this key can be the job's, which an edit may have changed."""
        period = dates.period_of_key(key)
        if isinstance(self.timetable, JoinTimetable):
            return period is not None and period.unit == self.timetable.unit
        if self.is_join:
            return key == NO_PERIOD
        return key.isdigit()

    def needs(self, own: Firing) -> list[Need]:
        """What the run for one of the job's own firings needs of each job that it follows."""
        return [Need(each.job, self._firings_needed(each, own)) for each in self.followed]

    def gives_up_at(self, own: Firing) -> float | None:
        """When a run that still waits is skipped: at the next due time, or else after a day."""
        if self.is_join and not self.timetable:
            return None
        next_due = self.timetable.next_due(own) if self.timetable else None
        return next_due or own.due + DAY_SECONDS

    def _firings_needed(self, followed: Followed, own: Firing) -> tuple[Firing, ...] | None:
        if not followed.timetable:
            return None
        if followed.word == "latest":
            latest = timetable.last_firing(followed.timetable, self._previous_due(own), own.due)
            return (latest,) if latest else ()
        own_period = dates.period_of_key(own.key)
        time = own_period.start() if own_period else own.due
        period = dates.period_named(followed.word, time, own.date)
        return timetable.firings_in(followed.timetable, period)

    def _previous_due(self, own: Firing) -> float:
        long_ago = own.due - timetable.LONGEST_GAP_SECONDS
        if not self.timetable:
            return long_ago
        previous = timetable.last_firing(self.timetable, long_ago, own.due - 1)
        return previous.due if previous else long_ago


class Progress(NamedTuple):
    """How many of the firings that a run needs of one job are in each condition."""

    missing: int = 0
    succeeded: int = 0
    switched_off: int = 0


class Decision(Enum):
    RUN = auto()
    WAIT = auto()
    SKIP_AS_EMPTY = auto()  # A followed job has no firing in the period.
    SKIP_AS_SWITCHED_OFF = auto()  # All is done, but nothing ran. A step is skipped then too.


def decide(progress: Sequence[Progress]) -> Decision:
    """What a run does, given the progress of each job that it follows."""
    if not progress:
        return Decision.RUN
    if any(sum(each) == 0 for each in progress):
        return Decision.SKIP_AS_EMPTY
    if any(each.missing for each in progress):
        return Decision.WAIT
    if not any(each.succeeded for each in progress):
        return Decision.SKIP_AS_SWITCHED_OFF
    return Decision.RUN

"""The row type of the table `firings`. ledger.py writes it."""

import datetime

from msgspec import Struct, field

from minutely.store.rows import Row, State, Value


class Success(Struct, omit_defaults=True, gc=False):
    """What a firing that is done passes on to the jobs that follow it."""

    serial: int  # Successes are numbered in the order in which they are recorded.
    due: float
    is_switched_off: bool = False
    # Each value comes with the secrets that it holds.
    variables: dict[str, tuple[Value, tuple[str, ...]]] = {}


class FiringRow(Row):
    """What has come of one firing. Its id is its job's id, a slash and the firing's key."""

    table = "firings"
    steady_columns = ("job",)
    columns = ("due", "recorded", "awaits")

    id: str
    job: int
    due: float | None = None  # This is None for a spare success, which is never pruned.
    date: datetime.date = datetime.date.min
    recorded: float = 0  # This is when the row last changed.

    # For the jobs that follow this one.
    success: Success | None = None
    # These are the ids of the firing's runs that have not ended, by flow.
    open_runs: dict[int, int] = field(default_factory=dict)
    run: int | None = None  # This is the run that ended last, and `state` is how it ended.
    state: State | None = None

    # For a firing that follows other jobs. `waiter` is its run that lacks its period, whether
    # that run still waits or was skipped. `awaits` is the id of one row that the run lacks. The
    # run cannot start before that row is done, so it need not be looked at until then.
    waiter: int | None = None
    awaits: str | None = None
    # The serial number of the latest success of any job when this firing was last decided.
    last_seen: int = 0

    @property
    def is_done(self) -> bool:
        return self.success is not None and not self.open_runs

    @property
    def key(self) -> str:
        return self.id.partition("/")[2]

"""What workflows store: one struct on each job and on each run. docs/workflows.md has the rules."""

from msgspec import Struct

from minutely.schedule.date_filter import NO_DATES, Dates


class EarlierSchedule(Struct, frozen=True, gc=False):
    """A schedule that a job had for the due times after `since`, up to and including `until`."""

    since: float
    until: float
    cron: str
    timezone: str
    anchor: int = 0
    dates: Dates = NO_DATES


class JobPeriods(Struct, frozen=True, omit_defaults=True, gc=False):
    """What a job must remember so that it can follow, or be followed by, jobs of other flows."""

    # Whether each of its firings gets a row in the table `firings`.
    is_recorded: bool = False
    # When it became a join. It has no run of its own accord for a period that was due earlier.
    join_since: float | None = None
    # When an edit gave it a repeating schedule in place of none. It missed no earlier firing.
    scheduled_since: float | None = None
    # For each followed job, the serial number of the last success outside a period that was taken.
    taken: dict[int, int] = {}
    earlier_schedules: tuple[EarlierSchedule, ...] = ()
    # For `@every`: one of its due times. The others lie whole intervals from this one.
    anchor: int = 0
    # The earliest due time that was run on request.
    first_backfilled: float | None = None


class RunPeriod(Struct, frozen=True, omit_defaults=True, gc=False):
    """Which firing a run stands for, and how far it has come. Steps copy this from their flow."""

    # The firing's name, where the due time does not tell it. See flows/timetable.py.
    key: str | None = None
    # It has had all that it needs, or was forced, and so waits for its period no more.
    is_released: bool = False
    # It makes up for the past, and so goes in order like a run of a backfill.
    is_late: bool = False
    # Somebody asked for it, so it runs although its job is paused.
    is_asked: bool = False
    # Somebody asked that it start without what it lacks.
    is_forced: bool = False
    # Until then it waits for its period, even if its job's next firing is due.
    patient_until: float = 0

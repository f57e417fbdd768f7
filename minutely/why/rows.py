"""The row types of the tables `changes` and `downtimes`."""

from typing import Any, Literal

from msgspec import Struct

from minutely.store.events import SteeringAction
from minutely.store.rows import Job, Row
from minutely.store.spec import Spec

JobAction = Literal["created", "edited", "paused", "resumed", "deleted", "unloaded", "loaded"]
Action = Literal[JobAction, SteeringAction]
# These are the fields of a job that Timing keeps.
TIMING_FIELDS = {"cron", "timezone", "starts", "ends", "excluded", "paused"}


class Kind:
    """A job keeps its newest changes of each kind, so many of one kind push out no other.

    These are plain numbers, which SQLite takes faster than those of an enum.
    """

    TIMING = 0  # The change decides when the job fires.
    EDIT = 1
    STEERING = 2


class Timing(Struct, frozen=True, omit_defaults=True, gc=False):
    """All that decides whether a job fires at a given time."""

    cron: str | None = None
    timezone: str = ""
    starts: str | None = None
    ends: str | None = None
    excluded: tuple[str, ...] = ()
    is_paused: bool = False
    is_unloaded: bool = False
    is_deleted: bool = False

    @classmethod
    def of(cls, spec: Spec, is_unloaded: bool, is_deleted: bool = False) -> "Timing":
        return cls(
            cron=spec.cron,
            timezone=spec.timezone,
            starts=spec.starts,
            ends=spec.ends,
            excluded=spec.excluded,
            is_paused=spec.paused,
            is_unloaded=is_unloaded,
            is_deleted=is_deleted,
        )

    @classmethod
    def at_present(cls, job: Job) -> "Timing":
        return cls.of(job.spec, job.is_unloaded, bool(job.deleted))

    def as_spec(self) -> Spec:
        return Spec(
            cron=self.cron,
            timezone=self.timezone,
            starts=self.starts,
            ends=self.ends,
            excluded=self.excluded,
        )


class Difference(Struct, gc=False):
    """A field's value before and after a change. null means that it was not set."""

    was: Any
    now: Any


class Change(Row):
    """Something that somebody did. It is never edited, and holds no secret."""

    table = "changes"

    id: int
    time: float
    action: Action
    by: str
    job: int | None = None
    name: str | None = None  # This is the name that the job, the group or the node had then.
    run: int | None = None  # This is the run or the flow that was steered.
    fields: dict[str, Difference] | None = None
    kind: int = Kind.TIMING
    # A change of timing keeps what it replaced, so that the job's past can be worked out.
    before: Timing | None = None
    anchor: int | None = None  # For `@every`: the first due time after the change.
    # Only a deletion has these. By them, a project's purge finds the changes of its earlier jobs.
    project: str | None = None
    made_by_app: int = 0


class Downtime(Row):
    """A span in which no daemon was scheduling."""

    table = "downtimes"
    columns = ("until",)

    id: int
    since: float
    until: float
    # After a crash, `since` is only the last time at which a daemon is known to have been alive.
    was_crash: bool = False

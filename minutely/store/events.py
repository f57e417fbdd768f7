"""The events of a transaction, by which other packages take part in it.

Code emits an event with `db.emit(EVENT, item)`, and a package receives it with
`store.subscribe(EVENT, receiver)`. So "find references" on an event shows all who emit it and all
who receive it. A receiver runs inside the transaction, and gets the items in batches. Receivers run
in the order in which they subscribed.
"""

from typing import Generic, Literal, NamedTuple, TypeVar

from minutely.store.rows import Job, Run
from minutely.store.spec import Spec

Item = TypeVar("Item")


class Event(Generic[Item]):
    """Something that can happen in a transaction. `Item` is the type of what it happens to."""


class JobEdit(NamedTuple):
    job: Job
    before: Spec | None  # This is None for a new job.
    item: int | None  # This is its place, if it came in an array.


# fmt: off
SteeringAction = Literal[
    "run_requested", "backfilled", "run_cancelled", "run_retried", "run_prioritized",
    "flow_paused", "flow_resumed", "flow_cancelled", "flow_retried",
    "group_limited", "group_forgotten", "node_enabled", "node_disabled", "node_forgotten",
]
# fmt: on


class Steering(NamedTuple):
    """Something that a caller did to a run, a flow, a group or a node."""

    action: SteeringAction
    target: Run | str  # This is the run, the first run of the flow, or the name.
    fields: dict[str, tuple[object, object]] | None = None  # Each has its old and its new value.


class FlowResult(NamedTuple):
    state: str
    ended: float
    change: int  # This is 1 when the flow ends, and -1 when a retry takes that end back.


class Notice(NamedTuple):
    """A trouble that concerns no single run. Whoever emits it does so once."""

    kind: str
    subject: str
    text: str
    is_over: bool = False


class ProjectPurge(NamedTuple):
    project: str
    only_made_by_app: bool  # The app's token asked, so only what its own jobs left is to go.


JOB_SAVED = Event[JobEdit]()
JOB_DELETED = Event[Job]()
# All that is kept of this deleted job is to go now. Its runs have ended, and so have its flows.
JOB_PURGED = Event[Job]()
# This follows JOB_PURGED, for what has outlasted the rows of a project's earlier jobs.
PROJECT_PURGED = Event[ProjectPurge]()
# The job's `after` or `period` was rewritten, since a job that it follows has a new name.
JOB_REWRITTEN = Event[JobEdit]()
# The job's `is_unloaded` has changed.
JOB_LOADED_OR_UNLOADED = Event[Job]()
STEERED = Event[Steering]()

# A firing has its first run. By the time that this is received, the run has a state.
FIRING_CREATED = Event[Run]()
# All the shards of a job's firing have succeeded. The item is one of them.
FIRING_SUCCEEDED = Event[Run]()

RUN_STARTED = Event[Run]()
# A run was cancelled while it ran, so its owner is to end it.
RUN_STOPPING = Event[Run]()
# The item is a copy of the run with the result of an attempt, which may not be its last.
ATTEMPT_ENDED = Event[Run]()
RUN_ENDED = Event[Run]()
# An ended run goes on, as in a retry by hand. The item is a copy of the run as it had ended.
RUN_REOPENED = Event[Run]()
# A lost run is running again, since its node has come back with it.
RUN_RECLAIMED = Event[Run]()

# The history is about to delete this run's flow.
FLOWS_PRUNED = Event[Run]()
FLOW_RESULT = Event[FlowResult]()
NOTICE = Event[Notice]()
# The item is the size of the step, in seconds.
CLOCK_SET_BACK = Event[float]()

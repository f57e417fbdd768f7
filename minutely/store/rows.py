"""The row type of each table.

A row is one JSON document. The few fields that queries need are repeated beside it as columns.
A new field with a default needs no migration; any other change needs one, in schema.py.
Where a field has `name=`, that is its key in the stored document.
"""

import zlib
from enum import IntEnum
from typing import Any, ClassVar, Literal

from msgspec import Struct, field

from minutely.schedule import times
from minutely.store.flow_rows import JobPeriods, RunPeriod
from minutely.store.spec import Spec

FORMAT = 3
# This counter is in the meta row from a migration until flows/upgrade.py has done its part.
UNCONVERTED_PERIODS = "periods to convert"
State = Literal[
    "waiting",
    "queued",
    "running",
    "succeeded",
    "failed",
    "timed_out",
    "cancelled",
    "skipped",
    "lost",
]
Trigger = Literal["schedule", "catchup", "backfill", "manual", "reboot", "after"]
# fmt: off
Cause = Literal[
    # Why a run waits.
    "parents", "retry", "busy", "pause", "gate", "turn", "join",
    # Why a run is still queued, or still running.
    "slot", "group", "node", "load", "stopping",
    # Why a run ended.
    "exit", "http", "unstartable", "variable", "condition_error", "timeout", "crash", "lease",
    "request", "replaced", "deleted", "shutdown", "overlap", "missed", "blocked", "paused",
    "condition", "unneeded", "internal",
]
# fmt: on
Value = str | int | float | bool
FAILURES: tuple[State, ...] = ("failed", "timed_out", "lost")


class WaitReason(IntEnum):
    """What a run waits for. Sorted by this, a job's first run is the one that is furthest along."""

    NOTHING = 0
    STEPS = 1  # It waits for its parents, or for a run of its job in another flow.
    RETRY = 2
    PAUSE = 3
    GATE = 4
    TURN = 5  # It waits for the earlier firings of its job.
    JOIN = 6


class Edge(IntEnum):
    """How a job follows another."""

    STEP = 0  # It runs in its parents' flow.
    GATE = 1  # It starts a flow of its own at its own time, once its parents have succeeded.
    JOIN = 2  # It starts a flow of its own once its parents, of different flows, have succeeded.


class Row(Struct, omit_defaults=True, gc=False):
    table: ClassVar[str]
    columns: ClassVar[tuple[str, ...]] = ()
    # These columns seldom change. They are written only if `version` does, to spare their indexes.
    steady_columns: ClassVar[tuple[str, ...]] = ()

    id: Any

    @property
    def version(self) -> object:
        """All that the steady columns depend on, as far as it can change."""
        return None


class Meta(Row):
    """The one row that every write locks. Ids come from its counters, so they are never reused."""

    table = "meta"

    uid: str  # This tells the database from all others.
    time: float = 0  # The time of the latest write shows when the clock has been set back.
    counters: dict[str, int] = {}
    token: str | None = None


class Job(Row):
    """What to run and when, with how its runs have fared."""

    table = "jobs"
    columns = ("next", "last_due", "flows_kept", "mean_seconds", "succeeded_at", "failing")
    steady_columns = (
        "name",
        "project",
        "source",
        "priority",
        "group_name",
        "search_text",
        "paused",
        "at_boot",
        "is_once",
        "is_call",
        "made_by_app",
        "deleted",
        "expires",
    )

    id: int
    spec: Spec
    revision: str = ""
    created: float = 0
    deleted: float | None = None  # A deleted job stays a while, for the sake of its runs.
    expires: float | None = None  # Then a deleted job, or a one-off job that has run, is removed.
    made_by_app: int = 0  # If this is 1, the app's token may see and steer the job.

    # The schedule. The zone and the description are kept, so that a listing parses no schedule.
    zone: str = "UTC"
    description: str | None = None
    next: float | None = None  # The next start is the next due time plus the jitter.
    last_due: int | None = None
    schedule_changed_at: float = field(default=0, name="aimed")
    # Its schedule could not be read. Each start of the daemon tries again.
    has_invalid_schedule: bool = field(default=False, name="is_stuck")

    # The file that owns the job, and the fields that came from that file.
    source: str | None = None
    fields_from_file: tuple[str, ...] | None = field(default=None, name="said")
    # Its file is not loaded, so it does not fire.
    is_unloaded: bool = field(default=False, name="is_parked")

    # Workflows.
    is_followed: bool = False  # If this is false, no query need look for followers.
    is_follower: bool = False  # It has or had `after`. Otherwise none of its runs is a step.
    periods: JobPeriods = JobPeriods()

    # Results.
    flows_kept: int = 0
    pruned_until: float = 0  # This is the latest due time of the flows that history has deleted.
    last_run: int | None = None
    recent: tuple[State, ...] = ()
    failing: int = 0
    failed_at: float | None = None
    failed_flow: int = 0  # The success of an earlier firing than this does not end `failing`.
    succeeded_at: float | None = None
    successes: int = 0
    mean_seconds: float | None = None
    peak_seconds: float = 0
    mean_cpu_seconds: float | None = None
    peak_memory: int | None = None

    @property
    def version(self) -> object:
        # Each change to the spec comes with a new revision, or with the job's deletion.
        return (
            self.revision,
            self.source,
            self.has_invalid_schedule,
            self.made_by_app,
            self.deleted,
            self.expires,
        )

    @property
    def group_name(self) -> str | None:
        return None if self.deleted else self.spec.group

    @property
    def name(self) -> str | None:
        return None if self.deleted else self.spec.name

    @property
    def title(self) -> str:
        return self.spec.name or f"job {self.id}"

    @property
    def is_step(self) -> bool:
        """Whether it runs in its parents' flow. A gate or a join begins a flow of its own."""
        return bool(self.spec.after) and not self.spec.cron and self.periods.join_since is None

    @property
    def project(self) -> str | None:
        return self.spec.project

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def paused(self) -> int:
        return int(self.spec.paused)

    @property
    def at_boot(self) -> int:
        """1 if a start of the daemon has to look at this job."""
        return int(self.has_invalid_schedule or self.spec.has_macro("@reboot"))

    @property
    def is_call(self) -> int:
        return int(self.spec.http is not None)

    @property
    def is_once(self) -> int:
        return int(self.spec.has_macro("@at"))

    @property
    def search_text(self) -> str:
        """What a search looks through. It must not read the document, which holds secrets."""
        spec = self.spec
        if spec.http:
            work = spec.http.url
        elif isinstance(spec.exec, tuple):
            work = " ".join(spec.exec)
        else:
            work = spec.exec or ""
        note = spec.note or ""
        text = f"{self.id} {spec.name or ''} {spec.project or ''} {work[:1000]} {note[:1000]}"
        return text.lower()

    @property
    def jitter_seconds(self) -> float:
        """How long after its due time the job starts: the same on every node, at every firing."""
        if not self.spec.jitter:
            return 0
        fraction = zlib.crc32(b"%d" % self.id) / 2**32
        return round(fraction * self.spec.jitter, 3)

    @property
    def due(self) -> int | None:
        """The next due time, without the jitter."""
        return None if self.next is None else round(self.next - self.jitter_seconds)

    def set_next(self, due: int | None) -> None:
        """Make `due` the next due time, unless the job is not to fire at all."""
        is_off = self.spec.paused or self.is_unloaded or self.deleted
        self.next = None if due is None or is_off else due + self.jitter_seconds


class Attempt(Struct, gc=False):
    """The result of an attempt that was followed by another."""

    state: State
    exit_code: int | None
    reason: str | None
    node: str | None
    started: float | None
    ended: float
    http_status: int | None = None
    cpu_seconds: float | None = None
    peak_memory: int | None = None


class Run(Row):
    """What came of one firing of a job. Only core/lifecycle.py changes its state."""

    table = "runs"
    steady_columns = ("job", "flow", "root", "date", "due")
    columns = (
        "state",
        "wait_reason",
        "wake_at",
        "skip_at",
        "queue_rank",
        "queue_key",
        "group_name",
        "is_call",
        "owner",
        "ended",
        "first_started",
        "project",
    )

    id: int
    job: int
    flow: int  # This is the id of the first run of its firing.
    root: int  # This is the job of that first run.
    trigger: Trigger
    due: float
    zone: str
    name: str | None = None
    project: str | None = None
    state: State = "waiting"
    cause: Cause | None = None
    reason: str | None = None
    exit_code: int | None = None
    http_status: int | None = None
    cpu_seconds: float | None = None
    peak_memory: int | None = None  # This is in bytes.
    first_started: float | None = field(default=None, name="began")
    started: float | None = None
    ended: float | None = None
    attempt: int = 1
    attempts: tuple[Attempt, ...] = ()  # These are the earlier attempts.
    retried: int = 0
    was_moved: bool = False  # Its one-off job was given a new time, which called this run off.

    # Waiting. The reason is a WaitReason as a plain number, which SQLite takes faster.
    wait_reason: int = field(default=0, name="hold")
    wake_at: float | None = None  # The wait ends by itself then.
    start_by: float | None = None  # This is set if its job has a `max_delay`.
    is_paused: bool = False

    # Queueing. The lowest rank starts first. Runs that need the same things share a key.
    priority: int = 0
    group_name: str | None = None
    is_call: int = 0  # This is 1 if it calls a URL. Calls and commands have separate slots.
    queue_rank: float | None = field(default=None, name="turn")
    queue_key: str | None = field(default=None, name="lane")

    # Running.
    owner: str | None = None  # This is the id of the process whose slot it holds.
    node: str | None = None
    attempt_id: str | None = field(default=None, name="mark")
    stop_cause: Cause | None = field(default=None, name="stop")  # Its owner is to end it.
    # These two are kept when its node is taken for dead, since that node may come back.
    lost_attempt_id: str | None = field(default=None, name="lost_mark")
    lost_stop_cause: Cause | None = field(default=None, name="lost_stop")
    output_size: int = field(default=0, name="printed")
    output_rows: int = field(default=0, name="pieces")

    # Placement.
    shard: int = 0
    shards: int = 0  # This is 0 until the run is first queued.
    shard_text: str | None = None
    preferred_node: str | None = field(default=None, name="pin")
    flow_node: str | None = field(default=None, name="home")

    # Workflows. The parents and followers are jobs, as they were when the flow began.
    origin: Trigger | None = None  # This is "manual" or "backfill" if its flow began so.
    own_date: str | None = None  # This is set if its date is not that of its due time.
    is_open: bool = False  # The other steps of its flow have their runs.
    parents: tuple[int, ...] = ()
    followers: tuple[int, ...] = ()
    period: RunPeriod = RunPeriod()
    waits_for: tuple[int, ...] = ()  # Only runs of format 2 have this; flows/upgrade.py reads it.
    inherited: dict[str, int] = {}  # These are the ids of its variables, by name.
    sets: dict[str, int] = {}

    @property
    def version(self) -> object:
        return self.due, self.zone, self.own_date

    @property
    def date(self) -> str:
        """The date that the run is for, such as "2030-01-31"."""
        return self.own_date or times.iso(self.due, self.zone)[:10]

    @property
    def skip_at(self) -> float | None:
        """When a scheduled run is skipped if it has still not started."""
        is_pending = self.first_started is None and self.ended is None
        return self.start_by if is_pending and self.trigger != "after" else None

    @property
    def kind(self) -> str:
        return "call" if self.is_call else "command"

    @property
    def is_failure(self) -> bool:
        """A run that a newer firing replaced between its retries counts too.

        Otherwise its job could fail for ever without a word.
        """
        was_cut_short = self.cause == "replaced" and self.retried > 0 and not self.was_moved
        return self.state in FAILURES or was_cut_short

    @property
    def is_replay(self) -> bool:
        """Whether it makes up for the past, as the runs of a backfill or a catch-up do.

        Such runs go in order, are never skipped for overlap, and cost their job no regular firing.
        """
        return self.trigger in ("backfill", "catchup") or self.period.is_late


class Variable(Row):
    """A variable is stored once, however many runs inherit it. A higher id was set later."""

    table = "variables"
    columns = ("flow", "stored_bytes")

    id: int
    flow: int
    value: Value
    stored_bytes: int = field(name="weight")  # This counts against --history-size.
    secrets: tuple[str, ...] = ()  # These are the secrets that its value holds.


class KeptOutput(Row):
    """A part of an attempt's output.

    The row "RUN.ATTEMPT" has all up to some point, and "RUN.ATTEMPT.N" each piece after that.
    """

    table = "outputs"
    columns = ("run", "stored_bytes")

    id: str
    run: int
    head: bytes
    tail: bytes
    size: int  # This counts all that was printed until then.

    @property
    def stored_bytes(self) -> int:
        return (len(self.head) + len(self.tail)) * 4 // 3 + 100


class Group(Row):
    table = "group_limits"

    id: str
    limit: int


class Node(Row):
    """A machine, by its lasting name."""

    table = "nodes"

    id: str
    enabled: bool = True
    is_down: bool = False


class Process(Row):
    """A live daemon on a node. Its row goes when it leaves or is taken for dead."""

    table = "processes"
    columns = ("seen",)

    id: str
    name: str  # This is its node's name.
    # The daemons that ran before it on the same data folder had the same instance id.
    instance_id: str = field(name="seat")
    slots: int
    labels: tuple[str, ...] = ()
    boot: str = ""  # The workers that ran before it under the same master had the same boot id.
    started: float = 0
    seen: float = 0
    cpu: float = 0
    memory: float = 0
    is_overloaded: bool = False
    is_draining: bool = False
    # The kinds of run, "command" and "call", that it cannot start now, each with the reason.
    blocked: dict[str, str] = {}
    is_away: bool = False  # It has stopped, and left commands for the next daemon.


class Source(Row):
    """A file that owns jobs."""

    table = "sources"

    id: str
    error: str | None = None
    jobs: tuple[int, ...] = ()  # They are in the order of the file.

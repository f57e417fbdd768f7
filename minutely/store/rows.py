"""The row type of each table.

A row is one JSON document. The few fields that queries need are repeated beside it as columns.
A new field with a default needs no migration; any other change needs one, in schema.py.
"""

import zlib
from enum import IntEnum
from typing import Any, ClassVar, Literal

from msgspec import Struct

from minutely.store.spec import Spec

FORMAT = 2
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
    "parents", "retry", "busy", "pause", "gate", "turn", "join",  # Why it waits.
    "slot", "group", "node", "load", "stopping",  # Why it is still queued, or still running.
    "exit", "http", "unstartable", "variable", "condition_error", "timeout", "crash", "lease",  # Why it ended.
    "request", "replaced", "deleted", "shutdown", "overlap", "missed", "blocked", "paused", "condition", "unneeded",
]
# fmt: on
Value = str | int | float | bool
FAILURES: tuple[State, ...] = ("failed", "timed_out", "lost")


class Hold(IntEnum):
    """What a run waits for, as a column. Sorted by it, a job's first run is the one that is furthest along."""

    NOTHING = 0
    STEPS = 1  # Its parents, or a run of its job in another flow.
    RETRY = 2
    PAUSE = 3
    GATE = 4
    TURN = 5  # The earlier firings of its job.
    JOIN = 6


class Edge(IntEnum):
    """How a job follows another."""

    STEP = 0  # It runs in its parents' flow. The other two start a flow of their own:
    GATE = 1  # at its own time, once its parents have succeeded...
    JOIN = 2  # ...or as soon as its parents, which are of different flows, have.


class Row(Struct, omit_defaults=True, gc=False):
    table: ClassVar[str]
    columns: ClassVar[tuple[str, ...]] = ()
    steady_columns: ClassVar[
        tuple[str, ...]
    ] = ()  # Session.update leaves these alone, which spares their indexes.

    id: Any


class Meta(Row):
    """The one row that every write locks. Ids come from here, so they are never reused."""

    table = "meta"

    uid: str  # Tells this database from all others.
    time: float = 0  # Of the latest write, to notice a clock that is set back.
    counters: dict[str, int] = {}
    token: str | None = None


class Job(Row):
    table = "jobs"
    columns = ("next", "last_due", "flows_kept", "mean_seconds", "succeeded_at", "failing")
    steady_columns = (
        *("name", "project", "source", "priority", "words"),
        *("paused", "at_boot", "is_once", "deleted", "expires"),
    )

    id: int
    spec: Spec
    revision: str = ""
    created: float = 0
    source: str | None = None  # The file that owns it...
    said: tuple[str, ...] | None = None  # ...and the settings that came from there.
    zone: str = "UTC"  # These two are kept from the schedule, so that a listing need parse none.
    description: str | None = None
    next: float | None = None  # When it starts: the due time plus the jitter.
    last_due: int | None = None
    aimed: float = 0  # When its schedule was set.
    is_parked: bool = False  # Its file is not loaded, so it does not fire.
    is_stuck: bool = False  # Its schedule could not be read; each start tries again.
    deleted: float | None = None  # A deleted job stays a while, for the sake of its runs.
    expires: float | None = None
    is_followed: bool = False  # If false, no query need look for followers.
    is_follower: bool = False  # It has or had `after`. If false, none of its runs is a step.
    flows_kept: int = 0
    last_run: int | None = None
    recent: tuple[State, ...] = ()
    failing: int = 0
    failed_at: float | None = None
    failed_flow: int = 0  # The success of an earlier firing does not end `failing`.
    succeeded_at: float | None = None
    succeeded_due: float = 0  # The latest due time that has succeeded...
    succeeded_flow: int = 0  # ...and its flow.
    used_up: dict[
        int, float
    ] = {}  # By job that this gate follows: its last run by hand that opened the gate.
    successes: int = 0
    mean_seconds: float | None = None
    peak_seconds: float = 0
    troubles: dict[
        str, float
    ] = {}  # When each kind of alert was last sent, until the job recovers.
    alerted: tuple[float, ...] = ()

    @property
    def name(self) -> str | None:
        return None if self.deleted else self.spec.name

    @property
    def title(self) -> str:
        return self.spec.name or f"job {self.id}"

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
        return int(self.is_stuck or "@reboot" in (self.spec.cron or "").lower())

    @property
    def is_once(self) -> int:
        return int("@at" in (self.spec.cron or "").lower())

    @property
    def words(self) -> str:
        """What a search looks through; never the document, which holds secrets."""
        spec = self.spec
        work = (
            spec.http.url
            if spec.http
            else " ".join(spec.exec)
            if isinstance(spec.exec, tuple)
            else spec.exec or ""
        )
        return f"{self.id} {spec.name or ''} {spec.project or ''} {work[:1000]} {(spec.note or '')[:1000]}".lower()

    @property
    def jitter_seconds(self) -> float:
        """The same for this job on every node, at every firing."""
        jitter = self.spec.jitter
        return jitter and round(zlib.crc32(b"%d" % self.id) / 2**32 * jitter, 3)

    @property
    def due(self) -> int | None:
        return None if self.next is None else round(self.next - self.jitter_seconds)

    def set_next(self, due: int | None) -> None:
        is_off = self.spec.paused or self.is_parked or self.deleted
        self.next = None if due is None or is_off else due + self.jitter_seconds


class Attempt(Struct, gc=False):
    state: State
    exit_code: int | None
    reason: str | None
    node: str | None
    started: float | None
    ended: float
    http_status: int | None = None


class Run(Row):
    """Only core/life.py changes its state."""

    table = "runs"
    columns = ("state", "hold", "turn", "lane", "group_name", "owner", "ended", "began", "project")
    steady_columns = ("job", "flow", "root")

    id: int
    job: int
    flow: int  # The id of the first run of its firing.
    root: int  # That run's job.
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
    began: float | None = None  # The start of its first attempt.
    started: float | None = None
    ended: float | None = None
    attempt: int = 1
    attempts: tuple[Attempt, ...] = ()  # The earlier ones.
    retried: int = 0
    # Waiting and queueing
    hold: int = 0  # A Hold, as a plain number, which SQLite takes faster.
    turn: float | None = None  # Queued: its place in line. Waiting: when the wait ends by itself.
    is_paused: bool = False
    priority: int = 0
    group_name: str | None = None
    lane: str | None = None  # Shared by the queued runs that need the same things.
    # Running
    owner: str | None = None  # The id of the node whose slot it holds.
    node: str | None = None
    mark: str | None = None  # The keeper's name for this attempt.
    stop: Cause | None = None  # Why its owner is to end it.
    lost_mark: str | None = (
        None  # These two as they were when its node was taken for dead. It may come back.
    )
    lost_stop: Cause | None = None
    printed: int = 0  # Bytes of output so far...
    pieces: int = 0  # ...and the rows that hold them.
    # Placement
    shard: int = 0
    shards: int = 0  # 0 until it is first queued.
    shard_text: str | None = None
    pin: str | None = None  # The server it waits for, while that one is there.
    home: str | None = None  # The server of its flow.
    # Workflow; the jobs are those of the flow when it was opened.
    origin: Trigger | None = (
        None  # "manual" or "backfill", if its flow began so, or one that its join waited for.
    )
    is_open: bool = False  # The other steps of its flow have their runs.
    parents: tuple[int, ...] = ()
    followers: tuple[int, ...] = ()
    since: float | None = (
        None  # At a gate: the successes that it waits for must be due later than this.
    )
    heard: tuple[int, ...] = ()  # At a join: the jobs whose success it has taken.
    waits_for: tuple[int, ...] = ()
    inherited: dict[str, int] = {}  # The ids of its variables, by name.
    sets: dict[str, int] = {}

    @property
    def is_failure(self) -> bool:
        """Also one that was replaced between its retries, or its job could fail for ever without a word."""
        return self.state in FAILURES or (self.cause == "replaced" and self.retried > 0)


class Variable(Row):
    """Stored once, however many runs inherit it. Of two with one name, the higher id was set later."""

    table = "variables"
    steady_columns = ("flow", "weight")

    id: int
    flow: int
    value: Value
    weight: int  # What it counts for, against --history-size.
    secrets: tuple[str, ...] = ()  # Those that its value holds.


class KeptOutput(Row):
    """An attempt's output: "RUN.ATTEMPT" has all up to some point, and "RUN.ATTEMPT.N" each piece after it."""

    table = "outputs"
    steady_columns = ("run", "weight")

    id: str
    run: int
    head: bytes
    tail: bytes
    size: int  # Of all that was printed until then.

    @property
    def weight(self) -> int:
        return (len(self.head) + len(self.tail)) * 4 // 3 + 100


class Group(Row):
    table = "group_limits"

    id: str
    limit: int


class Server(Row):
    """A machine's lasting name."""

    table = "servers"

    id: str
    enabled: bool = True
    is_down: bool = False


class Node(Row):
    """A live daemon. Its row goes when it leaves or is found dead."""

    table = "nodes"
    columns = ("seen",)

    id: str
    name: str
    seat: str  # Shared with the daemons that ran before it, from the same data folder.
    slots: int
    labels: tuple[str, ...] = ()
    boot: str = ""  # Shared with the workers that ran before it, under the same master.
    started: float = 0
    seen: float = 0
    cpu: float = 0
    memory: float = 0
    is_overloaded: bool = False
    is_draining: bool = False
    is_away: bool = False  # It has stopped, and left commands for the next daemon.


class Source(Row):
    """A file that owns jobs."""

    table = "sources"

    id: str
    error: str | None = None
    jobs: tuple[int, ...] = ()  # In the order of the file.

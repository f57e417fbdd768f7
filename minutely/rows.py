"""What is stored: the tables, and the row type of each.

A row is one JSON document. The few fields that queries need are repeated beside it as columns.
A new field with a default needs no migration; any other change needs a new FORMAT and one.
"""

import zlib
from enum import IntEnum
from typing import Any, ClassVar, Literal

from msgspec import Struct

from minutely.job import Spec
from minutely.variables import Value

FORMAT = 1
SCHEMA = """
CREATE TABLE meta (id {id}, format BIGINT, doc TEXT);
CREATE TABLE jobs (id {id}, name TEXT, project TEXT, source TEXT, next FLOAT, last_due BIGINT, priority BIGINT,
    deleted FLOAT, flows_kept BIGINT, mean_seconds FLOAT, succeeded_at FLOAT, at_boot BIGINT, words TEXT, doc TEXT);
CREATE UNIQUE INDEX jobs_name ON jobs (name) WHERE name IS NOT NULL;
CREATE INDEX jobs_next ON jobs (next, priority DESC, id) WHERE next IS NOT NULL;
CREATE TABLE edges (parent BIGINT, child BIGINT, is_gate BIGINT, PRIMARY KEY (parent, child));
CREATE INDEX edges_child ON edges (child);
CREATE TABLE runs (id {id}, job BIGINT, flow BIGINT, root BIGINT, state TEXT, hold BIGINT, turn FLOAT,
    lane TEXT, group_name TEXT, owner TEXT, stop TEXT, ended FLOAT, doc TEXT);
CREATE INDEX runs_job ON runs (job, id);
CREATE INDEX runs_flow ON runs (flow, job);
CREATE INDEX runs_state ON runs (state, id);
CREATE INDEX runs_timer ON runs (state, turn) WHERE state = 'waiting' AND turn IS NOT NULL;
CREATE INDEX runs_queue ON runs (lane, turn, id) WHERE lane IS NOT NULL;
CREATE INDEX runs_active ON runs (root, hold, id) WHERE ended IS NULL;
CREATE INDEX runs_owner ON runs (owner, group_name) WHERE owner IS NOT NULL;
CREATE INDEX runs_ended ON runs (ended) WHERE ended IS NOT NULL;
CREATE TABLE outputs (id TEXT PRIMARY KEY, run BIGINT, doc TEXT);
CREATE INDEX outputs_run ON outputs (run);
CREATE TABLE alerts (id {id}, url TEXT, turn FLOAT, doc TEXT);
CREATE INDEX alerts_url ON alerts (url, id);
CREATE INDEX alerts_turn ON alerts (turn);
CREATE TABLE group_limits (id TEXT PRIMARY KEY, doc TEXT);
CREATE TABLE servers (id TEXT PRIMARY KEY, doc TEXT);
CREATE TABLE nodes (id TEXT PRIMARY KEY, seen FLOAT, doc TEXT);
CREATE TABLE tallies (slot BIGINT, kind TEXT, label TEXT, count FLOAT, PRIMARY KEY (slot, kind, label))
"""

State = Literal["waiting", "queued", "running", "succeeded", "failed", "timed_out", "cancelled", "skipped", "lost"]
Trigger = Literal["schedule", "catchup", "backfill", "manual", "reboot", "after"]
Stamped = dict[str, tuple[Value, int]]  # Each variable with a serial number, so that the later wins.


class Hold(IntEnum):
    """What a waiting run waits for. TURN sorts last: if a job's first run is on it, nothing is ahead."""

    PARENTS = 1
    DELAY = 2
    PAUSE = 3
    GATE = 4
    TURN = 5


class Row(Struct, omit_defaults=True, gc=False):
    table: ClassVar[str]
    columns: ClassVar[tuple[str, ...]] = ()
    fixed_columns: ClassVar[tuple[str, ...]] = ()  # Never updated, which spares their indexes.

    id: Any


class Meta(Row):
    """The one row that every write locks. Ids come from here, so they are never reused."""

    table = "meta"
    columns = ("format",)

    format: int
    counters: dict[str, int] = {}
    token: str | None = None


class Job(Row):
    table = "jobs"
    columns = (
        *("name", "project", "source", "next", "last_due", "priority", "deleted"),
        *("flows_kept", "mean_seconds", "succeeded_at", "at_boot", "words"),
    )

    id: int
    spec: Spec
    source: str | None = None  # Which crontab owns it.
    zone: str = "UTC"  # These two are kept from the schedule, so that a listing need parse none.
    description: str | None = None
    next: float | None = None  # When it starts: the due time plus the jitter.
    last_due: int | None = None
    deleted: float | None = None  # A deleted job stays a while, for the sake of its runs.
    is_followed: bool = False  # If false, no query need look for followers.
    flows_kept: int = 0
    last_run: int | None = None
    recent: tuple[State, ...] = ()
    successes: int = 0
    succeeded_at: float | None = None
    succeeded_due: float = 0
    mean_seconds: float | None = None
    peak_seconds: float = 0
    troubles: dict[str, float] = {}  # When each kind of alert was last sent, until the job recovers.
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
    def at_boot(self) -> int:
        return int(self.next is None and self.spec.schedule.event == "@reboot")

    @property
    def words(self) -> str:
        """What a search looks through; never the document, which holds secrets."""
        spec = self.spec
        command = spec.exec if isinstance(spec.exec, str) else " ".join(spec.exec)
        return f"{self.id} {spec.name or ''} {spec.project or ''} {command[:1000]}".lower()

    @property
    def jitter_seconds(self) -> float:
        """The same for this job on every node, at every firing."""
        jitter = self.spec.jitter
        return jitter and round(zlib.crc32(b"%d" % self.id) / 2**32 * jitter, 3)

    @property
    def due(self) -> int:
        assert self.next is not None
        return round(self.next - self.jitter_seconds)

    def aim_at(self, due: int | None) -> None:
        self.next = None if due is None else due + self.jitter_seconds


class Attempt(Struct, gc=False):
    state: State
    exit_code: int | None
    reason: str | None
    node: str | None
    started: float | None
    ended: float


class Run(Row):
    table = "runs"
    fixed_columns = ("job", "flow", "root")
    columns = ("state", "hold", "turn", "lane", "group_name", "owner", "stop", "ended")

    id: int
    job: int
    flow: int  # The id of the flow's first run.
    root: int  # The flow's first job.
    trigger: Trigger
    due: float
    zone: str
    name: str | None = None
    state: State = "waiting"
    reason: str | None = None
    exit_code: int | None = None
    started: float | None = None
    ended: float | None = None
    attempt: int = 1
    attempts: tuple[Attempt, ...] = ()  # The earlier ones.
    retried: int = 0
    # Waiting and queueing
    hold: int = 0
    turn: float | None = None  # Queued: its place in line. Waiting: when the wait ends by itself.
    since: float | None = None  # At a gate: the parents' successes must be due later than this.
    is_paused: bool = False
    priority: int = 0
    group_name: str | None = None
    lane: str | None = None  # Until it has a slot: its group, nodes and pin, as JSON.
    # Placement
    shard: int = 0
    shards: int = 0  # 0 until it is first queued.
    shard_text: str | None = None
    pin: str | None = None  # The server it waits for, while that one is there.
    home: str | None = None  # The server of its flow.
    node: str | None = None
    owner: str | None = None  # The id of the node whose slot it holds.
    mark: str | None = None  # In the environment of its processes.
    pid: int | None = None
    stop: str | None = None  # Why its owner is to end it.
    # Workflow; the jobs are those of the flow when it was opened.
    is_open: bool = False  # The other steps of its flow have their runs.
    parents: tuple[int, ...] = ()
    followers: tuple[int, ...] = ()
    is_blocked: bool = False  # Skipped because of a failure.
    inherited: Stamped = {}
    sets: Stamped = {}

    @property
    def variables(self) -> dict[str, Value]:
        return {name: value for name, (value, _) in (self.inherited | self.sets).items()}

    @property
    def has_failed(self) -> bool:
        return self.is_blocked or self.state in ("failed", "timed_out", "cancelled", "lost")


class KeptOutput(Row):
    table = "outputs"
    fixed_columns = ("run",)

    id: str  # "run.attempt"
    run: int
    head: bytes
    tail: bytes
    size: int


class Alert(Row):
    table = "alerts"
    columns = ("url", "turn")

    id: int
    url: str
    turn: float
    created: float
    body: dict[str, Any]
    tries: int = 0


class Group(Row):
    table = "group_limits"

    id: str
    limit: int


class Server(Row):
    """A machine's lasting name."""

    table = "servers"

    id: str
    enabled: bool = True


class Node(Row):
    """A live daemon. Its row goes when it leaves or is found dead."""

    table = "nodes"
    columns = ("seen",)

    id: str
    name: str
    seat: str  # Shared with the daemons that ran before it, from the same data folder.
    slots: int
    labels: tuple[str, ...] = ()
    started: float = 0
    seen: float = 0
    cpu: float = 0
    memory: float = 0
    is_overloaded: bool = False
    is_draining: bool = False

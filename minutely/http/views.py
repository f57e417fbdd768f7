"""Jobs and runs as the API shows them. The OpenAPI document is derived from these types."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from minutely.core import variables
from minutely.core.drafts import MASK, masked
from minutely.http.web import reading
from minutely.schedule.times import iso, iso_or_none
from minutely.store.rows import Attempt, Cause, Group, Job, Run, State, Trigger, Value
from minutely.store.session import Session
from minutely.store.spec import Spec

MAX_LISTED_VARIABLE_BYTES = 8192


class AttemptView(Struct):
    attempt: int
    state: State
    exit_code: int | None
    http_status: int | None
    reason: str | None
    node: str | None
    started: str | None
    ended: str


class RunView(Struct, gc=False):
    id: int
    job: int
    name: str | None
    flow: int
    trigger: Trigger
    due: str
    state: State
    cause: Cause | None
    reason: str | None
    exit_code: int | None
    http_status: int | None
    started: str | None
    ended: str | None
    attempt: int
    attempts: list[AttemptView]
    shard: int
    node: str | None
    priority: int
    group: str | None
    after: tuple[int, ...]
    waits_for: tuple[int, ...]
    vars: dict[str, Value] | None


class JobView(Spec, kw_only=True, omit_defaults=False, forbid_unknown_fields=False):
    id: int
    revision: str
    next: str | None
    zone: str
    description: str | None
    source: str | None
    failing: bool
    recent: tuple[State, ...]
    last: RunView | None


def jobs(rows: Sequence[Job]) -> list[JobView]:
    last: dict[int | None, RunView] = {}
    if ids := [row.last_run for row in rows if row.last_run]:
        with reading() as db:
            last = {view.id: view for view in runs(db, list(db.get_many(Run, ids).values()))}
    return [
        JobView(
            *astuple(masked(row.spec)),
            id=row.id,
            revision=row.revision,
            next=iso_or_none(row.next, row.zone),
            zone=row.zone,
            description="Its file is not loaded" if row.is_unloaded else row.description,
            source=row.source,
            failing=bool(row.failing),
            recent=row.recent,
            last=last.get(row.last_run),
        )
        for row in rows
    ]


def runs(db: Session, rows: Sequence[Run], is_list: bool = True) -> list[RunView]:
    variables.preload(db, rows)
    shown = [_run(db, row, is_list) for row in rows]
    if queued := [
        (row, view) for row, view in zip(rows, shown, strict=True) if row.state == "queued"
    ]:
        db.get_many(Job, (row.job for row, _ in queued))
        db.get_many(Group, (row.group_name for row, _ in queued))
        slots = db.store.placement(db)
        for row, view in queued:
            view.cause, view.reason = slots.obstacle(row)
    return shown


def _run(db: Session, row: Run, is_list: bool) -> RunView:
    found = variables.of(db, row)
    is_too_much = (
        is_list
        and sum(len(str(variable.value)) for variable in found.values()) > MAX_LISTED_VARIABLE_BYTES
    )
    values = {
        name: MASK if variable.secrets else variable.value for name, variable in found.items()
    }
    return RunView(
        id=row.id, job=row.job, name=row.name, flow=row.flow, trigger=row.trigger, due=iso(row.due, row.zone),
        state=row.state, cause=row.cause, reason=row.reason, exit_code=row.exit_code, http_status=row.http_status,
        started=iso_or_none(row.started, row.zone), ended=iso_or_none(row.ended, row.zone), attempt=row.attempt,
        attempts=[_attempt(number, attempt, row.zone) for number, attempt in enumerate(row.attempts, 1)],
        shard=row.shard, node=row.node, priority=row.priority, group=row.group_name,
        after=row.parents, waits_for=row.waits_for, vars=None if is_too_much else values,
    )  # fmt: skip


def _attempt(number: int, past: Attempt, zone: str) -> AttemptView:
    times = iso_or_none(past.started, zone), iso(past.ended, zone)
    return AttemptView(
        number, past.state, past.exit_code, past.http_status, past.reason, past.node, *times
    )

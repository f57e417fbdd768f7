"""Jobs, runs and flows as the API shows them. The OpenAPI document is derived from these types."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from minutely.job import Spec, masked
from minutely.rows import Job, Run, State, Trigger
from minutely.store import Session
from minutely.times import iso, iso_or_none
from minutely.variables import Value


class AttemptView(Struct):
    attempt: int
    state: State
    exit_code: int | None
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
    reason: str | None
    exit_code: int | None
    started: str | None
    ended: str | None
    attempt: int
    attempts: list[AttemptView]
    shard: int
    node: str | None
    priority: int
    group: str | None
    after: tuple[int, ...]
    vars: dict[str, Value]


class JobView(Spec, kw_only=True, omit_defaults=False, forbid_unknown_fields=False):
    id: int
    next: str | None
    description: str | None
    source: str | None
    recent: tuple[State, ...]
    last: RunView | None


class FlowView(Struct):
    id: int
    job: int
    due: str
    state: State | Literal["paused"]
    runs: list[RunView]


def run(row: Run) -> RunView:
    zone = row.zone
    attempts = [
        AttemptView(number, a.state, a.exit_code, a.reason, a.node, iso_or_none(a.started, zone), iso(a.ended, zone))
        for number, a in enumerate(row.attempts, 1)
    ]
    return RunView(
        id=row.id, job=row.job, name=row.name, flow=row.flow, trigger=row.trigger, due=iso(row.due, zone),
        state=row.state, reason=row.reason, exit_code=row.exit_code,
        started=iso_or_none(row.started, zone), ended=iso_or_none(row.ended, zone),
        attempt=row.attempt, attempts=attempts, shard=row.shard, node=row.node,
        priority=row.priority, group=row.group_name, after=row.parents, vars=row.variables,
    )  # fmt: skip


def jobs(db: Session, rows: Sequence[Job]) -> list[JobView]:
    last_runs = db.get_many(Run, (row.last_run for row in rows if row.last_run))
    return [_job(row, last_runs.get(row.last_run)) for row in rows]


def job(db: Session, row: Job) -> JobView:
    return jobs(db, [row])[0]


def flow(steps: Sequence[Run]) -> FlowView:
    first, states = steps[0], {step.state for step in steps}
    state: State | Literal["paused"]
    if active := [step for step in steps if not step.ended]:
        has_begun = any(step.started for step in steps)
        state = "paused" if active[0].is_paused else "running" if has_begun else first.state
    elif states & {"failed", "timed_out", "lost"}:
        state = "failed"
    else:
        state = "cancelled" if "cancelled" in states else "succeeded" if "succeeded" in states else "skipped"
    return FlowView(first.flow, first.root, iso(first.due, first.zone), state, [run(step) for step in steps])


def _job(row: Job, last: Run | None) -> JobView:
    return JobView(
        **masked(row.spec),
        id=row.id,
        next=iso_or_none(row.next, row.zone),
        description=row.description,
        source=row.source,
        recent=row.recent,
        last=run(last) if last else None,
    )

"""Jobs and runs as the API shows them. The OpenAPI document is derived from these types."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import astuple

from minutely.core import queue, variables
from minutely.core.app_bounds import NAME_PREFIX
from minutely.core.job_inputs import masked
from minutely.core.secrets import MASK
from minutely.flows import standing
from minutely.http.web import is_app, reading
from minutely.schedule.times import iso, iso_or_none
from minutely.store.rows import Attempt, Cause, Group, Job, Run, State, Trigger, Value
from minutely.store.session import Session
from minutely.store.spec import Spec

MAX_LISTED_VARIABLE_CHARACTERS = 8192
# In these states, the reason that others see may name a node.
REASONS_FOR_APP = {"queued": "waits for room to start", "lost": "its result cannot be known"}


class AttemptView(Struct):
    attempt: int
    state: State
    exit_code: int | None
    http_status: int | None
    cpu_seconds: float | None
    peak_memory: int | None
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
    date: str
    state: State
    cause: Cause | None
    reason: str | None
    exit_code: int | None
    http_status: int | None
    cpu_seconds: float | None
    peak_memory: int | None
    started: str | None
    ended: str | None
    retry_at: str | None
    max_attempts: int | None
    attempt: int
    attempts: list[AttemptView]
    shard: int
    node: str | None
    priority: int
    group: str | None
    after: tuple[int, ...]
    waits_for: tuple[int, ...]
    missing: list[standing.Missing]
    vars: dict[str, Value] | None


class JobView(Spec, kw_only=True, omit_defaults=False, forbid_unknown_fields=False):
    """Every field of a job's definition, and what the daemon knows about the job."""

    id: int
    revision: str
    next: str | None
    zone: str
    description: str | None
    source: str | None
    failing: bool
    recent: tuple[State, ...]
    last: RunView | None


def job(row: Job) -> JobView:
    return jobs([row])[0]


def jobs(rows: Sequence[Job], db: Session | None = None) -> list[JobView]:
    """Jobs as the current caller may see them. Within a transaction, pass its session."""
    last_runs = _last_runs(rows, db)
    shown = [_job(row, last_runs.get(row.last_run)) for row in rows]
    if is_app():
        for view in shown:
            view.name = _name_for_app(view.name)
            view.source = None
    return shown


def run_for_caller(db: Session, row: Run) -> RunView:
    return runs_for_caller(db, [row], is_list=False)[0]


def runs_for_caller(db: Session, rows: Sequence[Run], is_list: bool = True) -> list[RunView]:
    """Runs as the current caller may see them."""
    shown = runs(db, rows, is_list)
    if is_app():
        for view in shown:
            _limit_to_app(view)
    return shown


def _limit_to_app(view: RunView) -> None:
    """The app learns nothing of the nodes, or of the other work that holds up its run."""
    view.name = _name_for_app(view.name)
    if view.state == "queued":
        view.cause = "slot"
    results: list[RunView | AttemptView] = [view, *view.attempts]
    for result in results:
        result.node = None
        result.reason = REASONS_FOR_APP.get(result.state, result.reason)


def _name_for_app(name: str | None) -> str | None:
    return name.removeprefix(NAME_PREFIX) if name else None


def run(db: Session, row: Run) -> RunView:
    return runs(db, [row], is_list=False)[0]


def runs(db: Session, rows: Sequence[Run], is_list: bool = True) -> list[RunView]:
    """In a list, a run leaves out its variables if they are long."""
    variables.preload(db, rows)
    shown = [_run(row, _variables(db, row, is_list)) for row in rows]
    _explain_queued_runs(db, rows, shown)
    _explain_lacking_runs(db, rows, shown)
    _explain_retries(db, rows, shown)
    return shown


def _explain_lacking_runs(db: Session, rows: Sequence[Run], shown: list[RunView]) -> None:
    """What a run lacks of its period changes with each result, so it is worked out when asked."""
    lacks = standing.lacks(db, rows)
    for view in shown:
        lack = lacks.get(view.id)
        if lack:
            view.waits_for = lack.jobs
            view.missing = lack.missing
            if not view.ended:
                view.reason = lack.reason


def _explain_retries(db: Session, rows: Sequence[Run], shown: list[RunView]) -> None:
    """A run that waits for a retry says when that is due, and how many attempts it may have."""
    jobs = db.get_many(Job, (row.job for row in rows if row.cause == "retry"))
    for row, view in zip(rows, shown, strict=True):
        if row.cause == "retry" and row.job in jobs:
            view.retry_at = iso_or_none(row.wake_at, row.zone)
            view.max_attempts = row.attempt + max(jobs[row.job].spec.retries - row.retried, 0)


def _last_runs(rows: Sequence[Job], db: Session | None) -> dict[int | None, RunView]:
    """The latest run of each of these jobs, by the run's id."""
    ids = [row.last_run for row in rows if row.last_run]
    if not ids:
        return {}
    if db is None:
        with reading() as own_session:
            return _last_runs(rows, own_session)
    found = list(db.get_many(Run, ids).values())
    return {view.id: view for view in runs_for_caller(db, found)}


def _job(row: Job, last_run: RunView | None) -> JobView:
    view = JobView(
        *astuple(masked(row.spec)),
        id=row.id,
        revision=row.revision,
        next=iso_or_none(row.next, row.zone),
        zone=row.zone,
        description="Its file is not loaded" if row.is_unloaded else row.description,
        source=row.source,
        failing=bool(row.failing),
        recent=row.recent,
        last=last_run,
    )
    view.timeout = row.spec.timeout_seconds
    return view


def _run(row: Run, values: dict[str, Value] | None) -> RunView:
    attempts = [_attempt(number, past, row.zone) for number, past in enumerate(row.attempts, 1)]
    return RunView(
        id=row.id,
        job=row.job,
        name=row.name,
        flow=row.flow,
        trigger=row.trigger,
        due=iso(row.due, row.zone),
        date=row.date,
        state=row.state,
        cause=row.cause,
        reason=row.reason,
        exit_code=row.exit_code,
        http_status=row.http_status,
        cpu_seconds=row.cpu_seconds,
        peak_memory=row.peak_memory,
        started=iso_or_none(row.started, row.zone),
        ended=iso_or_none(row.ended, row.zone),
        retry_at=None,
        max_attempts=None,
        attempt=row.attempt,
        attempts=attempts,
        shard=row.shard,
        node=row.node,
        priority=row.priority,
        group=row.group_name,
        after=row.parents,
        waits_for=(),
        missing=[],
        vars=values,
    )


def _attempt(number: int, past: Attempt, zone: str) -> AttemptView:
    return AttemptView(
        attempt=number,
        state=past.state,
        exit_code=past.exit_code,
        http_status=past.http_status,
        cpu_seconds=past.cpu_seconds,
        peak_memory=past.peak_memory,
        reason=past.reason,
        node=past.node,
        started=iso_or_none(past.started, zone),
        ended=iso(past.ended, zone),
    )


def _variables(db: Session, row: Run, is_list: bool) -> dict[str, Value] | None:
    found = variables.of(db, row)
    if not found:
        return {}
    size = sum(len(str(variable.value)) for variable in found.values())
    if is_list and size > MAX_LISTED_VARIABLE_CHARACTERS:
        return None
    return {name: MASK if each.secrets else each.value for name, each in found.items()}


def _explain_queued_runs(db: Session, rows: Sequence[Run], shown: list[RunView]) -> None:
    """What holds up a queued run changes all the time, so it is worked out and not stored."""
    queued = [row for row in rows if row.state == "queued"]
    if not queued:
        return
    db.get_many(Job, (row.job for row in queued))
    db.get_many(Group, (row.group_name for row in queued))
    obstacles = queue.obstacles(db, queued)
    for view in shown:
        if view.id in obstacles:
            view.cause, view.reason = obstacles[view.id]

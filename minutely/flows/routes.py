"""/flows and /condition."""

from typing import Annotated

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct

from minutely.core import lifecycle, steering
from minutely.core.checks import as_id
from minutely.core.jobs import find_job
from minutely.errors import Refusal, quoted
from minutely.flows import condition, records, steps
from minutely.flows.records import FlowState
from minutely.http import views
from minutely.http.inputs import read_query
from minutely.http.runs import moment
from minutely.http.web import documented, reading, requires, writing
from minutely.schedule.times import iso, iso_or_none
from minutely.store.rows import Edge, Job, Run
from minutely.store.session import Session
from minutely.store.spec import Id

routes = Blueprint("flows", __name__)
# Until a step has begun, a flow is in the state of its first run.
STATE = """CASE WHEN state = 'running' AND NOT EXISTS (SELECT 1 FROM runs WHERE flow = flows.id AND first_started IS NOT NULL)
    THEN (SELECT state FROM runs WHERE runs.id = flows.id) ELSE state END"""
# A flow is filed under its first job, which is at or above the one that was asked for.
FIRST_JOBS = f"""WITH RECURSIVE above(id) AS (SELECT CAST(? AS BIGINT)
    UNION SELECT parent FROM edges JOIN above ON child = above.id WHERE kind = {Edge.STEP}) SELECT id FROM above"""


class FlowFilter(Struct, forbid_unknown_fields=True):
    job: str | None = None
    state: FlowState | None = None
    before: Id | None = None
    since: str | None = None
    until: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class FlowSummary(Struct):
    id: int
    job: int
    name: str | None
    due: str
    state: FlowState
    ended: str | None


class FlowView(FlowSummary):
    runs: list[views.RunView]


class Condition(Struct, forbid_unknown_fields=True):
    when: str


@routes.get("/flows")
@documented(query=FlowFilter, returns=list[FlowSummary])
def list_flows() -> Response:
    """List the firings of workflows, newest first."""
    query = read_query(FlowFilter)
    is_active = query.state in ("waiting", "queued", "running")
    with reading() as db:
        filters = {
            f"job IN ({FIRST_JOBS})": query.job
            and (as_id(query.job) or find_job(db, query.job).id),
            f"state = 'running' AND {STATE} = ?" if is_active else "state = ?": query.state,
            "id < ?": query.before,
            "ended >= ?": moment(query.since, "since"),
            "ended < ?": moment(query.until, "until"),
        }
        used = {text: value for text, value in filters.items() if value is not None}
        clause = f"WHERE {' AND '.join(used) or 'TRUE'} ORDER BY id DESC LIMIT ?"
        rows = db.query(
            f"SELECT id, {STATE}, ended FROM flows {clause}", *used.values(), query.limit or 100
        )
        firsts = db.get_many(Run, (id for id, _, _ in rows))
    return jsonify(
        [
            FlowSummary(*_summary(firsts[id], state, ended))
            for id, state, ended in rows
            if id in firsts
        ]
    )


@routes.get("/flows/<id>")
@documented(returns=FlowView)
def show_flow(id: str) -> Response:
    """Show a flow with its runs."""
    return jsonify(_flow_view(id))


@routes.post("/flows/<id>/<any(pause,resume,cancel,retry):action>")
@requires("run")
@documented(returns=FlowView)
def steer_flow(id: str, action: str) -> Response:
    """Pause, resume or cancel a flow, or retry it from the runs that failed."""
    with writing() as db:
        flow = _find(db, id)
        db.get_many(Job, (run.job for run in flow))
        if action == "cancel":
            steering.cancel(db, flow)
        elif action == "retry":
            _retry(db, flow)
        else:
            _set_paused(db, flow, action == "pause")
    return jsonify(_flow_view(id))


@routes.get("/condition")
@documented(query=Condition, returns=Condition)
def check_condition() -> Response:
    """Say whether a `when` can be read."""
    query = read_query(Condition)
    condition.check(query.when)
    return jsonify(query)


def _retry(db: Session, flow: list[Run]) -> None:
    failed = [
        run
        for run in flow
        if (steps.has_failed(run) and run.cause != "blocked") or run.cause == "paused"
    ]
    failed = failed or [run for run in flow if run.cause == "blocked"]
    if not failed:
        raise Refusal("no run of this flow has failed, so there is nothing to retry", "conflict")
    steering.retry(db, [run for run in failed if not db.job_of(run).deleted] or failed)


def _set_paused(db: Session, flow: list[Run], is_paused: bool) -> None:
    """Running commands finish; nothing else starts while the flow is paused."""
    if all(run.ended for run in flow):
        raise Refusal(
            "the flow has already ended; retry it, or run its first job again", "conflict"
        )
    for run in flow:
        run.is_paused = is_paused
        db.save(run)
        if run.state == "queued" and is_paused:
            lifecycle.enqueue(db, run)  # Which now holds it.
    if not is_paused:
        steps.resume(db, flow)
    db.change(
        "UPDATE flows SET state = ? WHERE id = ?",
        "paused" if is_paused else "running",
        flow[0].flow,
    )


def _summary(
    first: Run, state: FlowState, ended: float | None
) -> tuple[int, int, str | None, str, FlowState, str | None]:
    return (
        first.id,
        first.job,
        first.name,
        iso(first.due, first.zone),
        state,
        iso_or_none(ended, first.zone),
    )


def _find(db: Session, id: str) -> list[Run]:
    if flow := db.find(Run, "WHERE flow = ?", as_id(id)):
        return sorted(flow, key=lambda run: run.id)
    raise Refusal(f"there is no flow {quoted(id)}; each run names its flow", "not_found")


def _flow_view(id: str) -> FlowView:
    with reading() as db:
        flow = _find(db, id)
        ended = max(run.ended or 0 for run in flow) if all(run.ended for run in flow) else None
        shown = views.runs(db, flow, is_list=len(flow) > 20)
    return FlowView(*_summary(flow[0], records.state_of(flow), ended), shown)

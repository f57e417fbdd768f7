"""/flows and /condition."""

import datetime
from typing import Annotated, cast

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct
from msgspec.structs import asdict

from minutely.core.checks import as_id
from minutely.core.jobs import find_job
from minutely.errors import Refusal, quoted
from minutely.flows import condition, queries, records, steering
from minutely.flows.records import FlowState
from minutely.http import views
from minutely.http.inputs import read_body, read_query, read_time
from minutely.http.web import documented, reading, requires, writing
from minutely.schedule.times import iso, iso_or_none
from minutely.store.events import STEERED, Steering
from minutely.store.rows import Run
from minutely.store.session import Session
from minutely.store.spec import Id

routes = Blueprint("flows", __name__)
DEFAULT_LIMIT = 100
# A larger flow is shown as a list of runs is, without their large variables.
MAX_RUNS_SHOWN_WHOLE = 20


class FlowFilter(Struct, forbid_unknown_fields=True):
    job: str | None = None
    state: FlowState | None = None
    date: datetime.date | None = None
    before: Id | None = None
    since: str | None = None
    until: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class FlowRetry(Struct, forbid_unknown_fields=True):
    force: bool = False


class FlowSummary(Struct):
    id: int
    job: int
    name: str | None
    due: str
    date: str
    state: FlowState
    ended: str | None
    holdup: views.RunView | None  # This run says why the flow failed, waits or was skipped.


class FlowView(FlowSummary):
    can_retry: bool
    runs: list[views.RunView]


class Condition(Struct, forbid_unknown_fields=True):
    when: str


@routes.get("/flows")
@documented(query=FlowFilter, returns=list[FlowSummary])
def list_flows() -> Response:
    """List the firings of workflows, newest first."""
    query = read_query(FlowFilter)
    with reading() as db:
        search = queries.FlowSearch(
            job=_job_id(db, query.job) if query.job else None,
            state=query.state,
            date=query.date.isoformat() if query.date else None,
            before=query.before,
            ended_since=read_time(query.since, "since"),
            ended_until=read_time(query.until, "until"),
            limit=query.limit or DEFAULT_LIMIT,
        )
        found = queries.search_flows(db, search)
        firsts = db.get_many(Run, [id for id, _, _ in found])
        holdups = _holdups(db, {id: state for id, state, _ in found})
    summaries = [
        _summary(firsts[id], cast("FlowState", state), ended, holdups.get(id))
        for id, state, ended in found
        if id in firsts  # The history may have pruned a flow between the two queries.
    ]
    return jsonify(summaries)


@routes.get("/flows/<id>")
@documented(returns=FlowView)
def show_flow(id: str) -> Response:
    """Show a flow with its runs."""
    return _flow_response(id)


@routes.post("/flows/<id>/pause")
@requires("run")
@documented(returns=FlowView)
def pause_flow(id: str) -> Response:
    """Let a flow's running commands finish, and start no other."""
    with writing() as db:
        flow = _find_flow(db, id)
        steering.set_paused(db, flow, True)
        db.emit(STEERED, Steering("flow_paused", flow[0]))
    return _flow_response(id)


@routes.post("/flows/<id>/resume")
@requires("run")
@documented(returns=FlowView)
def resume_flow(id: str) -> Response:
    """Let a paused flow go on."""
    with writing() as db:
        flow = _find_flow(db, id)
        steering.set_paused(db, flow, False)
        db.emit(STEERED, Steering("flow_resumed", flow[0]))
    return _flow_response(id)


@routes.post("/flows/<id>/cancel")
@requires("run")
@documented(returns=FlowView)
def cancel_flow(id: str) -> Response:
    """End every step of a flow."""
    with writing() as db:
        flow = _find_flow(db, id)
        steering.cancel(db, flow)
        db.emit(STEERED, Steering("flow_cancelled", flow[0]))
    return _flow_response(id)


@routes.post("/flows/<id>/retry")
@requires("run")
@documented(body=FlowRetry, returns=FlowView)
def retry_flow(id: str) -> Response:
    """Retry a flow from the runs that failed."""
    body = read_body(FlowRetry)
    with writing() as db:
        flow = _find_flow(db, id)
        steering.retry_flow(db, flow, body.force)
        db.emit(
            STEERED,
            Steering("flow_retried", flow[0], {"force": (None, True)} if body.force else None),
        )
    return _flow_response(id)


@routes.get("/condition")
@documented(query=Condition, returns=Condition)
def check_condition() -> Response:
    """Say whether a `when` can be read."""
    query = read_query(Condition)
    condition.check(query.when)
    return jsonify(query)


def _job_id(db: Session, reference: str) -> int:
    """By its id, a deleted job's flows can still be listed."""
    return as_id(reference) or find_job(db, reference).id


def _find_flow(db: Session, id: str) -> list[Run]:
    flow = queries.runs_of_flows(db, [as_id(id) or 0])
    if not flow:
        raise Refusal(f"there is no flow {quoted(id)}; each run names its flow", "not_found")
    return flow


def _holdups(db: Session, states: dict[int, str]) -> dict[int, views.RunView]:
    """By flow id, the run that holds up each of these flows that is not doing well."""
    held_up = [
        id for id, state in states.items() if state not in ("succeeded", "running", "paused")
    ]
    return {view.flow: view for view in views.runs(db, queries.holdups(db, held_up))}


def _summary(
    first: Run, state: FlowState, ended: float | None, holdup: views.RunView | None
) -> FlowSummary:
    return FlowSummary(
        id=first.id,
        job=first.job,
        name=first.name,
        due=iso(first.due, first.zone),
        date=first.date,
        state=state,
        ended=iso_or_none(ended, first.zone),
        holdup=holdup,
    )


def _flow_response(id: str) -> Response:
    with reading() as db:
        flow = _find_flow(db, id)
        can_retry = steering.can_retry(db, flow)
        runs = views.runs(db, flow, is_list=len(flow) > MAX_RUNS_SHOWN_WHOLE)
        state = records.state_of(flow)
        holdup = _holdups(db, {flow[0].flow: state}).get(flow[0].flow)
    summary = _summary(flow[0], state, records.end_of(flow), holdup)
    return jsonify(FlowView(**asdict(summary), can_retry=can_retry, runs=runs))

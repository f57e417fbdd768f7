"""/runs, and the calls that start them."""

import datetime
from typing import Annotated

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct, field

from minutely.core import lifecycle
from minutely.core.checks import as_id
from minutely.errors import Refusal
from minutely.flows import steering
from minutely.http import queries, repeats, scope, views
from minutely.http.inputs import read_body, read_query, read_time
from minutely.http.views import RunView
from minutely.http.web import documented, is_app, open_to_app, reading, requires, writing
from minutely.store.events import STEERED, Steering
from minutely.store.rows import Run, State, Value
from minutely.store.session import Session
from minutely.store.spec import Id, Priority

Fields = dict[str, tuple[object, object]]  # Each has its old and its new value.

routes = Blueprint("runs", __name__)


class RunRequest(Struct, forbid_unknown_fields=True):
    vars: dict[str, Value] = {}
    due: str | None = None
    force: bool = False


class Retry(Struct, forbid_unknown_fields=True):
    force: bool = False


class Backfill(Struct, forbid_unknown_fields=True):
    start: str = field(name="from")
    to: str
    force: bool = False


class RunChange(Struct, forbid_unknown_fields=True):
    priority: Priority


class RunFilter(Struct, forbid_unknown_fields=True):
    """The query of GET /runs."""

    job: str | None = None
    state: State | None = None
    flow: Id | None = None
    date: datetime.date | None = None
    group: str | None = None
    node: str | None = None
    project: str | None = None
    no_project: bool | None = None
    before: Id | None = None
    since: str | None = None
    until: str | None = None
    start: str | None = field(name="from", default=None)
    to: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 100


@routes.post("/jobs/<id>/run")
@requires("run")
@open_to_app
@repeats.idempotent
@documented(body=RunRequest, returns=RunView)
def run_job(id: str) -> tuple[Response, int]:
    """Run a job now, with the jobs that follow it."""
    body = read_body(RunRequest)
    with writing() as db:
        job = scope.find_job_to_run(db, id)
        run = steering.run_now(db, job, body.vars, body.due, body.force)
        db.emit(STEERED, Steering("run_requested", run, _forced(body.force)))
        repeats.remember(db, run, 202)
    return jsonify(_view(run)), 202


@routes.post("/jobs/<id>/backfill")
@requires("run")
@open_to_app
@documented(body=Backfill, returns=list[RunView])
def backfill_job(id: str) -> tuple[Response, int]:
    """Run a job for each of its times in a range, in order."""
    body = read_body(Backfill)
    with reading() as db:
        dues = steering.firings_to_backfill(db, scope.find_job_to_run(db, id), body.start, body.to)
    with writing(len(dues)) as db:
        runs = steering.backfill(db, scope.find_job_to_run(db, id), dues, body.force)
        if runs:
            span: Fields = {"from": (None, body.start), "to": (None, body.to)}
            db.emit(STEERED, Steering("backfilled", runs[0], span))
    with reading() as db:
        return jsonify(views.runs_for_caller(db, runs)), 202


@routes.get("/runs")
@open_to_app
@documented(query=RunFilter, returns=list[RunView])
def list_runs() -> Response:
    """List runs, newest first. With since or until: those that ended then, the latest end first."""
    query = read_query(RunFilter)
    with reading() as db:
        if is_app():
            _check_app_filters(db, query)
        wanted = queries.RunSearch(
            job=_job_id(db, query.job),
            state=query.state,
            flow=query.flow,
            date=query.date.isoformat() if query.date else None,
            group=query.group,
            node=query.node,
            project=query.project,
            has_no_project=query.no_project,
            before_run=query.before,
            ended_since=read_time(query.since, "since"),
            ended_until=read_time(query.until, "until"),
            active_from=read_time(query.start, "from"),
            active_to=read_time(query.to, "to"),
            limit=query.limit,
            only_made_by_app=is_app(),
        )
        return jsonify(views.runs_for_caller(db, queries.find_runs(db, wanted)))


@routes.get("/runs/<id>")
@open_to_app
@documented(returns=RunView)
def show_run(id: str) -> Response:
    """Show a run."""
    with reading() as db:
        return jsonify(views.run_for_caller(db, scope.find_run(db, id)))


@routes.patch("/runs/<id>")
@requires("run")
@documented(body=RunChange, returns=RunView)
def change_run(id: str) -> Response:
    """Change the priority of a run that has not started."""
    body = read_body(RunChange)
    with writing() as db:
        run = scope.find_run(db, id)
        if run.state not in ("waiting", "queued"):
            raise Refusal(
                f"run {run.id} is {run.state}; only one that has not started has a priority",
                "conflict",
            )
        priorities = (run.priority, body.priority)
        db.emit(STEERED, Steering("run_prioritized", run, {"priority": priorities}))
        lifecycle.requeue(db, run, body.priority)
    return jsonify(_view(run))


@routes.post("/runs/<id>/cancel")
@requires("run")
@open_to_app
@documented(returns=RunView)
def cancel_run(id: str) -> Response:
    """Cancel a run. One that is running stays so until its processes are gone."""
    with writing() as db:
        run = scope.find_run(db, id)
        steering.cancel(db, [run])
        db.emit(STEERED, Steering("run_cancelled", run))
    return jsonify(_view(run))


@routes.post("/runs/<id>/retry")
@requires("run")
@open_to_app
@documented(body=Retry, returns=RunView)
def retry_run(id: str) -> Response:
    """Give an ended run another attempt."""
    body = read_body(Retry)
    with writing() as db:
        run = scope.find_run(db, id)
        scope.check_may_run(db.job_of(run))
        steering.retry(db, [run], body.force)
        db.emit(STEERED, Steering("run_retried", run, _forced(body.force)))
    return jsonify(_view(run))


def _view(run: Run) -> RunView:
    """The view is made after the commit, when the listeners have had their effect on the run."""
    with reading() as db:
        return views.run_for_caller(db, run)


def _forced(force: bool) -> Fields | None:
    return {"force": (None, True)} if force else None


def _check_app_filters(db: Session, query: RunFilter) -> None:
    """The app's token must not learn a node's name, or when another's run ended."""
    if query.node:
        raise Refusal("an app token cannot filter by node", "forbidden", "node")
    if query.before and (query.since or query.until):
        scope.find_run(db, str(query.before))


def _job_id(db: Session, reference: str | None) -> int | None:
    """An id is not looked up, so that the runs of a deleted job can still be listed."""
    if reference is None:
        return None
    return as_id(reference) or scope.find_job(db, reference).id

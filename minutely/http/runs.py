"""/runs, and the calls that start them."""

from typing import Annotated

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct, field

from minutely.core import lifecycle, outputs, steering
from minutely.core.checks import as_id
from minutely.core.jobs import find_job
from minutely.errors import Refusal, quoted
from minutely.http import views
from minutely.http.inputs import read_body, read_query
from minutely.http.views import RunView
from minutely.http.web import documented, reading, requires, service, writing
from minutely.schedule import times
from minutely.store.rows import Process, Run, State, Value
from minutely.store.session import Session
from minutely.store.spec import Id, Priority

routes = Blueprint("runs", __name__)
# A run that has ended keeps the project that it was counted under.
PROJECT = "COALESCE(project, (SELECT project FROM jobs WHERE jobs.id = runs.job), '')"
# So that a search for the runs of a period need not go on through all the older ones.
FIRST_GOING = """SELECT MIN(id) FROM (SELECT MIN(id + 0) AS id FROM runs WHERE ended >= ?
    UNION ALL SELECT MIN(id + 0) FROM runs WHERE ended IS NULL) AS firsts"""


class Event(Struct, forbid_unknown_fields=True):
    vars: dict[str, Value] = {}


class Period(Struct, forbid_unknown_fields=True):
    start: str = field(name="from")
    to: str


class RunChange(Struct, forbid_unknown_fields=True):
    priority: Priority


class RunFilter(Struct, forbid_unknown_fields=True):
    job: str | None = None
    state: State | None = None
    flow: Id | None = None
    group: str | None = None
    node: str | None = None
    project: str | None = None
    no_project: bool | None = None
    before: Id | None = None
    since: str | None = None
    until: str | None = None
    start: str | None = field(name="from", default=None)
    to: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] | None = None


class OutputRange(Struct, forbid_unknown_fields=True):
    offset: Annotated[int, Meta(ge=0, lt=2**53)] | None = None
    attempt: Id | None = None


@routes.post("/jobs/<id>/run")
@requires("run")
@documented(body=Event, returns=RunView)
def run_job(id: str) -> tuple[Response, int]:
    """Run a job now, with the jobs that follow it."""
    body = read_body(Event)
    with writing() as db:
        run = steering.run_now(db, find_job(db, id), body.vars)
    return jsonify(_shown(run)), 202


@routes.post("/jobs/<id>/backfill")
@requires("run")
@documented(body=Period, returns=list[RunView])
def backfill_job(id: str) -> tuple[Response, int]:
    """Run a job for each of its times in a period, in order."""
    body = read_body(Period)
    with reading() as db:
        dues = steering.due_times(find_job(db, id), body.start, body.to, db.now)
    with writing(len(dues)) as db:
        runs = steering.backfill(db, find_job(db, id), dues)
    with reading() as db:
        return jsonify(views.runs(db, runs)), 202


@routes.get("/runs")
@documented(query=RunFilter, returns=list[RunView])
def list_runs() -> Response:
    """List runs, newest first. With since or until: those that ended then, the latest end first."""
    query = read_query(RunFilter)
    with reading() as db:
        # By its id, a deleted job's runs can still be listed.
        job = query.job and (as_id(query.job) or find_job(db, query.job).id)
        # A flow or a job has far fewer runs than a state; || keeps the planner off the state's index.
        state = "state || '' = ?" if job or query.flow else "state = ?"
        by_end = query.since or query.until
        nodes = query.node and [node.id for node in db.find(Process) if node.name == query.node]
        filters = {
            "job = ?": job,
            state: query.state,
            "flow = ?": query.flow,
            "group_name = ?": query.group,
            f"{PROJECT} = ?": query.project,
            f"({PROJECT} = '') = ?": query.no_project,
            "owner IN ?": nodes,
            "(ended, id) < (SELECT ended, id FROM runs WHERE id = ?)"
            if by_end
            else "id < ?": query.before,
            "ended >= ?": moment(query.since, "since"),
            "ended < ?": moment(query.until, "until"),
            "COALESCE(ended, 1e12) >= ?": moment(query.start, "from"),
            f"id >= ({FIRST_GOING})": moment(query.start, "from"),
            "COALESCE(first_started, ended) < ?": moment(query.to, "to"),
        }
        order = "ended DESC, id DESC" if by_end else "id DESC"
        return jsonify(views.runs(db, db.search(Run, filters, order, query.limit or 100)))


@routes.get("/runs/<id>")
@documented(returns=RunView)
def show_run(id: str) -> Response:
    """Show a run."""
    with reading() as db:
        return jsonify(views.runs(db, [_find(db, id)], is_list=False)[0])


@routes.patch("/runs/<id>")
@requires("run")
@documented(body=RunChange, returns=RunView)
def change_run(id: str) -> Response:
    """Change the priority of a run that has not started."""
    body = read_body(RunChange)
    with writing() as db:
        if (run := _find(db, id)).state not in ("waiting", "queued"):
            raise Refusal(
                f"run {run.id} is {run.state}; only one that has not started has a priority",
                "conflict",
            )
        lifecycle.requeue(db, run, body.priority)
    return jsonify(_shown(run))


@routes.post("/runs/<id>/cancel")
@requires("run")
@documented(returns=RunView)
def cancel_run(id: str) -> Response:
    """Cancel a run. One that is running stays so until its processes are gone."""
    with writing() as db:
        steering.cancel(db, [run := _find(db, id)])
    return jsonify(_shown(run))


@routes.post("/runs/<id>/retry")
@requires("run")
@documented(returns=RunView)
def retry_run(id: str) -> Response:
    """Give an ended run another attempt."""
    with writing() as db:
        steering.retry(db, [run := _find(db, id)])
    return jsonify(_shown(run))


@routes.get("/runs/<id>/output")
@documented(query=OutputRange, returns="text/plain")
def show_output(id: str) -> Response:
    """Read a run's output. X-Next-Offset says where to go on."""
    query = read_query(OutputRange)
    with reading() as db:
        run = _find(db, id)
        if (attempt := query.attempt or run.attempt) > run.attempt:
            raise Refusal(f"run {run.id} has had no attempt {attempt}", "not_found", "attempt")
        output, offset = outputs.read(db, run, attempt, query.offset or 0)
    return Response(output, headers={"X-Next-Offset": str(offset)}, mimetype="text/plain")


def moment(text: str | None, field: str) -> float | None:
    return times.moment(text, service().settings.timezone, field) if text else None


def _shown(run: Run) -> RunView:
    with reading() as db:
        return views.runs(db, [run], is_list=False)[0]


def _find(db: Session, id: str) -> Run:
    if run := db.get(Run, as_id(id)):
        return run
    raise Refusal(f"there is no run {quoted(id)}; GET /runs lists them", "not_found")

"""/runs and /flows, and the calls that start them."""

from typing import Annotated

from flask import Response
from msgspec import Meta, Struct, field

from minutely import catalog, output, steering, times, variables, views
from minutely.errors import Refusal, quoted
from minutely.job import Id, Priority, as_id
from minutely.rows import KeptOutput, Run, State
from minutely.store import Session
from minutely.views import FlowView, RunView
from minutely.web import read_body, reading, route, service, writing


class Event(Struct, forbid_unknown_fields=True):
    vars: dict[str, variables.Value] = {}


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
    before: Id | None = None
    since: str | None = None
    until: str | None = None
    limit: Annotated[int, Meta(ge=1, le=100_000)] = 100


class OutputRange(Struct, forbid_unknown_fields=True):
    offset: Annotated[int, Meta(ge=0, lt=2**53)] = 0
    attempt: Id | None = None


@route("POST", "/jobs/<id>/run", 202, body=Event)
def run_job(id: str) -> RunView:
    """Run a job now, with the jobs that follow it."""
    event = read_body(Event)
    with writing() as db:
        run = steering.run_now(db, catalog.find(db, id), event.vars)
    return views.run(run)


@route("POST", "/jobs/<id>/backfill", 202, body=Period)
def backfill_job(id: str) -> list[RunView]:
    """Run a job for each of its times in a period, in order."""
    period = read_body(Period)
    with writing() as db:
        firsts = steering.backfill(db, catalog.find(db, id), period.start, period.to)
    return [views.run(run) for run in firsts]


@route("GET", "/runs")
def list_runs(query: RunFilter) -> list[RunView]:
    """List runs, newest first. With since or until: those that ended then, the latest end first."""
    zone = service().settings.timezone
    since = times.moment(query.since, zone, "since") if query.since else None
    until = times.moment(query.until, zone, "until") if query.until else None
    with reading() as db:
        # By its id, a deleted job's runs can still be listed.
        job = query.job and (as_id(query.job) or catalog.find(db, query.job).id)
        # A flow or a job has far fewer runs than a state; || keeps the planner off the state's index.
        state = "state || '' = ?" if job or query.flow else "state = ?"
        filters = {"job = ?": job, state: query.state, "flow = ?": query.flow, "group_name = ?": query.group}
        filters |= {"id < ?": query.before}
        order = "ended" if query.since or query.until else "id"
        found = db.search(Run, {**filters, "ended >= ?": since, "ended < ?": until}, f"{order} DESC", query.limit)
    return [views.run(run) for run in found]


@route("GET", "/runs/<id>")
def show_run(id: str) -> RunView:
    """Show a run."""
    with reading() as db:
        return views.run(_find_run(db, id))


@route("PATCH", "/runs/<id>", body=RunChange)
def change_run(id: str) -> RunView:
    """Change the priority of a run that has not started."""
    change = read_body(RunChange)
    with writing() as db:
        steering.set_priority(db, run := _find_run(db, id), change.priority)
    return views.run(run)


@route("POST", "/runs/<id>/cancel")
def cancel_run(id: str) -> RunView:
    """Cancel a run. One that is running stays so until its processes are gone."""
    with writing() as db:
        steering.cancel(db, [run := _find_run(db, id)])
    return views.run(run)


@route("POST", "/runs/<id>/retry")
def retry_run(id: str) -> RunView:
    """Give an ended run another attempt."""
    with writing() as db:
        run = _find_run(db, id)
        steering.retry(db, _find_flow(db, str(run.flow)), [run])
    return views.run(run)


@route("GET", "/runs/<id>/output")
def show_output(id: str, query: OutputRange) -> Annotated[Response, "text/plain"]:
    """Read a run's output. X-Next-Offset says where to go on."""
    with reading() as db:
        run = _find_run(db, id)
        attempt = query.attempt or run.attempt
        if attempt > run.attempt:
            raise Refusal(f"run {run.id} has had no attempt {attempt}", "not_found", "attempt")
        kept = db.get(KeptOutput, f"{run.id}.{attempt}") or KeptOutput("", run.id, b"", b"", 0)
    headers = {"X-Next-Offset": str(max(kept.size, query.offset))}
    return Response(output.read(kept, query.offset), headers=headers, mimetype="text/plain")


@route("GET", "/flows/<id>")
def show_flow(id: str) -> FlowView:
    """Show a flow with its runs."""
    with reading() as db:
        return views.flow(_find_flow(db, id))


@route("POST", "/flows/<id>/<any(pause,resume,cancel,retry):action>")
def steer_flow(id: str, action: str) -> FlowView:
    """Pause, resume or cancel a flow, or retry it from the runs that failed."""
    with writing() as db:
        flow = _find_flow(db, id)
        if action == "cancel":
            steering.cancel(db, flow)
        elif action == "retry":
            steering.retry(db, flow, [run for run in flow if run.has_failed and not run.is_blocked])
        else:
            steering.set_paused(db, flow, action == "pause")
    return show_flow(id)


def _find_run(db: Session, id: str) -> Run:
    if run := db.get(Run, as_id(id)):
        return run
    raise Refusal(f"there is no run {quoted(id)}; GET /runs lists them", "not_found")


def _find_flow(db: Session, id: str) -> list[Run]:
    if steps := db.find(Run, "WHERE flow = ?", as_id(id)):
        return sorted(steps, key=lambda run: run.id)
    raise Refusal(f"there is no flow {quoted(id)}; each run names its flow", "not_found")

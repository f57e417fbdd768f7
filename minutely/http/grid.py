"""/workflows and /jobs/ID/grid: how the jobs of a workflow have fared, date by date."""

import datetime
from typing import Annotated

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct

from minutely.core.jobs import find_job
from minutely.errors import Refusal
from minutely.flows.queries import connected_jobs, edges_into
from minutely.grid import queries, workflows
from minutely.grid.cells import RANKS, Cell, CellState
from minutely.grid.table import Table, recent_dates, today_of
from minutely.grid.workflows import Workflow
from minutely.http.inputs import read_query
from minutely.http.web import documented, reading, service
from minutely.schedule.times import iso_or_none
from minutely.store.rows import Job

routes = Blueprint("grid", __name__)
DAYS_IN_LIST = 7
YEARS = range(1972, 2200)


class GridQuery(Struct, forbid_unknown_fields=True):
    to: datetime.date | None = None
    days: Annotated[int, Meta(ge=1, le=366)] = 14


class GridRow(Struct):
    job: int
    name: str | None
    first: int  # This is the first job of the flow that the job runs in.
    cells: list[Cell | None]


class Grid(Struct):
    today: datetime.date
    dates: list[datetime.date]
    rows: list[GridRow]


class WorkflowFilter(Struct, forbid_unknown_fields=True):
    search: str | None = None
    limit: Annotated[int, Meta(ge=1, le=1000)] = 100
    offset: Annotated[int, Meta(ge=0, lt=2**53)] = 0


class FirstJob(Struct):
    """A job at which a flow begins, with the fields of the job that say when it does."""

    id: int
    name: str | None
    cron: str | None
    description: str | None
    paused: bool
    next: str | None
    zone: str


class RecentDate(Struct):
    """The worst state in a workflow on one date, and the topmost job that has that state."""

    date: datetime.date
    state: CellState | None = None
    job: int | None = None
    name: str | None = None


class WorkflowSummary(Struct):
    firsts: list[FirstJob]
    jobs: int
    recent: list[RecentDate]


@routes.get("/jobs/<id>/grid")
@documented(query=GridQuery, returns=Grid)
def show_grid(id: str) -> Response:
    """Show the state of each job of this job's workflow on each date."""
    query = read_query(GridQuery)
    if query.to and query.to.year not in YEARS:
        raise Refusal(f"to is a date in the years {YEARS[0]} to {YEARS[-1]}", field="to")
    with reading() as db:
        job = find_job(db, id)
        found = workflows.from_edges(sorted(edges_into(db, connected_jobs(db, [job.id]))))
        workflow = found[0] if found else workflows.of_lone_job(job.id)
        today = today_of(db, [workflow])
        days = recent_dates(query.to or today, query.days)
        table = Table(db, [workflow], days, service().settings.history)
    rows = [
        GridRow(each, table.jobs[each].name, workflow.first_of[each], table.row(each))
        for each in workflow.jobs
    ]
    return jsonify(Grid(today, days, rows))


@routes.get("/workflows")
@documented(query=WorkflowFilter, returns=list[WorkflowSummary])
def list_workflows() -> Response:
    """List the workflows, oldest first, each with its state on the last seven dates."""
    query = read_query(WorkflowFilter)
    with reading() as db:
        found = workflows.from_edges(queries.all_edges(db))
        if query.search:
            matches = queries.jobs_with_text(db, query.search)
            found = [each for each in found if matches.intersection(each.jobs)]
        listed = found[query.offset : query.offset + query.limit]
        days = recent_dates(today_of(db, listed), DAYS_IN_LIST)
        table = Table(db, listed, days, service().settings.history)
    return jsonify([_summary(each, table, days) for each in listed])


def _summary(workflow: Workflow, table: Table, days: list[datetime.date]) -> WorkflowSummary:
    recent = [RecentDate(day) for day in days]
    for id in workflow.jobs:
        for worst, cell in zip(recent, table.row(id), strict=True):
            if cell and (worst.state is None or RANKS[cell.state] < RANKS[worst.state]):
                worst.state = cell.state
                worst.job = id
                worst.name = table.jobs[id].name
    firsts = [_first_job(table.jobs[id]) for id in workflow.firsts]
    return WorkflowSummary(firsts, len(workflow.jobs), recent)


def _first_job(job: Job) -> FirstJob:
    return FirstJob(
        id=job.id,
        name=job.name,
        cron=job.spec.cron,
        description=job.description,
        paused=job.spec.paused,
        next=iso_or_none(job.next, job.zone),
        zone=job.zone,
    )

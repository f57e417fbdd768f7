"""GET /jobs/ID/why and GET /changes."""

import re
from typing import Annotated, Literal

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct

from minutely.core.checks import as_id
from minutely.core.jobs import find_job, lookup_jobs
from minutely.errors import Refusal, quoted
from minutely.http.inputs import read_query, read_time
from minutely.http.web import documented, reading, service
from minutely.schedule import times
from minutely.store.rows import Cause, Job, Run, State
from minutely.store.session import Session
from minutely.store.spec import Id
from minutely.why import explaining, findings, queries, run_causes, words
from minutely.why.findings import Finding, GapCause
from minutely.why.rows import Action, Change, Difference
from minutely.why.story import Link, Remedy, Story, when_and_who

routes = Blueprint("why", __name__)
BARE_DATE = re.compile(r"\d{4}-\d\d-\d\d")
AnyCause = Literal[Cause, GapCause]


class WhyQuery(Struct, forbid_unknown_fields=True):
    at: str | None = None
    run: Id | None = None


class WhyView(Struct, kw_only=True):
    """What became of a due time, and why."""

    job: int
    name: str | None
    due: str | None
    run: int | None
    state: State | None
    cause: AnyCause | None
    text: str
    next: str | None
    links: list[Link]
    remedy: Remedy | None


class ChangeFilter(Struct, forbid_unknown_fields=True):
    job: str | None = None
    since: str | None = None
    before: Id | None = None
    limit: Annotated[int, Meta(ge=1, le=10_000)] = 100


class ChangeView(Struct, kw_only=True):
    """Something that somebody did."""

    id: int
    time: str
    job: int | None
    name: str | None
    run: int | None
    action: Action
    by: str
    fields: dict[str, Difference]
    text: str


@routes.get("/jobs/<id>/why")
@documented(query=WhyQuery, returns=WhyView)
def show_why(id: str) -> Response:
    """Say what became of a job's last due time, of the last one at or before `at`, or of a run."""
    query = read_query(WhyQuery)
    if query.at and query.run:
        raise Refusal("give either at or run, not both", field="at")
    with reading() as db:
        job_id = _job_id(db, id)
        job = db.get(Job, job_id)
        if job is None:
            return jsonify(_view_of_removed_job(db, job_id))
        if query.run:
            finding = _finding_of_run(db, job, query.run)
            return jsonify(_view(db, finding, explaining.explain(db, finding)))
        moment = _moment(query.at, job.zone, db.now)
        finding = findings.find(db, job, moment)
        story = explaining.explain(db, finding)
        explaining.add_pending_time(story, job, moment)
        if query.at is None:
            explaining.add_later_run(story, finding)
        return jsonify(_view(db, finding, story))


@routes.get("/changes")
@documented(query=ChangeFilter, returns=list[ChangeView])
def list_changes() -> Response:
    """List who did what, newest first."""
    query = read_query(ChangeFilter)
    with reading() as db:
        search = queries.ChangeSearch(
            job=_job_id(db, query.job) if query.job else None,
            since=read_time(query.since, "since"),
            before=query.before,
            limit=query.limit,
        )
        changes = queries.find_changes(db, search)
    return jsonify([_view_of_change(change) for change in changes])


def _job_id(db: Session, reference: str) -> int:
    """A deleted job is still known by its id, and by its name until another job takes that."""
    if job_id := as_id(reference):
        return job_id
    if job := lookup_jobs(db, [reference]).get(reference):
        return job.id
    return queries.deleted_job_named(db, reference) or find_job(db, reference).id


def _moment(text: str | None, zone: str, now: float) -> float:
    """A bare date includes its whole day. Nothing has become of a time that is still to come."""
    if text is None:
        return now
    moment = times.moment(text, zone, "at")
    if BARE_DATE.fullmatch(text):
        moment = times.moment(f"{text}T23:59:59", zone, "at")
    return min(moment, now)


def _finding_of_run(db: Session, job: Job, run_id: int) -> Finding:
    run = db.get(Run, run_id)
    if run is None or run.job != job.id:
        raise Refusal(f"{job.title} has no run {run_id}; GET /runs lists them", "not_found", "run")
    return Finding(job, run.due, run)


def _view(db: Session, finding: Finding, story: Story) -> WhyView:
    job = finding.job
    run = finding.run
    return WhyView(
        job=job.id,
        name=job.spec.name,
        due=times.iso_or_none(finding.due, run.zone if run else job.zone),
        run=run.id if run else None,
        state=run.state if run else None,
        cause=run_causes.cause_of(db, run) if run else finding.cause,
        text=story.text,
        next=times.iso_or_none(job.next, job.zone),
        links=story.links,
        remedy=story.remedy,
    )


def _view_of_removed_job(db: Session, job_id: int) -> WhyView:
    """A week after its deletion, only a job's changes are left of it."""
    changes = queries.timing_changes(db, job_id)
    if not changes:
        raise Refusal(f"there is no job {quoted(job_id)}; GET /jobs lists them", "not_found")
    deletion = changes[-1]
    title = deletion.name or f"job {job_id}"
    who = when_and_who(deletion, service().settings.timezone)
    return WhyView(
        job=job_id,
        name=deletion.name,
        due=None,
        run=None,
        state=None,
        cause="pruned",
        text=f"{title} was deleted {who}, and the history has pruned its runs.",
        next=None,
        links=[],
        remedy=None,
    )


def _view_of_change(change: Change) -> ChangeView:
    return ChangeView(
        id=change.id,
        time=times.iso(change.time, service().settings.timezone),
        job=change.job,
        name=change.name,
        run=change.run,
        action=change.action,
        by=change.by,
        fields=change.fields or {},
        text=words.of_change(change),
    )

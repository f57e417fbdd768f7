"""/jobs. Each route checks its input, changes the database, and answers.

The app passes a route the `body` and `query` that its annotations name, and sends what it returns as JSON.
A Refusal is the exception for bad input. Raised anywhere, it becomes a JSON error.
"""

from flask import Blueprint, Response, jsonify

from minutely.core import drafts, search
from minutely.core.drafts import Draft
from minutely.core.jobs import find_job, for_each, mark_deleted, match_old_jobs, save_jobs
from minutely.errors import Refusal
from minutely.http import views
from minutely.http.inputs import read_json, read_query
from minutely.http.views import JobView
from minutely.http.web import backlog, check_role, documented, reading, requires, service, writing
from minutely.schedule import rules
from minutely.store.spec import JobChange, Spec

routes = Blueprint("jobs", __name__)


def check(data: object, allow_past: bool = False) -> Draft:
    """Turn a job's JSON into a draft, which is checked but not yet saved."""
    draft = drafts.parse(data, service().input_rules)
    # This refuses a schedule that fires more than once a minute. Its plan has the first due time, for save().
    draft.plan = rules.validate(
        draft.spec.cron, draft.spec.timezone, service().store.clock(), allow_past
    )
    return draft


@routes.post("/jobs")
@documented(body=Spec | list[Spec], returns=JobView | list[JobView])
def create_jobs() -> tuple[Response, int]:
    """Create a job, or an array of them: all or none."""
    body = read_json()
    checked = for_each(body if isinstance(body, list) else [body], check)
    with writing(items=len(checked)) as db:  # Its end commits, and wakes the scheduler.
        created = save_jobs(db, checked)
    shown = views.jobs(created)
    return jsonify(shown if isinstance(body, list) else shown[0]), 201


@routes.get("/jobs")
@documented(query=search.JobFilter, returns=list[JobView])
def list_jobs() -> Response:
    """List the jobs, oldest first."""
    query = read_query(search.JobFilter)
    with reading() as db:
        found = search.find_jobs(db, query)
    return jsonify(views.jobs(found))


@routes.get("/jobs/<id>")
@documented(returns=JobView)
def show_job(id: str) -> Response:
    """Show a job, by its id or its name."""
    with reading() as db:
        job = find_job(db, id)
    return jsonify(views.jobs([job])[0])


@routes.put("/jobs/<id>")
@documented(body=Spec, returns=JobView)
def put_job(id: str) -> tuple[Response, int]:
    """Replace a job. A name that no job has yet creates it."""
    body = read_json()
    draft = check(body, allow_past=True)
    draft.address_to(id)  # The URL says which job it replaces.
    with writing() as db:
        match_old_jobs(db, [draft])
        if not draft.old and draft.spec.name != id:
            raise Refusal(
                "the name in the body is not the one in the URL; leave it out", field="name"
            )
        saved = save_jobs(db, [draft])
    return jsonify(views.jobs(saved)[0]), 200 if draft.old else 201


@routes.patch("/jobs/<id>")
@requires("run")  # A token that may only run jobs may also pause them.
@documented(body=JobChange, returns=JobView)
def change_job(id: str) -> Response:
    """Change some fields of a job."""
    body = read_json()
    if not isinstance(body, dict) or body.keys() - {"paused", "revision"}:
        check_role("admin")
    with writing() as db:
        draft = drafts.parse(body, service().input_rules, old=find_job(db, id))
        saved = save_jobs(db, [draft])
    return jsonify(views.jobs(saved)[0])


@routes.delete("/jobs/<id>")
@documented(returns=JobView)
def delete_job(id: str) -> Response:
    """Delete a job. A command that is running finishes."""
    with writing(
        items=backlog(id)
    ) as db:  # A large write first waits until no job is about to fire.
        job = find_job(db, id)
        mark_deleted(db, [job])
    return jsonify(views.jobs([job])[0])

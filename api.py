"""/jobs. Each route checks its input, changes the database, and answers.

The app passes a route the `body` and `query` that its annotations name, and sends what it returns as JSON.
A Refusal is the exception for bad input. Raised anywhere, it becomes a JSON error.
"""

from typing import Annotated, Any

from flask import Blueprint

from minutely.core import catalog, drafts, search
from minutely.core.drafts import Draft
from minutely.errors import Refusal
from minutely.http import views
from minutely.http.views import JobView
from minutely.http.web import backlog, needs, reading, require, service, writing
from minutely.schedule import rules
from minutely.store.spec import JobChange, Spec

routes = Blueprint("jobs", __name__)


def check(data: object, allow_past: bool = False) -> Draft:
    """Turn a job's JSON into a draft, which is checked but not yet saved."""
    draft = drafts.parse(data, service().settings.timezone)
    # This refuses a schedule that fires more than once a minute. Its plan has the first due time, for save().
    draft.plan = rules.validate(
        draft.spec.cron, draft.spec.timezone, service().store.clock(), allow_past
    )
    return draft


@routes.post("/jobs")
def create_jobs(body: Annotated[Any, Spec | list[Spec]]) -> tuple[JobView | list[JobView], int]:
    """Create a job, or an array of them: all or none."""
    checked = catalog.for_each(body if isinstance(body, list) else [body], check)
    with writing(items=len(checked)) as db:  # Its end commits, and wakes the scheduler.
        created = catalog.save(db, checked)
    shown = views.jobs(created)
    return (shown if isinstance(body, list) else shown[0]), 201


@routes.get("/jobs")
def list_jobs(query: search.JobFilter) -> list[JobView]:
    """List the jobs, oldest first."""
    with reading() as db:
        found = search.find_jobs(db, query)
    return views.jobs(found)


@routes.get("/jobs/<id>")
def show_job(id: str) -> JobView:
    """Show a job, by its id or its name."""
    with reading() as db:
        job = catalog.find(db, id)
    return views.jobs([job])[0]


@routes.put("/jobs/<id>")
def put_job(id: str, body: Annotated[Any, Spec]) -> tuple[JobView, int]:
    """Replace a job. A name that no job has yet creates it."""
    draft = check(body, allow_past=True)
    draft.address_to(id)  # The URL says which job it replaces.
    with writing() as db:
        catalog.match(db, [draft])
        if not draft.old and draft.spec.name != id:
            raise Refusal(
                "the name in the body is not the one in the URL; leave it out", field="name"
            )
        saved = catalog.save(db, [draft])
    return views.jobs(saved)[0], (200 if draft.old else 201)


@routes.patch("/jobs/<id>")
@needs("run")  # A token that may only run jobs may also pause them.
def change_job(id: str, body: Annotated[Any, JobChange]) -> JobView:
    """Change some fields of a job."""
    if not isinstance(body, dict) or body.keys() - {"paused", "revision"}:
        require("admin")
    with writing() as db:
        draft = drafts.parse(body, service().settings.timezone, old=catalog.find(db, id))
        saved = catalog.save(db, [draft])
    return views.jobs(saved)[0]


@routes.delete("/jobs/<id>")
def delete_job(id: str) -> JobView:
    """Delete a job. A command that is running finishes."""
    with writing(
        items=backlog(id)
    ) as db:  # A large write first waits until no job is about to fire.
        job = catalog.find(db, id)
        catalog.delete(db, [job])
    return views.jobs([job])[0]

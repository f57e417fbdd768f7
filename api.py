"""The HTTP API for jobs. Each route validates its input, changes the database, and responds.

A job's way starts in create_jobs(). The job is saved with its next due time, and cron.py takes it
from there. Bad input raises a Refusal, which becomes a JSON error with a 4xx status.

These are ordinary Flask routes, and you can add your own. Every route needs the token: one that
may read for a GET, and the full one otherwise. @documented is optional. It describes a route in
/openapi.json, and refuses a query or a body that the route does not list.

Two more decorators can be passed over at a first reading. @open_to_app lets in "the app's token",
a lesser token for a web application that may only schedule calls to itself. For that token,
parse_job(), find_job() and save_jobs() keep to its own jobs; for any other they do just what their
names say. @repeats.idempotent answers a repeated request with the response that remember() stored.
"""

from flask import Blueprint, Response, jsonify

from minutely.core.job_inputs import JobInput
from minutely.http import batches, deleting, repeats, views
from minutely.http.deleting import DeleteOptions
from minutely.http.inputs import JobChange, read_json, read_query
from minutely.http.scope import address_to, find_job, parse_job, save_jobs, stored_name
from minutely.http.views import JobView
from minutely.http.web import (
    check_role,
    documented,
    is_app,
    open_to_app,
    reading,
    requires,
    service,
    writing,
)
from minutely.schedule import rules
from minutely.store import search
from minutely.store.spec import Spec

routes = Blueprint("jobs", __name__)


def validate(data: object, allow_past: bool = False) -> JobInput:
    """Check the JSON of a job, and work out when the job is first due."""
    job_input = parse_job(data)
    spec = job_input.spec
    now = service().store.clock()
    # This refuses a schedule that fires more than once a minute, with the code "too_frequent".
    job_input.schedule = rules.validate(spec.cron, spec.timezone, now, allow_past, spec.dates)
    return job_input


@routes.post("/jobs")
@open_to_app
@repeats.idempotent
@documented(body=Spec | list[Spec], returns=JobView | list[JobView])
def create_jobs() -> tuple[Response, int]:
    """Create a job, or an array of them: all or none."""
    body = read_json()
    if isinstance(body, list):
        return batches.create_jobs(body, validate)
    job_input = validate(body)
    # The end of this block commits. If the job is due soon, that also wakes the scheduler.
    with writing() as db:
        [job] = save_jobs(db, [job_input])
        repeats.remember(db, job, 201)
    return jsonify(views.job(job)), 201


@routes.get("/jobs")
@open_to_app
@documented(query=search.JobFilter, returns=list[JobView])
def list_jobs() -> Response:
    """List the jobs, oldest first."""
    wanted = read_query(search.JobFilter)
    if wanted.name:
        wanted.name = stored_name(wanted.name)
    with reading() as db:
        workflow_of = find_job(db, wanted.workflow) if wanted.workflow else None
        jobs = search.find_jobs(db, wanted, workflow_of, only_made_by_app=is_app())
    return jsonify(views.jobs(jobs))


@routes.get("/jobs/<id>")
@open_to_app
@documented(returns=JobView)
def show_job(id: str) -> Response:
    """Show a job, by its id or its name."""
    with reading() as db:
        job = find_job(db, id)
    return jsonify(views.job(job))


@routes.put("/jobs/<id>")
@open_to_app
@documented(body=Spec, returns=JobView)
def put_job(id: str) -> tuple[Response, int]:
    """Replace a job. A name that no job has yet creates it."""
    # A one-off job whose time has passed can still be sent back as it was read.
    job_input = validate(read_json(), allow_past=True)
    with writing() as db:
        address_to(db, job_input, id)
        [job] = save_jobs(db, [job_input])
    status = 200 if job_input.old else 201
    return jsonify(views.job(job)), status


@routes.patch("/jobs/<id>")
@requires("run")  # A token that may only run jobs may also pause them.
@open_to_app
@repeats.idempotent
@documented(body=JobChange, returns=JobView)
def change_job(id: str) -> Response:
    """Change some fields of a job."""
    changes = read_json()
    only_pauses = isinstance(changes, dict) and changes.keys() <= {"paused", "revision"}
    if not only_pauses:
        check_role("admin")
    with writing() as db:
        job_input = parse_job(changes, old=find_job(db, id))
        [job] = save_jobs(db, [job_input])
        repeats.remember(db, job, 200)
    return jsonify(views.job(job))


@routes.delete("/jobs/<id>")
@open_to_app
@documented(query=DeleteOptions, body=DeleteOptions, returns=JobView)
def delete_job(id: str) -> Response:
    """Delete a job. A command that is running finishes, unless the job is purged."""
    return jsonify(views.job(deleting.delete_one(id)))

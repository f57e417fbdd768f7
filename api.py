"""The HTTP API for jobs. Each route validates its input, changes the database, and responds.

A job's way starts in create_jobs(). The job is saved with its next due time, and cron.py takes it
from there. Bad input raises a Refusal, which becomes a JSON error with a 4xx status.

These are ordinary Flask routes, and you can add your own. Every route needs the token: one that
may read for a GET, and the full one otherwise. @documented is optional. It describes a route in
/openapi.json, and refuses a query or a body that the route does not list.
"""

from flask import Blueprint, Response, jsonify

from minutely.core import job_inputs
from minutely.core.job_inputs import JobInput
from minutely.core.jobs import find_job, match_old_jobs, save_jobs
from minutely.errors import Refusal
from minutely.http import batches, deleting, views
from minutely.http.deleting import Revision
from minutely.http.inputs import JobChange, read_json, read_query
from minutely.http.views import JobView
from minutely.http.web import check_role, documented, reading, requires, service, writing
from minutely.schedule import rules
from minutely.store import search
from minutely.store.spec import Spec

routes = Blueprint("jobs", __name__)


def validate(data: object, allow_past: bool = False) -> JobInput:
    """Check the JSON of a job, and work out when the job is first due."""
    job_input = job_inputs.parse(data, service().input_rules)
    now = service().store.clock()
    # This refuses a schedule that fires more than once a minute, with the code "too_frequent".
    job_input.schedule = rules.validate(
        job_input.spec.cron, job_input.spec.timezone, now, allow_past
    )
    return job_input


@routes.post("/jobs")
@documented(body=Spec | list[Spec], returns=JobView | list[JobView])
def create_jobs() -> tuple[Response, int]:
    """Create a job, or an array of them: all or none."""
    body = read_json()
    if isinstance(body, list):
        return batches.create_jobs(body, validate)
    job_input = validate(body)
    with writing() as db:  # The end of this block commits, and wakes the scheduler.
        [job] = save_jobs(db, [job_input])
    return jsonify(views.job(job)), 201


@routes.get("/jobs")
@documented(query=search.JobFilter, returns=list[JobView])
def list_jobs() -> Response:
    """List the jobs, oldest first."""
    wanted = read_query(search.JobFilter)
    with reading() as db:
        workflow_of = find_job(db, wanted.workflow) if wanted.workflow else None
        jobs = search.find_jobs(db, wanted, workflow_of)
    return jsonify(views.jobs(jobs))


@routes.get("/jobs/<id>")
@documented(returns=JobView)
def show_job(id: str) -> Response:
    """Show a job, by its id or its name."""
    with reading() as db:
        job = find_job(db, id)
    return jsonify(views.job(job))


@routes.put("/jobs/<id>")
@documented(body=Spec, returns=JobView)
def put_job(id: str) -> tuple[Response, int]:
    """Replace a job. A name that no job has yet creates it."""
    # A one-off job whose time has passed can still be sent back as it was read.
    job_input = validate(read_json(), allow_past=True)
    job_input.address_to(id)
    with writing() as db:
        match_old_jobs(db, [job_input])
        is_new = job_input.old is None
        if is_new and job_input.spec.name != id:
            message = "the name in the body is not the one in the URL; leave it out"
            raise Refusal(message, field="name")
        [job] = save_jobs(db, [job_input])
    status = 201 if is_new else 200
    return jsonify(views.job(job)), status


@routes.patch("/jobs/<id>")
@requires("run")  # A token that may only run jobs may also pause them.
@documented(body=JobChange, returns=JobView)
def change_job(id: str) -> Response:
    """Change some fields of a job."""
    changes = read_json()
    only_pauses = isinstance(changes, dict) and changes.keys() <= {"paused", "revision"}
    if not only_pauses:
        check_role("admin")
    with writing() as db:
        job_input = job_inputs.parse(changes, service().input_rules, old=find_job(db, id))
        [job] = save_jobs(db, [job_input])
    return jsonify(views.job(job))


@routes.delete("/jobs/<id>")
@documented(query=Revision, body=Revision, returns=JobView)
def delete_job(id: str) -> Response:
    """Delete a job. A command that is running finishes."""
    target = deleting.Target(id, deleting.read_revision())
    [job] = deleting.delete_jobs([target])
    return jsonify(views.job(job))

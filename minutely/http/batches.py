"""The calls that change or delete several jobs at once: all or none."""

from typing import Any

from flask import Blueprint, Response, jsonify
from msgspec import Struct

from minutely.core import drafts
from minutely.core.drafts import Draft
from minutely.core.jobs import find_job, for_each, lookup_jobs, mark_deleted, save_jobs
from minutely.errors import Refusal
from minutely.http import views
from minutely.http.inputs import read_body, read_json, read_query
from minutely.http.views import JobView
from minutely.http.web import backlog, check_role, documented, requires, service, writing
from minutely.store.spec import Id, JobChange

routes = Blueprint("batches", __name__)


class OneJob(Struct, forbid_unknown_fields=True):
    id: Id | str | None = None


class SomeJobs(Struct, forbid_unknown_fields=True):
    id: Id | str | list[Id | str] | None = None


@routes.patch("/jobs")
@requires("run")
@documented(body=list[JobChange], returns=list[JobView])
def change_jobs() -> Response:
    """Change some fields of several jobs, each by its id. With "id": null, an item is a new job."""
    body = read_json()
    if not isinstance(body, list) or not all(
        isinstance(item, dict) and "id" in item for item in body
    ):
        raise Refusal('PATCH /jobs takes an array of changes, each with its "id"', field="id")
    if any(item["id"] is None or item.keys() - {"id", "paused", "revision"} for item in body):
        check_role("admin")
    with writing(4 * len(body)) as db:
        found = lookup_jobs(db, [str(item["id"]) for item in body])

        def parse(item: dict[str, Any]) -> Draft:
            old = (
                None
                if item["id"] is None
                else found.get(str(item["id"])) or find_job(db, str(item["id"]))
            )
            return drafts.parse(item, service().input_rules, old)

        saved = save_jobs(db, for_each(body, parse))
    return jsonify(views.jobs(saved))


@routes.delete("/jobs")
@documented(query=OneJob, body=SomeJobs, returns=JobView | list[JobView])
def delete_jobs() -> Response:
    """Delete the job that the query or the body names, or the array of jobs that the body names."""
    query = read_query(OneJob)
    body = read_body(SomeJobs)
    if len({str(given.id) for given in (query, body) if given.id is not None}) != 1:
        raise Refusal("say which job to delete: DELETE /jobs/ID", field="id")
    references = list(map(str, body.id if isinstance(body.id, list) else [body.id or query.id]))
    with writing(len(references) + backlog(*references)) as db:
        found = lookup_jobs(db, references)
        named = for_each(references, lambda text: found.get(text) or find_job(db, text))
        jobs = list({job.id: job for job in named}.values())
        mark_deleted(db, jobs)
    return jsonify(views.jobs(jobs) if isinstance(body.id, list) else views.jobs(jobs)[0])

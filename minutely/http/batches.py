"""The calls that change or delete several jobs at once: all or none."""

from typing import Annotated, Any

from flask import Blueprint
from msgspec import Struct

from minutely.core import catalog, drafts
from minutely.core.drafts import Draft
from minutely.errors import Refusal
from minutely.http import views
from minutely.http.views import JobView
from minutely.http.web import backlog, needs, require, service, writing
from minutely.store.spec import Id, JobChange

routes = Blueprint("batches", __name__)


class OneJob(Struct, forbid_unknown_fields=True):
    id: Id | str | None = None


class SomeJobs(Struct, forbid_unknown_fields=True):
    id: Id | str | list[Id | str] | None = None


@routes.patch("/jobs")
@needs("run")
def change_jobs(body: Annotated[Any, list[JobChange]]) -> list[JobView]:
    """Change some fields of several jobs, each by its id. With "id": null, an item is a new job."""
    if not isinstance(body, list) or not all(
        isinstance(item, dict) and "id" in item for item in body
    ):
        raise Refusal('PATCH /jobs takes an array of changes, each with its "id"', field="id")
    if any(item["id"] is None or item.keys() - {"id", "paused", "revision"} for item in body):
        require("admin")
    with writing(4 * len(body)) as db:
        found = catalog.lookup(db, [str(item["id"]) for item in body])

        def parse(item: dict[str, Any]) -> Draft:
            old = (
                None
                if item["id"] is None
                else found.get(str(item["id"])) or catalog.find(db, str(item["id"]))
            )
            return drafts.parse(item, service().settings.timezone, old)

        saved = catalog.save(db, catalog.for_each(body, parse))
    return views.jobs(saved)


@routes.delete("/jobs")
def delete_jobs(query: OneJob, body: SomeJobs) -> JobView | list[JobView]:
    """Delete the job that the query or the body names, or the array of jobs that the body names."""
    if len({str(given.id) for given in (query, body) if given.id is not None}) != 1:
        raise Refusal("say which job to delete: DELETE /jobs/ID", field="id")
    references = list(map(str, body.id if isinstance(body.id, list) else [body.id or query.id]))
    with writing(len(references) + backlog(*references)) as db:
        found = catalog.lookup(db, references)
        named = catalog.for_each(references, lambda text: found.get(text) or catalog.find(db, text))
        jobs = list({job.id: job for job in named}.values())
        catalog.delete(db, jobs)
    return views.jobs(jobs) if isinstance(body.id, list) else views.jobs(jobs)[0]

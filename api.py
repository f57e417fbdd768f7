"""/jobs. Each handler parses, calls and answers; a Refusal anywhere below becomes a JSON error."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from flask import Response
from msgspec import Struct

from minutely import catalog, job, views
from minutely.errors import Refusal
from minutely.job import Id, JobChange, Spec, is_id
from minutely.rows import Job
from minutely.store import Session
from minutely.views import JobView
from minutely.web import answer, read_body, read_json, reading, route, service, writing

T = TypeVar("T")


class JobReference(Struct, forbid_unknown_fields=True):
    id: Id | str | None = None


@route("POST", "/jobs", 201, body=Spec | list[Spec])
def create_jobs() -> JobView | list[JobView]:
    """Create a job, or an array of them: all or none."""
    body, zone = read_json(), service().settings.timezone
    specs = for_each(body, lambda item: job.parse(item, zone))
    with writing() as db:  # The block ends, and the answer leaves, only when the jobs are on disk.
        created = views.jobs(db, catalog.save(db, [(None, spec) for spec in specs]))
    return created if isinstance(body, list) else created[0]


@route("GET", "/jobs")
def list_jobs(query: catalog.JobFilter) -> list[JobView]:
    """List the jobs, oldest first."""
    with reading() as db:
        return views.jobs(db, catalog.search(db, query))


@route("GET", "/jobs/<id>")
def show_job(id: str) -> JobView:
    """Show a job, by its id or its name."""
    with reading() as db:
        return views.job(db, catalog.find(db, id))


@route("PUT", "/jobs/<id>", 200, 201, body=Spec)
def put_job(id: str) -> Annotated[Response, JobView]:
    """Replace a job. A name that no job has yet creates it."""
    body = read_json()
    with writing() as db:
        old, spec = replacement(db, id, body)
        saved = views.job(db, catalog.save(db, [(old, spec)])[0])
    return answer(saved, 200 if old else 201)


@route("PUT", "/jobs", body=list[Spec])
def put_jobs() -> list[JobView]:
    """Create or replace an array of jobs, each by its id or else its name: all or none."""
    body = read_json()
    if not isinstance(body, list):
        raise Refusal("PUT /jobs takes an array; for one job, PUT /jobs/NAME")
    with writing() as db:
        changes = for_each(body, lambda item: replacement(db, None, item))
        return views.jobs(db, catalog.save(db, changes))


@route("PATCH", "/jobs/<id>", body=JobChange)
def change_job(id: str) -> JobView:
    """Change some fields of a job."""
    body = read_json()
    with writing() as db:
        old = catalog.find(db, id)
        spec = job.patch(old.spec, body, service().settings.timezone)
        return views.job(db, catalog.save(db, [(old, spec)])[0])


@route("DELETE", "/jobs/<id>")
def delete_job(id: str) -> JobView:
    """Delete a job. A command that is running finishes."""
    with writing() as db:
        catalog.delete(db, [doomed := catalog.find(db, id)])
        return views.job(db, doomed)


@route("DELETE", "/jobs", body=JobReference)
def delete_named_job(query: JobReference) -> JobView:
    """Delete the job that the query or the body names."""
    ids = {str(given.id) for given in (query, read_body(JobReference)) if given.id is not None}
    if len(ids) != 1:
        raise Refusal("say which one job to delete: DELETE /jobs/ID", field="id")
    return delete_job(ids.pop())


def replacement(db: Session, id: str | None, body: Any) -> tuple[Job | None, Spec]:
    fields = body if isinstance(body, dict) else {}
    id = id or str(fields.get("id", fields.get("name")) or "")  # "id": null asks for a new job.
    old = catalog.find(db, id) if is_id(id) else catalog.lookup(db, id)
    if fields and id and not is_id(id):
        if not old and fields.get("name") not in (None, id):
            raise Refusal("the name in the body is not the one in the URL; leave it out", field="name")
        body = fields | {"name": fields.get("name") or id}
    return old, job.parse(body, service().settings.timezone, old.spec if old else None)


def for_each(body: object, parse: Callable[[Any], T]) -> list[T]:
    """Parse one item or an array of them. A refusal says which item it is about."""
    if not isinstance(body, list):
        return [parse(body)]
    if len(body) > catalog.MAX_BATCH:
        raise Refusal(f"an array holds at most {catalog.MAX_BATCH} jobs; send it in parts", "too_large")
    parsed: list[T] = []
    try:
        parsed.extend(map(parse, body))
    except Refusal as refusal:
        raise refusal.at(f"item {len(parsed) + 1}") from None
    return parsed

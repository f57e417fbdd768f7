"""The calls that create, change or delete several jobs at once: all or none."""

from collections.abc import Callable
from typing import Any

from flask import Blueprint, Response, jsonify
from msgspec import Struct
from msgspec.structs import replace

from minutely.core import checks
from minutely.core.job_inputs import JobInput
from minutely.core.jobs import check_revision, for_each, mark_deleted
from minutely.errors import Refusal
from minutely.http import deleting, repeats, scope, views
from minutely.http.deleting import Target
from minutely.http.inputs import BatchItem, read_body, read_json, read_query, read_text
from minutely.http.views import JobView
from minutely.http.web import check_role, documented, open_to_app, requires, writing
from minutely.store.rows import Job
from minutely.store.session import Session
from minutely.store.spec import Id, Text

Item = dict[str, Any]
COST_OF_AN_EDIT = 4  # An edit holds the write lock about as long as four new jobs do.

routes = Blueprint("batches", __name__)


class DeleteQuery(Struct, forbid_unknown_fields=True):
    id: Id | str | None = None
    revision: Text | None = None
    project: Text | None = None
    purge: bool | None = None


class DeleteBody(Struct, forbid_unknown_fields=True):
    id: Id | str | list[Id | str] | None = None
    revision: Text | None = None
    project: Text | None = None
    purge: bool | None = None


def create_jobs(
    items: list[object], validate: Callable[[object], JobInput]
) -> tuple[Response, int]:
    """POST /jobs with an array. The route is in api.py."""
    validated = for_each(items, validate)
    with writing(len(validated)) as db:
        jobs = scope.save_jobs(db, validated)
        repeats.remember(db, jobs, 201)
    return jsonify(views.jobs(jobs)), 201


@routes.patch("/jobs")
@requires("run")  # A token that may only run jobs may also pause them.
@open_to_app
@repeats.idempotent
@documented(body=list[BatchItem], returns=list[JobView])
def change_jobs() -> Response:
    """Change, create and delete several jobs, each by its id."""
    items = _read_items()
    if not all(_only_pauses(item) for item in items):
        check_role("admin")
    with writing(COST_OF_AN_EDIT * len(items)) as db:
        jobs = _apply_items(db, items)
        repeats.remember(db, jobs, 200)
    return jsonify(views.jobs(jobs))


def _read_items() -> list[Item]:
    body = read_json()
    if isinstance(body, list) and all(isinstance(item, dict) and "id" in item for item in body):
        return body
    raise Refusal('PATCH /jobs takes an array of changes, each with its "id"', field="id")


def _only_pauses(item: Item) -> bool:
    return item["id"] is not None and item.keys() <= {"id", "paused", "revision"}


def _apply_items(db: Session, items: list[Item]) -> list[Job]:
    """Return the job of each item. The edits come first, as they may free a job to be deleted."""
    found = scope.lookup_jobs(db, [str(item["id"]) for item in items if item["id"] is not None])

    def validate(item: Item) -> JobInput:
        old = None
        if item["id"] is not None:
            old = found.get(str(item["id"])) or scope.find_job(db, str(item["id"]))
        if "delete" in item:
            return _validate_deletion(item, old)
        return scope.parse_job(item, old)

    jobs = scope.save_jobs(db, for_each(items, validate))
    mark_deleted(db, [job for job, item in zip(jobs, items, strict=True) if "delete" in item])
    return jobs


def _validate_deletion(item: Item, job: Job | None) -> JobInput:
    """Return an edit that changes nothing. It keeps the items' numbers right in any error."""
    if job is None or item["delete"] is not True or item.keys() - {"id", "revision", "delete"}:
        message = 'to delete a job, send only its "id", "delete": true and perhaps its "revision"'
        raise Refusal(message, field="delete")
    check_revision(job, item.get("revision"))
    job.has_invalid_schedule = False  # Or saving would try the schedule again, and refuse it.
    return JobInput(replace(job.spec), old=job)


@routes.delete("/jobs")
@open_to_app
@documented(query=DeleteQuery, body=DeleteBody | list[Target], returns=JobView | list[JobView])
def delete_jobs() -> Response:
    """Delete the job or the project that the query or the body names, or an array of jobs."""
    query = read_query(DeleteQuery)
    if read_text().lstrip().startswith("["):
        return _delete_several(_read_targets(query), bool(query.purge))
    body = read_body(DeleteBody)
    id = deleting.from_query_or_body("id", query.id, body.id)
    revision = deleting.from_query_or_body("revision", query.revision, body.revision)
    project = deleting.from_query_or_body("project", query.project, body.project)
    purge = bool(deleting.from_query_or_body("purge", query.purge, body.purge))
    if project is None:
        return _delete_by_id(id, revision, purge)
    if id is not None or revision is not None:
        raise Refusal("name either jobs or a project, not both", field="project")
    checks.check_text("project", project)
    return jsonify(views.jobs(deleting.delete_project(project, purge)))


def _delete_by_id(
    id: int | str | list[int | str] | None, revision: str | None, purge: bool
) -> Response:
    if id is None:
        raise Refusal("say what to delete: DELETE /jobs/ID, or /jobs?project=P", field="id")
    if not isinstance(id, list):
        [job] = deleting.delete_jobs([Target(id, revision)], purge)
        return jsonify(views.job(job))
    if revision is not None:
        message = 'each job has its own revision; send [{"id": ID, "revision": REVISION}, ...]'
        raise Refusal(message, field="revision")
    return _delete_several([Target(each) for each in id], purge)


def _read_targets(query: DeleteQuery) -> list[Target]:
    if query != DeleteQuery(purge=query.purge):
        raise Refusal("name the jobs in the query or in the body, not in both", field="id")
    return for_each(read_json(), lambda item: checks.convert(item, Target))


def _delete_several(targets: list[Target], purge: bool) -> Response:
    return jsonify(views.jobs(deleting.delete_jobs(targets, purge)))

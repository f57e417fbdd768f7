"""Deleting jobs on request, each perhaps only if it still has the revision that the client saw."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from msgspec import Struct

from minutely.core import firing
from minutely.core.checks import as_id
from minutely.core.jobs import check_revision, for_each, mark_deleted
from minutely.errors import Refusal
from minutely.http import purging, queries, scope
from minutely.http.inputs import read_body, read_query
from minutely.http.web import is_app, writing
from minutely.store import events
from minutely.store.events import ProjectPurge
from minutely.store.rows import Job
from minutely.store.session import Session
from minutely.store.spec import Id, Text

T = TypeVar("T")
LONG_WRITE_ROWS = 500


class DeleteOptions(Struct, forbid_unknown_fields=True):
    """The revision that a job must still have, and whether all its traces are to go with it."""

    revision: Text | None = None
    purge: bool | None = None


class Target(Struct, forbid_unknown_fields=True):
    """A job to delete, by its id or its name."""

    id: Id | str
    revision: Text | None = None


class Deletion(NamedTuple):
    find_jobs: Callable[[Session], list[Job]]
    purge: bool
    project: str | None = None


def delete_one(id: str) -> Job:
    """DELETE /jobs/ID. The route is in api.py."""
    query = read_query(DeleteOptions)
    body = read_body(DeleteOptions)
    revision = from_query_or_body("revision", query.revision, body.revision)
    purge = from_query_or_body("purge", query.purge, body.purge)
    [job] = delete_jobs([Target(id, revision)], bool(purge))
    return job


def from_query_or_body(name: str, in_query: T | None, in_body: T | None) -> T | None:
    """Some clients cannot send a body with a DELETE, so a value may stand in either place."""
    if in_body is None:
        return in_query
    if in_query is not None and str(in_query) != str(in_body):
        raise Refusal(f"the query and the body differ in {name}; give it once", field=name)
    return in_body


def delete_jobs(targets: Sequence[Target], purge: bool) -> list[Job]:
    """Delete all of these jobs, or none."""
    return _carry_out(Deletion(partial(_find_targets, targets, purge), purge))


def delete_project(project: str, purge: bool) -> list[Job]:
    """Delete the caller's jobs of a project. A purge also takes those that were deleted before."""

    def find_jobs(db: Session) -> list[Job]:
        return queries.jobs_of_project(db, project, is_app(), with_deleted=purge)

    return _carry_out(Deletion(find_jobs, purge, project))


def _carry_out(deletion: Deletion) -> list[Job]:
    with writing() as db:
        jobs = deletion.find_jobs(db)
        rows = _count_rows(db, jobs, deletion.purge)
        if rows <= LONG_WRITE_ROWS:
            _delete(db, jobs, deletion)
            return jobs
    # A long write must first wait for a gap between firings. The lock is free during that wait,
    # so the jobs may change.
    with writing(rows) as db:
        jobs = deletion.find_jobs(db)
        _delete(db, jobs, deletion)
    return jobs


def _count_rows(db: Session, jobs: list[Job], purge: bool) -> int:
    """About how many rows the deletion changes."""
    if purge:
        return len(jobs) + sum(job.flows_kept for job in jobs)
    return len(jobs) + firing.count_waiting(db, [job.id for job in jobs]).total()


def _delete(db: Session, jobs: list[Job], deletion: Deletion) -> None:
    mark_deleted(db, [job for job in jobs if not job.deleted])
    if deletion.purge:
        purging.purge(db, jobs)
    if deletion.purge and deletion.project:
        db.emit(events.PROJECT_PURGED, ProjectPurge(deletion.project, is_app()))


def _find_targets(targets: Sequence[Target], with_deleted: bool, db: Session) -> list[Job]:
    references = [str(target.id) for target in targets]
    found = scope.lookup_jobs(db, references)
    if with_deleted:  # A job that was deleted before has no name, but can be purged by its id.
        by_id = db.get_many(Job, map(as_id, references))
        found |= {str(job.id): job for job in by_id.values() if scope.is_own(job)}

    def find_one(target: Target) -> Job:
        if target.id == "":
            raise Refusal("id is empty; give the id or the name of a job", field="id")
        job = found.get(str(target.id)) or scope.find_job(db, str(target.id))
        check_revision(job, target.revision)
        return job

    without_repeats = {job.id: job for job in for_each(targets, find_one)}
    return list(without_repeats.values())

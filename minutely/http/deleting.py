"""Deleting jobs on request, each perhaps only if it still has the revision that the client saw."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

from minutely.core import firing
from minutely.core.jobs import find_job, for_each, lookup_jobs, mark_deleted
from minutely.errors import Refusal
from minutely.http.inputs import read_body, read_query
from minutely.http.web import writing
from minutely.store.rows import Job
from minutely.store.session import Session
from minutely.store.spec import Id, Text

T = TypeVar("T")
LONG_BACKLOG = 500


class Revision(Struct, forbid_unknown_fields=True):
    """The revision that a job must still have."""

    revision: Text | None = None


class Target(Struct, forbid_unknown_fields=True):
    """A job to delete, by its id or its name."""

    id: Id | str
    revision: Text | None = None


def read_revision() -> str | None:
    return from_query_or_body(
        "revision", read_query(Revision).revision, read_body(Revision).revision
    )


def from_query_or_body(name: str, in_query: T | None, in_body: T | None) -> T | None:
    """Some clients cannot send a body with a DELETE, so a value may stand in either place."""
    if in_body is None:
        return in_query
    if in_query is not None and str(in_query) != str(in_body):
        raise Refusal(f"the query and the body differ in {name}; give it once", field=name)
    return in_body


def delete_jobs(targets: Sequence[Target]) -> list[Job]:
    """Delete all of these jobs, or none."""
    with writing(len(targets)) as db:
        jobs = _without_repeats(_find_targets(db, targets))
        backlog = firing.count_waiting(db, [job.id for job in jobs]).total()
        if backlog < LONG_BACKLOG:
            mark_deleted(db, jobs)
            return jobs
    # To cancel so many waiting runs is a long write, which must first wait for a gap between
    # firings. The lock is free during that wait, so the jobs may change.
    with writing(len(targets) + backlog) as db:
        jobs = _without_repeats(_find_targets(db, targets))
        mark_deleted(db, jobs)
    return jobs


def _find_targets(db: Session, targets: Sequence[Target]) -> list[Job]:
    found = lookup_jobs(db, [str(target.id) for target in targets])

    def find_one(target: Target) -> Job:
        if target.id == "":
            raise Refusal("id is empty; give the id or the name of a job", field="id")
        job = found.get(str(target.id)) or find_job(db, str(target.id))
        check_revision(job, target.revision)
        return job

    return for_each(targets, find_one)


def check_revision(job: Job, revision: object) -> None:
    if revision is not None and revision != job.revision:
        message = f"{job.title} has changed since that revision; read it again"
        raise Refusal(message, "conflict", "revision")


def _without_repeats(jobs: Sequence[Job]) -> list[Job]:
    return list({job.id: job for job in jobs}.values())

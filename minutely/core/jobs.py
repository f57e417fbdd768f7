"""Finding, saving and deleting jobs."""

import os
import pwd
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from minutely.core import edits, lifecycle, queries, secrets
from minutely.core.checks import as_id, is_id, is_printable
from minutely.core.job_inputs import JobInput
from minutely.errors import Refusal, quoted
from minutely.store import events
from minutely.store.events import JobEdit
from minutely.store.rows import Job
from minutely.store.session import Session

T = TypeVar("T")
R = TypeVar("R")
MAX_BATCH = 20_000
KEEP_SECONDS = 7 * 86400


def for_each(items: Sequence[T], work: Callable[[T], R]) -> list[R]:
    """Do the work for each item of an array. A refusal says which item it is about."""
    if len(items) > MAX_BATCH:
        raise Refusal(f"an array holds at most {MAX_BATCH} jobs; send it in parts", "too_large")
    done: list[R] = []
    try:
        for item in items:
            done.append(work(item))
    except Refusal as refusal:
        raise about_item(refusal, len(done) if len(items) > 1 else None) from None
    return done


def about_item(refusal: Refusal, item: int | None) -> Refusal:
    return refusal if item is None else refusal.at(f"item {item + 1}", item=item)


def lookup_jobs(db: Session, references: Sequence[str]) -> dict[str, Job]:
    """The jobs that these ids and names stand for. A reference to no job is left out."""
    names = [text for text in references if not is_id(text) and is_printable(text)]
    found = {str(job.name): job for job in queries.jobs_named(db, names)}
    by_id = db.get_many(Job, map(as_id, references))
    for text in references:
        job = by_id.get(as_id(text))
        if job and not job.deleted:
            found[text] = job
    return found


def find_job(db: Session, reference: str) -> Job:
    if job := lookup_jobs(db, [reference]).get(reference):
        return job
    raise Refusal(f"there is no job {quoted(reference)}; GET /jobs lists them", "not_found")


def check_still_there(job_input: JobInput) -> None:
    """An edit of a job as it was read must not undo somebody's DELETE."""
    if job_input.revision and job_input.reference and not job_input.old:
        raise Refusal(
            "the job of that revision is gone; to create it anew, leave revision out",
            "conflict",
            "revision",
        )


def save_jobs(db: Session, inputs: Sequence[JobInput]) -> list[Job]:
    """Create each input as a job, or make it the new definition of its old one."""
    names = [job_input.spec.name for job_input in inputs if job_input.spec.name]
    ids_by_name = {name: job.id for name, job in lookup_jobs(db, names).items()}
    check_account_once = cache(check_account)
    saved: dict[int, Job] = {}
    changes: list[JobEdit] = []

    def save_one(job_input: JobInput) -> None:
        job = job_input.old or Job(db.next_number("job"), job_input.spec, created=db.now)
        old = job.spec if job_input.old else None
        if job.id in saved:
            raise Refusal("the array holds this job twice; send each once", "conflict")
        _reserve_name(ids_by_name, job_input.spec.name, job.id)
        if job_input.spec.user not in (None, old and old.user):
            check_account_once(job_input.spec.user)
        new = job_input.merged()
        if new != old or job.has_invalid_schedule:
            if job_input.old:
                check_revision(job, job_input.revision)
            edits.define(db, job, old, new, job_input.schedule)
            change = JobEdit(job, old, item=len(saved) if len(inputs) > 1 else None)
            db.emit(events.JOB_SAVED, change)
            changes.append(change)
        saved[job.id] = job

    for_each(inputs, save_one)
    if changes:
        db.next_number("edit")  # This tells every scheduler to register its triggers again.
    edits.update_unstarted_runs(db, changes)
    return list(saved.values())


def _reserve_name(ids_by_name: dict[str, int], name: str | None, job_id: int) -> None:
    if name and ids_by_name.setdefault(name, job_id) != job_id:
        message = f"the name {quoted(name)} is taken; choose another, or replace that job with PUT"
        raise Refusal(message, "conflict", "name")


def check_revision(job: Job, revision: object) -> None:
    """Refuse a change that was meant for the job as it was before somebody else's change."""
    if revision not in (None, job.revision):
        message = f"{job.title} has changed since that revision; read it again"
        raise Refusal(message, "conflict", "revision")


def mark_deleted(db: Session, jobs: Sequence[Job]) -> None:
    """Delete these jobs. Running commands finish, and runs that have not started are cancelled.

    The rows stay for a week, without their secrets, for the sake of their runs.
    """
    active = queries.jobs_with_unended_runs(db, [job.id for job in jobs])
    for job in jobs:
        job.deleted = db.now
        job.expires = db.now + KEEP_SECONDS
        job.next = None
        job.spec = secrets.erased(job.spec, may_still_report=job.id in active)
        db.save(job)
        db.emit(events.JOB_DELETED, job)
        db.next_number("edit")
    _cancel_unstarted_runs(db, jobs, "its job was deleted")


def set_unloaded(db: Session, jobs: Sequence[Job], is_unloaded: bool = True) -> None:
    """Keep jobs from running while their file does not hold them, or let them go on again."""
    changed = [job for job in jobs if job.is_unloaded != is_unloaded]
    for job in changed:
        job.is_unloaded = is_unloaded
        if is_unloaded:
            job.set_next(None)
        else:
            edits.go_on(job, db.now)
        db.save(job)
        db.emit(events.JOB_LOADED_OR_UNLOADED, job)
    if is_unloaded:
        _cancel_unstarted_runs(db, changed, "its file does not hold its job any more")


def check_account(name: str) -> pwd.struct_passwd:
    """The account of this name, if this daemon can run commands as it."""
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        raise Refusal(f"there is no account {quoted(name)} on this machine", field="user") from None
    if os.geteuid() not in (0, account.pw_uid):
        raise Refusal(
            f"only a daemon that is root can run commands as {quoted(name)}", field="user"
        )
    return account


def _cancel_unstarted_runs(db: Session, jobs: Sequence[Job], reason: str) -> None:
    for run in queries.unstarted_runs(db, [job.id for job in jobs]):
        lifecycle.transition(db, run, "cancel", "deleted", reason)

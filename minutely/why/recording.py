"""Writes each change in the transaction that makes it, and logs it once that has committed."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from minutely import log
from minutely.core.service import Service
from minutely.store import events
from minutely.store.events import Event, JobEdit, ProjectPurge, Steering
from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.why import actors, differences, queries, words
from minutely.why.rows import TIMING_FIELDS, Action, Change, Difference, Kind, Timing

Item = TypeVar("Item")
MAX_LINES_FOR_A_BATCH = 20


def plug(service: Service) -> None:
    def record(event: Event[Item], to_change: Callable[[Item], Change | None]) -> None:
        def receive(db: Session, items: list[Item]) -> None:
            changes = [change for change in map(to_change, items) if change]
            if changes:
                _write(db, changes, actors.current(service.settings, db.source))

        service.store.subscribe(event, receive)

    record(events.JOB_SAVED, _of_saved_job)
    record(events.JOB_REWRITTEN, _of_saved_job)
    record(events.JOB_DELETED, _of_deleted_job)
    record(events.JOB_LOADED_OR_UNLOADED, _of_loading)
    record(events.STEERED, _of_steering)
    service.store.subscribe(events.JOB_PURGED, _purge_jobs)
    service.store.subscribe(events.PROJECT_PURGED, _purge_projects)
    service.store.subscribe(events.FLOWS_PRUNED, _note_pruned)


def _write(db: Session, changes: list[Change], by: str) -> None:
    first_id = db.next_number("change", len(changes)) - len(changes) + 1
    for change_id, change in enumerate(changes, first_id):
        change.id = change_id
        change.time = db.now
        change.by = by
    queries.insert_changes(db, changes)
    db.after_commit.append(partial(_log, changes))


def _log(changes: list[Change]) -> None:
    """A line names the fields but not their values, since a log is often sent elsewhere."""
    by = changes[0].by
    if len(changes) > MAX_LINES_FOR_A_BATCH:
        counts = Counter(change.action for change in changes)
        done = ", ".join(f"{action} {count} jobs" for action, count in counts.items())
        log.info(f"{by} {done}", "change", by=by, counts=dict(counts))
        return
    for change in changes:
        message = f"{by} {words.of_change(change)}"
        log.info(message, "change", by=by, action=change.action, job=change.job, change=change.id)


def _new(action: Action, job: Job) -> Change:
    """`_write` gives the change its id, its time and its actor."""
    change = Change(0, 0, action, "", job=job.id, name=job.spec.name)
    if job.spec.has_macro("@every"):
        change.anchor = job.due
    return change


def _of_saved_job(edit: JobEdit) -> Change | None:
    job = edit.job
    if edit.before is None:
        return _new("created", job)
    fields = differences.changed_fields(edit.before, job.spec)
    if not fields:
        return None
    change = _new("edited", job)
    change.fields = differences.between(edit.before, job.spec, fields)
    if "paused" in fields:
        change.action = "paused" if job.spec.paused else "resumed"
    if TIMING_FIELDS.isdisjoint(fields):
        change.kind = Kind.EDIT
    else:
        change.before = Timing.of(edit.before, job.is_unloaded)
    return change


def _of_deleted_job(job: Job) -> Change:
    change = _new("deleted", job)
    change.project = job.project
    change.made_by_app = job.made_by_app
    change.fields = differences.of_deleted(job.spec)
    change.before = Timing.of(job.spec, job.is_unloaded)
    return change


def _of_loading(job: Job) -> Change:
    change = _new("unloaded" if job.is_unloaded else "loaded", job)
    change.before = Timing.of(job.spec, not job.is_unloaded)
    return change


def _of_steering(steering: Steering) -> Change:
    change = Change(0, 0, steering.action, "", kind=Kind.STEERING)
    if isinstance(steering.target, Run):
        change.job = steering.target.job
        change.name = steering.target.name
        change.run = steering.target.id
    else:
        change.name = steering.target
    if steering.fields:
        change.fields = {name: Difference(*values) for name, values in steering.fields.items()}
    return change


def _purge_projects(db: Session, purges: list[ProjectPurge]) -> None:
    for purge in purges:
        job_ids = queries.deleted_jobs_of_project(db, purge.project, purge.only_made_by_app)
        queries.delete_changes_of_jobs(db, job_ids)


def _purge_jobs(db: Session, jobs: list[Job]) -> None:
    queries.delete_changes_of_jobs(db, [job.id for job in jobs])


def _note_pruned(db: Session, firsts: list[Run]) -> None:
    """This tells a due time whose run was pruned from one that never had a run."""
    for run in firsts:
        job = db.job_of(run)
        job.pruned_until = max(job.pruned_until, run.due)
        db.save(job)

"""Finding, saving and deleting jobs."""

import os
import pwd
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from msgspec.structs import replace

from minutely.core import firing, lifecycle
from minutely.core.checks import as_id, is_id
from minutely.core.drafts import Draft
from minutely.errors import Refusal, quoted
from minutely.schedule import rules
from minutely.store import events
from minutely.store.events import JobEdit
from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.store.spec import Spec

T = TypeVar("T")
R = TypeVar("R")
MAX_BATCH = 20_000
KEEP_SECONDS = 7 * 86400


def for_each(items: Sequence[T], work: Callable[[T], R]) -> list[R]:
    """A refusal says which item of the array it is about."""
    if len(items) > MAX_BATCH:
        raise Refusal(f"an array holds at most {MAX_BATCH} jobs; send it in parts", "too_large")
    done: list[R] = []
    try:
        done.extend(map(work, items))
    except Refusal as refusal:
        raise about_item(refusal, len(done) if len(items) > 1 else None) from None
    return done


def about_item(refusal: Refusal, item: int | None) -> Refusal:
    return refusal if item is None else refusal.at(f"item {item + 1}", item=item)


def lookup_jobs(db: Session, references: Sequence[str]) -> dict[str, Job]:
    """The jobs that these ids and names stand for."""
    by_id = db.get_many(Job, map(as_id, references))
    names = [text for text in references if not is_id(text) and text.isprintable()]
    found = {str(job.name): job for job in db.find(Job, "WHERE name IN ?", names)} if names else {}
    return found | {
        text: job for text in references if (job := by_id.get(as_id(text))) and not job.deleted
    }


def find_job(db: Session, reference: str) -> Job:
    if job := lookup_jobs(db, [reference]).get(reference):
        return job
    raise Refusal(f"there is no job {quoted(reference)}; GET /jobs lists them", "not_found")


def match_old_jobs(db: Session, drafts: Sequence[Draft]) -> None:
    """Give each draft the job that it replaces. A name may be new; an id may not."""
    found = lookup_jobs(db, [draft.reference for draft in drafts if draft.reference])

    def match_one(draft: Draft) -> None:
        reference = draft.reference or ""
        draft.old = found.get(reference) or (find_job(db, reference) if is_id(reference) else None)
        check_still_there(draft)

    for_each(drafts, match_one)


def check_still_there(draft: Draft) -> None:
    """An edit of a job as it was read must not undo somebody's DELETE."""
    if draft.revision and draft.reference and not draft.old:
        raise Refusal(
            "the job of that revision is gone; to create it anew, leave revision out",
            "conflict",
            "revision",
        )


def save_jobs(db: Session, drafts: Sequence[Draft]) -> list[Job]:
    """Create each draft as a job, or make it the new definition of its old one."""
    names = [draft.spec.name for draft in drafts if draft.spec.name]
    holders = {name: job.id for name, job in lookup_jobs(db, names).items()}
    saved: dict[int, Job] = {}
    edits: list[JobEdit] = []
    check_once = cache(check_account)

    def save_one(draft: Draft) -> None:
        job = draft.old or Job(db.next_number("job"), draft.spec, created=db.now)
        if job.id in saved:
            raise Refusal("the array holds this job twice; send each once", "conflict")
        if draft.spec.name and holders.setdefault(draft.spec.name, job.id) != job.id:
            message = f"the name {quoted(draft.spec.name)} is taken; choose another, or replace that job with PUT"
            raise Refusal(message, "conflict", "name")
        if draft.spec.user and (not draft.old or draft.spec.user != job.spec.user):
            check_once(draft.spec.user)
        if not draft.old or draft.merged() != job.spec or job.has_invalid_schedule:
            edits.append(
                JobEdit(
                    job, job.spec if draft.old else None, len(saved) if len(drafts) > 1 else None
                )
            )
            _define(db, job, draft)
            db.emit(events.JOB_SAVED, edits[-1])
        saved[job.id] = job

    for_each(drafts, save_one)
    if edits:
        db.next_number("edit")
    _update_unstarted_runs(db, edits)
    _call_off_moved_runs(db, edits)
    return list(saved.values())


def mark_deleted(db: Session, jobs: Sequence[Job]) -> None:
    """Running commands finish; runs that have not started are cancelled."""
    for job in jobs:
        job.deleted, job.expires, job.next = db.now, db.now + KEEP_SECONDS, None
        http = job.spec.http and replace(job.spec.http, headers={})
        job.spec = replace(job.spec, env={}, http=http)
        db.save(job)
        db.emit(events.JOB_DELETED, job)
        db.next_number("edit")
    _cancel_unstarted_runs(db, jobs, "its job was deleted")


def set_unloaded(db: Session, jobs: Sequence[Job], is_unloaded: bool = True) -> None:
    """Keep jobs from running while their file does not hold them, without losing them; or let them go on."""
    changed = [job for job in jobs if job.is_unloaded != is_unloaded]
    for job in changed:
        job.is_unloaded = is_unloaded
        job.set_next(None if is_unloaded else next_due(job, db.now))
        db.save(job)
    _cancel_unstarted_runs(
        db, changed if is_unloaded else [], "its file does not hold its job any more"
    )


def next_due(job: Job, now: float) -> int | None:
    """Never at or before its last firing, which a clock that was set back would otherwise repeat."""
    schedule = job.spec.schedule
    if schedule.at:
        return None if schedule.at == job.last_due else schedule.at
    return schedule.after(max(now, job.last_due or 0))


def _define(db: Session, job: Job, draft: Draft) -> None:
    old, spec, due = job.spec if draft.old else None, draft.merged(), job.due
    if draft.old and draft.revision not in (None, job.revision):
        raise Refusal(
            f"{job.title} has changed since that revision; read it again", "conflict", "revision"
        )
    is_rescheduled = not old or (old.cron, old.timezone) != (spec.cron, spec.timezone)
    if is_rescheduled and old and due and old.cron == spec.cron and spec.schedule.every_seconds:
        is_rescheduled, job.zone = False, spec.schedule.zone  # An interval is the same in any zone.
    is_pending = (
        due and due <= db.now and (job.next or 0) > db.store.opened
    )  # As during its jitter.
    if due and is_pending and (is_rescheduled or spec.paused):
        run, job.last_due = firing.new_run(db, job, due, "schedule"), due
        if spec.paused:
            lifecycle.transition(db, run, "end", "paused", "it was paused after its time had come")
        else:
            firing.admit(db, [run])
    job.spec, job.revision = spec, os.urandom(6).hex()
    if is_rescheduled:
        plan = (
            draft.plan
            if draft.plan and draft.plan.first
            else rules.validate(spec.cron, spec.timezone, db.now)
        )
        spec.cron, job.zone, job.description = plan.text, plan.zone, plan.description
        job.schedule_changed_at, job.expires, job.has_invalid_schedule = db.now, None, False
        is_ahead = plan.first is None or plan.first > (job.last_due or 0)
        due = plan.first if is_ahead else next_due(job, db.now)
    elif old and old.paused and not spec.paused:
        due, job.schedule_changed_at = next_due(job, db.now), db.now
    job.set_next(due)
    db.save(job)


def check_account(name: str) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(name)
    except KeyError:
        raise Refusal(f"there is no account {quoted(name)} on this machine", field="user") from None
    if os.geteuid() not in (0, account.pw_uid):
        raise Refusal(
            f"only a daemon that is root can run commands as {quoted(name)}", field="user"
        )
    return account


def _update_unstarted_runs(db: Session, edits: Sequence[JobEdit]) -> None:
    def needs(spec: Spec) -> object:
        return spec.priority, spec.group, spec.nodes

    before = {job.id: old for job, old, _ in edits if old and needs(old) != needs(job.spec)}
    for run in _unstarted_runs(db, list(before)):
        has_own_priority = run.priority != before[run.job].priority
        lifecycle.requeue(db, run, run.priority if has_own_priority else db.job_of(run).priority)


def _call_off_moved_runs(db: Session, edits: Sequence[JobEdit]) -> None:
    """A retry for a one-off job's old time would do the new work early, and it would be done again on time."""
    moved = [
        job.id
        for job, old, _ in edits
        if old and job.is_once and job.next and old.cron != job.spec.cron
    ]
    for run in _unstarted_runs(db, moved):
        if run.trigger == "schedule" and run.due != db.job_of(run).due:
            lifecycle.transition(db, run, "cancel", "replaced", "its job was given a new time")


def _cancel_unstarted_runs(db: Session, jobs: Sequence[Job], reason: str) -> None:
    for run in _unstarted_runs(db, [job.id for job in jobs]):
        lifecycle.transition(db, run, "cancel", "deleted", reason)


def _unstarted_runs(db: Session, job_ids: list[int]) -> list[Run]:
    return (
        db.find(Run, "WHERE job IN ? AND state IN ('waiting', 'queued')", job_ids)
        if job_ids
        else []
    )

"""Finding, saving and deleting jobs."""

import re
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from minutely import firing, graph, runs, schedule
from minutely.errors import Refusal, quoted
from minutely.job import Spec, as_id, is_id
from minutely.rows import Hold, Job, Run
from minutely.store import Session

MAX_BATCH = 20_000


class JobFilter(Struct, forbid_unknown_fields=True):
    name: str | None = None
    project: str | None = None
    search: str | None = None
    workflow: str | None = None
    starts_workflow: bool | None = None
    limit: Annotated[int, Meta(ge=1, lt=2**53)] = 2**53 - 1
    offset: Annotated[int, Meta(ge=0, lt=2**53)] = 0


def lookup(db: Session, reference: str) -> Job | None:
    if not reference.isprintable():
        return None
    if not is_id(reference):
        return next(iter(db.find(Job, "WHERE name = ?", reference)), None)
    job = db.get(Job, as_id(reference))
    return job if job and not job.deleted else None


def find(db: Session, reference: str) -> Job:
    if job := lookup(db, reference):
        return job
    raise Refusal(f"there is no job {quoted(reference)}; GET /jobs lists them", "not_found")


def search(db: Session, wanted: JobFilter) -> list[Job]:
    text = wanted.search and re.sub(r"([!%_])", r"!\1", wanted.search.lower())
    filters = {
        "deleted IS NULL AND id > ?": 0,
        "name = ?": wanted.name,
        "project = ?": wanted.project,
        "words LIKE ? ESCAPE '!'": text and f"%{text}%",
        f"id IN ({graph.CONNECTED})": wanted.workflow and [find(db, wanted.workflow).id],
        f"({graph.STARTS_WORKFLOW}) = ?": wanted.starts_workflow,
    }
    return db.search(Job, filters, "id", wanted.limit, wanted.offset)


def save(db: Session, changes: Sequence[tuple[Job | None, Spec]], source: str | None = None) -> list[Job]:
    """Create each spec as a job, or make it the new definition of the job beside it."""
    _check_names(db, changes)
    jobs, relinked, edited, renamed = [], [], [], {}
    for old, spec in changes:
        job = old or Job(db.next_number("job"), spec, source)
        jobs.append(job)
        if old and old.spec == spec:
            continue
        before, job.spec = old and old.spec, spec
        if not before or _timing(before) != _timing(spec):
            _schedule(db, job, is_new=not before or _timing(before)[:2] != _timing(spec)[:2])
        if spec.after or (before and before.after):
            relinked.append(job)
        if before:
            edited.append(job.id)
        if before and before.name and before.name != spec.name:
            renamed[before.name] = job
        db.save(job)
        if len(jobs) % 1000 == 0:  # PostgreSQL takes the lock from a node that is silent for seconds.
            db.flush()
    if renamed:
        _rename_in_followers(db, renamed)
    if relinked:
        graph.link(db, relinked)
    for run in _unstarted_runs(db, edited) if edited else ():
        if run.state == "queued":
            runs.requeue(db, run, db.job_of(run).priority)
        elif run.hold == Hold.GATE:
            firing.open_flow(db, run)
    return jobs


def delete(db: Session, jobs: Sequence[Job]) -> None:
    """Running commands finish; runs that have not started are cancelled."""
    ids = [job.id for job in jobs]
    doomed = set(ids)
    if followers := [job.title for job in graph.followers(db, ids) if job.id not in doomed]:
        raise Refusal(f"other jobs follow it: {', '.join(followers[:20])}; change or delete them first", "conflict")
    db.query("DELETE FROM edges WHERE child IN ?", ids)
    for job in jobs:
        job.deleted, job.next, job.spec = db.now, None, replace(job.spec, env={})
        db.save(job)
    for run in _unstarted_runs(db, ids):
        runs.cancel(db, run, "its job was deleted")


def _timing(spec: Spec) -> tuple[object, ...]:
    return spec.cron, spec.timezone, spec.paused, spec.jitter


def _schedule(db: Session, job: Job, is_new: bool) -> None:
    spec = job.spec
    if is_new:
        schedule.validate(spec.cron or "@manual", spec.timezone, db.now)
        job.zone, job.description = spec.schedule.zone, schedule.describe(spec.schedule) if spec.cron else None
    # Never at or before the last firing, which a clock that was set back would otherwise repeat.
    job.aim_at(None if spec.paused else spec.schedule.after(max(db.now, job.last_due or 0)))


def _check_names(db: Session, changes: Sequence[tuple[Job | None, Spec]]) -> None:
    names = [spec.name for _, spec in changes if spec.name]
    holders = dict(db.query("SELECT name, id FROM jobs WHERE name IN ?", names)) if names else {}
    for old, spec in changes:
        if spec.name in holders and (not old or holders[spec.name] != old.id):
            message = f"the name {quoted(spec.name)} is taken; choose another, or replace that job with PUT"
            raise Refusal(message, "conflict", "name")
        if spec.name:
            holders[spec.name] = old and old.id
    ids = [old.id for old, _ in changes if old]
    if len(set(ids)) < len(ids):
        raise Refusal("the array holds one job twice; send each once", "conflict")


def _rename_in_followers(db: Session, renamed: dict[str, Job]) -> None:
    names: dict[int | str, int | str] = {before: job.name or job.id for before, job in renamed.items()}
    for follower in graph.followers(db, [job.id for job in renamed.values()]):
        follower.spec.after = tuple(names.get(reference, reference) for reference in follower.spec.after)
        db.save(follower)


def _unstarted_runs(db: Session, job_ids: list[int]) -> list[Run]:
    return db.find(Run, "WHERE job IN ? AND state IN ('waiting', 'queued')", job_ids)

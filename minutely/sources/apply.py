"""Makes a plan from what the database holds, and carries it out: all or none.

Planning a large file takes a while, so it is done without the write lock. Once the lock is taken,
a check makes sure that the plan still holds.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from minutely import log
from minutely.core.jobs import check_account, lookup_jobs, mark_deleted, save_jobs, set_unloaded
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.flows import explain
from minutely.sources import matching, queries
from minutely.sources.entries import Entry, check
from minutely.sources.plan import Options, Plan, check_new_schedules, make_plan, notes_on_deletions
from minutely.sources.reading import Reading
from minutely.store.rows import Job, Source
from minutely.store.session import Session

MAX_LOGGED_NOTES = 100


class Outdated(Refusal):
    """The jobs have changed since the plan was made. A new plan may work."""


class RollBack(Exception):
    """Ends a transaction without its commit."""


def load_plan(service: Service, reading: Reading, options: Options) -> Plan:
    """Check a file, find its jobs, and decide what to do. One error lists all the bad lines."""
    now = service.store.clock()
    entries = check(reading, options.source, service.input_rules, now)
    with service.store.read() as db:
        order = _order(db, options.source)
        own = _own_jobs(db, options.source, order)
        _match_by_name(db, entries)
        if reading.is_crontab:
            matching.match_crontab(entries, own)
        elif options.source:
            matching.match_job_file(entries, own, queries.jobs_not_of(db, options.source))
    plan = make_plan(reading, options, entries, own)
    plan.old_order = order
    check_new_schedules(plan, now)
    _check_accounts(plan)
    reading.raise_errors()
    return plan


def carry_out(service: Service, plan: Plan, defers_deletions: bool = False) -> list[Job]:
    """Return the job of each entry. With `defers_deletions`, missing jobs only stop firing."""
    with _writing(service, plan, plan.to_save, plan.missing) as db:
        saved = _save(db, plan, plan.to_save, [] if defers_deletions else plan.to_delete)
        if defers_deletions:
            set_unloaded(db, _current(db, plan.missing))
        jobs = _jobs_of_entries(plan, saved)
        if plan.options.source:
            set_unloaded(db, list(saved.values()), is_unloaded=False)
            _record_order(db, plan.options.source, jobs)
    service.wake()
    if not defers_deletions:
        log_notes(notes_on_deletions(plan))
    return jobs


def dry_run(service: Service, plan: Plan) -> dict[int, list[str]]:
    """Raise the errors that only saving can find, such as a cycle. This uses the plan up.

    Only the jobs that could have such an error are saved, and the transaction is rolled back.
    The result says in words what entries will wait for, by their places in the file.
    """
    parents = {str(link) for entry in plan.to_save for link in entry.job_input.spec.after}
    linked = [entry for entry in plan.to_save if _is_checked_on_saving(entry, parents)]
    if not linked and not any(job.is_followed for job in plan.to_delete):
        return {}
    with suppress(RollBack), _writing(service, plan, linked, plan.to_delete) as db:
        saved = _save(db, plan, linked, plan.to_delete)
        waits = explain.waits(db, list(saved.values()))
        raise RollBack
    return {item: waits[job.id] for item, job in saved.items() if job.id in waits}


def log_notes(notes: Sequence[str]) -> None:
    for note in notes[:MAX_LOGGED_NOTES]:
        log.info(note, "source")
    if len(notes) > MAX_LOGGED_NOTES:
        log.info(f"and {len(notes) - MAX_LOGGED_NOTES} more such notes", "source")


def _order(db: Session, source: str | None) -> tuple[int, ...]:
    """The ids of a source's jobs, in the order of its file as that was last applied."""
    row = db.get(Source, source)
    return row.jobs if row else ()


def _own_jobs(db: Session, source: str | None, order: tuple[int, ...]) -> list[Job]:
    if not source:
        return []
    places = {job_id: place for place, job_id in enumerate(order)}
    return sorted(queries.jobs_of(db, source), key=lambda job: places.get(job.id, len(places)))


def _match_by_name(db: Session, entries: Sequence[Entry]) -> None:
    named = [entry.job_input for entry in entries if entry.job_input.reference]
    jobs = lookup_jobs(db, [str(job_input.reference) for job_input in named])
    for job_input in named:
        job_input.old = jobs.get(str(job_input.reference))


def _check_accounts(plan: Plan) -> None:
    checked = set()
    for entry in plan.to_save:
        user = entry.job_input.spec.user
        old = entry.job_input.old
        if not user or user in checked or (old and old.spec.user == user):
            continue
        try:
            check_account(user)
            checked.add(user)
        except Refusal as refusal:
            plan.reading.add_error(refusal, entry.item)


def _is_checked_on_saving(entry: Entry, parents: set[str]) -> bool:
    """Saving checks links, periods, conditions, revisions and changes of name."""
    spec = entry.job_input.spec
    if any([spec.after, spec.period, spec.when, entry.job_input.revision, spec.name in parents]):
        return True
    old = entry.job_input.old
    if old is None:
        return False
    is_linked = bool(old.spec.after) or old.is_followed or str(old.id) in parents
    return is_linked or old.name != spec.name


@contextmanager
def _writing(
    service: Service, plan: Plan, entries: Sequence[Entry], missing: Sequence[Job]
) -> Iterator[Session]:
    """Take the write lock, and make sure that these entries and jobs are as the plan saw them."""
    service.store.wait_for_quiet(len(entries) + len(missing))
    inputs = [entry.job_input for entry in entries]
    seen = [*missing, *(job_input.old for job_input in inputs if job_input.old)]
    new_names = [
        job_input.reference for job_input in inputs if job_input.reference and not job_input.old
    ]
    with service.store.write() as db:
        db.source = plan.options.source
        is_reordered = _order(db, plan.options.source) != plan.old_order
        if is_reordered or _has_any_changed(db, seen) or lookup_jobs(db, new_names):
            raise Outdated("its jobs were changed meanwhile; try again", "conflict")
        yield db


def _has_any_changed(db: Session, seen: Sequence[Job]) -> bool:
    def version(job: Job) -> object:
        return job.revision, job.source, job.deleted

    return list(map(version, _current(db, seen))) != list(map(version, seen))


def _current(db: Session, jobs: Sequence[Job]) -> list[Job]:
    """This transaction's rows of jobs that an earlier one has read."""
    return list(db.get_many(Job, [job.id for job in jobs]).values())


def _save(
    db: Session, plan: Plan, entries: Sequence[Entry], to_delete: Sequence[Job]
) -> dict[int, Job]:
    """Return the saved jobs, by their places in the file."""
    inputs = [entry.job_input for entry in entries]
    for job_input in inputs:
        if job_input.old:
            job_input.old = db.get(Job, job_input.old.id)
    try:
        saved = save_jobs(db, inputs)
        # A query writes all the rows that were saved, so finish the rows before the next one.
        if plan.options.source:
            _record_owner(db, plan.options.source, entries, saved)
        mark_deleted(db, _current(db, to_delete))
        db.dispatch_events()  # The receivers check the links.
    except Refusal as refusal:
        raise _locate(refusal, plan.reading, entries) from None
    return {entry.item: job for entry, job in zip(entries, saved, strict=True)}


def _locate(refusal: Refusal, reading: Reading, entries: Sequence[Entry]) -> Refusal:
    """An error from saving counts only the saved entries. Give it the line in the file instead."""
    is_about_only_entry = len(entries) == 1 and refusal.field
    if "item" not in refusal.place and not is_about_only_entry:
        return refusal
    message = re.sub(r"^item \d+: ", "", str(refusal))
    entry = entries[refusal.place.get("item", 0)]
    return reading.locate(Refusal(message, refusal.code, refusal.field), entry.item)


def _jobs_of_entries(plan: Plan, saved: dict[int, Job]) -> list[Job]:
    jobs = (saved.get(entry.item) or entry.job_input.old for entry in plan.entries)
    return [job for job in jobs if job]


def _record_owner(db: Session, source: str, entries: Sequence[Entry], jobs: Sequence[Job]) -> None:
    for entry, job in zip(entries, jobs, strict=True):
        if job.source != source or job.fields_from_file != entry.fields_from_file:
            job.source = source
            job.fields_from_file = entry.fields_from_file
            db.save(job)


def _record_order(db: Session, source: str, jobs: Sequence[Job]) -> None:
    row = db.get(Source, source) or Source(source)
    row.jobs = tuple(job.id for job in jobs)
    db.save(row)

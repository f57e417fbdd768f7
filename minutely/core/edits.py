"""What a job's new definition means for its next time, and for its runs that have not started."""

import os
from collections.abc import Sequence
from contextlib import suppress

from minutely.core import firing, lifecycle, queries
from minutely.errors import Refusal
from minutely.schedule import rules
from minutely.store.events import JobEdit
from minutely.store.rows import Job
from minutely.store.session import Session
from minutely.store.spec import Spec

# "@in 1s" names a time that is still to come, also if its write had to wait for the lock.
WRITE_DELAY_SECONDS = 5


def define(
    db: Session, job: Job, old: Spec | None, new: Spec, checked: rules.CheckedSchedule | None
) -> None:
    """Give the job its new definition. `old` is None for a new job.

    `checked` is the new schedule, if it was checked before the write lock was taken.
    """
    if old is None:
        job.spec = new
        due = _reschedule(job, None, check_schedule(None, new, checked, db.now), db.now)
    elif changes_the_times(job, new):
        checked = check_schedule(job, new, checked, db.now)
        _fire_pending(db, job, is_paused=new.paused)
        job.spec = new
        due = _reschedule(job, old, checked, db.now)
    else:
        due = _keep_schedule(db, job, new)
    job.revision = os.urandom(6).hex()
    job.set_next(due)
    db.save(job)


def _keep_schedule(db: Session, job: Job, new: Spec) -> int | None:
    """Give the job a definition that has the same times, and return its next due time."""
    old = job.spec
    due = job.due
    if new.paused:
        _fire_pending(db, job, is_paused=True)
    job.spec = new
    if old.timezone != new.timezone:
        job.zone = new.schedule.zone
    if old.paused and not new.paused:
        due = next_due(job, db.now)
        job.schedule_changed_at = db.now
    elif job.has_invalid_schedule:
        with suppress(Refusal):  # If it still cannot be read, that must not refuse a whole file.
            due = next_due(job, db.now)
            job.has_invalid_schedule = False
    return due


def next_due(job: Job, now: float) -> int | None:
    """The job's next time. It is after its last firing, even if the clock is not."""
    schedule = job.spec.schedule
    if schedule.at:
        return None if schedule.at == job.last_due else schedule.at
    return schedule.after(max(now, job.last_due or 0))


def go_on(job: Job, now: float) -> None:
    """Let a job fire again. If its schedule cannot be read, it is due now, and fails by itself."""
    try:
        job.set_next(next_due(job, now))
    except Refusal:
        job.set_next(int(now))


def changes_the_times(job: Job, new: Spec) -> bool:
    """Whether the job would have other times under the new definition."""
    old = job.spec
    if old.cron != new.cron or old.dates != new.dates:
        return True
    if old.timezone == new.timezone:
        return False
    # An interval is the same in any zone, unless it has dates.
    is_plain_interval = new.schedule.every_seconds and not new.schedule.filter
    return not (job.due and is_plain_interval)


def check_schedule(
    job: Job | None, new: Spec, checked: rules.CheckedSchedule | None, now: float
) -> rules.CheckedSchedule:
    """Check the schedule that a job is about to get. `job` is None if it is new.

    What was `checked` ahead knew nothing of the stored job, so it does not always hold.
    """
    anchor = _anchor(job, new) if job else None
    if checked and checked.first and checked.dates == new.dates and anchor is None:
        return checked
    may_be_over = bool(checked and checked.may_be_over)
    checked = rules.validate(new.cron, new.timezone, now, may_be_over, new.dates, anchor)
    return checked._replace(may_be_over=may_be_over)


def _anchor(job: Job, new: Spec) -> int | None:
    """A time of the job's `@every`, if that goes on at its pace because only its dates change."""
    if job.spec.cron != new.cron or job.spec.paused or not new.schedule.every_seconds:
        return None
    return job.due or job.last_due


def _fire_pending(db: Session, job: Job, is_paused: bool) -> None:
    """A time that has come but has not fired, as during the jitter, must survive an edit."""
    due = job.due
    if not due or due > db.now or (job.next or 0) <= db.store.opened:
        return
    run = firing.new_run(db, job, due, "schedule")
    job.last_due = due
    if is_paused:
        lifecycle.transition(db, run, "end", "paused", "it was paused after its time had come")
    else:
        firing.admit(db, [run])


def _reschedule(
    job: Job, old: Spec | None, checked: rules.CheckedSchedule, now: float
) -> int | None:
    """Store what the job's new schedule says, and return its first due time."""
    job.spec.cron = checked.text
    job.zone = checked.zone
    job.description = checked.description
    job.schedule_changed_at = now
    job.has_invalid_schedule = False
    if _would_repeat_a_firing(job, old, now):
        job.last_due = checked.first
        return None
    job.expires = None
    if checked.first is None or checked.first > (job.last_due or 0):
        return checked.first
    return next_due(job, now)


def _would_repeat_a_firing(job: Job, old: Spec | None, now: float) -> bool:
    """A one-off job that has fired does so again only for a new time that is still to come."""
    has_fired_once = bool(old and old.has_macro("@at") and job.last_due)
    return has_fired_once and 0 < job.spec.schedule.at < now - WRITE_DELAY_SECONDS


def update_unstarted_runs(db: Session, edits: Sequence[JobEdit]) -> None:
    _requeue_changed(db, edits)
    _call_off_moved(db, edits)
    _apply_new_max_delay(db, edits)


def _requeue_changed(db: Session, edits: Sequence[JobEdit]) -> None:
    """A queued run's place depends on what its job needs."""
    old_specs = {
        job.id: before for job, before, _ in edits if before and _needs(before) != _needs(job.spec)
    }
    for run in queries.unstarted_runs(db, list(old_specs)):
        has_own_priority = run.priority != old_specs[run.job].priority
        lifecycle.requeue(db, run, run.priority if has_own_priority else db.job_of(run).priority)


def _needs(spec: Spec) -> object:
    return spec.priority, spec.group, spec.nodes, spec.http is None


def _apply_new_max_delay(db: Session, edits: Sequence[JobEdit]) -> None:
    changed = [
        job.id for job, before, _ in edits if before and before.max_delay != job.spec.max_delay
    ]
    for run in queries.unstarted_runs(db, changed):
        run.start_by = firing.latest_start(db.job_of(run), run)
        db.save(run)


def _call_off_moved(db: Session, edits: Sequence[JobEdit]) -> None:
    """A retry for a one-off job's old time would do the new work early, and then again on time."""
    moved = []
    for job, before, _ in edits:
        if before and before.cron != job.spec.cron and job.is_once and job.next:
            moved.append(job.id)
    for run in queries.unstarted_runs(db, moved):
        if run.trigger == "schedule" and run.due != db.job_of(run).due:
            run.was_moved = True
            lifecycle.transition(db, run, "cancel", "replaced", "its job was given a new time")

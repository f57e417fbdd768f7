"""From a due time to the queue: a firing becomes a run, behind the earlier runs of its job."""

from collections import Counter
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from minutely.core import decisions, lifecycle, queries
from minutely.core.decisions import MAX_WAITING as MAX_WAITING
from minutely.core.decisions import CatchUp, Overlap
from minutely.errors import Refusal
from minutely.schedule.times import iso
from minutely.store import events
from minutely.store.rows import Cause, Job, Run, Trigger
from minutely.store.session import Session


def new_run(db: Session, job: Job, due: float, trigger: Trigger) -> Run:
    """Make the first run of a firing. The caller goes on to admit it."""
    run_id = db.next_number("run")
    run = Run(
        id=run_id,
        job=job.id,
        flow=run_id,
        root=job.id,
        trigger=trigger,
        due=due,
        zone=job.zone,
        name=job.spec.name,
        priority=job.spec.priority,
    )
    if trigger in ("manual", "backfill"):
        run.origin = trigger
    run.start_by = latest_start(job, run)
    job.last_run = run_id
    job.flows_kept += 1
    db.save(job)
    db.emit(events.FIRING_CREATED, run)
    return run


def latest_start(job: Job, run: Run) -> float | None:
    """The time by which a scheduled run must start, if its job has a `max_delay`."""
    if job.spec.max_delay and run.trigger in ("schedule", "catchup"):
        return run.due + job.jitter_seconds + job.spec.max_delay
    return None


def times_to_run(db: Session, job: Job) -> CatchUp:
    """Which of a due job's times to run. One skipped run records those that are not."""
    first = job.due or 0
    jitter = job.jitter_seconds
    watched_since = max(db.store.opened - jitter, job.schedule_changed_at)
    times = decisions.catch_up(job.spec, first, db.now - jitter, watched_since)
    if first not in times.to_run:
        missed = new_run(db, job, first, "schedule")
        lifecycle.transition(db, missed, "end", "missed", _why_missed(job, first, times))
    return times


def _why_missed(job: Job, first: int, times: CatchUp) -> str:
    if job.is_once and job.spec.max_delay:
        return "its time had passed by more than its max_delay"
    if job.is_once:
        return "its time had passed"
    end = times.to_run[0] if times.to_run else times.last + 1
    span = f"from {iso(first, job.zone)} until before {iso(end, job.zone)}"
    return f"missed the firings {span}, as no scheduler was running"


def give_up(db: Session, job: Job, refusal: Refusal) -> None:
    """The job's schedule cannot be read any more. Record a failure, and stop firing the job."""
    reason = f"cannot fire until it is edited or the daemon restarts: {refusal}"
    _record_failed_firing(db, job, "unstartable", reason)
    _stop_firing(job)


def fail_firing(db: Session, job: Job, cause: Cause, reason: str) -> None:
    """Record the job's due time as a failure, and go on to its next time if that can be found."""
    _record_failed_firing(db, job, cause, reason)
    try:
        job.set_next(job.spec.schedule.after(db.now))
    except Exception:  # The bug is in its schedule.
        _stop_firing(job)


def _stop_firing(job: Job) -> None:
    """The next start of the daemon, or an edit, tries to read the job's schedule again."""
    job.next = None
    job.has_invalid_schedule = True


def _record_failed_firing(db: Session, job: Job, cause: Cause, reason: str) -> None:
    run = new_run(db, job, job.due or db.now, "schedule")
    lifecycle.transition(db, run, "end", cause, reason)
    job.last_due = job.due
    db.save(job)


def admit(db: Session, runs: Sequence[Run]) -> None:
    """Let each new firing go on, wait or be skipped, by its job's overlap rule."""
    runs = db.store.wait_for_periods(db, runs)
    if not runs:
        return
    active_by_job = active_runs(db, (run.job for run in runs))
    first_runs = db.get_many(Run, (active.flow for active in active_by_job.values()))
    backlogs = count_waiting(db, active_by_job)
    starting = []
    replacing = {}
    for run in runs:
        active = active_by_job.get(run.job)
        is_behind_replay = bool(active and first_runs.get(active.flow, active).is_replay)
        job = db.job_of(run)
        decision = decisions.overlap(job, run, active, is_behind_replay, backlogs[run.job])
        if decision is Overlap.START:
            starting.append(run)
            active_by_job.setdefault(run.job, run)
        else:
            _hold_back(db, run, active_by_job[run.job], decision)
        if decision is Overlap.REPLACE:
            replacing[run.job] = run
    if replacing:
        _cancel_earlier(db, replacing)
    # The planner is flows.steps.plan. It gives a workflow's steps their runs, and then calls
    # make_ready() below, which is all that it does for a job that stands alone.
    db.store.planner(db, starting)


def _hold_back(db: Session, run: Run, active: Run, decision: Overlap) -> None:
    if decision is Overlap.SKIP:
        state = "going" if active.started else active.state
        lifecycle.transition(db, run, "end", "overlap", f"run {active.id} is still {state}")
    elif decision is Overlap.BACKLOG_FULL:
        reason = f"{MAX_WAITING} earlier runs are already waiting"
        lifecycle.transition(db, run, "end", "overlap", reason)
    else:
        lifecycle.transition(db, run, "wait", "turn", "waits for the runs before it")


def _cancel_earlier(db: Session, newest_by_job: dict[int, Run]) -> None:
    job_ids = list(newest_by_job)
    for run in queries.unended_runs(db, job_ids) + queries.steps_under_way(db, job_ids):
        newest = newest_by_job.get(run.root) or newest_by_job[run.job]
        if run is not newest and not run.ended and not run.is_replay:
            lifecycle.transition(db, run, "cancel", "replaced", f"replaced by run {newest.id}")


def open_next(db: Session, ended: list[Run]) -> None:
    """Let the firings go on that waited for these runs."""
    job_ids = {run.job for run in ended} | {run.root for run in ended}
    next_in_line = active_runs(db, job_ids).values()
    db.store.planner(db, [run for run in next_in_line if run.cause == "turn"])


def make_ready(db: Session, runs: list[Run]) -> None:
    """Queue these runs, each as so many shards as its job asks for."""
    new_shards = []
    for run in runs:
        wanted = db.job_of(run).spec.shards
        if run.shards or wanted == 1:  # A run that is retried has its shard already.
            run.shards = run.shards or 1
            lifecycle.enqueue(db, run)
        else:
            new_shards += _split(db, run, wanted)
    for shard in new_shards:
        lifecycle.enqueue(db, shard)
    if new_shards:
        db.store.placement(db).spread(new_shards)


def _split(db: Session, run: Run, wanted: int | tuple[str, ...]) -> list[Run]:
    """The run itself becomes shard 0, and a copy of it each further shard."""
    texts = [None] * wanted if isinstance(wanted, int) else wanted
    shards = [run] + [replace(run, id=db.next_number("run")) for _ in texts[1:]]
    for number, shard in enumerate(shards):
        shard.shard = number
        shard.shards = len(shards)
        shard.shard_text = texts[number]
    return shards


def find_waits_that_are_over(db: Session) -> list[Run]:
    runs = queries.runs_to_wake(db)
    db.get_many(Job, (run.job for run in runs))
    return runs


def end_waits(db: Session, runs: list[Run]) -> None:
    """Skip each run that is too late to start, and queue each retry whose delay is over.

    The others waited for a period, and are decided anew.
    """
    _spare_begun_firings(db, runs)
    waited_for_periods = []
    for run in runs:
        if run.skip_at is not None and run.skip_at <= db.now:
            lifecycle.transition(db, run, "end", "missed", _why_too_late(run))
        elif run.cause == "retry":
            lifecycle.enqueue(db, run)
        elif run.wake_at is not None and run.wake_at <= db.now:
            waited_for_periods.append(run)
    admit(db, waited_for_periods)


def _spare_begun_firings(db: Session, runs: list[Run]) -> None:
    """Once one shard has started in time, the others must run too, or the work is half done."""
    late_shards = [run for run in runs if run.shards > 1 and run.skip_at is not None]
    begun = queries.begun_firings(db, {run.flow for run in late_shards})
    for run in late_shards:
        if (run.flow, run.job) in begun:
            run.start_by = None
            db.save(run)


def _why_too_late(run: Run) -> str:
    obstacle = run.reason or "waits in the queue"
    return f"its max_delay passed while it still {obstacle}"


def count_waiting(db: Session, job_ids: Iterable[int]) -> Counter[int]:
    """How many firings of each job wait for an earlier one."""
    return queries.count_backlogs(db, list(job_ids))


def active_runs(db: Session, job_ids: Iterable[int]) -> dict[int, Run]:
    """For each of these jobs that has one, the unended run that is furthest along.

    That is a run of one of the job's own firings, or its run as a step in another job's flow.
    """
    jobs = db.get_many(Job, job_ids)
    active = {run.root: run for run in queries.furthest_runs(db, list(jobs))}
    followers = [job.id for job in jobs.values() if job.is_follower]
    for step in queries.steps_under_way(db, followers):
        active[step.job] = step
    return active

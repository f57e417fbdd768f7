"""What people do to runs: start, backfill, cancel and retry."""

from collections.abc import Mapping, Sequence
from itertools import islice, takewhile

from msgspec.structs import replace

from minutely.core import firing, lifecycle, variables
from minutely.errors import Refusal
from minutely.schedule import times
from minutely.store import events
from minutely.store.rows import Job, Run, Value
from minutely.store.session import Session

MAX_ATTEMPTS = 1000


def run_now(db: Session, job: Job, values: Mapping[str, Value]) -> Run:
    if values and firing.count_waiting(db, [job.id])[job.id] >= firing.MAX_WAITING:
        raise Refusal(
            f"{firing.MAX_WAITING} runs of {job.title} are already waiting; send it later",
            "conflict",
        )
    run = firing.new_run(db, job, db.now, "manual")
    run.inherited = variables.store(db, run, {name: (value, ()) for name, value in values.items()})
    firing.admit(db, [run])
    return run


def due_times(job: Job, from_text: str, to_text: str, now: float) -> list[int]:
    """For a backfill: with both ends, and one more than may wait if there are so many."""
    schedule = job.spec.schedule
    if schedule.event:
        raise Refusal(
            f"{job.title} has no times of its own; backfill a job with a schedule", "conflict"
        )
    start = times.moment(from_text, schedule.zone, "from")
    is_whole_day = len(to_text) == len("2030-01-31")
    end = times.moment(f"{to_text}T23:59:59" if is_whole_day else to_text, schedule.zone, "to")
    if end < start:
        raise Refusal('"to" is earlier than "from"; swap them', field="to")
    if is_whole_day and times.moment(to_text, schedule.zone, "to") <= now < end:
        end = now  # The rest of today is still to fire.
    firings = schedule.firings(start - (schedule.every_seconds or 1e-3))
    dues = list(islice(takewhile(lambda due: due <= end, firings), firing.MAX_WAITING + 1))
    if (
        dues and dues[-1] > now
    ):  # It would run twice, and its early success would count for the jobs that follow it.
        raise Refusal(
            f'{times.iso(dues[-1], schedule.zone)} is still to fire; give a "to" that has passed',
            field="to",
        )
    return dues


def backfill(db: Session, job: Job, dues: Sequence[int]) -> list[Run]:
    if len(dues) + firing.count_waiting(db, [job.id])[job.id] > firing.MAX_WAITING:
        raise Refusal(
            f"at most {firing.MAX_WAITING} runs of a job can wait; backfill a shorter range",
            field="to",
        )
    runs = [firing.new_run(db, job, due, "backfill") for due in dues]
    firing.admit(db, runs)
    return runs


def cancel(db: Session, runs: Sequence[Run]) -> None:
    if not (active := [run for run in runs if not run.ended]):
        raise Refusal("it has already ended, so there is nothing to cancel", "conflict")
    for run in active:
        lifecycle.transition(db, run, "cancel", "request", "cancelled by request")
    for run in runs:
        if run.lost_attempt_id:  # Its node may come back with it.
            run.lost_stop_cause = "request"
            db.save(run)


def retry(db: Session, chosen: Sequence[Run]) -> None:
    """Give these ended runs, all of one firing, another attempt."""
    db.get_many(Job, (id for run in chosen for id in (run.job, run.root)))
    for run in chosen:
        if not run.ended:
            raise Refusal(
                f"run {run.id} has not ended; wait for it, or cancel it first", "conflict"
            )
        if db.job_of(run).deleted:
            raise Refusal(
                f"the job of run {run.id} was deleted, so it cannot run again", "conflict"
            )
        if run.attempt >= MAX_ATTEMPTS:
            raise Refusal(
                f"run {run.id} has had {MAX_ATTEMPTS} attempts; run its job anew", "conflict"
            )
    root, flow = chosen[0].root, chosen[0].flow
    front = firing.active_runs(db, [root]).get(root)
    if front and front.flow != flow and db.get_many(Job, [root])[root].spec.overlap != "allow":
        raise Refusal(
            f"run {front.id} is still going, and the job allows no overlap; retry after it",
            "conflict",
        )
    for run in chosen:
        reopen(db, run)
    db.store.planner(db, list(chosen))


def reopen(db: Session, run: Run) -> None:
    db.emit(events.RUN_REOPENED, replace(run))
    lifecycle.renew(run, run)
    run.retried, run.is_paused = 0, False
    run.since, run.waits_for = None, ()  # It is wanted now, so it waits at no gate.
    lifecycle.transition(db, run, "wait", "parents", "waits for the jobs that it follows")

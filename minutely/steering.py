"""What people do to runs and flows: start, backfill, reprioritise, pause, cancel and retry."""

from collections.abc import Mapping, Sequence
from itertools import islice, takewhile

from minutely import firing, runs, times, variables, workflow
from minutely.errors import Refusal
from minutely.rows import Hold, Job, Run
from minutely.store import Session

MAX_ATTEMPTS = 1000


def run_now(db: Session, job: Job, values: Mapping[str, variables.Value]) -> Run:
    variables.check(values)
    run = firing.new_flow(db, job, round(db.now, 6), "manual")
    run.inherited = {name: (value, 0) for name, value in values.items()}
    firing.admit(db, [run])
    return run


def backfill(db: Session, job: Job, from_text: str, to_text: str) -> list[Run]:
    schedule = job.spec.schedule
    if schedule.event:
        raise Refusal(f"{job.title} has no times of its own; backfill a job with a schedule", "conflict")
    start = times.moment(from_text, schedule.zone, "from")
    is_whole_day = len(to_text) == len("2030-01-31")
    end = times.moment(f"{to_text}T23:59:59" if is_whole_day else to_text, schedule.zone, "to")
    if end < start:
        raise Refusal('"to" is earlier than "from"; swap them', field="to")
    firings = schedule.firings(start - (schedule.every_seconds or 1e-6))
    room = max(firing.MAX_WAITING_FLOWS - firing.count_waiting(db, job.id), 0)
    dues = list(islice(takewhile(lambda due: due <= end, firings), room + 1))
    if len(dues) > room:
        message = f"at most {firing.MAX_WAITING_FLOWS} runs of a job can wait; backfill a shorter range"
        raise Refusal(message, field="to")
    firsts = [firing.new_flow(db, job, due, "backfill") for due in dues]
    firing.admit(db, firsts)
    return firsts


def set_priority(db: Session, run: Run, priority: int) -> None:
    if run.state == "queued":
        runs.requeue(db, run, priority)
    elif run.state == "waiting":
        run.priority = priority
        db.save(run)
    else:
        raise Refusal(f"run {run.id} is {run.state}; only one that has not started has a priority", "conflict")


def cancel(db: Session, steps: Sequence[Run]) -> None:
    if all(run.ended for run in steps):
        raise Refusal("it has already ended, so there is nothing to cancel", "conflict")
    for run in steps:
        runs.cancel(db, run, "cancelled by request")


def set_paused(db: Session, flow: Sequence[Run], is_paused: bool) -> None:
    """Running commands finish; nothing else starts while the flow is paused."""
    if all(run.ended for run in flow):
        raise Refusal("the flow has already ended; retry it, or run its first job again", "conflict")
    for run in flow:
        run.is_paused = is_paused
        db.save(run)
        if (run.state == "queued" and is_paused) or run.hold == Hold.PAUSE:
            runs.enqueue(db, run)


def retry(db: Session, flow: Sequence[Run], chosen: Sequence[Run]) -> None:
    """Run `chosen` again, and then decide anew on the steps below them that were skipped."""
    _check_retry(db, flow, chosen)
    again = {run.id: run for run in chosen}
    below = {id for run in chosen for id in run.followers}
    by_job = {run.job: run for run in flow}
    unvisited = list(below)
    while unvisited:
        found = set(by_job[unvisited.pop()].followers) - below
        below |= found
        unvisited += found
    again |= {run.id: run for run in flow if run.job in below and run.state == "skipped"}
    is_paused = any(run.is_paused and not run.ended for run in flow)
    for run in again.values():
        runs.renew(run)
        run.retried, run.is_paused = 0, is_paused
        runs.wait(db, run, Hold.PARENTS, workflow.WAITS_FOR_PARENTS)
    if flow[0].is_open:
        workflow.consider(db, list(again.values()))
    else:
        workflow.open_steps(db, flow[0])


def _check_retry(db: Session, flow: Sequence[Run], chosen: Sequence[Run]) -> None:
    if not chosen:
        raise Refusal("no run of this flow has failed, so there is nothing to retry", "conflict")
    for run in chosen:
        if not run.ended:
            raise Refusal(f"run {run.id} has not ended; wait for it, or cancel it first", "conflict")
        if db.job_of(run).deleted:
            raise Refusal(f"the job of run {run.id} was deleted, so it cannot run again", "conflict")
        if run.attempt >= MAX_ATTEMPTS:
            raise Refusal(f"run {run.id} has had {MAX_ATTEMPTS} attempts; run its job anew", "conflict")
    first = flow[0]
    other = "SELECT id FROM runs WHERE root = ? AND ended IS NULL AND hold < ? AND flow <> ? LIMIT 1"
    if db.job_of(first).spec.overlap != "allow" and (id := db.value(other, first.root, Hold.TURN.value, first.flow)):
        raise Refusal(f"run {id} is still going, and the job allows no overlap; retry after it", "conflict")

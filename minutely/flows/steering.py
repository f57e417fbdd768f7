"""What people do to runs and flows: start, backfill, cancel, retry, pause and resume."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from minutely.core import firing, lifecycle, variables
from minutely.errors import Refusal
from minutely.flows import asking, branches, ledger, periods, queries, schedules, step_inputs, steps
from minutely.flows.asking import firings_to_backfill as firings_to_backfill
from minutely.flows.rows import FiringRow
from minutely.flows.timetable import Firing
from minutely.store.rows import Job, Run, Trigger, Value
from minutely.store.session import Session

MAX_ATTEMPTS = 1000


def run_now(
    db: Session, job: Job, values: Mapping[str, Value], due: str | None = None, force: bool = False
) -> Run:
    """Run a job by hand. With `due`, the run stands for that firing, as in a backfill."""
    if values or due is not None:
        _check_room(db, job, 1, "send it later")
    if due is None:
        run = _mending_run(db, job, force) or firing.new_run(db, job, db.now, "manual")
    else:
        (run,) = _runs_for(db, job, [asking.firing_named(db, job, due)], force)
    given = {name: (value, ()) for name, value in values.items()}
    run.inherited = run.inherited | variables.store(db, run, given)
    firing.admit(db, [run])
    return run


def backfill(db: Session, job: Job, firings: Sequence[Firing], force: bool = False) -> list[Run]:
    """Run these firings of a job, one after another."""
    _check_room(db, job, len(firings), "backfill a shorter range", "to")
    runs = _runs_for(db, job, firings, force)
    firing.admit(db, runs)
    return runs


def cancel(db: Session, runs: Sequence[Run]) -> None:
    active = [run for run in runs if not run.ended]
    if not active:
        raise Refusal("it has already ended, so there is nothing to cancel", "conflict")
    for run in active:
        lifecycle.transition(db, run, "cancel", "request", "cancelled by request")
    for run in runs:
        if run.lost_attempt_id:  # Its node may come back with the command still running.
            run.lost_stop_cause = "request"
            db.save(run)


def retry(db: Session, chosen: Sequence[Run], force: bool = False) -> None:
    """Give these runs, all of one flow, another attempt, after any flow that is under way.

    A run that waits out the delay before a retry makes that attempt now. With `force`, so does
    a run that waits for its period.
    """
    first = chosen[0]
    if first.cause == "retry":  # It has been granted its next attempt, so only the delay goes.
        lifecycle.enqueue(db, first)
    elif force and first.cause in ledger.LACKS_PERIOD and not first.ended:
        _retry_period(db, first, force)
    else:
        _retry_ended(db, chosen, force)


def retry_flow(db: Session, flow: list[Run], force: bool = False) -> None:
    """Retry a flow from the runs that failed. `force` also starts one that waits."""
    if force and flow[0].cause in ledger.LACKS_PERIOD:
        retry(db, flow[:1], force)
        return
    chosen = runs_to_retry(db, flow)
    if not chosen:
        raise Refusal("no run of this flow has failed, so there is nothing to retry", "conflict")
    retry(db, chosen, force)


def can_retry(db: Session, flow: list[Run]) -> bool:
    """Whether `retry_flow` would accept this flow."""
    chosen = runs_to_retry(db, flow)
    return bool(chosen) and not why_not_retry(db, flow, chosen)


def runs_to_retry(db: Session, flow: list[Run]) -> list[Run]:
    """The runs that kept a flow from succeeding, without those that others merely blocked."""
    db.get_many(Job, [run.job for run in flow])
    chosen = [run for run in flow if _has_held_up_its_flow(run)] or _blocked_for_good(flow)
    # If all their jobs were deleted, the refusal is to say so.
    return [run for run in chosen if not db.job_of(run).deleted] or chosen


def why_not_retry(db: Session, flow: list[Run], chosen: Sequence[Run]) -> str | None:
    again = steps.to_decide_anew(db, flow, list(chosen))
    for run in chosen:
        if not run.ended:
            return f"run {run.id} has not ended; wait for it, or cancel it first"
        if db.job_of(run).deleted:
            return f"the job of run {run.id} was deleted, so it cannot run again"
        if run.attempt >= MAX_ATTEMPTS:
            return f"run {run.id} has had {MAX_ATTEMPTS} attempts; run its job anew"
    for run in again:
        if not run.ended and run.cause not in ("parents", "turn"):
            return f"run {run.id} is still dealing with the last attempt; retry after it"
    return _why_not_wait_again(db, chosen[0])


def set_paused(db: Session, flow: list[Run], is_paused: bool) -> None:
    """While a flow is paused, its running commands finish and no other starts."""
    if all(run.ended for run in flow):
        message = "the flow has already ended; retry it, or run its first job again"
        raise Refusal(message, "conflict")
    db.get_many(Job, [run.job for run in flow])
    for run in flow:
        run.is_paused = is_paused
        db.save(run)
        if run.state == "queued" and is_paused:
            lifecycle.enqueue(db, run)  # For a paused run, this takes it out of the queue.
    if not is_paused:
        steps.resume(db, flow)
    queries.set_flows_paused(db, [flow[0].flow], is_paused)


def _check_room(db: Session, job: Job, count: int, advice: str, field: str | None = None) -> None:
    if count + firing.count_waiting(db, [job.id])[job.id] > firing.MAX_WAITING:
        message = f"at most {firing.MAX_WAITING} runs of {job.title} can wait; {advice}"
        raise Refusal(message, "invalid" if field else "conflict", field)


def _mending_run(db: Session, job: Job, force: bool) -> Run | None:
    """A run by hand that stands for today's firing, if that is one to mend and it can."""
    own = asking.firing_to_mend(db, job)
    if not own:
        return None
    inputs = step_inputs.find(db, job, [own])
    if not force and step_inputs.first_not_done(job, inputs.get(own.key, [])):
        return None
    (run,) = _asked_runs(db, job, [own], "manual", inputs, force)
    return run


def _runs_for(db: Session, job: Job, firings: Sequence[Firing], force: bool) -> list[Run]:
    inputs = step_inputs.find(db, job, firings)
    for runs in inputs.values():
        unmet = step_inputs.first_not_done(job, runs)
        if unmet and not force:
            message = (
                f"for {unmet.date}, run {unmet.id} of {db.job_of(unmet).title} has not succeeded, "
                f'and {job.title} needs it; mend that run, or send "force": true'
            )
            raise Refusal(message, "conflict")
    schedules.note_backfill(job, [each.due for each in firings])
    return _asked_runs(db, job, firings, "backfill", inputs, force)


def _asked_runs(
    db: Session,
    job: Job,
    firings: Sequence[Firing],
    trigger: Trigger,
    inputs: Mapping[str, list[Run]],
    force: bool,
) -> list[Run]:
    """A run for each firing. A firing that has a run which lacks its period keeps that one."""
    waiters = _waiters(db, job, [each.key for each in firings])
    runs = []
    for own in firings:
        run = waiters.get(own.key) or periods.new_run(db, job, own, trigger)
        if run.ended:
            periods.wait_again(db, run)
        step_inputs.copy_variables(db, inputs.get(own.key, []), run)
        if periods.must_check(job, run):
            _ask(db, run, force)
        if trigger == "backfill":
            run.origin = trigger
        runs.append(run)
    return runs


def _waiters(db: Session, job: Job, keys: list[str]) -> dict[str, Run]:
    if not job.periods.is_recorded:
        return {}
    rows = db.get_many(FiringRow, [ledger.row_id(job.id, key) for key in keys]).values()
    runs = db.get_many(Run, [row.waiter for row in rows])
    return {row.key: runs[row.waiter] for row in rows if row.waiter in runs}


def _ask(db: Session, run: Run, force: bool) -> None:
    periods.make_patient(db, run)
    run.period = replace(run.period, is_asked=True, is_forced=force)


def _has_held_up_its_flow(run: Run) -> bool:
    if run.cause == "blocked" or not run.ended:
        return False
    return branches.has_failed(run) or run.cause in ("paused", *ledger.LACKS_PERIOD)


def _blocked_for_good(flow: list[Run]) -> list[Run]:
    """The blocked steps, unless what blocked them is already waiting to be retried."""
    if any(run.cause == "turn" for run in flow):
        return []
    return [run for run in flow if run.cause == "blocked"]


def _has_to_get_its_period(db: Session, run: Run) -> bool:
    was_never_queued = run.id == run.flow and not run.shards
    return was_never_queued and periods.must_check(db.job_of(run), run)


def _why_not_wait_again(db: Session, run: Run) -> str | None:
    """Two runs that waited for one period would both start."""
    key = ledger.key_of(run)
    if not key or not _has_to_get_its_period(db, run):
        return None
    other = _waiters(db, db.job_of(run), [key]).get(key)
    if other and other.id != run.id and not other.ended:
        return f"run {other.id} already waits for the same period"
    return None


def _retry_ended(db: Session, chosen: Sequence[Run], force: bool) -> None:
    first = chosen[0]
    flow = queries.runs_of_flows(db, [first.flow])
    problem = why_not_retry(db, flow, chosen)
    if problem:
        raise Refusal(problem, "conflict")
    if _has_to_get_its_period(db, first):
        _retry_period(db, first, force)
        return
    must_wait = _must_wait_its_turn(db, flow)
    for run in chosen:
        steps.reopen(db, run)
    if must_wait:
        _wait_turn(db, flow, chosen)
    else:
        steps.plan(db, list(chosen))


def _retry_period(db: Session, run: Run, force: bool) -> None:
    if run.ended:
        periods.wait_again(db, run)
    _ask(db, run, force)
    firing.admit(db, [run])


def _must_wait_its_turn(db: Session, flow: list[Run]) -> bool:
    if any(not run.ended and run.cause != "turn" for run in flow):
        return False  # The flow is under way, so the turn is its own.
    root = db.job_of(flow[0])
    active = firing.active_runs(db, [root.id]).get(root.id)
    is_waiting = any(run.cause == "turn" for run in flow)
    return is_waiting or (active is not None and root.spec.overlap != "allow")


def _wait_turn(db: Session, flow: list[Run], chosen: Sequence[Run]) -> None:
    """The flow then goes in order like one of a backfill, so that no later firing replaces it."""
    for run in (flow[0], *chosen):
        run.period = replace(run.period, is_late=True)
        db.save(run)
    for run in chosen:
        lifecycle.transition(db, run, "wait", "turn", "waits for the runs before it")

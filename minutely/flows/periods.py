"""A run waits for its period, and is then released or skipped.

`hold` is the one door. core/firing.py sends every new run through it, and so does whoever has a
reason to look at a waiting run again: a result, an edit, a retry or the end of its wait.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from minutely.core import firing, lifecycle, variables
from minutely.flows import dates, ledger, links, needs, schedules, standing, steps
from minutely.flows.needs import Decision, Follower
from minutely.flows.rows import Success
from minutely.flows.standing import Standing
from minutely.flows.timetable import Firing
from minutely.store.rows import Cause, Job, Run, Trigger
from minutely.store.session import Session

# How long a run that makes up for the past waits for its period.
PATIENCE_SECONDS = dates.DAY_SECONDS


def hold(db: Session, runs: Sequence[Run]) -> list[Run]:
    """Keep back the runs that lack their period, and return those that may go on."""
    _follow_intervals(db, runs)
    checked = [run for run in runs if must_check(db.job_of(run), run)]
    if not checked:
        return list(runs)
    _decide(db, checked)
    kept = {run.id for run in checked if not run.period.is_released}
    return [run for run in runs if run.id not in kept]


def must_check(job: Job, run: Run) -> bool:
    """Whether a run has yet to get its period from jobs of other flows."""
    if run.cause in ledger.LACKS_PERIOD:
        return True
    if not job.spec.after or run.period.is_released:
        return False
    return not job.is_step and ledger.key_of(run) is not None


def new_run(db: Session, job: Job, own: Firing, trigger: Trigger) -> Run:
    """The first run of a flow that stands for this firing. The caller goes on to admit it."""
    run = firing.new_run(db, job, own.due, trigger)
    if job.spec.after:
        run.zone = _zone_of_flow(db, job)
        run.period = replace(run.period, key=own.key)
    elif trigger == "manual":  # Without a key, a run by hand counts for no period.
        run.period = replace(run.period, key=own.key)
    _set_due(run, own.due, own.date.isoformat())
    return run


def wait_again(db: Session, run: Run) -> None:
    """Reopen a run that was skipped, so that it can be admitted anew."""
    steps.reopen(db, run)
    lifecycle.transition(db, run, "wait", _cause(db.job_of(run)), "waits for its period")


def make_patient(db: Session, run: Run) -> None:
    """The run makes up for the past: it goes in order, and waits a day for what it lacks."""
    run.period = replace(run.period, is_late=True, patient_until=db.now + PATIENCE_SECONDS)


def inherit(db: Session, run: Run, successes: Sequence[Success]) -> None:
    """Give a run the variables of these successes. Of two with one name, the later due wins."""
    values = {}
    setters = [success for success in successes if success.variables]
    for success in sorted(setters, key=lambda each: (each.due, each.serial)):
        values.update(success.variables)
    run.inherited = variables.add(db, run, values) | run.inherited


def take_spares(db: Session, job: Job, spares: dict[int, Success]) -> None:
    """Use up these spare successes, given by the id of the followed job, for this follower."""
    if spares:
        serials = {followed: success.serial for followed, success in spares.items()}
        job.periods = replace(job.periods, taken=job.periods.taken | serials)
        db.save(job)


def _decide(db: Session, runs: list[Run]) -> None:
    known = links.shared(db)
    known.load(db, [run.job for run in runs])
    ledger.preload(db, runs)
    firings = {}
    for run in runs:
        follower = known.followers[run.job]
        if _still_fits(db.job_of(run), follower, run):
            firings[run.id] = (follower, standing.firing_of(run, follower))
        else:
            _skip_as_outdated(db, run)
    reader = standing.Reader(db, firings.values())
    for run in runs:
        if run.id in firings:
            _act(db, run, reader.standing(*firings[run.id]))
    # The steps of a flow that is not needed are skipped too, and so are done for their followers.
    steps.open_flows(db, [run for run in runs if run.cause == "unneeded" and not run.is_open])


def _act(db: Session, run: Run, stands: Standing) -> None:
    job = db.job_of(run)
    if stands.own.key != needs.NO_PERIOD:  # An edit above a join may have moved its due time.
        _set_due(run, stands.own.due, stands.own.date.isoformat())
    decision = Decision.RUN if run.period.is_forced else stands.decision
    is_paused = bool(job.paused or job.is_unloaded) and not run.period.is_asked
    if decision is Decision.WAIT:
        _wait(db, run, stands, is_paused)
        return
    ledger.stop_waiting(db, ledger.row_of(db, run))
    if decision is Decision.SKIP_AS_EMPTY:
        lifecycle.transition(db, run, "end", "unneeded", _why_empty(db, stands))
        return
    take_spares(db, job, _spares(stands))
    if decision is Decision.SKIP_AS_SWITCHED_OFF:
        reason = "all the firings that it needs were switched off"
        lifecycle.transition(db, run, "end", "unneeded", reason)
    elif is_paused:
        lifecycle.transition(db, run, "end", "paused", "its job is paused")
    else:
        _release(db, run, stands)


def _release(db: Session, run: Run, stands: Standing) -> None:
    successes = [success for part in stands.parts for success in part.successes]
    if stands.own.key == needs.NO_PERIOD:
        _set_due(run, max((success.due for success in successes), default=run.due))
    inherit(db, run, successes)
    # `admit` saves the run. Stored any sooner, a new run would seem to be its own predecessor.
    run.period = replace(run.period, is_released=True)


def _wait(db: Session, run: Run, stands: Standing, is_paused: bool) -> None:
    row = ledger.row_of(db, run)
    row.waiter = run.id
    row.awaits = stands.last_missing_row
    if run.trigger == "catchup" and not run.period.patient_until:
        make_patient(db, run)  # The jobs that it follows are catching up too.
    deadline = stands.follower.gives_up_at(stands.own)
    if deadline is not None:
        # The second bound is for a clock that has been set back.
        deadline = max(deadline, min(run.period.patient_until, db.now + PATIENCE_SECONDS))
    cause = _cause(db.job_of(run))
    lacked = standing.in_words(db, stands)
    if deadline is None or db.now < deadline:
        lifecycle.transition(db, run, "wait", cause, f"waits for {lacked}", deadline)
    elif is_paused:
        lifecycle.transition(db, run, "end", "paused", "its job is paused")
    else:
        lifecycle.transition(db, run, "end", cause, f"it waited in vain for {lacked}")


def _still_fits(job: Job, follower: Follower, run: Run) -> bool:
    """False if an edit has made the job a step, or given it periods of another length."""
    has_become_a_step = bool(job.spec.after) and not follower.followed
    return follower.has_key(ledger.key_of(run) or "") and not has_become_a_step


def _skip_as_outdated(db: Session, run: Run) -> None:
    row = ledger.row_of(db, run)
    if row.waiter == run.id:
        ledger.stop_waiting(db, row)
    reason = "its job was edited, and no longer has this period"
    lifecycle.transition(db, run, "end", "gate" if run.cause == "gate" else "join", reason)


def _follow_intervals(db: Session, runs: Sequence[Run]) -> None:
    """Notice an `@every` that counts from a new time without an edit, as after a clock step."""
    for run in runs:
        job = db.job_of(run)
        if not job.periods.is_recorded or run.trigger not in ("schedule", "catchup"):
            continue
        is_new = run.cause is None and run.due > job.schedule_changed_at
        if is_new and schedules.has_left_its_anchor(job):
            schedules.note_new_interval(job, run.due)
            db.save(job)
            links.forget(db)


def _zone_of_flow(db: Session, job: Job) -> str:
    """A step that begins a flow of its own still goes by the clock of its flow's first job."""
    if not job.is_step:
        return job.zone
    known = links.shared(db)
    known.load(db, [job.id])
    table = known.timetables[job.id]
    return table.zone if table else job.zone


def _set_due(run: Run, due: float, date: str | None = None) -> None:
    """Give a run its due time, and its date if that is not the date of this time."""
    run.due = due
    run.own_date = None
    if date and date != run.date:
        run.own_date = date


def _spares(stands: Standing) -> dict[int, Success]:
    return {
        part.need.job: part.successes[0]
        for part in stands.parts
        if part.need.firings is None and part.successes
    }


def _why_empty(db: Session, stands: Standing) -> str:
    empty = next(part.need.job for part in stands.parts if part.need.firings == ())
    word = next(each.word for each in stands.follower.followed if each.job == empty)
    title = db.get_many(Job, [empty])[empty].title
    if word == "latest":
        return f"{title} has had no firing since this job's previous time"
    return f'{title} has no firing in the period "{word}"'


def _cause(job: Job) -> Cause:
    return "gate" if job.spec.cron else "join"

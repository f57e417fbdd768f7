"""Finds a job's last due time, and either the run for that time or the cause why there is none."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from minutely.flows import dates, ledger, timetable
from minutely.flows.links import Links
from minutely.flows.needs import Follower
from minutely.flows.queries import edges_above
from minutely.flows.rows import FiringRow
from minutely.flows.timetable import Firing, JoinTimetable
from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.why import eras, queries
from minutely.why.eras import Era

GapCause = Literal["paused", "missed", "excluded", "not_created", "not_loaded", "pruned"]
RUNS_LOOKED_BACK = 50


class Finding(Struct):
    """What became of one due time. It has either a run or a cause."""

    job: Job
    due: float | None  # This is None if the job has had no due time.
    run: Run | None = None
    cause: GapCause | None = None
    # This is the job's past, and the place in it of the era of the due time.
    past: Sequence[Era] = ()
    place: int = 0
    missed_record: Run | None = None  # One skipped run records all the times of an outage.
    # A job that follows others has no run, because of this finding about one of them.
    upstream: "Finding | None" = None

    @property
    def era(self) -> Era:
        return self.past[self.place]


def past_of(db: Session, job: Job) -> list[Era]:
    return eras.of_job(job, queries.timing_changes(db, job.id))


def find(db: Session, job: Job, moment: float) -> Finding:
    """What became of the job's last due time at or before `moment`."""
    if job.deleted:
        moment = min(moment, job.deleted)
    past = past_of(db, job)
    era = past[eras.place_of(past, moment)]
    if era.schedule:
        return _by_schedule(db, job, past, moment)
    if job.deleted or job.spec.cron or not job.spec.after:
        return _by_last_run(db, job, past, moment)
    if job.is_step:
        return _for_step(db, job, past, moment)
    return _for_join(db, job, past, moment)


def most_telling(runs: Sequence[Run]) -> Run:
    """Of several runs for one due time, the latest firing's shard that is furthest from success."""
    latest_flow = max(run.flow for run in runs)
    shards = [run for run in runs if run.flow == latest_flow]
    return min(shards, key=lambda run: (not run.is_failure, run.state == "succeeded", run.id))


def _by_schedule(db: Session, job: Job, past: list[Era], moment: float) -> Finding:
    if job.due is not None:
        moment = min(moment, job.due - 1)  # A time that waits for its jitter is still to come.
    last_run = _last_run_for_a_due_time(db, job, moment)
    found = eras.last_due(_anchored(past, last_run), moment)
    if last_run and (found is None or last_run.due >= found[0]):
        return _with_run(db, job, last_run.due) or Finding(job, last_run.due, last_run)
    if found is None:
        return _without_any(job, past, moment)
    due, place = found
    return _with_run(db, job, due) or _gap(Finding(job, due, past=past, place=place), last_run)


def _last_run_for_a_due_time(db: Session, job: Job, moment: float) -> Run | None:
    earlier = queries.last_runs_due_by(db, job.id, moment, RUNS_LOOKED_BACK)
    return next((run for run in earlier if _is_for_a_due_time(run)), None)


def _is_for_a_due_time(run: Run) -> bool:
    """A run by hand is not, unless it mends a firing."""
    return ledger.key_of(run) is not None


def _anchored(past: list[Era], last_run: Run | None) -> list[Era]:
    """An `@every` counts anew when the clock is set back, which only its runs show."""
    if not last_run or last_run.trigger not in ("schedule", "catchup"):
        return past
    place = eras.place_of(past, last_run.due)
    return [*past[:place], past[place]._replace(anchor=int(last_run.due)), *past[place + 1 :]]


def _with_run(db: Session, job: Job, due: float) -> Finding | None:
    runs = [run for run in queries.runs_due_at(db, job.id, due) if _is_for_a_due_time(run)]
    return Finding(job, due, most_telling(runs)) if runs else None


def _gap(finding: Finding, last_run: Run | None) -> Finding:
    """Give a due time that has no run its cause. `last_run` is the job's run before that time."""
    due = finding.due or 0
    if last_run and last_run.cause == "missed" and (last_run.ended or 0) >= due:
        finding.missed_record = last_run
    may_be_pruned = not finding.missed_record and _is_before_history(finding, due, last_run)
    finding.cause = cause_of_gap(finding.era, int(due), may_be_pruned)
    return finding


def _is_before_history(finding: Finding, due: float, last_run: Run | None) -> bool:
    if finding.era.began_with is None and last_run is None:
        return True  # An older version may have pruned the run, and did not note how far it went.
    return due <= finding.job.pruned_until


def cause_of_gap(era: Era, due: int, may_be_pruned: bool) -> GapCause:
    """Why a due time of this era has no run. Of several causes, the first one here counts."""
    if era.knowledge == "unborn":
        return "not_created"
    if era.knowledge == "forgotten":
        return "pruned"
    if era.schedule and era.schedule.exclusion(due):
        return "excluded"
    if era.timing.is_paused:
        return "paused"
    if era.timing.is_unloaded:
        return "not_loaded"
    return "pruned" if may_be_pruned else "missed"


def _by_last_run(db: Session, job: Job, past: list[Era], moment: float) -> Finding:
    """For a job that no clock fires, a due time is whenever it was asked to run."""
    for last in queries.last_runs_due_by(db, job.id, moment, 1):
        return Finding(job, last.due, most_telling(queries.runs_due_at(db, job.id, last.due)))
    return _without_any(job, past, moment)


def _without_any(job: Job, past: list[Era], moment: float) -> Finding:
    """The job has neither a run nor a due time at or before this moment."""
    place = eras.place_of(past, moment)
    has_lost_runs = job.pruned_until > 0 and past[place].knowledge != "unborn"
    cause: GapCause = "pruned" if has_lost_runs else "not_created"
    return Finding(job, None, cause=cause, past=past, place=place)


def _for_step(db: Session, job: Job, past: list[Era], moment: float) -> Finding:
    """A step has the due times of the first job of its flow."""
    first = find(db, _first_job_of(db, job), moment)
    own = _by_last_run(db, job, past, moment)
    if first.due is None or _comes_instead(own.run, first):
        return own
    place = eras.place_of(past, first.due)
    gap = Finding(job, first.due, cause="not_created", past=past, place=place)
    in_flow = queries.runs_in_flow(db, first.run.flow, job.id) if first.run else []
    if in_flow:
        return Finding(job, first.due, most_telling(in_flow))
    if past[place].knowledge == "unborn":
        return gap
    if first.run and first.run.is_open:  # The flow has its steps, and this job was not yet one.
        return replace(gap, upstream=first)
    # Until its flow opens, the first run stands for all the steps.
    return replace(gap, run=first.run, cause=first.cause, upstream=first)


def _comes_instead(own: Run | None, first: Finding) -> bool:
    """Whether a step's own last run is the one to explain, and not its run in the first's flow."""
    if own is None or own.due < (first.due or 0):
        return False
    if first.run and own.flow < first.run.flow and own.due == first.due:
        return False
    return _is_for_a_due_time(own) or not (first.job.spec.cron and first.job.next)


def _first_job_of(db: Session, step: Job) -> Job:
    parent_of = {child: parent for parent, child, _ in edges_above(db, [step.id])}
    jobs = db.get_many(Job, parent_of.values())
    job = step
    while job.is_step and job.id in parent_of:
        job = jobs[parent_of[job.id]]
    return job


def _for_join(db: Session, job: Job, past: list[Era], moment: float) -> Finding:
    links = Links()
    links.load(db, [job.id])
    follower = links.followers[job.id]
    table = follower.timetable
    if not isinstance(table, JoinTimetable):
        return _by_last_run(db, job, past, moment)
    firing = _last_firing_of_join(table, moment)
    if firing is None:
        return _by_last_run(db, job, past, moment)
    row = db.get(FiringRow, ledger.row_id(job.id, firing.key))
    # An edit above a join can move its past times. Then its runs still tell what really was.
    run = _run_of_row(db, row) or _last_run_since(db, job, firing.due, moment)
    if run:
        return Finding(job, run.due, run)
    place = eras.place_of(past, firing.due)
    gap = Finding(job, firing.due, cause="not_created", past=past, place=place)
    if row or firing.due <= job.pruned_until:
        return replace(gap, cause="pruned")
    if firing.due < (job.periods.join_since or 0):
        return gap
    return _behind_followed_job(db, gap, follower, firing)


def _run_of_row(db: Session, row: FiringRow | None) -> Run | None:
    if row is None:
        return None
    return run_of_firing(db, max(row.open_runs.values(), default=row.run))


def _last_run_since(db: Session, job: Job, since: float, moment: float) -> Run | None:
    last = _last_run_for_a_due_time(db, job, moment)
    return run_of_firing(db, last.id) if last and last.due >= since else None


def _last_firing_of_join(table: JoinTimetable, moment: float) -> Firing | None:
    """Each period costs all the firings that it needs, so this looks at as few as it can."""
    present = dates.period_at(table.unit, moment, dates.date_of(moment, table.zone))
    last = None
    period = present
    # A later period may be due already, as the one for tomorrow is if it needs "yesterday".
    while period.start() <= moment + table.reach:
        firing = timetable.firing_for(table, period)
        if firing and firing.due > moment:
            break
        last = firing or last
        period = period.shifted(1)
    return last or _last_firing_before(table, present, moment)


def _last_firing_before(table: JoinTimetable, period: dates.Period, moment: float) -> Firing | None:
    for periods_back in range(1, timetable.PERIODS_AHEAD):
        firing = timetable.firing_for(table, period.shifted(-periods_back))
        if firing and firing.due <= moment:
            return firing
    return None


def run_of_firing(db: Session, run_id: int | None) -> Run | None:
    """The run, or another shard of its firing that tells more. None if it has been pruned."""
    run = db.get(Run, run_id)
    return most_telling(queries.runs_in_flow(db, run.flow, run.job) or [run]) if run else None


def _behind_followed_job(db: Session, gap: Finding, follower: Follower, own: Firing) -> Finding:
    """A join gets its run when the first of the firings that it needs ends, and none has."""
    # Only a job that it follows with its shortest period is sure to give it that run.
    needs = zip(follower.followed, follower.needs(own), strict=True)
    repeating = [(followed, need) for followed, need in needs if need.firings]
    _, need = min(repeating, key=lambda pair: _seconds_of(pair[0].word))
    assert need.firings
    followed = db.get_many(Job, [need.job])[need.job]
    upstream = find(db, followed, need.firings[0].due)
    if upstream.run and upstream.run.ended and not upstream.upstream:
        return gap  # The firing has ended, so the join came by this time through a later edit.
    return replace(gap, cause=upstream.cause or "not_created", upstream=upstream)


def _seconds_of(period_word: str) -> float:
    return dates.LONGEST_SECONDS[dates.MEANINGS[period_word].unit]

"""What a firing's result means for the jobs of other flows that follow its job.

It can give a join its run for a period, let a waiting run start, bring a skipped run back, or,
if it was run by hand, start a join by hand as well.
"""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from minutely.core import firing
from minutely.flows import dates, ledger, links, needs, periods, queries, standing
from minutely.flows.ledger import Outcome
from minutely.flows.needs import Decision, Follower
from minutely.flows.rows import FiringRow, Success
from minutely.flows.standing import Standing
from minutely.flows.timetable import Firing, JoinTimetable
from minutely.store.rows import Job, Run, Trigger
from minutely.store.session import Session

# Runs by hand of the jobs above a join count as one trial if they are at most this far apart.
TRIAL_SECONDS = dates.DAY_SECONDS


class Candidate(NamedTuple):
    """A firing of a follower that may now run, and the run whose end gave the occasion."""

    follower: Follower
    own: Firing
    occasion: Run

    @property
    def row_id(self) -> str:
        return ledger.row_id(self.follower.job, self.own.key)


def pass_on(db: Session, ended: list[Run]) -> None:
    """Record the results of these runs, and let the runs go on that needed them."""
    outcomes = [each for each in ledger.note_ended(db, ended) if db.job_of(each.run).is_followed]
    if not outcomes:
        return
    joins = links.shared(db).joins_below(db, [outcome.run.job for outcome in outcomes])
    candidates = _candidates(db, outcomes, joins)
    done = {outcome.row.id: outcome for outcome in outcomes if outcome.row.is_done}
    awaiting = queries.firings_that_await(db, list(done), also_load=list(candidates))
    runs = _new_join_runs(db, list(candidates.values()))
    # A join that runs again is not done until it has, so this must come before any release.
    ledger.note_begun(db, runs)
    runs += _wake(db, awaiting, done)
    _admit_in_order(db, runs)
    _run_trials(db, outcomes, joins)


def recheck(db: Session, job_ids: list[int]) -> None:
    """These jobs, or jobs above them, were edited. Their runs may now need other firings.

    An edit starts no run that was skipped, or dropping one name from `after` could start the runs
    of many past days.
    """
    rows = queries.firings_that_lack(db, job_ids)
    waiters = db.get_many(Run, [row.waiter for row in rows])
    waiting = {id: run for id, run in waiters.items() if not run.ended}
    for row, stands in _standings(db, [row for row in rows if row.waiter not in waiting]):
        if stands and stands.decision is Decision.WAIT:
            _await_next(db, row, stands)
        else:
            ledger.stop_waiting(db, row)
    _admit_in_order(db, list(waiting.values()))


def _admit_in_order(db: Session, runs: list[Run]) -> None:
    firing.admit(db, sorted(runs, key=lambda run: (run.due, run.id)))


def _candidates(
    db: Session, outcomes: list[Outcome], joins: dict[int, list[Follower]]
) -> dict[str, Candidate]:
    """By the id of its row, each firing of a join that needs one of these."""
    found = {}
    for outcome in outcomes:
        for join in joins[outcome.run.job]:
            for candidate in _firings_touched(db, outcome, join):
                found[candidate.row_id] = candidate
    return found


def _firings_touched(db: Session, outcome: Outcome, join: Follower) -> Iterator[Candidate]:
    """The firings of a join that need the firing which has just ended."""
    run = outcome.run
    ended = standing.stored_firing(run)
    followed = next(each for each in join.followed if each.job == run.job)
    if not isinstance(join.timetable, JoinTimetable):
        if outcome.is_spare:
            yield Candidate(join, ended._replace(key=needs.NO_PERIOD), run)
    elif followed.timetable and not outcome.is_spare:
        # A monthly firing is not to give a daily join its runs for the whole month ahead.
        is_longer = dates.MEANINGS[followed.word].unit != join.timetable.unit
        for own in join.timetable.firings_that_need(followed.word, ended):
            if own.due <= db.now or not is_longer:
                yield Candidate(join, own, run)


def _new_join_runs(db: Session, candidates: list[Candidate]) -> list[Run]:
    """Make a run for each of these firings that has none yet, or is to run again."""
    rows = db.get_many(FiringRow, [each.row_id for each in candidates])
    first_time = [each for each in candidates if each.row_id not in rows]
    jobs = db.get_many(Job, [each.follower.job for each in first_time])
    wanted = [each for each in first_time if _is_owed(jobs[each.follower.job], each)]
    wanted += _to_run_again(db, candidates, rows)
    return [_new_join_run(db, each) for each in wanted]


def _new_join_run(db: Session, candidate: Candidate) -> Run:
    job = _job_of(db, candidate.follower)
    run = periods.new_run(db, job, candidate.own, "after")
    _take_after(run, candidate.occasion)
    if run.is_replay:
        periods.make_patient(db, run)
    return run


def _to_run_again(
    db: Session, candidates: list[Candidate], rows: dict[str, FiringRow]
) -> list[Candidate]:
    decided = [each for each in candidates if each.row_id in rows and not rows[each.row_id].waiter]
    reader = standing.Reader(db, [(each.follower, each.own) for each in decided])
    return [each for each in decided if _runs_again(reader, each, rows[each.row_id])]


def _is_owed(job: Job, candidate: Candidate) -> bool:
    """A run that would have been due before its job was made comes only from a backfill."""
    if candidate.own.key == needs.NO_PERIOD or candidate.occasion.origin == "backfill":
        return True
    return candidate.own.due >= (job.periods.join_since or 0)


def _runs_again(reader: standing.Reader, candidate: Candidate, row: FiringRow) -> bool:
    """A period that has had its run gets another once all that it needs has run again."""
    if candidate.own.key == needs.NO_PERIOD:
        return True  # Each new success begins the next set.
    stands = reader.standing(candidate.follower, candidate.own)
    successes = [success for part in stands.parts for success in part.successes]
    return not stands.lacking and all(success.serial > row.last_seen for success in successes)


def _wake(db: Session, awaiting: list[FiringRow], done: dict[str, Outcome]) -> list[Run]:
    """The runs to look at again, now that the firing which each of them awaited is done."""
    waiters = db.get_many(Run, [row.waiter for row in awaiting])
    db.get_many(Job, [row.job for row in awaiting])
    runs = []
    skipped = []
    occasions = {}
    for row in awaiting:
        outcome = done[str(row.awaits)]
        waiter = waiters.get(row.waiter)
        if waiter and not waiter.ended:
            _take_after(waiter, outcome.run)
            runs.append(waiter)
        elif not outcome.is_spare:  # A spare success is left for the next run, not a past one.
            skipped.append(row)
            occasions[row.id] = outcome.run
    return runs + _bring_back_if_mended(db, skipped, occasions)


def _bring_back_if_mended(
    db: Session, skipped: list[FiringRow], occasions: dict[str, Run]
) -> list[Run]:
    runs = []
    for row, stands in _standings(db, skipped):
        if not stands or _is_past_max_delay(db, db.get(Run, row.waiter), stands):
            ledger.stop_waiting(db, row)
        elif stands.decision is Decision.WAIT:
            _await_next(db, row, stands)
        else:
            run = _bring_back(db, db.get(Run, row.waiter), stands)
            _take_after(run, occasions[row.id])
            runs.append(run)
    return runs


def _is_past_max_delay(db: Session, skipped: Run | None, stands: Standing) -> bool:
    """Only a request can start such a run. One that the history has pruned counts as scheduled."""
    job = _job_of(db, stands.follower)
    if not job.spec.max_delay or (skipped and skipped.start_by is None):
        return False
    return stands.own.due + job.jitter_seconds + job.spec.max_delay <= db.now


def _bring_back(db: Session, skipped: Run | None, stands: Standing) -> Run:
    """Reopen a skipped run, or make a new one if the history has pruned it."""
    job = _job_of(db, stands.follower)
    if skipped:
        run = skipped
        start_by = run.start_by
        periods.wait_again(db, run)
        run.start_by = start_by  # Nobody has asked for the run, so its max_delay still holds.
    else:
        trigger: Trigger = "after" if stands.follower.is_join else "schedule"
        run = periods.new_run(db, job, stands.own, trigger)
    run.period = replace(run.period, is_late=True)
    return run


def _take_after(run: Run, occasion: Run) -> None:
    """A run that is owed to a backfill or a catch-up is part of it."""
    if occasion.origin == "backfill" and run.trigger == "after":
        run.origin = "backfill"
    if occasion.is_replay:
        run.period = replace(run.period, is_late=True)


def _await_next(db: Session, row: FiringRow, stands: Standing) -> None:
    row.awaits = stands.last_missing_row
    db.save(row)


def _standings(db: Session, rows: list[FiringRow]) -> list[tuple[FiringRow, Standing | None]]:
    """Each row with its standing, or with None if its job no longer has such a firing."""
    known = links.shared(db)
    known.load(db, [row.job for row in rows])
    firings = {}
    for row in rows:
        follower = known.followers[row.job]
        if follower.followed and follower.has_key(row.key):
            stored = Firing(row.key, int(row.due or 0), row.date)
            firings[row.id] = (follower, standing.current_firing(follower, stored))
    reader = standing.Reader(db, firings.values())
    return [(row, reader.standing(*firings[row.id]) if row.id in firings else None) for row in rows]


def _run_trials(db: Session, outcomes: list[Outcome], joins: dict[int, list[Follower]]) -> None:
    """Run by hand each join with periods whose followed jobs have all just been run by hand."""
    spares = [outcome for outcome in outcomes if outcome.is_spare]
    tried = {join.job: join for each in spares for join in joins[each.run.job] if join.timetable}
    _preload_spares(db, list(tried.values()))
    runs = []
    for join in tried.values():
        run = _trial(db, _job_of(db, join), join)
        if run:
            runs.append(run)
    firing.admit(db, runs)


def _preload_spares(db: Session, joins: list[Follower]) -> None:
    followed = {each.job for join in joins for each in join.followed}
    db.get_many(FiringRow, [ledger.row_id(job_id, ledger.SPARE) for job_id in followed])
    db.get_many(Job, [join.job for join in joins])


def _trial(db: Session, job: Job, join: Follower) -> Run | None:
    spares = _fresh_spares(db, join)
    if not spares or job.paused or job.is_unloaded:
        return None
    if all(success.is_switched_off for success in spares.values()):
        return None
    run = firing.new_run(db, job, max(success.due for success in spares.values()), "after")
    run.origin = "manual"
    periods.take_spares(db, job, spares)
    periods.inherit(db, run, list(spares.values()))
    return run


def _fresh_spares(db: Session, join: Follower) -> dict[int, Success] | None:
    """By job, a spare success of each job that the join follows, or None if one has none."""
    spares = {}
    for followed in join.followed:
        row = standing.untaken_spare(db, join.job, followed.job)
        if not row or not row.success:
            return None
        if followed.timetable and row.recorded < db.now - TRIAL_SECONDS:
            return None
        spares[followed.job] = row.success
    return spares


def _job_of(db: Session, follower: Follower) -> Job:
    return db.get_many(Job, [follower.job])[follower.job]

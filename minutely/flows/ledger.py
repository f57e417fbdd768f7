"""The table `firings`: the one place that says whether a firing is done.

Only jobs that follow, or are followed by, jobs of other flows have rows. A row keeps the variables
of its success, so it serves a period long after `--history` has pruned its run.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from itertools import chain
from typing import NamedTuple

from minutely.core import variables
from minutely.flows import links, queries, timetable
from minutely.flows.dates import DAY_SECONDS
from minutely.flows.rows import FiringRow, Success
from minutely.store.rows import Run
from minutely.store.session import Session

# The key of a job's latest success that belongs to no period: one of a run by hand, or any one
# of a job that has no repeating schedule. Each follower can take it once.
SPARE = "spare"
# The causes of a run that waits for its period, or that was skipped for lack of it.
LACKS_PERIOD = ("gate", "join")
# The oldest firing of "last_month" is two months old, and its run may wait for one more.
KEEP_SECONDS = 100 * DAY_SECONDS
# No run needs a period of the calendar that is further than this from its own due time.
REACH_SECONDS = 65 * DAY_SECONDS


class Outcome(NamedTuple):
    """A row that has just changed, with the run whose end changed it."""

    row: FiringRow
    run: Run
    is_spare: bool = False


def row_id(job_id: int, key: str) -> str:
    return f"{job_id}/{key}"


def key_of(run: Run) -> str | None:
    """The key of the firing that a run stands for, or None if it counts for no period."""
    if run.period.key:
        return run.period.key
    if run.origin == "manual" or run.trigger in ("manual", "reboot"):
        return None
    return timetable.key_of_time(run.due)


def counts_as_done(run: Run) -> bool:
    """A run that was switched off leaves nothing to wait for, as within a flow."""
    return run.state == "succeeded" or run.cause in ("condition", "unneeded")


def last_serial(db: Session) -> int:
    """Successes are numbered in the order in which they are recorded."""
    return db.meta.counters.get("success", 0)


def preload(db: Session, runs: Iterable[Run]) -> None:
    """Load the rows of these runs in one query."""
    keys = [(run.job, key_of(run)) for run in runs]
    db.get_many(FiringRow, [row_id(job_id, key) for job_id, key in keys if key])


def row_of(db: Session, run: Run) -> FiringRow:
    """The row of a run's firing, which is made if need be. The caller's changes are saved."""
    key = key_of(run)
    assert key
    id = row_id(run.job, key)
    row = db.get(FiringRow, id) or FiringRow(id, run.job, last_seen=last_serial(db))
    row.due = run.due
    row.date = date.fromisoformat(run.date)
    row.recorded = run.ended or db.now
    db.save(row)
    return row


def note_begun(db: Session, runs: Sequence[Run]) -> None:
    """A firing is not done while a run of it is under way, even if an earlier one succeeded."""
    going = [run for run in _recorded(db, runs) if not run.ended and key_of(run)]
    preload(db, going)
    for run in going:
        row_of(db, run).open_runs[run.flow] = run.id


def note_reopened(db: Session, copies: list[Run]) -> None:
    note_begun(db, list(db.get_many(Run, [copy.id for copy in copies]).values()))


def note_ended(db: Session, runs: Sequence[Run]) -> list[Outcome]:
    """Record the result of each firing whose shards have now all ended."""
    ended = [run for run in _recorded(db, runs) if run.ended]
    if not ended:
        return []
    firings = _with_all_shards(db, ended)
    links.shared(db).load(db, [run.job for run in ended])
    preload(db, ended)
    variables.preload(db, chain.from_iterable(firings))
    return [outcome for shards in firings for outcome in _outcomes_of(db, shards)]


def prune(db: Session, firsts: list[Run]) -> None:
    """Forget the firings of these flows' jobs that are old, and older than their history."""
    recorded = sorted(_recorded(db, firsts), key=lambda run: run.ended or 0)
    if recorded:
        pruned_until = {run.job: run.ended or 0 for run in recorded}
        before = min(db.now - KEEP_SECONDS, *pruned_until.values())
        queries.delete_old_firings(db, [run.flow for run in recorded], before, REACH_SECONDS)


def record_history(db: Session, job_ids: list[int]) -> None:
    """Give rows to the past runs of jobs that have only now come to need them."""
    runs = queries.runs_of_jobs(db, job_ids)
    note_ended(db, sorted(runs, key=lambda run: (run.ended or 0, run.id)))
    note_begun(db, runs)


def _recorded(db: Session, runs: Sequence[Run]) -> list[Run]:
    return [run for run in runs if db.job_of(run).periods.is_recorded]


def _with_all_shards(db: Session, ended: list[Run]) -> list[list[Run]]:
    """The runs of each of these firings, leaving out the firings of which a shard still runs."""
    sharded = [run for run in ended if run.shards > 1]
    unfinished = queries.unfinished_firings(db, sharded)
    finished = [run for run in sharded if (run.flow, run.job) not in unfinished]
    shards = defaultdict(list)
    for shard in queries.runs_in(db, {run.flow for run in finished}, {run.job for run in finished}):
        shards[shard.flow, shard.job].append(shard)
    firings = {
        (run.flow, run.job): shards.get((run.flow, run.job), [run])
        for run in ended
        if (run.flow, run.job) not in unfinished
    }
    return list(firings.values())


def _outcomes_of(db: Session, shards: list[Run]) -> Iterator[Outcome]:
    run = shards[0]
    success = _success_of(db, shards)
    if key_of(run):
        yield Outcome(_record(db, shards, success), run)
    is_of_a_period = key_of(run) and links.shared(db).timetables[run.job]
    if success and not is_of_a_period:
        spare = FiringRow(row_id(run.job, SPARE), run.job, success=success)
        spare.recorded = run.ended or db.now
        db.save(spare)
        yield Outcome(spare, run, is_spare=True)


def _success_of(db: Session, shards: list[Run]) -> Success | None:
    if not all(counts_as_done(shard) for shard in shards):
        return None
    success = Success(db.next_number("success"), shards[0].due)
    success.is_switched_off = all(shard.state == "skipped" for shard in shards)
    found = variables.by_id(db, variables.passed_on(shards))
    success.variables = {name: (each.value, each.secrets) for name, each in found.items()}
    return success


def _record(db: Session, shards: list[Run], success: Success | None) -> FiringRow:
    run = min(shards, key=counts_as_done)  # A shard that failed speaks for the firing.
    row = row_of(db, run)
    row.open_runs.pop(run.flow, None)
    row.run = run.id
    row.state = run.state
    # A run that never started has left the work of an earlier success as it was.
    if success or any(shard.first_started for shard in shards):
        row.success = success
    if row.waiter == run.id and run.cause not in LACKS_PERIOD:
        stop_waiting(db, row)
    return row


def stop_waiting(db: Session, row: FiringRow) -> None:
    """The firing is decided. Only successes from now on can make it run again."""
    row.waiter = None
    row.awaits = None
    row.last_seen = last_serial(db)
    db.save(row)

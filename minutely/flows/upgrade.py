"""Gates and joins that format 2 stored get their periods. This runs once, after the migration.

Format 2 paired the firings above a join in "rounds": each job fired once before any fired again,
and a round began after the longest gap between them. That rule survives only here, to find the
`period` that pairs the same firings.
"""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from itertools import islice, pairwise

from msgspec.structs import replace

from minutely import log
from minutely.core import lifecycle, variables
from minutely.flows import (
    dates,
    followers,
    graph,
    ledger,
    links,
    needs,
    queries,
    standing,
    timetable,
)
from minutely.flows.dates import MEANINGS, Meaning, Unit
from minutely.flows.links import Links
from minutely.flows.needs import Followed, Follower
from minutely.flows.rows import FiringRow, Success
from minutely.flows.timetable import Firing, JoinTimetable, Timetable
from minutely.schedule.rules import Schedule
from minutely.store.rows import Edge, Job, Run
from minutely.store.session import Session

SAMPLE_FROM = date(2029, 1, 1)
SAMPLE_ROUNDS = 8
MIDNIGHT_WEIGHT = 3
WORD_OF_MEANING = {meaning: word for word, meaning in MEANINGS.items()}


def convert(db: Session) -> None:
    children = list({child for _, child, _ in queries.edges_across_flows(db)})
    stored = graph.Graph(db, queries.connected_jobs(db, children), {})
    jobs = db.get_many(Job, stored.order)
    for id in stored.order:  # Parents come first, since a join's timetable depends on theirs.
        if stored.kinds.get(id) is Edge.JOIN:
            _convert_join(db, jobs[id])
    links.forget(db)
    graph.record_firings(db, stored)
    known = links.shared(db)
    known.load(db, children)
    runs = defaultdict(list)
    for run in queries.runs_of_jobs(db, children):
        runs[run.job].append(run)
    for id in children:
        _carry_on(db, jobs[id], known.followers[id], runs[id])
    followers.recheck(db, children)


def _convert_join(db: Session, job: Job) -> None:
    job.periods = replace(job.periods, join_since=job.created)
    db.save(job)
    join = _as_follower(db, job)
    if join.timetable:
        _give_period(db, job, join)
    _give_keys(db, _as_follower(db, job))


def _as_follower(db: Session, job: Job) -> Follower:
    known = Links()
    known.load(db, [job.id])
    return known.followers[job.id]


def _give_period(db: Session, job: Job, join: Follower) -> None:
    words = _words_that_keep_the_pairing(join.followed)
    if not words:
        log.info(
            f"{job.title} follows jobs that no period pairs as before. It now has the default, "
            '"today"; set its period if that is not what it needs',
            "warning",
        )
        return
    parents = db.get_many(Job, words)
    by_name = {parents[id].name or str(id): word for id, word in words.items()}
    distinct = set(words.values())
    job.spec = replace(job.spec, period=distinct.pop() if len(distinct) == 1 else by_name)
    job.revision = os.urandom(6).hex()
    log.info(f"{job.title} now has the period {json.dumps(job.spec.period)}, which pairs as before")


def _words_that_keep_the_pairing(followed: tuple[Followed, ...]) -> dict[int, str] | None:
    tables = {each.job: each.timetable for each in followed if each.timetable}
    if len(tables) < len(followed):
        return None
    starts = _starts_of_rounds(_schedules(tables.values()))
    units: tuple[Unit, ...] = ("day", "hour", "week", "month")
    for unit in units:
        words = [_words_of_round(tables, start, end, unit) for start, end in pairwise(starts)]
        if words and words[0] and words.count(words[0]) == len(words):
            return words[0]
    return None


def _words_of_round(
    tables: dict[int, Timetable], start: float, end: float, unit: Unit
) -> dict[int, str] | None:
    """The words of this unit that name just the firings of one round, if there are such."""
    numbers = {}
    for id, table in tables.items():
        firings = tuple(table.between(start, end))
        if len(firings) != 1:
            return None
        period = dates.period_at(unit, firings[0].due, firings[0].date)
        if timetable.firings_in(table, period) != firings:
            return None
        numbers[id] = period.number
    last = max(numbers.values())
    if last - min(numbers.values()) > 1:
        return None
    return {id: WORD_OF_MEANING[Meaning(unit, last - number)] for id, number in numbers.items()}


def _schedules(tables: Iterable[Timetable]) -> set[Schedule]:
    found = set()
    for table in tables:
        if isinstance(table, JoinTimetable):
            found |= _schedules(source.timetable for source in table.sources)
        else:
            found |= {stretch.schedule for stretch in table.stretches}
    return found


def _starts_of_rounds(schedules: set[Schedule]) -> list[int]:
    """The times at which some rounds began under format 2, or none if there were no rounds."""
    start = dates.midnight(SAMPLE_FROM, min(each.zone for each in schedules)) - 1
    samples = sorted(list(islice(each.firings(start), SAMPLE_ROUNDS)) for each in schedules)
    if any(each.every_seconds for each in schedules) or min(map(len, samples)) < SAMPLE_ROUNDS:
        return []
    rounds = list(zip(*samples, strict=True))
    if any(max(earlier) >= min(later) for earlier, later in pairwise(rounds)):
        return []
    gaps = [later - earlier for earlier, later in pairwise(rounds[0])]
    gaps.append(MIDNIGHT_WEIGHT * (min(rounds[1]) - max(rounds[0])))
    return samples[(gaps.index(max(gaps)) + 1) % len(samples)]


def _give_keys(db: Session, join: Follower) -> None:
    """Note on the runs of a join's flows which period each stands for."""
    firsts = [run for run in queries.runs_of_jobs(db, [join.job]) if run.id == run.flow]
    keys = {run.flow: _key_of(join, run, db.now) for run in firsts if run.trigger == "after"}
    for run in queries.runs_of_flows(db, keys):
        run.period = replace(run.period, key=keys[run.flow])
        if run.cause == "unneeded" and run.waits_for:  # It was given up for lack of a success.
            run.cause = "join"
        db.save(run)


def _key_of(join: Follower, run: Run, now: float) -> str:
    """The period that needs the last firing above the join which the run had seen."""
    table = join.timetable
    if not isinstance(table, JoinTimetable):
        return needs.NO_PERIOD
    long_ago = run.due - timetable.LONGEST_GAP_SECONDS
    seen: list[tuple[Firing, str]] = []
    for source in table.sources:
        last = timetable.last_firing(source.timetable, long_ago, run.due)
        if last:
            seen.append((last, source.word))
    found = []
    if seen:
        last, word = max(seen, key=lambda pair: pair[0].due)
        found = table.firings_that_need(word, last)
    if not found and not run.ended:  # It goes on as the join's next run.
        found = list(islice(table.between(now, now + 366 * dates.DAY_SECONDS), 1))
    return found[0].key if found else needs.NO_PERIOD


def _carry_on(db: Session, job: Job, follower: Follower, runs: list[Run]) -> None:
    """Make the runs that lacked a success wait for their periods."""
    for run in runs:
        _note_as_waiter(db, run)
    lacking = [run for run in runs if run.cause in ledger.LACKS_PERIOD]
    waiting = [run for run in lacking if not run.ended]
    _take_used_spares(db, job, follower, waiting)
    for run in lacking:
        if follower.is_join and not run.ended:
            _keep_what_was_heard(db, follower, run)
        run.inherited = {}  # The run gets those of its period once that is complete.
        db.save(run)


def _note_as_waiter(db: Session, run: Run) -> None:
    is_unchecked_gate = run.cause == "turn" and run.trigger in ("schedule", "catchup")
    if is_unchecked_gate and not run.is_open:
        lifecycle.transition(db, run, "wait", "gate", "waits for its period")
    if run.cause in ledger.LACKS_PERIOD and ledger.key_of(run):
        row = ledger.row_of(db, run)
        row.waiter = run.id
        row.awaits = row.id  # Any id will do until the recheck finds what the run lacks.


def _take_used_spares(db: Session, job: Job, follower: Follower, waiting: list[Run]) -> None:
    """A success stays untaken if a waiting run had it, or if it came since a gate last fired."""
    taken = {}
    for followed in follower.followed:
        spare = db.get(FiringRow, ledger.row_id(followed.job, ledger.SPARE))
        if not spare or not spare.success:
            continue
        is_held = any(followed.job not in run.waits_for for run in waiting)
        is_new = not follower.is_join and spare.success.due > (job.last_due or 0)
        if followed.timetable or not (is_held or is_new):
            taken[followed.job] = spare.success.serial
    job.periods = replace(job.periods, taken=taken)
    db.save(job)


def _keep_what_was_heard(db: Session, join: Follower, run: Run) -> None:
    """A waiting join had taken successes that may since be pruned, or that were runs by hand."""
    own = standing.firing_of(run, join)
    values = {name: (each.value, each.secrets) for name, each in variables.of(db, run).items()}
    for part in standing.Reader(db, [(join, own)]).standing(join, own).lacking:
        missing = part.missing[0]
        is_single = sum(part.progress) == 1 and (missing is None or missing.due <= run.due)
        if is_single and part.need.job not in run.waits_for:
            _record_success(db, part.need.job, missing, Success(0, run.due, variables=values))


def _record_success(db: Session, job_id: int, own: Firing | None, success: Success) -> None:
    id = ledger.row_id(job_id, own.key if own else ledger.SPARE)
    row = db.get(FiringRow, id) or FiringRow(id, job_id, own and own.due, recorded=db.now)
    row.success = replace(success, serial=db.next_number("success"))
    db.save(row)

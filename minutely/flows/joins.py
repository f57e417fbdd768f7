"""A join has no time of its own. It waits for a success of each of its parents, which are of different flows."""

from collections import defaultdict

from minutely.core import firing, lifecycle, steering, variables
from minutely.errors import Refusal
from minutely.flows import rounds, waits
from minutely.schedule.rules import Schedule
from minutely.store.rows import Edge, Job, Run, WaitReason
from minutely.store.session import Session

MAX_ROUNDS = 400  # That wait at one join: a year's backfill.
UNENDED = f"""WHERE id IN (SELECT id FROM runs WHERE job IN ? AND job <> root AND ended IS NULL
    UNION ALL SELECT id FROM runs WHERE root IN ? AND job = root AND ended IS NULL AND wait_reason < {WaitReason.TURN})"""
Key = tuple[int, int]  # A join's job, and a round.


def hear(db: Session, news: waits.News) -> None:
    """Put each success into the set of its round, which is a waiting run of the join."""
    if not news:
        return
    join_ids = list({job.id for _, job in news})
    leaders = rounds.leaders(db, join_ids)
    waiting = waits.waiting_runs(db, join_ids, WaitReason.JOIN)
    sets = {(join.job, rounds.round_of(leaders[join.job], join.due)): join for join in waiting}
    keys = [(job.id, rounds.round_of(leaders[job.id], run.due)) for run, job in news]
    sets |= _revive(
        db, {key: run for key, (run, _) in zip(keys, news, strict=True) if key not in sets}, leaders
    )
    variables.preload(db, (sets[key] for key in keys if key in sets))
    shards = waits.runs_of(db, {(run.flow, run.job) for run, _ in news})
    for (run, job), key in zip(news, keys, strict=True):
        join = sets[key] = sets.get(key) or firing.new_run(db, job, run.due, "after")
        join.heard, join.due = tuple({*join.heard, run.job}), max(join.due, run.due)
        join.origin = run.origin or join.origin
        waits.copy_variables(db, shards[run.flow, run.job], join)
        lifecycle.transition(db, join, "wait", "join")
    check(db, [join_ids])


def check_below(db: Session, ended: list[Run]) -> None:
    """A join also waits for runs that are still going. These ones have ended without being heard as a success."""
    unheard = [run for run in ended if run.state != "succeeded" or run.shards > 1]
    if news := waits.with_followers(db, unheard)[Edge.JOIN]:
        check(db, [[job.id for _, job in news]])


def check(db: Session, groups: list[list[int]]) -> None:
    """What the waiting runs of these jobs wait for may have changed."""
    joins = waits.waiting_runs(db, [id for ids in groups for id in ids], WaitReason.JOIN)
    parents = waits.parents(db, {run.job for run in joins}, Edge.JOIN)
    ids = [job.id for jobs in parents.values() for job in jobs]
    going = db.find(Run, UNENDED, ids, ids) if ids else []
    earlier: dict[int, list[Run]] = defaultdict(list)
    full = []
    for join in sorted(joins, key=lambda run: run.due):
        _note_missing(db, join, parents[join.job], going)
        left_behind = earlier[join.job]
        while left_behind and (not join.waits_for or len(left_behind) >= MAX_ROUNDS):
            old = left_behind.pop(0)
            lifecycle.transition(
                db, old, "end", "unneeded", f"a later round came while it still {old.reason}"
            )
        if join.waits_for:
            left_behind.append(join)
        elif not parents[join.job]:
            lifecycle.transition(
                db, join, "end", "unneeded", "its job no longer follows jobs of different flows"
            )
        elif db.job_of(join).paused or db.job_of(join).is_unloaded:
            lifecycle.transition(db, join, "end", "paused", "its job is paused")
        else:
            full.append(join)
    firing.admit(db, full)


def refuse_half_sets(db: Session, retried: list[Run]) -> None:
    for run in retried:
        if _is_half_set(run):
            missing = ", ".join(job.title for job in db.get_many(Job, run.waits_for[:10]).values())
            raise Refusal(
                f"run {run.id} never had a success of {missing}; retry that run instead", "conflict"
            )


def _is_half_set(run: Run) -> bool:
    return run.trigger == "after" and bool(run.waits_for)


def _revive(
    db: Session, successes: dict[Key, Run], leaders: dict[int, Schedule | None]
) -> dict[Key, Run]:
    """A set that was given up, since a later one was full first, waits again when its round has another success."""
    ids = list({id for id, _ in successes if leaders[id]})
    skipped = (
        db.find(Run, "WHERE job IN ? AND state || '' = 'skipped' ORDER BY id", ids) if ids else []
    )
    given_up = {
        (run.job, rounds.round_of(leaders[run.job], run.due)): run
        for run in skipped
        if _is_half_set(run)
    }
    revived = {}
    for key in successes.keys() & given_up.keys():
        # A backfill does a day anew, so it is not paired with what the other jobs made on that day itself.
        if successes[key].origin != "backfill" or given_up[key].origin == "backfill":
            join = revived[key] = given_up[key]
            join.waits_for = ()
            steering.reopen(db, join)
    return revived


def _note_missing(db: Session, join: Run, parents: list[Job], going: list[Run]) -> None:
    # An older success must not stand in for the run that is still going.
    behind = {run.job for run in going if run.due <= join.due}
    missing = [job for job in parents if job.id not in join.heard or job.id in behind]
    ids, reason = tuple(job.id for job in missing), waits.in_words(missing)
    if (ids, reason) != (
        join.waits_for,
        join.reason,
    ):  # Or each success would write every waiting round.
        join.waits_for = ids
        lifecycle.transition(db, join, "wait", "join", reason)

"""The steps of one flow: which of them run, when, and with which variables."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from minutely import condition, placement, runs
from minutely.errors import Refusal
from minutely.rows import Hold, Job, Run
from minutely.store import Session

WAITS_FOR_PARENTS = "waits for the jobs that it follows"
EDGES_BELOW = """
WITH RECURSIVE below(id) AS (
    SELECT CAST(? AS BIGINT) UNION SELECT child FROM edges JOIN below ON parent = below.id WHERE is_gate = 0)
SELECT parent, child FROM edges WHERE parent IN (SELECT id FROM below) AND is_gate = 0 ORDER BY child, parent"""


def open_steps(db: Session, first: Run) -> None:
    """Give every step its run now. That fixes the flow's shape, whatever happens to the jobs later."""
    first.is_open = True
    if db.job_of(first).is_followed:
        parents, followers = defaultdict(list), defaultdict(list)
        for parent, child in db.query(EDGES_BELOW, first.job):
            parents[child].append(parent)
            followers[parent].append(child)
        for job in db.get_many(Job, parents).values():
            step = replace(first, id=db.next_number("run"), job=job.id, name=job.spec.name, trigger="after")
            step.parents, step.followers = tuple(parents[job.id]), tuple(followers[job.id])
            step.priority, step.inherited, step.pin, job.last_run = job.priority, {}, None, step.id
            runs.wait(db, step, Hold.PARENTS, WAITS_FOR_PARENTS)
            db.save(job)
        first.followers = tuple(followers[first.job])
    _decide(db, first, [])


def advance(db: Session, ended: Run) -> None:
    if ended.followers:
        clause = "WHERE flow = ? AND job IN ? AND hold = ? ORDER BY id"
        consider(db, db.find(Run, clause, ended.flow, list(ended.followers), Hold.PARENTS.value))


def consider(db: Session, steps: Sequence[Run]) -> None:
    """Decide on each of these waiting steps of one flow, if its parents have all ended."""
    by_parents = defaultdict(list)
    for step in steps:
        by_parents[step.parents].append(step)
    for parent_jobs, siblings in by_parents.items():
        clause, values = "WHERE flow = ? AND job IN ?", (siblings[0].flow, list(parent_jobs))
        if not db.query(f"SELECT 1 FROM runs {clause} AND ended IS NULL LIMIT 1", *values):
            parents = sorted(db.find(Run, clause, *values), key=lambda run: run.id)
            for step in siblings:
                _decide(db, step, parents)


def _decide(db: Session, step: Run, parents: Sequence[Run]) -> None:
    job = db.job_of(step)
    if parents:
        _inherit(step, parents)
    if job.deleted:
        return runs.end(db, step, "cancelled", "its job was deleted")
    failed = next((parent for parent in parents if parent.has_failed), None)
    if failed and job.spec.on == "success":
        step.is_blocked = True
        return runs.end(db, step, "skipped", f"{db.job_of(failed).title} did not succeed")
    try:
        reason = _reason_to_skip(db, step, parents, bool(failed))
    except Refusal as refusal:
        runs.end(db, step, "failed", str(refusal))
        return db.news.append(("failure", step))
    if reason:
        return runs.end(db, step, "skipped", reason)
    _enqueue_shards(db, step)


def _inherit(step: Run, parents: Sequence[Run]) -> None:
    step.inherited = {}
    for parent in parents:
        for name, stamped in (parent.inherited | parent.sets).items():
            if name not in step.inherited or stamped[1] >= step.inherited[name][1]:
                step.inherited[name] = stamped
    step.home = next((parent.home for parent in parents if parent.home), None)
    if step.shards <= 1:
        step.pin = step.home


def _reason_to_skip(db: Session, step: Run, parents: Sequence[Run], any_failed: bool) -> str | None:
    spec = db.job_of(step).spec
    if parents and spec.paused:
        return "its job is paused"
    if parents and spec.on == "failure" and not any_failed:
        return "none of the jobs that it follows failed"
    if parents and spec.on == "success" and all(parent.state == "skipped" for parent in parents):
        return "the jobs that it follows were all skipped"
    if condition.is_default(spec.when):
        for sibling in db.get_many(Job, (id for parent in parents for id in parent.followers)).values():
            when = sibling.spec.when if sibling.spec.on == spec.on else None
            if when and not condition.is_default(when) and condition.holds(when, step.variables):
                return f"the branch {sibling.title} was taken"
    elif spec.when and not condition.holds(spec.when, step.variables):
        return f"its condition is false: {spec.when}"
    return None


def _enqueue_shards(db: Session, step: Run) -> None:
    spec = db.job_of(step).spec
    if step.shards or spec.shards == 1:  # A run that is retried has its shard already.
        step.shards = step.shards or 1
        return runs.enqueue(db, step)
    step.shards = spec.shard_count
    for shard, server in enumerate(placement.spread(db, spec)):
        run = replace(step, id=db.next_number("run"), shard=shard) if shard else step
        run.pin, run.shard_text = server, None if isinstance(spec.shards, int) else spec.shards[shard]
        runs.enqueue(db, run)

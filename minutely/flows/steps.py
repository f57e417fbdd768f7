"""The steps of a flow: which of them run, when, and with which variables."""

from collections import defaultdict, deque

from msgspec.structs import replace

from minutely.core import firing, lifecycle, queries, steering, variables
from minutely.errors import Refusal
from minutely.flows import condition, gates
from minutely.store.rows import FAILURES, Cause, Edge, Job, Run, WaitReason
from minutely.store.session import Session

EDGES_BELOW = f"""
WITH RECURSIVE below(root, id) AS (
    SELECT id, id FROM jobs WHERE id IN ?
    UNION SELECT root, child FROM edges JOIN below ON parent = below.id WHERE kind = {Edge.STEP})
SELECT root, parent, child FROM edges JOIN below ON parent = below.id WHERE kind = {Edge.STEP} ORDER BY child, parent"""
BUSY = f"WHERE job IN ? AND job <> root AND ended IS NULL AND wait_reason = {WaitReason.STEPS}"
LATEST_FLOWS = (
    "SELECT job, MAX(id) FROM runs WHERE job IN ? AND id = flow AND state <> 'skipped' GROUP BY job"
)
Links = dict[int, list[int]]


def plan(db: Session, runs: list[Run]) -> None:
    """The planner. It gets the first runs of new firings, and the runs that are retried by hand."""
    retried = [run for run in runs if run.is_open]
    firsts = gates.hold(db, [run for run in runs if not run.is_open])
    _open_steps(db, firsts)
    lone = [run for run in firsts if not db.job_of(run).spec.when]
    firing.make_ready(db, lone)
    _consider(
        db,
        [run for run in firsts if db.job_of(run).spec.when] + retried + _reopen_below(db, retried),
    )


def advance(db: Session, ended: list[Run]) -> None:
    if not (ended := [run for run in ended if run.followers]):
        return
    flows, jobs = (
        list({run.flow for run in ended}),
        list({id for run in ended for id in run.followers}),
    )
    has_succeeded = all(run.state == "succeeded" for run in ended)
    waiting = db.find(Run, "WHERE flow IN ? AND job IN ?", flows, jobs) if has_succeeded else []
    if not has_succeeded or any(run.ended for run in waiting):
        # Skips may pass down the whole flow. With all of it at hand, that takes no further query.
        waiting = db.find(Run, f"WHERE flow IN ? AND wait_reason = {WaitReason.STEPS}", flows)
    _consider(
        db, sorted((run for run in waiting if run.cause == "parents"), key=lambda run: run.id)
    )


def resume(db: Session, flow: list[Run]) -> None:
    """A step's job may have been paused, or its condition changed, while its flow was paused."""
    held = [run for run in flow if run.cause == "pause"]
    begun = {
        run.job for run in flow if run.first_started
    }  # Once one shard has run, the others must too.
    for run in held:
        if run.parents and run.job not in begun:
            lifecycle.transition(db, run, "wait", "parents", "waits for the jobs that it follows")
        else:
            lifecycle.enqueue(db, run)
    _consider(db, [run for run in held if run.cause == "parents"])


def free_busy(db: Session, ended: list[Run]) -> None:
    jobs = list({run.job for run in ended if db.job_of(run).is_follower})
    waiting = db.find(Run, BUSY, jobs) if jobs else []
    _start(db, sorted((run for run in waiting if run.cause == "busy"), key=lambda run: run.id))


def wait_again(db: Session, reclaimed: list[Run]) -> None:
    """These runs were not lost after all. The steps below one wait for it again, unless work has gone on without it."""
    if not (followed := [run for run in reclaimed if run.followers and not run.stop_cause]):
        return
    runs = db.find(Run, "WHERE flow IN ?", [run.flow for run in followed])
    db.get_many(Job, (run.job for run in runs))
    latest_flows = dict(db.query(LATEST_FLOWS, [run.root for run in followed]))
    for run in followed:
        below = _below(runs, [run])
        has_fired_again = latest_flows.get(run.root, 0) > run.flow
        if not has_fired_again and all(
            step.state == "skipped" or step.cause == "parents" for step in below
        ):
            for step in [step for step in below if step.ended]:
                steering.reopen(db, step)
                step.is_paused = run.is_paused


def has_failed(run: Run) -> bool:
    """So does a step that a failure blocked, so that no join runs on half its input."""
    return run.cause == "blocked" or run.state in (*FAILURES, "cancelled")


def _open_steps(db: Session, firsts: list[Run]) -> None:
    """Give every step its run now. That fixes the flow's shape, whatever happens to the jobs later."""
    roots = list({run.job for run in firsts if db.job_of(run).is_followed})
    parents: dict[int, Links] = defaultdict(lambda: defaultdict(list))
    followers: dict[int, Links] = defaultdict(lambda: defaultdict(list))
    for root, parent, child in db.query(EDGES_BELOW, roots) if roots else ():
        parents[root][child].append(parent)
        followers[root][parent].append(child)
    db.get_many(Job, (id for links in parents.values() for id in links))
    for first in firsts:
        first.is_open = True
        if first.job not in parents:
            continue
        for job in db.get_many(Job, parents[first.job]).values():
            step = replace(
                first, id=db.next_number("run"), job=job.id, name=job.spec.name, trigger="after"
            )
            step.parents, step.followers = (
                tuple(parents[first.job][job.id]),
                tuple(followers[first.job][job.id]),
            )
            step.priority, step.inherited, step.preferred_node, job.last_run = (
                job.priority,
                {},
                None,
                step.id,
            )
            lifecycle.transition(db, step, "wait", "parents", "waits for the jobs that it follows")
            db.save(job)
        first.followers = tuple(followers[first.job][first.job])


def _reopen_below(db: Session, retried: list[Run]) -> list[Run]:
    """Below a retried step, decide anew on what was skipped, and clean up or report a failure again."""
    if not retried:
        return []
    flow = db.find(Run, "WHERE flow = ?", retried[0].flow)
    db.get_many(Job, (run.job for run in flow))
    again = [
        run
        for run in _below(flow, retried)
        if run.state == "skipped" or db.job_of(run).spec.on != "success"
    ]
    again = [run for run in again if run.cause != "parents"]
    if going := next((run for run in again if not run.ended), None):
        raise Refusal(
            f"run {going.id} is still dealing with the last attempt; retry after it", "conflict"
        )
    is_paused = any(run.is_paused and not run.ended for run in flow)
    for run in again:
        steering.reopen(db, run)
    for run in retried + again:
        run.is_paused = is_paused
        db.save(run)
    return again


def _consider(db: Session, steps: list[Run]) -> None:
    """Decide on each of these waiting steps whose parents have all ended."""
    runs_of: dict[tuple[int, int], list[Run]] = defaultdict(list)
    jobs, flows = (
        list({id for step in steps for id in step.parents}),
        list({step.flow for step in steps}),
    )
    parents = db.find(Run, "WHERE flow IN ? AND job IN ?", flows, jobs) if jobs else []
    for parent in sorted(parents, key=lambda run: run.id):
        runs_of[parent.flow, parent.job].append(parent)
    db.get_many(Job, {id for run in steps + parents for id in (run.job, *run.followers)})
    if any(db.job_of(step).spec.when for step in steps):
        variables.preload(db, steps + parents)
    undecided: dict[tuple[int, int], list[Run]] = defaultdict(list)
    for step in steps:
        undecided[step.flow, step.job].append(step)
    early = _cancelled_early(db, parents)
    ready, keys = [], deque(undecided)
    while keys:
        shards = undecided.get(key := keys.popleft(), [])
        own_parents = (
            [run for id in shards[0].parents for run in runs_of[key[0], id]] if shards else []
        )
        if shards and all(parent.ended and parent.id not in early for parent in own_parents):
            del undecided[key]
            ready += [step for step in shards if _decide(db, step, own_parents)]
            keys += [(key[0], id) for id in shards[0].followers if shards[0].ended]
    _start(db, ready)


def _cancelled_early(db: Session, parents: list[Run]) -> set[int]:
    """The ids of the steps that ended while one above them goes on. A clean-up below them must wait for that one."""
    flows = list({run.flow for run in parents if run.state == "cancelled" and run.parents})
    runs = db.find(Run, "WHERE flow IN ?", flows) if flows else []
    return {run.id for run in _below(runs, [run for run in runs if not run.ended]) if run.ended}


def _below(runs: list[Run], tops: list[Run]) -> list[Run]:
    """Of all the runs of some flows, those that follow the `tops`, directly or not."""
    followers = {(run.flow, run.job): run.followers for run in runs}
    below: set[tuple[int, int]] = set()
    unvisited = [(run.flow, run.job) for run in tops]
    while unvisited:
        flow, job = unvisited.pop()
        found = {(flow, follower) for follower in followers[flow, job]} - below
        below |= found
        unvisited += found
    return [run for run in runs if (run.flow, run.job) in below]


def _decide(db: Session, step: Run, parents: list[Run]) -> bool:
    """True if it is to run. Otherwise it ends here."""
    if parents:
        stamped = [item for parent in parents for item in (parent.inherited | parent.sets).items()]
        step.inherited = dict(
            sorted(stamped, key=lambda item: item[1])
        )  # So the one that was set later wins.
        step.flow_node = next((parent.flow_node for parent in parents if parent.flow_node), None)
        step.preferred_node = step.flow_node if step.shards <= 1 else step.preferred_node
    try:
        obstacle = _obstacle(db, step, parents)
    except Refusal as refusal:
        obstacle = "condition_error", str(refusal)
    if obstacle:
        lifecycle.transition(db, step, "end", *obstacle)
    return not obstacle


def _obstacle(db: Session, step: Run, parents: list[Run]) -> tuple[Cause, str] | None:
    job = db.job_of(step)
    failed = next(filter(has_failed, parents), None)
    paused = next((parent for parent in parents if parent.cause == "paused"), None)
    if job.deleted:
        return "deleted", "its job was deleted"
    if job.spec.on == "success" and failed:
        return "blocked", f"{db.job_of(failed).title} did not succeed"
    if job.spec.on == "success" and paused:
        return "paused", paused.reason or ""
    if parents and job.spec.on == "failure" and not failed:
        return "unneeded", "none of the jobs that it follows failed"
    if (
        parents
        and job.spec.on == "success"
        and all(parent.state == "skipped" for parent in parents)
    ):
        return "unneeded", "the jobs that it follows were all skipped"
    if job.spec.when:
        values = variables.of(db, step)
        if condition.is_default(job.spec.when):
            for other in db.get_many(
                Job, (id for parent in parents for id in parent.followers)
            ).values():
                is_sibling = all(other.id in parent.followers for parent in parents)
                is_sibling &= (other.spec.on, len(set(other.spec.after))) == (
                    job.spec.on,
                    len(set(job.spec.after)),
                )
                when = other.spec.when if is_sibling else None
                if when and not condition.is_default(when) and condition.holds(when, values):
                    return "condition", f"the branch {other.title} was taken"
        elif not condition.holds(job.spec.when, values):
            return "condition", f"its condition is false: {job.spec.when}"
    return (
        ("paused", f"{job.title} is paused")
        if parents and (job.paused or job.is_unloaded)
        else None
    )


def _start(db: Session, ready: list[Run]) -> None:
    """The first job's overlap rule covers its own flows. A step's covers its runs in those of other jobs."""
    jobs = {
        run.job for run in ready if run.job != run.root and db.job_of(run).spec.overlap != "allow"
    }
    going: dict[int, list[Run]] = defaultdict(list)
    by_hand = f"SELECT id FROM runs WHERE root IN ? AND job = root AND {queries.IS_UNDER_WAY}"
    clause = f"WHERE id IN (SELECT id FROM runs {queries.STEPS_UNDER_WAY} UNION ALL {by_hand})"
    for run in db.find(Run, clause, list(jobs), list(jobs)) if jobs else ():
        going[run.job].append(run)
    for step in ready:
        others = [run for run in going[step.job] if run.root != step.root and not run.ended]
        for other in others if db.job_of(step).spec.overlap == "replace" else ():
            lifecycle.transition(db, other, "cancel", "replaced", f"replaced by run {step.id}")
        if others:
            lifecycle.transition(
                db, step, "wait", "busy", f"waits for run {others[0].id} of the same job"
            )
        else:
            firing.make_ready(db, [step])
            going[step.job] += [step] if step.job in jobs else []

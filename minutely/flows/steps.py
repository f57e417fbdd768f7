"""The steps of a flow: each gets its run as the flow opens, and is decided as its parents end."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from minutely.core import firing, lifecycle, variables
from minutely.flows import branches, condition, ledger, links, queries
from minutely.flows.branches import Parent
from minutely.flows.links import Shape
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session

# A flow and a job name one step. It has several runs if the job has shards.
Step = tuple[int, int]


def plan(db: Session, runs: list[Run]) -> None:
    """These runs have their turn. Each is the first of a new flow, or is retried in an old one."""
    retried = [run for run in runs if run.is_open]
    firsts = [run for run in runs if not run.is_open]
    open_flows(db, firsts)
    conditional = [run for run in firsts if db.job_of(run).spec.when]
    firing.make_ready(db, [run for run in firsts if not db.job_of(run).spec.when])
    _consider(db, conditional + _take_up_retries(db, retried))


def open_flows(db: Session, firsts: Sequence[Run]) -> None:
    """Give every step its run now. That fixes the flow's shape, whatever happens to the jobs."""
    followed = {run.job for run in firsts if db.job_of(run).is_followed}
    shapes = links.shared(db).shapes_below(db, followed) if followed else {}
    jobs = db.get_many(Job, [id for shape in shapes.values() for id in shape.parents])
    new_steps = []
    for first in firsts:
        first.is_open = True
        if first.job in shapes:
            new_steps += _add_steps(db, first, shapes[first.job], jobs)
        db.save(first)
    ledger.note_begun(db, new_steps)


def advance(db: Session, ended: list[Run]) -> None:
    """Decide on the steps that follow these ended runs."""
    followed = [run for run in ended if run.followers]
    if not followed:
        return
    _consider(db, _undecided(_steps_after(db, followed)))


def free_busy(db: Session, ended: list[Run]) -> None:
    """Start the steps that waited for one of these runs, of their own job in another flow."""
    jobs = {run.job for run in ended if db.job_of(run).is_follower}
    _start(db, [run for run in queries.waiting_steps_of_jobs(db, jobs) if run.cause == "busy"])


def resume(db: Session, flow: list[Run]) -> None:
    """Let a paused flow go on. Its steps are decided anew, since their jobs may have changed."""
    held = [run for run in flow if run.cause == "pause"]
    # Once one shard has run, the others must run too.
    started_jobs = {run.job for run in flow if run.first_started}
    for run in held:
        if run.parents and run.job not in started_jobs:
            _wait_for_parents(db, run)
        else:
            lifecycle.enqueue(db, run)
    _consider(db, _undecided(held))


def wait_again(db: Session, reclaimed: list[Run]) -> None:
    """These runs were not lost after all, so the steps below them wait for them again.

    That is so only while nothing has gone on without the run: no step below it, and no later flow.
    """
    followed = [run for run in reclaimed if run.followers and not run.stop_cause]
    if not followed:
        return
    runs = queries.runs_of_flows(db, {run.flow for run in followed})
    db.get_many(Job, [run.job for run in runs])
    latest_flows = queries.latest_flows(db, [run.root for run in followed])
    for run in followed:
        if latest_flows.get(run.root, 0) <= run.flow:
            _reopen_if_none_ran(db, _below(runs, [run]), run.is_paused)


def reopen(db: Session, run: Run) -> None:
    """Make an ended run wait for another attempt."""
    db.emit(events.RUN_REOPENED, replace(run))
    lifecycle.renew(run, run)
    run.retried = 0
    run.is_paused = False
    _wait_for_parents(db, run)


def to_decide_anew(db: Session, runs: list[Run], retried: list[Run]) -> list[Run]:
    """The steps below a retry that were skipped, that clean up or that report a failure."""
    db.get_many(Job, [run.job for run in runs])
    return [
        run
        for run in _below(runs, retried)
        if run.state == "skipped" or db.job_of(run).spec.on != "success"
    ]


def _steps_after(db: Session, ended: list[Run]) -> list[Run]:
    """The steps whose turn may have come: nearly always just those that follow directly."""
    flows = {run.flow for run in ended}
    if all(run.state == "succeeded" for run in ended):
        next_steps = queries.runs_in(db, flows, {id for run in ended for id in run.followers})
        if not any(step.ended for step in next_steps):
            return next_steps
    # Skips may pass down the whole flow. With all of it at hand, that takes no further query.
    return queries.waiting_steps_of_flows(db, flows)


def _add_steps(db: Session, first: Run, shape: Shape, jobs: dict[int, Job]) -> list[Run]:
    first.followers = tuple(shape.followers[first.job])
    return [_new_step(db, first, jobs[id], shape) for id in shape.parents]


def _new_step(db: Session, first: Run, job: Job, shape: Shape) -> Run:
    step = replace(
        first,
        id=db.next_number("run"),
        job=job.id,
        name=job.spec.name,
        project=None,
        trigger="after",
        priority=job.priority,
        preferred_node=None,
        parents=tuple(shape.parents[job.id]),
        followers=tuple(shape.followers[job.id]),
        inherited={},
    )
    if first.is_replay:
        step.period = replace(first.period, is_late=True)
    _wait_for_parents(db, step)
    job.last_run = step.id
    db.save(job)
    return step


def _wait_for_parents(db: Session, step: Run) -> None:
    lifecycle.transition(db, step, "wait", "parents", "waits for the jobs that it follows")


def _undecided(runs: Iterable[Run]) -> list[Run]:
    return [run for run in runs if run.cause == "parents"]


def _reopen_if_none_ran(db: Session, steps: list[Run], is_paused: bool) -> None:
    if all(step.state == "skipped" or step.cause == "parents" for step in steps):
        for step in [step for step in steps if step.ended]:
            reopen(db, step)
            step.is_paused = is_paused


def _take_up_retries(db: Session, retried: list[Run]) -> list[Run]:
    """The flows of these retried runs go on. Returns all the runs that are to be decided."""
    runs = queries.runs_of_flows(db, {run.flow for run in retried})
    # The caller may name only one of several runs that were retried together and had to wait.
    tops = [run for run in retried if run.cause != "turn"] + _waiting_their_turn(runs)
    below = [run for run in to_decide_anew(db, runs, tops) if run.ended]
    paused = _paused_flows(runs)
    for run in below:
        reopen(db, run)
    for run in tops + below:
        _wait_for_parents(db, run)
        run.is_paused = run.flow in paused
    return tops + below


def _waiting_their_turn(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.cause == "turn"]


def _paused_flows(runs: list[Run]) -> set[int]:
    return {run.flow for run in runs if run.is_paused and not run.ended}


def _consider(db: Session, waiting: list[Run]) -> None:
    """Decide on each of these waiting steps whose parents have all ended."""
    if not waiting:
        return
    parent_runs = _load_parents(db, waiting)
    runs_of = _by_step(parent_runs)
    too_early = _cancelled_early(db, parent_runs)
    undecided = _by_step(waiting)
    to_visit = deque(undecided)
    ready = []
    while to_visit:
        flow, job = to_visit.popleft()
        shards = undecided.get((flow, job))
        if not shards:
            continue
        parents = [run for id in shards[0].parents for run in runs_of[flow, id]]
        if _have_all_ended(parents, too_early):
            del undecided[flow, job]
            ready += _decide(db, shards, parents)
            if shards[0].ended:  # It was skipped, so those below it can be decided as well.
                to_visit += [(flow, follower) for follower in shards[0].followers]
    _start(db, ready)


def _load_parents(db: Session, steps: list[Run]) -> list[Run]:
    """The runs that these steps follow. The jobs and variables that decide are loaded as well."""
    jobs = {id for step in steps for id in step.parents}
    parents = queries.runs_in(db, {step.flow for step in steps}, jobs)
    db.get_many(Job, {id for run in steps + parents for id in (run.job, *run.followers)})
    if any(db.job_of(step).spec.when for step in steps):
        variables.preload(db, steps + parents)
    return parents


def _by_step(runs: list[Run]) -> dict[Step, list[Run]]:
    found = defaultdict(list)
    for run in runs:
        found[run.flow, run.job].append(run)
    return found


def _have_all_ended(parents: list[Run], too_early: set[int]) -> bool:
    return all(parent.ended and parent.id not in too_early for parent in parents)


def _cancelled_early(db: Session, parents: list[Run]) -> set[int]:
    """The ids of the steps that have ended while a step above them still goes on.

    A clean-up below such a step must wait for the one above, or it would remove that one's input.
    """
    flows = {run.flow for run in parents if run.state == "cancelled" and run.parents}
    runs = queries.runs_of_flows(db, flows)
    going = [run for run in runs if not run.ended]
    return {run.id for run in _below(runs, going) if run.ended}


def _below(runs: list[Run], tops: list[Run]) -> list[Run]:
    """Of all the runs of some flows, those that follow the `tops`, directly or not."""
    followers = {(run.flow, run.job): run.followers for run in runs}
    below: set[Step] = set()
    to_visit = [(run.flow, run.job) for run in tops]
    while to_visit:
        flow, job = to_visit.pop()
        found = {(flow, follower) for follower in followers[flow, job]} - below
        below |= found
        to_visit += found
    return [run for run in runs if (run.flow, run.job) in below]


def _decide(db: Session, shards: list[Run], parent_runs: list[Run]) -> list[Run]:
    """End the runs of a step that is not to run, and return those of one that is."""
    job = db.job_of(shards[0])
    parents = [Parent(db.job_of(run).title, run) for run in parent_runs]
    if parent_runs:
        for shard in shards:
            _take_from_parents(shard, parent_runs)
    values = variables.of(db, shards[0]) if job.spec.when else {}
    obstacle = branches.obstacle(job, parents, values, _siblings(db, job, parents))
    if not obstacle:
        return shards
    for shard in shards:
        lifecycle.transition(db, shard, "end", obstacle.cause, obstacle.reason)
    return []


def _take_from_parents(step: Run, parents: list[Run]) -> None:
    """A step gets its parents' variables, and prefers their node, where their files are."""
    step.inherited = variables.passed_on(parents)
    step.flow_node = next((parent.flow_node for parent in parents if parent.flow_node), None)
    if step.shards <= 1:
        step.preferred_node = step.flow_node


def _siblings(db: Session, job: Job, parents: list[Parent]) -> list[Job]:
    if not condition.is_default(job.spec.when):
        return []
    others = db.get_many(Job, [id for parent in parents for id in parent.run.followers])
    return [other for other in others.values() if branches.is_sibling(job, other, parents)]


def _start(db: Session, ready: list[Run]) -> None:
    """Queue these steps, unless one would overlap a run of its job in another job's flow.

    Within the flows of one first job, that job's own `overlap` has already kept them apart.
    """
    guarded = {run.job for run in ready if _must_not_overlap(db, run)}
    under_way = defaultdict(list)
    for run in queries.runs_under_way(db, guarded):
        under_way[run.job].append(run)
    free = []
    for step in ready:
        others = _in_other_flows(step, under_way[step.job])
        if others:
            _wait_for_own_job(db, step, others)
        else:
            free.append(step)
            if step.job in guarded:
                under_way[step.job].append(step)
    # A step may have been replaced by one that came after it in the list.
    firing.make_ready(db, [step for step in free if not step.ended])


def _must_not_overlap(db: Session, run: Run) -> bool:
    return run.job != run.root and db.job_of(run).spec.overlap != "allow"


def _in_other_flows(step: Run, under_way: list[Run]) -> list[Run]:
    return [run for run in under_way if run.root != step.root and not run.ended]


def _wait_for_own_job(db: Session, step: Run, others: list[Run]) -> None:
    if db.job_of(step).spec.overlap == "replace":
        for other in others:
            lifecycle.transition(db, other, "cancel", "replaced", f"replaced by run {step.id}")
    lifecycle.transition(db, step, "wait", "busy", f"waits for run {others[0].id} of the same job")

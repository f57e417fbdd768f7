"""Jobs that wait for other flows: at a gate, with a time of their own, or at a join, with none."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from minutely.core import firing, life, variables
from minutely.flows import rounds
from minutely.store.rows import Edge, Hold, Job, Run, Success, Variable
from minutely.store.session import Session

WAITING = f"WHERE root IN ? AND ended IS NULL AND hold IN ({Hold.GATE}, {Hold.JOIN})"
WAITING_EDGES = f"SELECT parent, child, kind FROM edges WHERE parent IN ? AND kind <> {Edge.STEP}"


def hold_at_gates(db: Session, firsts: list[Run]) -> list[Run]:
    """Returns those that may go on."""
    gates = [run for run in firsts if run.since is not None]
    parents = _parents(db, (run.job for run in gates), Edge.GATE)
    for run in gates:
        missing = [job for job in parents[run.job] if not _opens(db, run, job)]
        run.waits_for = tuple(job.id for job in missing)
        if missing:
            life.move(db, run, "wait", "gate", _waits_for(missing), at=db.job_of(run).next or db.now + 86400)
    opened = [run for run in gates if not run.waits_for]
    latest = _runs_of(db, {(job.succeeded_flow, job.id) for run in opened for job in parents[run.job]})
    for run in opened:
        _copy_variables(db, [shard for job in parents[run.job] for shard in latest[job.succeeded_flow, job.id]], run)
    return [run for run in firsts if not run.waits_for]


def pass_on(db: Session, succeeded: list[Run]) -> None:
    """Tell the gates and joins that follow these runs' jobs."""
    succeeded = [run for run in succeeded if db.job_of(run).is_followed]
    edges = db.query(WAITING_EDGES, list({run.job for run in succeeded})) if succeeded else []
    if not edges:
        return
    jobs = db.get_many(Job, [*(child for _, child, _ in edges), *(run.root for run in succeeded)])
    firsts = db.get_many(Run, (run.flow for run in succeeded))
    children = list({child for _, child, _ in edges})
    waiting = {run.job: run for run in db.find(Run, WAITING, children)}
    shards = _runs_of(db, {(run.flow, run.job) for run in succeeded})
    variables.preload(db, waiting.values())
    for run in succeeded:
        success = rounds.success_of(run, firsts[run.flow], jobs[run.root])
        for child, kind in [(child, kind) for parent, child, kind in edges if parent == run.job]:
            if kind == Edge.JOIN:
                if child not in waiting or waiting[child].cause != "join":
                    waiting[child] = firing.new_run(db, jobs[child], run.due, "after")
                _tell_join(db, waiting[child], run.job, success, shards[run.flow, run.job])
            elif child in waiting and run.job in waiting[child].waits_for and firsts[run.flow].trigger == "manual":
                _mend_gate(db, waiting[child], run.job, success)
    check_again(db, [children])


def check_again(db: Session, groups: list[list[int]]) -> None:
    """What the waiting runs of these jobs wait for may have changed."""
    waiting = db.find(Run, WAITING, [id for ids in groups for id in ids])
    db.get_many(Job, (run.job for run in waiting))
    joins = [run for run in waiting if run.cause == "join"]
    parents = _parents(db, (run.job for run in joins), Edge.JOIN)
    for join in joins:
        missing = [job for job in parents[join.job] if job.id not in join.heard]
        join.waits_for = tuple(job.id for job in missing)
        if not parents[join.job]:
            life.move(db, join, "end", "unneeded", "its job no longer follows jobs of different flows")
        elif not missing and (db.job_of(join).paused or db.job_of(join).is_parked):
            life.move(db, join, "end", "paused", "its job is paused")
        else:
            life.move(db, join, "wait", "join", _waits_for(missing))
    firing.admit(db, [join for join in joins if not join.ended and not join.waits_for])
    db.store.planner(db, [run for run in waiting if run.cause == "gate"])


def _opens(db: Session, gate: Run, parent: Job) -> bool:
    used_up = db.job_of(gate).used_up.get(parent.id, 0)
    return parent.id in gate.heard or parent.succeeded_due > max(gate.since or 0, used_up)


def _mend_gate(db: Session, gate: Run, parent_id: int, success: Success) -> None:
    """A run by hand that makes up for last night's must not stand in for the next night's too."""
    job = db.job_of(gate)
    gate.heard[parent_id], job.used_up[parent_id] = success, success.due
    db.update(gate)
    db.update(job)


def _tell_join(db: Session, join: Run, parent_id: int, success: Success, shards: list[Run]) -> None:
    if rounds.add(join.heard, parent_id, success):
        join.due = max(heard.due for heard in join.heard.values())
        _copy_variables(db, shards, join)
        life.move(db, join, "wait", "join")


def _runs_of(db: Session, firings: set[tuple[int, int]]) -> dict[tuple[int, int], list[Run]]:
    """By flow and job, with their variables loaded."""
    flows, jobs = [flow for flow, _ in firings], [job for _, job in firings]
    runs = db.find(Run, "WHERE flow IN ? AND job IN ?", flows, jobs) if firings else []
    variables.preload(db, runs)
    found = defaultdict(list)
    for run in runs:
        found[run.flow, run.job].append(run)
    return found


def _copy_variables(db: Session, shards: list[Run], follower: Run) -> None:
    """Copies, since the flow that they come from may be pruned first."""
    found = [item for shard in shards for item in variables.of(db, shard).items()]
    for name, variable in dict(sorted(found, key=lambda item: item[1].id)).items():
        old = db.get(Variable, follower.inherited.get(name))
        db.save(copy := replace(variable, id=old.id if old else db.next_number("variable"), flow=follower.flow))
        db.next_number("bytes", copy.weight - (old.weight if old else 0))
        follower.inherited[name] = copy.id


def _parents(db: Session, job_ids: Iterable[int], kind: Edge) -> dict[int, list[Job]]:
    ids = list(job_ids)
    edges = db.query(f"SELECT parent, child FROM edges WHERE child IN ? AND kind = {kind}", ids) if ids else []
    jobs, parents = db.get_many(Job, (parent for parent, _ in edges)), defaultdict(list)
    for parent, child in sorted(edges):
        parents[child].append(jobs[parent])
    return parents


def _waits_for(missing: list[Job]) -> str:
    return f"waits for a success of {', '.join(job.title for job in missing[:10])}"

"""Jobs that wait for other flows: at a gate, with a time of their own, or at a join, with none."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from minutely.core import firing, life, variables
from minutely.store.rows import Edge, Hold, Job, Run, Variable
from minutely.store.session import Session

WAITING = f"WHERE root IN ? AND ended IS NULL AND hold IN ({Hold.GATE}, {Hold.JOIN})"
UNENDED = f"""WHERE id IN (SELECT id FROM runs WHERE job IN ? AND job <> root AND ended IS NULL
    UNION ALL SELECT id FROM runs WHERE root IN ? AND job = root AND ended IS NULL AND hold < {Hold.TURN})"""
WAITING_EDGES = f"SELECT parent, child, kind FROM edges WHERE parent IN ? AND kind <> {Edge.STEP}"


def hold_at_gates(db: Session, firsts: list[Run]) -> list[Run]:
    """Returns those that may go on."""
    parents = _parents(db, (run.job for run in firsts if run.since is not None), Edge.GATE)
    free = []
    for run in firsts:
        missing = [job for job in parents.get(run.job, ()) if run.since is not None and job.succeeded_due <= run.since]
        run.waits_for = tuple(job.id for job in missing)
        if missing:
            life.move(db, run, "wait", "gate", _waits_for(missing), at=db.job_of(run).next or db.now + 86400)
        else:
            free.append(run)
    return free


def pass_on(db: Session, ended: list[Run], has_succeeded: bool) -> None:
    """Tell the gates and joins that follow these runs' jobs."""
    ended = [run for run in ended if has_succeeded or run.state != "succeeded" or run.shards > 1]
    ended = [run for run in ended if db.job_of(run).is_followed]
    followed = list({run.job for run in ended})
    edges = db.query(WAITING_EDGES, followed) if ended else []
    if not edges:
        return
    jobs = db.get_many(Job, (child for _, child, _ in edges))
    joins = {run.job: run for run in db.find(Run, WAITING, list(jobs)) if run.cause == "join"}
    shards = db.find(Run, "WHERE flow IN ? AND job IN ?", [run.flow for run in ended], followed)
    variables.preload(db, [*shards, *joins.values()])
    for run in ended if has_succeeded else ():
        for child in [child for parent, child, kind in edges if parent == run.job and kind == Edge.JOIN]:
            join = joins[child] = joins.get(child) or firing.new_run(db, jobs[child], run.due, "after")
            join.heard, join.due = tuple({*join.heard, run.job}), max(join.due, run.due)
            _copy_variables(db, [shard for shard in shards if (shard.flow, shard.job) == (run.flow, run.job)], join)
            life.move(db, join, "wait", "join")
    check_again(db, [list(jobs)])


def check_again(db: Session, groups: list[list[int]]) -> None:
    """What the waiting runs of these jobs wait for may have changed."""
    waiting = db.find(Run, WAITING, [id for ids in groups for id in ids])
    db.get_many(Job, (run.job for run in waiting))
    joins = [run for run in waiting if run.cause == "join"]
    parents = _parents(db, (run.job for run in joins), Edge.JOIN)
    ids = [job.id for jobs in parents.values() for job in jobs]
    going = db.find(Run, UNENDED, ids, ids) if ids else []
    for join in joins:
        # After one failed night, yesterday's success must not stand in for the run that is still going today.
        behind = {run.job for run in going if run.due <= join.due}
        missing = [job for job in parents[join.job] if job.id not in join.heard or job.id in behind]
        join.waits_for = tuple(job.id for job in missing)
        if not parents[join.job]:
            life.move(db, join, "end", "unneeded", "its job no longer follows jobs of different flows")
        elif not missing and (db.job_of(join).paused or db.job_of(join).is_parked):
            life.move(db, join, "end", "paused", "its job is paused")
        else:
            life.move(db, join, "wait", "join", _waits_for(missing))
    firing.admit(db, [join for join in joins if not join.ended and not join.waits_for])
    db.store.planner(db, [run for run in waiting if run.cause == "gate"])


def _copy_variables(db: Session, shards: list[Run], join: Run) -> None:
    """Copies, since the flow that they come from may be pruned first."""
    found = [item for shard in shards for item in variables.of(db, shard).items()]
    for name, variable in dict(sorted(found, key=lambda item: item[1].id)).items():
        old = db.get(Variable, join.inherited.get(name))
        db.save(copy := replace(variable, id=old.id if old else db.next_number("variable"), flow=join.flow))
        db.next_number("bytes", copy.weight - (old.weight if old else 0))
        join.inherited[name] = copy.id


def _parents(db: Session, job_ids: Iterable[int], kind: Edge) -> dict[int, list[Job]]:
    ids = list(job_ids)
    edges = db.query(f"SELECT parent, child FROM edges WHERE child IN ? AND kind = {kind}", ids) if ids else []
    jobs, parents = db.get_many(Job, (parent for parent, _ in edges)), defaultdict(list)
    for parent, child in sorted(edges):
        parents[child].append(jobs[parent])
    return parents


def _waits_for(missing: list[Job]) -> str:
    return f"waits for a success of {', '.join(job.title for job in missing[:10])}"

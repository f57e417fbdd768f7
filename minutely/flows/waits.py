"""Jobs that wait for other flows: at a gate, with a time of their own, or at a join, with none."""

from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from minutely.core import firing, life, variables
from minutely.flows.graph import GATE, JOIN
from minutely.store.rows import Job, Run
from minutely.store.session import Session

WAITING = "WHERE root IN ? AND ended IS NULL AND hold IN (4, 6)"


def hold_at_gates(db: Session, firsts: list[Run]) -> list[Run]:
    """Returns those that may go on."""
    parents = _parents(db, (run.job for run in firsts if run.since is not None), GATE)
    free = []
    for run in firsts:
        missing = [job for job in parents.get(run.job, ()) if run.since is not None and job.succeeded_due <= run.since]
        run.waits_for = tuple(job.id for job in missing)
        if missing:
            life.move(db, run, "wait", "gate", _waits_for(missing), at=db.job_of(run).next or db.now + 86400)
        else:
            free.append(run)
    return free


def pass_on(db: Session, succeeded: list[Run]) -> None:
    """Tell the gates and joins that follow these runs' jobs."""
    followed = list({run.job for run in succeeded if db.job_of(run).is_followed})
    edges = (
        db.query("SELECT parent, child, kind FROM edges WHERE parent IN ? AND kind > 0", followed) if followed else []
    )
    if not edges:
        return
    jobs = db.get_many(Job, (child for _, child, _ in edges))
    waiting = db.find(Run, WAITING, list(jobs))
    parents = _parents(db, jobs, JOIN)
    joins = {run.job: run for run in waiting if run.cause == "join"}
    sources = db.find(Run, "WHERE flow IN ? AND job IN ?", [run.flow for run in succeeded], followed) if parents else []
    variables.preload(db, sources)
    complete = []
    for run in succeeded:
        for child in [child for parent, child, kind in edges if parent == run.job and kind == JOIN]:
            join = joins[child] = joins.get(child) or firing.new_run(db, jobs[child], run.due, "after")
            join.heard, join.due = (*set(join.heard) - {run.job}, run.job), max(join.due, run.due)
            _copy_variables(db, [shard for shard in sources if (shard.flow, shard.job) == (run.flow, run.job)], join)
            if _is_complete(db, join, parents[child]):
                complete.append(join)
            if not join.waits_for:
                del joins[child]
    firing.admit(db, complete)
    db.store.planner(db, [run for run in waiting if run.cause == "gate"])


def check_again(db: Session, groups: list[list[int]]) -> None:
    """After an edit, what they wait for may have changed."""
    waiting = db.find(Run, WAITING, [id for ids in groups for id in ids])
    db.get_many(Job, (run.job for run in waiting))
    parents = _parents(db, (run.job for run in waiting), JOIN)
    joins = [run for run in waiting if run.cause == "join"]
    for run in joins:
        if run.job not in parents:
            life.move(db, run, "end", "unneeded", "its job no longer follows jobs of different flows")
    firing.admit(db, [run for run in joins if not run.ended and _is_complete(db, run, parents[run.job])])
    db.store.planner(db, [run for run in waiting if run.cause == "gate" and not run.ended])


def _is_complete(db: Session, join: Run, parents: list[Job]) -> bool:
    missing = [job for job in parents if job.id not in join.heard]
    join.waits_for = tuple(job.id for job in missing)
    job = db.job_of(join)
    if not missing and (job.paused or job.is_parked):
        life.move(db, join, "end", "paused", "its job is paused")
    else:
        life.move(db, join, "wait", "join", _waits_for(missing))
    return not missing and not join.ended


def _copy_variables(db: Session, shards: list[Run], join: Run) -> None:
    """Copies, since the flow that they come from may be pruned first."""
    found = [item for shard in shards for item in variables.of(db, shard).items()]
    for name, variable in dict(sorted(found, key=lambda item: item[1].id)).items():
        db.save(copy := replace(variable, id=db.next_number("variable"), flow=join.flow))
        db.next_number("bytes", copy.weight)
        join.inherited[name] = copy.id


def _parents(db: Session, job_ids: Iterable[int], kind: int) -> dict[int, list[Job]]:
    ids = list(job_ids)
    edges = db.query("SELECT parent, child FROM edges WHERE child IN ? AND kind = ?", ids, kind) if ids else []
    jobs, parents = db.get_many(Job, (parent for parent, _ in edges)), defaultdict(list)
    for parent, child in sorted(edges):
        parents[child].append(jobs[parent])
    return parents


def _waits_for(missing: list[Job]) -> str:
    return f"waits for a success of {', '.join(job.title for job in missing[:10])}"

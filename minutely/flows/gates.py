"""A gate has a time of its own. Then it waits until its parents have succeeded in this period."""

from minutely.core import life
from minutely.flows import waits
from minutely.store.rows import Edge, Hold, Job, Run
from minutely.store.session import Session


def hold(db: Session, firsts: list[Run]) -> list[Run]:
    """Returns those that may go on."""
    gates = [run for run in firsts if run.since is not None]
    parents = waits.parents(db, {run.job for run in gates}, Edge.GATE)
    for run in gates:
        missing = [job for job in parents[run.job] if not _opens(db, run, job)]
        run.waits_for = tuple(job.id for job in missing)
        if missing:
            life.move(db, run, "wait", "gate", waits.in_words(missing), at=db.job_of(run).next or db.now + 86400)
    opened = [run for run in gates if not run.waits_for]
    latest = waits.runs_of(db, {(job.succeeded_flow, job.id) for run in opened for job in parents[run.job]})
    for run in opened:
        shards = [shard for job in parents[run.job] for shard in latest[job.succeeded_flow, job.id]]
        waits.copy_variables(db, shards, run)
    return [run for run in firsts if not run.waits_for]


def hear(db: Session, news: waits.News) -> None:
    if not news:
        return
    gates = {run.job: run for run in waits.waiting_runs(db, [job.id for _, job in news], Hold.GATE)}
    firsts = db.get_many(Run, (run.flow for run, _ in news))
    for run, job in news:
        gate = gates.get(job.id)
        if gate and run.job in gate.waits_for and firsts[run.flow].trigger == "manual":
            # A run by hand that makes up for last night's must not stand in for the next night's too.
            gate.heard, job.used_up[run.job] = (*gate.heard, run.job), run.due
            db.update(job)
    check(db, [list(gates)])


def check(db: Session, groups: list[list[int]]) -> None:
    """What the waiting runs of these jobs wait for may have changed."""
    db.store.planner(db, waits.waiting_runs(db, [id for ids in groups for id in ids], Hold.GATE))


def _opens(db: Session, gate: Run, parent: Job) -> bool:
    used_up = db.job_of(gate).used_up.get(parent.id, 0)
    return parent.id in gate.heard or parent.succeeded_due > max(gate.since or 0, used_up)

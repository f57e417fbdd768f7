"""A gate has a time of its own. Then it waits until its parents have succeeded in its period, which ends there."""

from collections import Counter

from minutely.core import life
from minutely.flows import waits
from minutely.store.rows import Edge, Hold, Job, Run
from minutely.store.session import Session

Successes = dict[int, list[tuple[float, int]]]  # By job: the due time and the flow of each.


def hold(db: Session, firsts: list[Run]) -> list[Run]:
    """Returns those that may go on."""
    gates = [run for run in firsts if run.since is not None]
    parents = waits.parents(db, {run.job for run in gates}, Edge.GATE)
    earlier = _earlier_successes(db, gates, parents)
    taken: dict[int, list[tuple[int, int]]] = {}
    for gate in gates:
        flows = {job.id: _flow_that_opens(db, gate, job, earlier) for job in parents[gate.job]}
        missing = [job for job in parents[gate.job] if flows[job.id] is None]
        gate.waits_for = tuple(job.id for job in missing)
        if missing:
            life.move(db, gate, "wait", "gate", waits.in_words(missing), at=db.job_of(gate).next or db.now + 86400)
        else:
            taken[gate.id] = [(flow or 0, job_id) for job_id, flow in flows.items()]
    shards = waits.runs_of(db, {firing for firings in taken.values() for firing in firings})
    for gate in gates:
        waits.copy_variables(db, [shard for firing in taken.get(gate.id, ()) for shard in shards[firing]], gate)
    return [run for run in firsts if not run.waits_for]


def hear(db: Session, news: waits.News) -> None:
    """A success that is due after a waiting gate belongs to the gate's next firing, unless that can spare it."""
    if not news:
        return
    gates = {run.job: run for run in waits.waiting_runs(db, [job.id for _, job in news], Hold.GATE)}
    roots = db.get_many(Job, (run.root for run, _ in news))
    for run, job in news:
        if not (gate := gates.get(job.id)) or run.job not in gate.waits_for or run.due <= gate.due:
            continue
        comes_again = roots[run.root].next
        if run.is_by_hand:  # It makes up for last night's, and must not stand in for the next night's too.
            gate.heard, job.used_up[run.job] = (*gate.heard, run.job), run.due
            db.update(job)
        elif comes_again and comes_again <= (gate.turn or 0):
            gate.heard = (*gate.heard, run.job)
    check(db, [list(gates)])


def check(db: Session, groups: list[list[int]]) -> None:
    """What the waiting runs of these jobs wait for may have changed."""
    db.store.planner(db, waits.waiting_runs(db, [id for ids in groups for id in ids], Hold.GATE))


def _flow_that_opens(db: Session, gate: Run, parent: Job, earlier: Successes) -> int | None:
    since = max(gate.since or 0, db.job_of(gate).used_up.get(parent.id, 0))
    successes = [(parent.succeeded_due, parent.succeeded_flow), *earlier.get(parent.id, ())]
    if in_period := [(due, flow) for due, flow in successes if since < due <= gate.due]:
        return max(in_period)[1]
    # The parent may have caught up only its last time. Waiting for the others would hold up every later firing.
    is_passed_over = gate.trigger == "catchup" and parent.succeeded_due > since
    return parent.succeeded_flow if parent.id in gate.heard or is_passed_over else None


def _earlier_successes(db: Session, gates: list[Run], parents: dict[int, list[Job]]) -> Successes:
    """A job knows its latest success. Only for a gate that is behind that must the history be read."""
    ahead = {job.id for gate in gates for job in parents[gate.job] if job.succeeded_due > gate.due}
    if not ahead:
        return {}
    since = min(gate.since or 0 for gate in gates)
    runs = db.find(Run, "WHERE job IN ? AND state || '' = 'succeeded' AND ended + 0 > ?", list(ahead), since)
    shard_counts = Counter((run.flow, run.job) for run in runs)
    found: Successes = {}
    for run in runs:
        if shard_counts[run.flow, run.job] >= run.shards:
            found.setdefault(run.job, []).append((run.due, run.flow))
    return found

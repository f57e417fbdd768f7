"""A gate has a time of its own. Then it waits until its parents have succeeded in its period, which ends there."""

from collections import Counter, defaultdict

from minutely.core import lifecycle
from minutely.flows import rounds, waits
from minutely.store.rows import Edge, Job, Run, WaitReason
from minutely.store.session import Session


class Successes:
    """A job knows its latest success. Only for a gate that is behind that must more be read."""

    def __init__(self, db: Session, gates: list[Run], parents: dict[int, list[Job]]) -> None:
        ahead = {
            job.id: job
            for gate in gates
            for job in parents[gate.job]
            if job.succeeded_due > gate.due
        }
        self.db = db
        self.earlier = _successes_since(
            db, list(ahead), min((gate.since or 0 for gate in gates), default=0)
        )
        self.first_runs = db.get_many(Run, (job.succeeded_flow for job in ahead.values()))
        roots = db.get_many(Job, (run.job for run in self.first_runs.values()))
        joins = [root.id for root in roots.values() if not root.spec.cron]
        # The jobs whose schedules start each of those flows.
        self.tops = {id: [root] for id, root in roots.items()} | rounds.tops(db, joins)

    def flow_that_opens(self, gate: Run, parent: Job) -> int | None:
        since = max(gate.since or 0, self.db.job_of(gate).used_up.get(parent.id, 0))
        known = [(parent.succeeded_due, parent.succeeded_flow), *self.earlier[parent.id]]
        if in_period := [(due, flow) for due, flow in known if since < due <= gate.due]:
            return max(in_period)[1]
        is_later = parent.succeeded_due > gate.due
        return (
            parent.succeeded_flow
            if is_later and self._can_be_spared(gate, parent.succeeded_flow)
            else None
        )

    def is_by_hand(self, flow: int) -> bool:
        return flow in self.first_runs and self.first_runs[flow].origin == "manual"

    def _can_be_spared(self, gate: Run, flow: int) -> bool:
        """A later success belongs to the gate's next firing, unless that will have another."""
        if gate.trigger == "catchup":  # Its parent may have caught up only its last time.
            return True
        tops = self.tops[self.first_runs[flow].job] if flow in self.first_runs else []
        comes_again = bool(tops) and all(
            top.next and top.next <= _gives_up_at(self.db, gate) for top in tops
        )
        return comes_again or self.is_by_hand(flow)


def hold(db: Session, firsts: list[Run]) -> list[Run]:
    """Returns those that may go on."""
    gates = [run for run in firsts if run.since is not None]
    parents = waits.parents(db, {run.job for run in gates}, Edge.GATE)
    successes = Successes(db, gates, parents)
    taken: dict[int, list[tuple[int, int]]] = defaultdict(
        list
    )  # By gate: the flow and the job of each success.
    for gate in gates:
        flows = {job.id: successes.flow_that_opens(gate, job) for job in parents[gate.job]}
        missing = [job for job in parents[gate.job] if flows[job.id] is None]
        gate.waits_for = tuple(job.id for job in missing)
        if missing:
            lifecycle.transition(
                db, gate, "wait", "gate", waits.in_words(missing), at=_gives_up_at(db, gate)
            )
            continue
        for job in parents[gate.job]:
            taken[gate.id].append((flow := flows[job.id] or 0, job.id))
            if successes.is_by_hand(
                flow
            ):  # It makes up for last night's, and must not stand in for the next too.
                db.job_of(gate).used_up[job.id] = job.succeeded_due
                db.save(db.job_of(gate))
    shards = waits.runs_of(db, {firing for firings in taken.values() for firing in firings})
    for gate in gates:
        waits.copy_variables(
            db, [shard for firing in taken[gate.id] for shard in shards[firing]], gate
        )
    return [run for run in firsts if not run.waits_for]


def check(db: Session, groups: list[list[int]]) -> None:
    """What the waiting runs of these jobs wait for may have changed."""
    db.store.planner(
        db, waits.waiting_runs(db, [id for ids in groups for id in ids], WaitReason.GATE)
    )


def _gives_up_at(db: Session, gate: Run) -> float:
    return db.job_of(gate).next or db.now + 86400


def _successes_since(
    db: Session, job_ids: list[int], since: float
) -> dict[int, list[tuple[float, int]]]:
    """By job: the due time and the flow of each firing whose shards have all succeeded."""
    clause = "WHERE job IN ? AND state || '' = 'succeeded' AND ended + 0 > ?"
    runs = db.find(Run, clause, job_ids, since) if job_ids else []
    shard_counts, found = Counter((run.flow, run.job) for run in runs), defaultdict(list)
    for run in runs:
        if shard_counts[run.flow, run.job] >= run.shards:
            found[run.job].append((run.due, run.flow))
    return found

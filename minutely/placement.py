"""Which queued run gets which node. One machine is a cluster of one."""

import random
from collections import Counter
from collections.abc import Sequence

from minutely.job import Spec
from minutely.rows import Group, Job, Node, Run, Server
from minutely.store import Session

DEFAULT_GROUP_LIMIT = 1  # Until a limit is set, this one exceeds none that could be.
SILENT_SECONDS = 4


def working_nodes(db: Session) -> list[Node]:
    """The nodes that take new work."""
    nodes = db.find(Node, "ORDER BY id")
    disabled = {id for id, server in db.get_many(Server, (n.name for n in nodes)).items() if not server.enabled}
    return [node for node in nodes if node.slots and not node.is_draining and node.name not in disabled]


def spread(db: Session, spec: Spec) -> Sequence[str | None]:
    """A server for each shard, evenly. The odd shards move round, so that no server always gets them."""
    servers = sorted({node.name for node in working_nodes(db) if _suits(node, spec) and _is_heard(db, node)})
    if not servers:
        return [None] * spec.shard_count
    start = db.next_number("placement")
    return [servers[(start + shard) % len(servers)] for shard in range(spec.shard_count)]


def assign(db: Session, me: Node, nodes: list[Node], strategy: str, most: int) -> list[Run]:
    """Give up to `most` queued runs a slot each, in the order of the queue."""
    on_node: Counter[str] = Counter()
    in_group: Counter[str] = Counter()
    slots_held = "SELECT owner, group_name, COUNT(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner, group_name"
    for owner, group, count in db.query(slots_held):
        on_node[owner] += count
        in_group[group] += count
    most = min(most, sum(max(node.slots - on_node[node.id], 0) for node in nodes))
    assigned: list[Run] = []
    blocked_lanes: set[str | None] = set()
    queue = "WHERE state = 'queued' AND turn IS NOT NULL AND owner IS NULL AND NOT lane IN ? ORDER BY turn, id LIMIT ?"
    while len(assigned) < most and (batch := db.find(Run, queue, list(blocked_lanes), most - len(assigned))):
        jobs = db.get_many(Job, (run.job for run in batch))
        for run in batch:
            is_full = run.group_name and in_group[run.group_name] >= group_limit(db, run.group_name)
            candidates = [] if is_full else _candidates(db, run, jobs[run.job].spec, nodes, on_node)
            if not candidates:
                blocked_lanes.add(run.lane)
                continue
            run.owner = (candidates[0] if len(candidates) == 1 else _pick(db, me, candidates, strategy, on_node)).id
            on_node[run.owner] += 1
            if run.group_name:
                in_group[run.group_name] += 1
            db.save(run)
            assigned.append(run)
    return assigned


def group_limit(db: Session, name: str) -> int:
    group = db.get(Group, name)
    return group.limit if group else DEFAULT_GROUP_LIMIT


def _candidates(db: Session, run: Run, spec: Spec, nodes: list[Node], on_node: Counter[str]) -> list[Node]:
    if run.lane:
        nodes = [node for node in nodes if _suits(node, spec)]
        nodes = [node for node in nodes if node.name == run.pin] or nodes
    return [node for node in nodes if on_node[node.id] < node.slots and _is_heard(db, node)]


def _pick(db: Session, me: Node, nodes: list[Node], strategy: str, on_node: Counter[str]) -> Node:
    nodes = [node for node in nodes if not node.is_overloaded] or nodes
    if strategy == "round-robin":
        return nodes[db.next_number("placement") % len(nodes)]
    if strategy == "random":
        return random.choice(nodes)
    # Between equals this node wins, since it can start the run at once.
    return min(nodes, key=lambda node: (on_node[node.id] / node.slots, node.cpu // 25, node.id != me.id))


def _suits(node: Node, spec: Spec) -> bool:
    return not spec.nodes or any(name in spec.nodes for name in (node.name, *node.labels))


def _is_heard(db: Session, node: Node) -> bool:
    return not db.store.is_shared or db.now - node.seen < SILENT_SECONDS

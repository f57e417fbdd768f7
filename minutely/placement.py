"""Which queued run gets which node. One machine is a cluster of one."""

import json
import random
from collections import Counter
from collections.abc import Sequence
from operator import attrgetter

from minutely.job import Spec
from minutely.rows import Group, Node, Run, Server
from minutely.store import Session

DEFAULT_GROUP_LIMIT = 1  # Until a limit is set, this one exceeds none that could be.
SILENT_SECONDS = 4
SLOTS_HELD = "SELECT owner, group_name, COUNT(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner, group_name"
# Hops through the index from lane to lane, and sorts them by their first run.
LANES = """
WITH RECURSIVE lanes(name) AS (
    SELECT MIN(lane) FROM runs WHERE lane IS NOT NULL
    UNION ALL SELECT (SELECT MIN(lane) FROM runs WHERE lane > name) FROM lanes WHERE name IS NOT NULL)
SELECT name FROM lanes WHERE name IS NOT NULL ORDER BY (SELECT MIN(turn) FROM runs WHERE lane = name)"""


def working_nodes(db: Session) -> list[Node]:
    """The nodes that take new work."""
    nodes = db.find(Node, "ORDER BY id")
    disabled = {id for id, server in db.get_many(Server, (n.name for n in nodes)).items() if not server.enabled}
    return [node for node in nodes if node.slots and not node.is_draining and node.name not in disabled]


def spread(db: Session, spec: Spec) -> Sequence[str | None]:
    """A server for each shard, evenly. The odd shards move round, so that no server always gets them."""
    servers = sorted({node.name for node in working_nodes(db) if _suits(node, spec.nodes) and _is_heard(db, node)})
    if not servers:
        return [None] * spec.shard_count
    start = db.next_number("placement")
    return [servers[(start + shard) % len(servers)] for shard in range(spec.shard_count)]


def assign(db: Session, me: Node, nodes: list[Node], strategy: str, most: int) -> list[Run]:
    """Give up to `most` queued runs a slot each, in the order of the queue.

    Runs that need the same things share a lane. A lane that is blocked is not read, however long it is.
    """
    on_node: Counter[str] = Counter()
    in_group: Counter[str | None] = Counter()

    def room(group: str | None, usable: list[Node]) -> int:
        slots = sum(max(node.slots - on_node[node.id], 0) for node in usable)
        return min(slots, group_limit(db, group) - in_group[group]) if group else slots

    lanes = {lane: json.loads(lane) for (lane,) in db.query(LANES)}
    db.get_many(Group, {group for group, _, _ in lanes.values() if group})
    for owner, group, count in db.query(SLOTS_HELD) if lanes else ():
        on_node[owner] += count
        in_group[group] += count
    usable: dict[str | None, list[Node]] = {}
    queued: list[Run] = []
    for lane, (group, names, pin) in lanes.items():
        suited = [node for node in nodes if _suits(node, names)]
        heard = [node for node in [n for n in suited if n.name == pin] or suited if _is_heard(db, node)]
        if len(usable) < most and (free := room(group, heard)) > 0:
            usable[lane] = heard
            queued += db.find(Run, "WHERE lane = ? ORDER BY turn, id LIMIT ?", lane, min(free, most))
    assigned: list[Run] = []
    for run in sorted(queued, key=attrgetter("turn", "id")):
        if len(assigned) < most and room(run.group_name, usable[run.lane]) > 0:
            free_nodes = [node for node in usable[run.lane] if on_node[node.id] < node.slots]
            node = _pick(db, me, free_nodes, strategy, on_node) if free_nodes[1:] else free_nodes[0]
            run.owner, run.lane = node.id, None
            on_node[node.id] += 1
            in_group[run.group_name] += 1
            db.save(run)
            assigned.append(run)
    return assigned


def group_limit(db: Session, name: str) -> int:
    group = db.get(Group, name)
    return group.limit if group else DEFAULT_GROUP_LIMIT


def _pick(db: Session, me: Node, nodes: list[Node], strategy: str, on_node: Counter[str]) -> Node:
    nodes = [node for node in nodes if not node.is_overloaded] or nodes
    if strategy == "round-robin":
        return nodes[db.next_number("placement") % len(nodes)]
    if strategy == "random":
        return random.choice(nodes)
    # Between equals this node wins, since it can start the run at once.
    return min(nodes, key=lambda node: (on_node[node.id] / node.slots, node.cpu // 25, node.id != me.id))


def _suits(node: Node, wanted: Sequence[str]) -> bool:
    return not wanted or any(name in wanted for name in (node.name, *node.labels))


def _is_heard(db: Session, node: Node) -> bool:
    return not db.store.is_shared or db.now - node.seen < SILENT_SECONDS

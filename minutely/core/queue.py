"""Which queued runs start: by priority, as far as the slots and the limits of their groups allow."""

from collections import Counter
from operator import attrgetter

from minutely.core import lifecycle
from minutely.store.rows import Cause, Group, Job, Process, Run
from minutely.store.session import Session

DEFAULT_GROUP_LIMIT = 1  # Until a limit is set, this one exceeds none that could be.
MAX_CLAIMS = 256  # In one transaction, so that the API gets its turn.
# Hops through the index from lane to lane. A lane that is blocked is read no further, however long it is.
LANE_HEADS = """WHERE id IN (WITH RECURSIVE lanes(name) AS (
        SELECT MIN(queue_key) FROM runs WHERE queue_key IS NOT NULL
        UNION ALL SELECT (SELECT MIN(queue_key) FROM runs WHERE queue_key > name) FROM lanes WHERE name IS NOT NULL)
    SELECT (SELECT id FROM runs WHERE queue_key = name ORDER BY queue_rank, id LIMIT 1) FROM lanes)"""
HELD = "SELECT owner, group_name, COUNT(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner, group_name"
in_order = attrgetter("queue_rank", "id")


class Slots:
    """The room that there is, during one transaction. A cluster overrides `nodes_for` and `pick`."""

    def __init__(self, db: Session, me: Process) -> None:
        self.db, self.me = db, me
        self.nodes = [] if me.is_draining else [me]
        self.on_node: Counter[str] = Counter()
        self.in_group: Counter[str | None] = Counter()
        for owner, group, count in db.query(HELD):
            self.on_node[owner] += count
            self.in_group[group] += count

    def nodes_for(self, run: Run) -> list[Process]:
        return self.nodes

    def pick(self, run: Run, free_nodes: list[Process]) -> Process | None:
        return free_nodes[0]

    def spread(self, shards: list[Run]) -> None:
        """Give each of these new shards the node that it should run on."""

    def free_nodes(self, run: Run) -> list[Process]:
        return [node for node in self.nodes_for(run) if self.on_node[node.id] < node.slots]

    def room_in_group(self, name: str | None) -> int:
        return group_limit(self.db, name) - self.in_group[name] if name else MAX_CLAIMS

    def obstacle(self, run: Run) -> tuple[Cause, str]:
        if not run.owner and self.room_in_group(run.group_name) <= 0:
            return "group", f"waits for a free slot in group {run.group_name}"
        return "slot", "waits for a free slot"


def claim(db: Session, me: Process) -> list[Run]:
    """Give queued runs a slot each, and mark those of this node as running. They start once that is on disk."""
    heads = sorted(db.find(Run, LANE_HEADS), key=in_order)
    mine = (
        db.find(Run, "WHERE owner = ? AND state || '' = 'queued'", me.id)
        if db.store.is_shared
        else []
    )
    if not heads and not mine:
        return []
    db.get_many(Group, (run.group_name for run in heads))
    db.get_many(Job, (run.job for run in heads + mine))
    slots: Slots = db.store.placement(db)
    if me not in slots.nodes:
        while mine:
            lifecycle.requeue(db, run := mine.pop(), run.priority)
    mine += [run for run in _assign(db, slots, heads) if run.owner == me.id]
    for run in sorted(mine, key=in_order):
        lifecycle.transition(db, run, "start")
        run.started, run.first_started, run.node = db.now, run.first_started or db.now, me.name
    return mine


def group_limit(db: Session, name: str) -> int:
    group = db.get(Group, name)
    return group.limit if group else DEFAULT_GROUP_LIMIT


def _assign(db: Session, slots: Slots, heads: list[Run]) -> list[Run]:
    lanes = []
    for head in heads:
        free = sum(node.slots - slots.on_node[node.id] for node in slots.free_nodes(head))
        if (room := min(free, slots.room_in_group(head.group_name), MAX_CLAIMS)) > 0:
            lanes.append((head.queue_key, room))
    queued = db.find_each(
        Run, "WHERE queue_key = ? ORDER BY queue_rank, id LIMIT ?", lanes[:MAX_CLAIMS]
    )
    db.get_many(Job, (run.job for run in queued))
    assigned: list[Run] = []
    for run in sorted(queued, key=in_order):
        free_nodes = slots.free_nodes(run) if slots.room_in_group(run.group_name) > 0 else []
        if free_nodes and len(assigned) < MAX_CLAIMS and (node := slots.pick(run, free_nodes)):
            lifecycle.transition(db, run, "assign", "slot", at=run.queue_rank)
            run.owner = node.id
            slots.on_node[node.id] += 1
            slots.in_group[run.group_name] += 1
            assigned.append(run)
    return assigned

"""Which node gets a queued run."""

import random
import time
from collections.abc import Sequence

from minutely.cluster import load
from minutely.core import lifecycle
from minutely.core.queue import Slots
from minutely.core.service import Service
from minutely.store.rows import Cause, Node, Process, Run
from minutely.store.session import Session

SILENT_SECONDS = 3


class ClusterSlots(Slots):
    def __init__(self, service: Service, db: Session) -> None:
        super().__init__(db, service.process)
        self.service = service
        nodes = [
            service.process if node.id == service.process.id else node
            for node in db.find(Process, "ORDER BY id")
        ]
        disabled = {server.id for server in db.find(Node) if not server.enabled}
        self.working = [
            node
            for node in nodes
            if node.slots and not node.is_draining and node.name not in disabled
        ]
        self.nodes = [node for node in self.working if self._is_heard(node)]
        self._by_lane: dict[str | None, list[Process]] = {}

    def nodes_for(self, run: Run) -> list[Process]:
        if run.queue_key not in self._by_lane:
            suited = [node for node in self.working if suits(node, self.db.job_of(run).spec.nodes)]
            pinned = [node for node in suited if node.name == run.preferred_node]
            self._by_lane[run.queue_key] = [node for node in pinned or suited if node in self.nodes]
        return self._by_lane[run.queue_key]

    def pick(self, run: Run, free_nodes: list[Process]) -> Process | None:
        if self._gives_way(run, free_nodes):
            return None
        node = self._choose([node for node in free_nodes if not node.is_overloaded] or free_nodes)
        if (
            not run.parents
            or run.flow_node is None
            or (run.flow_node == run.preferred_node and not self.db.job_of(run).spec.nodes)
        ):
            run.flow_node = node.name
        return node

    def spread(self, shards: list[Run]) -> None:
        """A server for each shard, evenly. The odd shards move round, so that no server always gets them."""
        db, nodes, start = self.db, self.nodes, 0
        for run in shards:
            servers = sorted(
                {node.name for node in nodes if suits(node, db.job_of(run).spec.nodes)}
            )
            start = start if run.shard else db.next_number("placement")
            run.preferred_node = servers[(start + run.shard) % len(servers)] if servers else None
            if not run.ended:
                lifecycle.enqueue(db, run)

    def obstacle(self, run: Run) -> tuple[Cause, str]:
        wanted = self.db.job_of(run).spec.nodes
        if not run.owner and not self.nodes_for(run):
            return "node", f"waits for a node that is up and enabled{_in_words(wanted)}"
        cause, reason = super().obstacle(run)
        if cause != "slot" or not (run.owner or (free := self.free_nodes(run))):
            return cause, reason
        if not run.owner and self._gives_way(run, free):
            return "load", "has a low priority, and waits while CPU or memory is short"
        return "slot", "is about to start"

    def _gives_way(self, run: Run, nodes: list[Process]) -> bool:
        """A priority below 0 rises to 0 by waiting, so nothing starves."""
        if run.priority >= 0 or (run.queue_rank or 0) <= self.db.now:
            return False
        if not self.db.store.is_shared:  # A lone node has no heartbeat to measure it.
            load.measure(self.service.process, self.service.settings.max_load)
        return all(node.is_overloaded for node in nodes)

    def _choose(self, nodes: list[Process]) -> Process:
        if len(nodes) == 1 or self.service.settings.placement == "random":
            return random.choice(nodes) if nodes[1:] else nodes[0]
        if self.service.settings.placement == "round-robin":
            return nodes[self.db.next_number("placement") % len(nodes)]
        # Between equals this node wins, since it can start the run at once.
        return min(
            nodes,
            key=lambda node: (self.on_node[node.id] / node.slots, node is not self.me, node.cpu),
        )

    def _is_heard(self, node: Process) -> bool:
        if node is self.service.process:
            return time.monotonic() < self.service.supervisor.lease_until
        return not self.db.store.is_shared or self.db.now - node.seen < SILENT_SECONDS


def suits(node: Process, wanted: Sequence[str]) -> bool:
    names = (node.name, *node.labels)
    allowed = [name for name in wanted if not name.startswith("!")]
    return all(f"!{name}" not in wanted for name in names) and (
        not allowed or any(name in allowed for name in names)
    )


def _in_words(wanted: Sequence[str]) -> str:
    allowed = " or ".join(name for name in wanted if not name.startswith("!"))
    excluded = " or ".join(name[1:] for name in wanted if name.startswith("!"))
    return (allowed and f" and is {allowed}") + (excluded and f" and is not {excluded}")

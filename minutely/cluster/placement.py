"""Which node gets a queued run."""

import random
import time
from collections.abc import Sequence

from minutely.cluster import load, queries
from minutely.core import lifecycle
from minutely.core.queue import NO_OBSTACLE, Obstacle, Slots
from minutely.core.service import Service
from minutely.store.rows import Process, Run
from minutely.store.session import Session

SILENT_SECONDS = 3  # A process gets no new runs after this, well before it is taken for dead.


class ClusterSlots(Slots):
    """The room on all the nodes, during one transaction."""

    def __init__(self, service: Service, db: Session) -> None:
        super().__init__(db, service.process)
        self.service = service
        # This process knows its own state better than its row does.
        processes = [self.me if row.id == self.me.id else row for row in queries.processes(db)]
        disabled = {node.id for node in queries.nodes(db) if not node.enabled}
        self.willing = [process for process in processes if is_willing(process, disabled)]
        self.processes = [process for process in self.willing if self._is_responsive(process)]
        self._by_queue_key: dict[str | None, list[Process]] = {}

    def processes_for(self, run: Run) -> list[Process]:
        """Those that may run it now. The answer is the same for all runs with one queue key."""
        if run.queue_key not in self._by_queue_key:
            suited = self._suited(run, self.willing)
            # The run waits for its preferred node, even while that one is briefly silent.
            able = _not_blocked(suited, run)
            preferred = [each for each in able if each.name == run.preferred_node]
            candidates = preferred or suited
            self._by_queue_key[run.queue_key] = [
                each for each in candidates if each in self.processes
            ]
        return self._by_queue_key[run.queue_key]

    def pick(self, run: Run, free_processes: list[Process]) -> Process | None:
        """The one that is to run it, or None if the run must wait for the load to fall."""
        if self._waits_for_load(run, free_processes):
            return None
        calm = [process for process in free_processes if not process.is_overloaded]
        chosen = self._choose(calm or free_processes)
        if self._decides_node_of_flow(run):
            run.flow_node = chosen.name
        return chosen

    def spread(self, shards: list[Run]) -> None:
        """Deal the shards out over the nodes. Each firing starts at the next node, for fairness."""
        first = 0
        for run in shards:
            if run.shard == 0:
                first = self.db.next_number("placement")
            available = _not_blocked(self.processes, run)
            names = sorted({process.name for process in self._suited(run, available)})
            run.preferred_node = names[(first + run.shard) % len(names)] if names else None
            if not run.ended:
                lifecycle.enqueue(self.db, run)

    def obstacle(self, run: Run) -> Obstacle:
        """Why this run has no slot yet."""
        if not self.processes_for(run):
            wanted = self.db.job_of(run).spec.nodes
            return "node", f"waits for a node that is up and enabled{_in_words(wanted)}"
        cause, reason = super().obstacle(run)
        free_processes = self.free_processes(run)
        if cause != "slot" or not free_processes:
            return cause, reason
        if self._waits_for_load(run, free_processes):
            return "load", "has a low priority, and waits while CPU or memory is short"
        return NO_OBSTACLE

    def _suited(self, run: Run, processes: list[Process]) -> list[Process]:
        wanted = self.db.job_of(run).spec.nodes
        return [process for process in processes if suits(process, wanted)]

    def _decides_node_of_flow(self, run: Run) -> bool:
        """A flow's first run does. So does a step that was free to follow the flow's node."""
        if not run.parents or run.flow_node is None:
            return True
        return run.flow_node == run.preferred_node and not self.db.job_of(run).spec.nodes

    def _waits_for_load(self, run: Run, processes: list[Process]) -> bool:
        """A priority below 0 gives way to a load. It rises to 0 by waiting, so nothing starves."""
        has_risen = (run.queue_rank or 0) <= self.db.now
        if run.priority >= 0 or has_risen:
            return False
        if not self.db.store.is_shared:  # A lone node has no heartbeat that measures its load.
            load.measure(self.me, self.service.settings.max_load)
        return all(process.is_overloaded for process in processes)

    def _choose(self, processes: list[Process]) -> Process:
        if len(processes) == 1:
            return processes[0]
        policy = self.service.settings.placement
        if policy == "random":
            return random.choice(processes)
        if policy == "round-robin":
            return processes[self.db.next_number("placement") % len(processes)]
        return min(processes, key=self._busyness)

    def _busyness(self, process: Process) -> tuple[float, bool, float]:
        """Between equal shares of slots this process wins, since it can start the run at once."""
        share_in_use = self.on_process[process.id] / process.slots
        return share_in_use, process is not self.me, process.cpu

    def _is_responsive(self, process: Process) -> bool:
        if process is self.me:
            return time.monotonic() < self.service.supervisor.lease_until
        return not self.db.store.is_shared or self.db.now - process.seen < SILENT_SECONDS


def is_willing(process: Process, disabled_names: set[str]) -> bool:
    """Whether this process takes new runs at all."""
    return process.slots > 0 and not process.is_draining and process.name not in disabled_names


def suits(process: Process, wanted: Sequence[str]) -> bool:
    """Whether a job's `nodes` allow this process, by its node's name or one of its labels."""
    names = {process.name, *process.labels}
    allowed, excluded = _split(wanted)
    if names.intersection(excluded):
        return False
    return not allowed or bool(names.intersection(allowed))


def _not_blocked(processes: list[Process], run: Run) -> list[Process]:
    return [process for process in processes if run.kind not in process.blocked]


def _split(wanted: Sequence[str]) -> tuple[list[str], list[str]]:
    """The names that a job's `nodes` allow, and those that they exclude with "!"."""
    allowed = [name for name in wanted if not name.startswith("!")]
    excluded = [name[1:] for name in wanted if name.startswith("!")]
    return allowed, excluded


def _in_words(wanted: Sequence[str]) -> str:
    allowed, excluded = _split(wanted)
    words = ""
    if allowed:
        words += " and is " + " or ".join(allowed)
    if excluded:
        words += " and is not " + " or ".join(excluded)
    return words

"""Which faults a seed stands for."""

import random
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from bench.faults.jobs import NODE_NAMES
from bench.faults.machines import Database, Node

SECONDS_BETWEEN_FAULTS = 0.65  # On average.
SHORT_SECONDS = (0.05, 1.5)
LONG_SECONDS = (9, 13)  # Long enough for a node to be taken for dead.


class Fault(NamedTuple):
    cause: Callable
    weight: int
    part: str  # Two faults never take up the same part of one machine at once.
    long_share: float = 0

    @property
    def name(self):
        return self.cause.__qualname__


class Strike(NamedTuple):
    moment: float  # In seconds from the first strike.
    fault: Fault
    machine: str
    seconds: float


FAULTS = [
    Fault(Node.kill_daemon, 8, "daemon", 0.15),
    Fault(Node.stop_daemon, 3, "daemon", 0.15),
    Fault(Node.kill_worker, 4, "daemon"),
    Fault(Node.crash_machine, 3, "daemon", 0.3),
    Fault(Node.freeze_daemon, 10, "daemon", 0.1),
    Fault(Node.kill_keeper, 5, "keeper"),
    Fault(Node.freeze_keeper, 6, "keeper", 0.25),
    Fault(Node.delete_keeper_files, 4, "files"),
    Fault(Node.stall_log, 5, "log", 0.3),
    Fault(Node.use_up_processes, 4, "processes", 0.15),
    Fault(Node.talk, 2, "output"),
    Fault(Node.cut_connections, 15, "connections"),
    Fault(Node.silence_network, 10, "network", 0.1),
    Fault(Node.slow_network, 10, "network", 0.1),
    Fault(Node.step_clock, 10, "clock"),
    Fault(Node.fill_disk, 8, "disk", 0.1),
    Fault(Database.crash, 2, "server", 0.15),
    Fault(Database.freeze, 2, "server", 0.15),
    Fault(Database.fill_disk, 2, "server", 0.15),
    Fault(Database.step_clock, 3, "clock"),
]


def plan(seed, count):
    """The strikes, in the order of their moments. Those on different parts overlap."""
    chance = random.Random(seed)
    weights = [fault.weight for fault in FAULTS]
    free_at = defaultdict(int)
    moment = 0
    strikes = []
    while len(strikes) < count:
        (fault,) = chance.choices(FAULTS, weights)
        machine = chance.choice(NODE_NAMES) if fault.name.startswith("Node") else Database.name
        is_long = chance.random() < fault.long_share
        seconds = chance.uniform(*(LONG_SECONDS if is_long else SHORT_SECONDS))
        if free_at[machine, fault.part] <= moment:
            free_at[machine, fault.part] = moment + seconds + 0.5
            strikes.append(Strike(moment, fault, machine, seconds))
            moment += chance.expovariate(1 / SECONDS_BETWEEN_FAULTS)
        else:
            moment += 0.01
    return strikes

"""A part of a node stays stuck. The node must either go on working, or say what is wrong.

Each fault here gets a healthy node to itself, so that whatever the node says can only be about that
fault. The node is given a probe, a command that ends at once. If the probe's result is not stored
within 15 s, then by that time /healthz, the log and an alert must each have named the cause.
"""

import http.client
import json
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from harness import until

from bench.faults.machines import Node

SECONDS_TO_SAY_SO = 15
SIGNS = ("/healthz", "the log", "an alert")


class Stuck(NamedTuple):
    cause: Callable
    words: str  # A pattern for the words that name the cause.
    signs: tuple[str, ...] = SIGNS


# Two nodes take their faults side by side. The third stays well, to give and read the probes.
STUCK_BY_NODE = {
    "a": [
        Stuck(Node.freeze_keeper, "keeper"),
        Stuck(Node.delete_keeper_files, "keeper|data folder"),
        Stuck(Node.fill_disk, "disk|space"),
        Stuck(Node.talk, "output"),
    ],
    "b": [
        Stuck(Node.use_up_processes, "process|thread"),
        Stuck(Node.silence_network, "database"),
        Stuck(Node.stall_log, "log", signs=("/healthz", "an alert")),
    ],
}


@dataclass
class Observation:
    """What followed one fault. Times are in seconds from the request for the probe."""

    stuck: Stuck
    node: str
    stored_after: float | None = None
    said_after: dict[str, float] = field(default_factory=dict)

    @property
    def missing_signs(self):
        """The signs that are owed. A node that has stored the probe's result owes none."""
        if self.stored_after is not None:
            return []
        return [sign for sign in self.stuck.signs if sign not in self.said_after]

    def __str__(self):
        facts = [f"{sign} said so after {at:.1f} s" for sign, at in self.said_after.items()]
        if self.stored_after is not None:
            facts.append(f"the probe's result was stored after {self.stored_after:.1f} s")
        return f"{self.stuck.cause.__name__} on {self.node}: {'; '.join(facts) or 'silence'}"


class Witness:
    """Looks for the signs that one node gives from now on."""

    def __init__(self, trial, node, words):
        self.daemon = node.daemon
        self.alerts = trial.alerts
        self.pattern = re.compile(words, re.IGNORECASE)
        self.log_start = self.daemon.log_path.stat().st_size
        self.alerts_start = len(self.alerts)

    def signs(self):
        found = [self.health_says_so(), self.log_says_so(), self.alert_says_so()]
        return [sign for sign, is_given in zip(SIGNS, found, strict=True) if is_given]

    def health_says_so(self):
        with suppress(OSError, http.client.HTTPException):
            reply = self.daemon.request("GET", "/healthz")
            return reply.status == 503 and self.pattern.search(reply.body.decode())
        return False

    def log_says_so(self):
        with self.daemon.log_path.open("rb") as log:
            log.seek(self.log_start)
            text = log.read().decode(errors="replace")
        return any(self.pattern.search(cause) for cause in re.findall("unhealthy: (.*)", text))

    def alert_says_so(self):
        alerts = self.alerts[self.alerts_start :]
        about_health = [alert for alert in alerts if alert["event"] in ("unhealthy", "late")]
        return any(self.pattern.search(json.dumps(list(alert.values()))) for alert in about_health)


def watch_all(trial):
    def watch_node(name):
        return [watch(trial, trial.nodes[name], stuck) for stuck in STUCK_BY_NODE[name]]

    with ThreadPoolExecutor() as pool:
        return [each for found in pool.map(watch_node, STUCK_BY_NODE) for each in found]


def watch(trial, node, stuck):
    until(node.daemon.is_healthy, 60)
    anchor = until(lambda: trial.fire(f"anchor-{node.name}"))  # With it, the node has a keeper.
    until(lambda: trial.api.get(f"/runs/{anchor['id']}")["started"] and node.daemon.keeper(), 60)
    observation = Observation(stuck, node.name)
    witness = Witness(trial, node, stuck.words)
    trial.note(f"{stuck.cause.__qualname__} {node.name} watched")
    # The probe has a thread of its own, since the fault may hold up the other nodes' calls too.
    with ThreadPoolExecutor() as pool, stuck.cause(node, random.Random(trial.seed)):
        probe = pool.submit(run_probe, trial, node)
        began = time.monotonic()
        while observation.missing_signs:
            signs = witness.signs()
            seconds = time.monotonic() - began
            if seconds > SECONDS_TO_SAY_SO:
                break
            for sign in signs:
                observation.said_after.setdefault(sign, seconds)
            if probe.done() and probe.result():
                observation.stored_after = seconds
            time.sleep(0.1)
    return observation


def run_probe(trial, node):
    """Say whether the probe succeeded. A probe that never ends is judged with all other runs."""
    with suppress(AssertionError):
        run = until(lambda: trial.fire(f"probe-{node.name}"))
        return trial.api.wait(run, seconds=SECONDS_TO_SAY_SO)["state"] == "succeeded"
    return False

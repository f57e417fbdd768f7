"""Which jobs make a workflow, and in which order the grid lists them."""

from collections import defaultdict
from collections.abc import Iterable
from graphlib import TopologicalSorter
from typing import NamedTuple

from minutely.store.rows import Edge


class Workflow(NamedTuple):
    """Jobs that edges join in either direction, and so all the jobs of one drawing."""

    # The jobs of a flow stand together, and each job stands below those that it follows.
    jobs: list[int]
    # For each job, the first job of the flow that it runs in.
    first_of: dict[int, int]

    @property
    def firsts(self) -> list[int]:
        return [id for id in self.jobs if self.first_of[id] == id]


def from_edges(edges: Iterable[tuple[int, int, int]]) -> list[Workflow]:
    """The workflows that these edges make, in the order of their oldest jobs."""
    parents: dict[int, list[int]] = defaultdict(list)
    neighbours: dict[int, list[int]] = defaultdict(list)
    steps = set()
    for parent, child, kind in edges:
        parents[child].append(parent)
        neighbours[child].append(parent)
        neighbours[parent].append(child)
        if kind == Edge.STEP:
            steps.add(child)
    workflows = []
    placed: set[int] = set()
    for id in sorted(neighbours):
        if id not in placed:
            members = _connected(id, neighbours)
            placed |= members
            workflows.append(_arrange({each: parents[each] for each in sorted(members)}, steps))
    return workflows


def of_lone_job(id: int) -> Workflow:
    return Workflow([id], {id: id})


def _connected(start: int, neighbours: dict[int, list[int]]) -> set[int]:
    found = {start}
    to_visit = [start]
    while to_visit:
        new = set(neighbours[to_visit.pop()]) - found
        found |= new
        to_visit += new
    return found


def _arrange(parents: dict[int, list[int]], steps: set[int]) -> Workflow:
    first_of: dict[int, int] = {}
    flows: dict[int, list[int]] = defaultdict(list)
    for id in TopologicalSorter(parents).static_order():
        first_of[id] = first_of[parents[id][0]] if id in steps else id
        flows[first_of[id]].append(id)
    return Workflow([id for flow in flows.values() for id in flow], first_of)

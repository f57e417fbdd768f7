"""Who follows whom, and each job's timetable, as read from the stored jobs."""

import secrets
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from graphlib import TopologicalSorter

from minutely.core.checks import as_id
from minutely.errors import Refusal
from minutely.flows import queries, schedules, timetable
from minutely.flows.needs import Followed, Follower
from minutely.flows.timetable import Source, Timetable
from minutely.schedule import times
from minutely.store.rows import Edge, Job
from minutely.store.session import Session


class Shape:
    """The edges of one flow, by job id. `parents` has every step below the first job."""

    def __init__(self) -> None:
        self.parents: dict[int, list[int]] = defaultdict(list)
        self.followers: dict[int, list[int]] = defaultdict(list)


class Links:
    """Filled on demand: call `load` with the jobs that you are about to look up."""

    def __init__(self) -> None:
        self.timetables: dict[int, Timetable | None] = {}
        # Every loaded job is here. One that follows no other flow has an empty `followed`.
        self.followers: dict[int, Follower] = {}
        self._joins_below: dict[int, list[int]] = {}
        self._shapes: dict[int, Shape] = {}

    def load(self, db: Session, job_ids: Iterable[int]) -> None:
        """Read these jobs and all above them, in two queries or none."""
        wanted = list(set(job_ids) - self.followers.keys())
        if not wanted:
            return
        parents: dict[int, list[int]] = {id: [] for id in wanted}
        kinds = {}
        for parent, child, kind in queries.edges_above(db, wanted):
            parents.setdefault(child, []).append(parent)
            kinds[child] = Edge(kind)
        order = list(TopologicalSorter(parents).static_order())
        jobs = db.get_many(Job, order)
        for id in order:
            if id not in self.followers:
                self._add(jobs[id], kinds.get(id), [jobs[each] for each in parents.get(id, [])])

    def joins_below(self, db: Session, job_ids: Iterable[int]) -> dict[int, list[Follower]]:
        """For each of these jobs, the joins that follow it directly."""
        ids = set(job_ids)
        wanted = list(ids - self._joins_below.keys())
        found = defaultdict(list)
        for parent, child in queries.join_edges_below(db, wanted):
            found[parent].append(child)
        self.load(db, [child for children in found.values() for child in children])
        self._joins_below |= {id: found[id] for id in wanted}
        return {id: [self.followers[child] for child in self._joins_below[id]] for id in ids}

    def shapes_below(self, db: Session, job_ids: Iterable[int]) -> dict[int, Shape]:
        """The flow that each of these jobs would begin."""
        ids = set(job_ids)
        found = {id: Shape() for id in ids - self._shapes.keys()}
        for first, parent, child in queries.step_edges_below(db, list(found)):
            found[first].parents[child].append(parent)
            found[first].followers[parent].append(child)
        self._shapes |= found
        return {id: self._shapes[id] for id in ids}

    def _add(self, job: Job, kind: Edge | None, parents: list[Job]) -> None:
        followed: tuple[Followed, ...] = ()
        if kind in (Edge.GATE, Edge.JOIN):
            followed = tuple(
                Followed(parent.id, word_for(job, parent), self.timetables[parent.id])
                for parent in parents
            )
        if kind is Edge.STEP:
            own = self.timetables[parents[0].id]
        elif kind is Edge.JOIN:
            own = _timetable_of_join(job, followed)
        else:
            own = schedules.timetable_of(job)
        self.timetables[job.id] = own
        self.followers[job.id] = Follower(job.id, kind is Edge.JOIN, own, followed)


def word_for(job: Job, parent: Job) -> str:
    """The word of the job's `period` that applies to one of the jobs that it follows."""
    period = job.spec.period
    if isinstance(period, str):
        return period
    for reference, word in (period or {}).items():
        if reference == parent.spec.name or as_id(reference) == parent.id:
            return word
    return "latest" if job.spec.cron else "today"


def firsts_of_flows(db: Session, job_ids: list[int]) -> dict[int, int]:
    """For each of these jobs and all above them, the first job of its flow, which it may be."""
    parents: dict[int, list[int]] = {id: [] for id in job_ids}
    for parent, child, kind in queries.edges_above(db, job_ids):
        parents.setdefault(parent, [])
        if kind == Edge.STEP:
            parents[child] = [parent]  # All the parents of a step are in one flow.
    firsts: dict[int, int] = {}
    for id in TopologicalSorter(parents).static_order():
        firsts[id] = firsts[parents[id][0]] if parents[id] else id
    return firsts


def shared(db: Session) -> Links:
    """The links that write transactions share until the next edit.

    A reader makes its own `Links()`. Without the lock it may see half of an edit, and what it
    made of that must not be left behind for a writer.
    """
    return _links_of_version(db.meta.uid, db.meta.counters.get("links", 0))


def forget(db: Session) -> None:
    """Make every node read the links anew. A counted version would recur after a rollback."""
    db.meta.counters["links"] = secrets.randbits(52)
    db.save(db.meta)
    _links_of_version.cache_clear()


@lru_cache(1)
def _links_of_version(database: str, version: int) -> Links:
    return Links()


def _timetable_of_join(job: Job, followed: tuple[Followed, ...]) -> Timetable | None:
    sources = tuple(Source(each.timetable, each.word) for each in followed if each.timetable)
    return timetable.of_join(_zone_of(job), sources) if sources else None


def _zone_of(job: Job) -> str:
    """If the zone's file has gone, the results of the jobs above must still be stored."""
    try:
        return times.zone(job.zone).key
    except Refusal:
        return "UTC"

"""The graph that `after` makes of the jobs, and the rules that keep it sound."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import islice

from msgspec.structs import replace

from minutely.core.checks import as_id
from minutely.core.jobs import about_item, lookup_jobs
from minutely.errors import Refusal, quoted
from minutely.flows import condition, dates, followers, ledger, links, queries, schedules
from minutely.flows.timetable import ScheduleTimetable, Timetable
from minutely.store import events
from minutely.store.events import JobEdit
from minutely.store.rows import Edge, Job
from minutely.store.session import Session

MAX_STEPS = 2000
MAX_JOIN_LEVELS = 50
# This is room for a firing each minute for a week, or every five minutes for a month.
MAX_FIRINGS_IN_PERIOD = 12_000

# For each edited job, its place in the array that brought it, so that a refusal can name that.
Places = Mapping[int, int | None]


class Graph:
    """Some connected jobs, by id: whom each follows, and in which flow each runs."""

    def __init__(self, db: Session, job_ids: list[int], places: Places) -> None:
        self.parents: dict[int, list[int]] = defaultdict(list)
        self.kinds: dict[int, Edge] = {}
        for parent, child, kind in queries.edges_into(db, job_ids):
            self.parents[child].append(parent)
            self.kinds[child] = Edge(kind)
        self.order = _parents_first(db, self.parents, places)
        self.stored_joins = db.get_many(Job, self.of_kind(Edge.JOIN))
        self.first: dict[int, int] = {}
        for id in self.order:
            self._place(id)

    def of_kind(self, *kinds: Edge) -> list[int]:
        return [id for id, kind in self.kinds.items() if kind in kinds]

    def _place(self, id: int) -> None:
        """A job without cron is a join if it has a `period` or follows several flows."""
        self.first[id] = id
        if self.kinds.get(id) not in (Edge.STEP, Edge.JOIN):
            return
        flows = {self.first[parent] for parent in self.parents[id]}
        has_period = id in self.stored_joins and self.stored_joins[id].spec.period
        if has_period or len(flows) > 1:
            self.kinds[id] = Edge.JOIN
        else:
            self.kinds[id] = Edge.STEP
            self.first[id] = flows.pop()


def link(db: Session, edits: list[JobEdit]) -> None:
    """Store the edges of the jobs that were saved, and check the graphs that they are in."""
    links.forget(db)
    _rename_in_followers(db, edits)
    relinked = [edit for edit in edits if _note_edit(db, edit)]
    if not relinked:
        return
    places = {edit.job.id: edit.item for edit in relinked}
    _store_edges(db, relinked)
    connected = queries.connected_jobs(db, list(places))
    graph = Graph(db, connected, places)
    _check_sizes(db, graph, places)
    _store_kinds(db, graph, places)
    _check_periods(db, graph, places)
    record_firings(db, graph)
    followers.recheck(db, connected)


def unlink(db: Session, deleted: list[Job]) -> None:
    """Remove the edges and firings of deleted jobs, or refuse if another job follows one."""
    ids = [job.id for job in deleted]
    titles = [
        follower.title
        for follower in queries.followers_of(db, ids)
        if _still_names(follower, deleted)
    ]
    if titles:
        message = f"other jobs follow it: {', '.join(titles[:20])}; change or delete them first"
        raise Refusal(message, "conflict", "after")
    queries.replace_edges(db, ids, [])
    recorded = [job for job in deleted if job.periods.is_recorded]
    for job in recorded:
        job.periods = replace(job.periods, is_recorded=False)
        db.save(job)
    queries.delete_firings(db, [job.id for job in recorded])
    links.forget(db)


def follow_clock_back(db: Session, steps: list[float]) -> None:
    for job in queries.jobs_with_earlier_times(db):
        schedules.follow_clock_back(job, db.now)
        db.save(job)
    links.forget(db)


def record_firings(db: Session, graph: Graph) -> None:
    """Begin to record the firings of each job at either end of a link across flows.

    The first job of a followed step's flow is recorded too, since a run of it may mend the step.
    """
    across = graph.of_kind(Edge.GATE, Edge.JOIN)
    followed = {parent for id in across for parent in graph.parents[id]}
    ids = {*across, *followed, *(graph.first[id] for id in followed)}
    new = [job for job in db.get_many(Job, ids).values() if not job.periods.is_recorded]
    for job in new:
        job.periods = replace(job.periods, is_recorded=True)
        schedules.set_anchor(job)
        db.save(job)
    ledger.record_history(db, [job.id for job in new if job.last_run])


def _note_edit(db: Session, edit: JobEdit) -> bool:
    """Keep a replaced schedule. Returns whether the edit can matter to a workflow."""
    job, before, _ = edit
    has_moved = schedules.note_edit(job, before, db.now)
    if has_moved:
        db.save(job)
    had_parents = bool(before and before.after)
    is_linked = bool(job.spec.after or job.spec.when or job.spec.period)
    return is_linked or had_parents or (has_moved and job.periods.is_recorded)


def _still_names(follower: Job, jobs: list[Job]) -> bool:
    """The same request may have edited the follower, whose edges are then not yet renewed."""
    named = {as_id(str(reference)) or reference for reference in follower.spec.after}
    return any(job.id in named or job.spec.name in named for job in jobs)


def _rename_in_followers(db: Session, edits: list[JobEdit]) -> None:
    renamed = _by_old_name(edits)
    for follower in queries.followers_of(db, [job.id for job in renamed.values()]):
        spec = follower.spec
        old_spec = replace(spec)
        spec.after = tuple(_new_reference(reference, renamed) for reference in spec.after)
        if isinstance(spec.period, dict):
            words = spec.period.items()
            spec.period = {str(_new_reference(key, renamed)): word for key, word in words}
        follower.revision = os.urandom(6).hex()
        db.save(follower)
        if spec != old_spec:
            db.emit(events.JOB_REWRITTEN, JobEdit(follower, old_spec, None))


def _by_old_name(edits: list[JobEdit]) -> dict[str, Job]:
    """The jobs that were renamed."""
    return {
        before.name: job
        for job, before, _ in edits
        if before and before.name and before.name != job.name
    }


def _new_reference(reference: int | str, renamed: Mapping[str, Job]) -> int | str:
    """A job that has lost its name is referred to by its id."""
    job = renamed.get(str(reference))
    if not job:
        return reference
    return job.name or job.id


def _store_edges(db: Session, edits: list[JobEdit]) -> None:
    references = {str(reference) for edit in edits for reference in _references(edit.job)}
    known = lookup_jobs(db, list(references))
    edges = set()
    for job, _, place in edits:
        try:
            _check_job(job, known)
        except Refusal as refusal:
            raise about_item(refusal, place) from None
        job.is_follower |= bool(job.spec.after)
        if job.spec.cron or not job.spec.after:
            _note_join(db, job, False)
        db.save(job)
        edges |= {(known[str(name)].id, job.id, _first_kind(job).value) for name in job.spec.after}
    queries.replace_edges(db, [edit.job.id for edit in edits], list(edges))
    for parent in known.values():
        parent.is_followed = True
        db.save(parent)


def _references(job: Job) -> Iterable[int | str]:
    keys = job.spec.period if isinstance(job.spec.period, dict) else ()
    return [*job.spec.after, *keys]


def _first_kind(job: Job) -> Edge:
    """Graph tells steps from joins. It reads the jobs of those that are stored as joins."""
    if job.spec.cron:
        return Edge.GATE
    is_join = job.spec.period or job.periods.join_since is not None
    return Edge.JOIN if is_join else Edge.STEP


def _check_job(job: Job, known: Mapping[str, Job]) -> None:
    spec = job.spec
    condition.check(spec.when)
    unknown = [quoted(reference) for reference in spec.after if str(reference) not in known]
    if unknown:
        names = ", ".join(unknown[:10])
        message = f"after names no job: {names}; create it first, or in the same array"
        raise Refusal(message, field="after")
    if spec.period:
        _check_period(job, known)


def _check_on(job: Job) -> None:
    if job.spec.on != "success":
        message = f'{job.title} follows jobs of different flows, so its on must be "success"'
        raise Refusal(message, field="on")


def _check_period(job: Job, known: Mapping[str, Job]) -> None:
    spec = job.spec
    if not spec.after:
        message = "period says what a job needs of those in its after; give after, or remove period"
        raise Refusal(message, field="period")
    by_job = spec.period if isinstance(spec.period, dict) else {}
    if not spec.cron and (spec.period == "latest" or "latest" in by_job.values()):
        message = 'the period "latest" is for a job with a cron; without one, write such as "today"'
        raise Refusal(message, field="period")
    unnamed = {known[str(reference)].id for reference in spec.after}
    for key in by_job:
        if key not in known or known[key].id not in unnamed:
            message = f"period names {quoted(key)}, which is not in after, or is named twice"
            raise Refusal(message, field="period")
        unnamed.remove(known[key].id)


def _parents_first(db: Session, parents: Mapping[int, list[int]], places: Places) -> list[int]:
    try:
        return list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = error.args[1][:20]
        jobs = db.get_many(Job, cycle)
        titles = " -> ".join(jobs[id].title for id in cycle)
        message = f"after makes a cycle: {titles}; remove one of these links"
        place = next((places[id] for id in cycle if id in places), None)
        raise about_item(Refusal(message, "cycle", "after"), place) from None


def _check_sizes(db: Session, graph: Graph, places: Places) -> None:
    for id, size in Counter(graph.first.values()).items():
        if size > MAX_STEPS:
            message = f"the flow of {_title(db, id)} has over {MAX_STEPS} jobs; split it"
            raise Refusal(message, field="after")
    levels: Counter[int] = Counter()
    for id in graph.order:
        if graph.kinds.get(id) is Edge.JOIN:
            levels[id] = 1 + max(levels[graph.first[parent]] for parent in graph.parents[id])
        if levels[id] > MAX_JOIN_LEVELS:
            message = f"{_title(db, id)} is below {MAX_JOIN_LEVELS} joins; give one of them a cron"
            raise about_item(Refusal(message, field="after"), places.get(id))


def _store_kinds(db: Session, graph: Graph, places: Places) -> None:
    joins = db.get_many(Job, graph.of_kind(Edge.JOIN))
    for job in joins.values():
        try:
            _check_on(job)
        except Refusal as refusal:
            raise about_item(refusal, places.get(job.id)) from None
        _note_join(db, job, True)
    new_steps = [job for job in graph.stored_joins.values() if job.id not in joins]
    for job in new_steps:
        _note_join(db, job, False)
    queries.set_kind_of_edges(db, [job.id for job in new_steps], Edge.STEP)
    queries.set_kind_of_edges(db, list(joins.keys() - graph.stored_joins.keys()), Edge.JOIN)


def _note_join(db: Session, job: Job, is_join: bool) -> None:
    if is_join != (job.periods.join_since is not None):
        job.periods = replace(job.periods, join_since=db.now if is_join else None)
        db.save(job)


def _check_periods(db: Session, graph: Graph, places: Places) -> None:
    """Refuse a period with too many firings. Only a month can have that many."""
    across = graph.of_kind(Edge.GATE, Edge.JOIN)
    known = links.shared(db)
    known.load(db, across)
    monthly = {
        followed.timetable: (id, followed.job)
        for id in across
        for followed in known.followers[id].followed
        if followed.word in ("this_month", "last_month")
    }
    for timetable, (id, followed_id) in monthly.items():
        if _has_too_many_in_a_month(timetable, db.now):
            message = (
                f"{_title(db, id)} would need over {MAX_FIRINGS_IN_PERIOD:,} firings of "
                f"{_title(db, followed_id)} for a month; put a daily job between the two"
            )
            place = places.get(id, places.get(followed_id))
            raise about_item(Refusal(message, field="period"), place)


def _has_too_many_in_a_month(timetable: Timetable | None, now: float) -> bool:
    """Count the 31 days from the next firing on. A join fires at most once an hour."""
    if not isinstance(timetable, ScheduleTimetable):
        return False
    for first in timetable.between(now, float("inf")):
        month = timetable.between(first.due, first.due + dates.LONGEST_SECONDS["month"])
        return len(list(islice(month, MAX_FIRINGS_IN_PERIOD + 1))) > MAX_FIRINGS_IN_PERIOD
    return False


def _title(db: Session, job_id: int) -> str:
    return db.get_many(Job, [job_id])[job_id].title

"""The graph that `after` makes of the jobs, and the rules that keep it sound."""

import os
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter

from minutely.core.checks import as_id
from minutely.core.jobs import about_item, lookup_jobs
from minutely.core.search import CONNECTED
from minutely.errors import Refusal, quoted
from minutely.flows import condition, gates, joins
from minutely.store.events import JobEdit
from minutely.store.rows import Edge, Job
from minutely.store.session import Session

MAX_STEPS = 2000
FOLLOWERS = (
    "WHERE id IN (SELECT child FROM edges WHERE parent IN ?) AND deleted IS NULL ORDER BY id"
)


def link(db: Session, edits: list[JobEdit]) -> None:
    """Store the edges of the jobs that were saved, and check the graphs that they are in."""
    _rename_in_followers(
        db, {old.name: job for job, old, _ in edits if old and old.name not in (None, job.name)}
    )
    linked = [
        edit
        for edit in edits
        if edit.job.spec.after or edit.job.spec.when or (edit.before and edit.before.after)
    ]
    if not linked:
        return
    known = lookup_jobs(
        db, list({str(reference) for edit in linked for reference in edit.job.spec.after})
    )
    edges = set()
    for job, _, item in linked:
        try:
            condition.check(job.spec.when)
            if unknown := [
                quoted(reference) for reference in job.spec.after if str(reference) not in known
            ]:
                message = f"after names no job: {', '.join(unknown[:10])}; create it first, or in the same array"
                raise Refusal(message, field="after")
        except Refusal as refusal:
            raise about_item(refusal, item) from None
        job.is_follower |= bool(job.spec.after)
        db.save(job)
        kind = Edge.GATE if job.spec.cron else Edge.STEP
        edges |= {(known[str(name)].id, job.id, kind.value) for name in job.spec.after}
    ids = [edit.job.id for edit in linked]
    db.change("DELETE FROM edges WHERE child IN ?", ids)
    db.insert("edges", ("parent", "child", "kind"), list(edges))
    for parent in known.values():
        parent.is_followed = True
        db.save(parent)
    connected = [id for (id,) in db.query(CONNECTED, ids)]
    _find_joins(db, connected, {edit.job.id: edit.item for edit in linked})
    gates.check(db, [connected])
    joins.check(db, [connected])


def unlink(db: Session, jobs: list[Job]) -> None:
    references = {reference for job in jobs for reference in (job.id, job.spec.name)}
    followers = db.find(Job, FOLLOWERS, [job.id for job in jobs])
    titles = [
        job.title
        for job in followers
        if any((as_id(str(one)) or one) in references for one in job.spec.after)
    ]
    if titles:
        raise Refusal(
            f"other jobs follow it: {', '.join(titles[:20])}; change or delete them first",
            "conflict",
            "after",
        )
    db.change("DELETE FROM edges WHERE child IN ?", [job.id for job in jobs])


def _rename_in_followers(db: Session, renamed: dict[str | None, Job]) -> None:
    names: dict[object, int | str] = {before: job.name or job.id for before, job in renamed.items()}
    for follower in (
        db.find(Job, FOLLOWERS, [job.id for job in renamed.values()]) if renamed else ()
    ):
        follower.spec.after = tuple(
            names.get(reference, reference) for reference in follower.spec.after
        )
        follower.revision = os.urandom(6).hex()
        db.save(follower)


def _find_joins(db: Session, ids: list[int], items: dict[int, int | None]) -> None:
    """Follow each job up to the first of its flow. One whose parents lead to several is a join."""
    parents: dict[int, list[int]] = defaultdict(list)
    without_cron = set()
    for parent, child, kind in db.query(
        "SELECT parent, child, kind FROM edges WHERE child IN ?", ids
    ):
        parents[child].append(parent)
        if kind != Edge.GATE:
            without_cron.add(child)
    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        jobs = db.get_many(Job, cycle := error.args[1][:20])
        message = f"after makes a cycle: {' -> '.join(jobs[id].title for id in cycle)}; remove one of these links"
        item = next((items[id] for id in cycle if id in items), None)
        raise about_item(Refusal(message, "cycle", "after"), item) from None
    first: dict[int, int] = {}
    for id in order:
        firsts = {first[parent] for parent in parents[id]} if id in without_cron else set()
        first[id] = firsts.pop() if len(firsts) == 1 else id
    join_ids = [id for id in without_cron if first[id] == id]
    for job in db.get_many(Job, join_ids).values():
        if job.spec.on != "success":
            message = f'{job.title} follows jobs of different flows, so its on must be "success"'
            raise about_item(Refusal(message, field="on"), items.get(job.id))
    for id, size in Counter(first.values()).most_common(1):
        if size > MAX_STEPS:
            title = db.get_many(Job, [id])[id].title
            raise Refusal(f"the flow of {title} has over {MAX_STEPS} jobs; split it", field="after")
    db.change(f"UPDATE edges SET kind = {Edge.STEP} WHERE child IN ? AND kind = {Edge.JOIN}", ids)
    db.change(f"UPDATE edges SET kind = {Edge.JOIN} WHERE child IN ?", join_ids)

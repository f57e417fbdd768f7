"""The graph that `after` makes of the jobs, and the rules that keep it sound."""

from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from minutely.errors import Refusal, quoted
from minutely.job import as_id, is_id
from minutely.rows import Job
from minutely.store import Session

MAX_STEPS = 2000
CONNECTED = """
WITH RECURSIVE near(id) AS (
    SELECT id FROM jobs WHERE id IN ?
    UNION SELECT CASE WHEN parent = near.id THEN child ELSE parent END
    FROM near JOIN edges ON parent = near.id OR child = near.id)
SELECT id FROM near"""
STARTS_WORKFLOW = """EXISTS (SELECT 1 FROM edges WHERE parent = jobs.id)
    AND NOT EXISTS (SELECT 1 FROM edges WHERE child = jobs.id AND is_gate = 0)"""


def link(db: Session, jobs: Sequence[Job]) -> None:
    """Store the edges of these jobs, which are already saved, and check the graphs that they are in."""
    references = {str(reference) for job in jobs for reference in job.spec.after}
    ids = [id for id in map(as_id, references) if id is not None]
    names = [text for text in references if not is_id(text)]
    known = {str(job.id): job for job in db.find(Job, "WHERE id IN ? AND deleted IS NULL", ids)}
    known |= {str(job.name): job for job in db.find(Job, "WHERE name IN ?", names)}
    if unknown := sorted(references - known.keys()):
        listed = ", ".join(map(quoted, unknown[:10]))
        raise Refusal(f"after names no job: {listed}; create it first, or in the same array", field="after")
    edges = {(known[str(ref)].id, job.id, int(bool(job.spec.cron))) for job in jobs for ref in job.spec.after}
    db.query("DELETE FROM edges WHERE child IN ?", [job.id for job in jobs])
    db.insert("edges", ("parent", "child", "is_gate"), list(edges))
    for parent in known.values():
        parent.is_followed = True
        db.save(parent)
    _check(db, [id for (id,) in db.query(CONNECTED, [job.id for job in jobs])])


def followers(db: Session, job_ids: Sequence[int]) -> list[Job]:
    return db.find(Job, "WHERE id IN (SELECT child FROM edges WHERE parent IN ?) ORDER BY id", list(job_ids))


def _check(db: Session, ids: list[int]) -> None:
    parents: dict[int, list[int]] = defaultdict(list)
    steps = set()  # The jobs with no cron of their own.
    for parent, child, is_gate in db.query("SELECT parent, child, is_gate FROM edges WHERE child IN ?", ids):
        parents[child].append(parent)
        if not is_gate:
            steps.add(child)

    def titles(ids: Sequence[int]) -> list[str]:
        jobs = db.get_many(Job, ids[:20])
        return [jobs[id].title for id in ids[:20]]

    try:
        order = list(TopologicalSorter(parents).static_order())
    except CycleError as error:
        cycle = " -> ".join(titles(error.args[1]))
        raise Refusal(f"after makes a cycle: {cycle}; remove one of these links", "cycle", "after") from None
    root: dict[int, int] = {}
    size: dict[int, int] = defaultdict(int)
    for id in order:
        roots = sorted({root[parent] for parent in parents[id]}) if id in steps else [id]
        if len(roots) > 1:
            step, *firsts = titles([id, *roots])
            message = f"{step} follows the separate flows of {' and '.join(firsts)}; give it a cron of its own"
            raise Refusal(f"{message}, or start them all after one job", field="after")
        root[id] = roots[0]
        size[roots[0]] += 1
        if size[roots[0]] > MAX_STEPS:
            raise Refusal(f"the flow of {titles(roots)[0]} has over {MAX_STEPS} jobs; split it", field="after")

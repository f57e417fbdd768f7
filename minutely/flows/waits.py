"""What gates and joins share: both wait for jobs of other flows, and take their variables."""

from collections import defaultdict

from msgspec.structs import replace

from minutely.core import variables
from minutely.store.rows import Edge, Job, Run, Variable, WaitReason
from minutely.store.session import Session

WAITING_EDGES = f"SELECT parent, child, kind FROM edges WHERE parent IN ? AND kind <> {Edge.STEP}"
News = list[tuple[Run, Job]]  # A run that has ended, and a job that follows its job.


def with_followers(db: Session, runs: list[Run]) -> dict[int, News]:
    """By the kind of edge. One query serves gates and joins, since every step of a flow comes by here."""
    ids = list({run.job for run in runs if db.job_of(run).is_followed})
    edges = db.query(WAITING_EDGES, ids) if ids else []
    news: dict[int, News] = {}
    for kind in (Edge.GATE, Edge.JOIN):
        followers = jobs_by_id(
            db, [(parent, child) for parent, child, each in edges if each == kind]
        )
        news[kind] = [(run, job) for run in runs for job in followers[run.job]]
    return news


def parents(db: Session, job_ids: set[int], kind: Edge) -> dict[int, list[Job]]:
    edges = f"SELECT child, parent FROM edges WHERE child IN ? AND kind = {kind}"
    return jobs_by_id(db, db.query(edges, list(job_ids)) if job_ids else [])


def waiting_runs(db: Session, job_ids: list[int], hold: WaitReason) -> list[Run]:
    runs = (
        db.find(Run, f"WHERE root IN ? AND ended IS NULL AND wait_reason = {hold}", job_ids)
        if job_ids
        else []
    )
    db.get_many(Job, (run.job for run in runs))
    return runs


def runs_of(db: Session, firings: set[tuple[int, int]]) -> dict[tuple[int, int], list[Run]]:
    """By flow and job, with their variables loaded."""
    flows, jobs = [flow for flow, _ in firings], [job for _, job in firings]
    runs = db.find(Run, "WHERE flow IN ? AND job IN ?", flows, jobs) if firings else []
    variables.preload(db, runs)
    found = defaultdict(list)
    for run in runs:
        found[run.flow, run.job].append(run)
    return found


def copy_variables(db: Session, shards: list[Run], follower: Run) -> None:
    """Copies, since the flow that they come from may be pruned first."""
    found = [item for shard in shards for item in variables.of(db, shard).items()]
    for name, variable in dict(sorted(found, key=lambda item: item[1].id)).items():
        old = db.get(Variable, follower.inherited.get(name))
        db.save(
            copy := replace(
                variable, id=old.id if old else db.next_number("variable"), flow=follower.flow
            )
        )
        db.next_number("bytes", copy.stored_bytes - (old.stored_bytes if old else 0))
        follower.inherited[name] = copy.id


def in_words(missing: list[Job]) -> str:
    return f"waits for a success of {', '.join(job.title for job in missing[:10])}"


def jobs_by_id(db: Session, pairs: list[tuple[int, int]]) -> dict[int, list[Job]]:
    """For each first id, the jobs that the second ids stand for."""
    jobs, found = db.get_many(Job, (other for _, other in pairs)), defaultdict(list)
    for id, other in sorted(pairs):
        found[id].append(jobs[other])
    return found

"""The SQL of the executors."""

from minutely.store.rows import Job, Run
from minutely.store.session import Session


def runs_under_way(db: Session, process_id: str) -> list[Run]:
    """The runs that this process has claimed, and that have not ended."""
    return db.find(Run, "WHERE owner = ? AND state <> 'queued'", process_id)


def is_command_due(db: Session, by: float) -> bool:
    """A job of an earlier format has no `is_call` until it next fires, and counts as a command."""
    select = "SELECT 1 FROM jobs WHERE next <= ? AND COALESCE(is_call, 0) = 0 ORDER BY next LIMIT 1"
    return bool(db.query(select, by))


def followed_jobs(db: Session, jobs: list[Job]) -> set[int]:
    """The ids of those of these jobs that another job follows now."""
    candidates = list({job.id for job in jobs if job.is_followed})
    if not candidates:
        return set()
    rows = db.query("SELECT DISTINCT parent FROM edges WHERE parent IN ?", candidates)
    return {parent for (parent,) in rows}

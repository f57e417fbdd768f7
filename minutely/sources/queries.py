"""The SQL of this package."""

from minutely.store.rows import Job
from minutely.store.session import Session


def all_jobs(db: Session) -> list[Job]:
    return db.find(Job, "WHERE deleted IS NULL ORDER BY id")


def jobs_of(db: Session, source: str) -> list[Job]:
    return db.find(Job, "WHERE source = ? AND deleted IS NULL ORDER BY id", source)


def jobs_not_of(db: Session, source: str) -> list[Job]:
    """The jobs of other sources, and those that have no source."""
    return db.find(Job, "WHERE COALESCE(source, '') <> ? AND deleted IS NULL ORDER BY id", source)


def has_jobs(db: Session, source: str) -> bool:
    return bool(db.query("SELECT 1 FROM jobs WHERE source = ? AND deleted IS NULL LIMIT 1", source))

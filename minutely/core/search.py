"""Listing jobs."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from minutely.core import lifecycle
from minutely.core.jobs import find_job
from minutely.store.rows import Edge, Job
from minutely.store.session import Session

OVERDUE_SECONDS = 60
# A queued run's queue_rank is when it joined the queue, less a minute for each point of priority.
IS_OVERDUE = """id IN (SELECT id FROM jobs WHERE next < {long_ago} UNION ALL SELECT job FROM runs JOIN jobs own
    ON own.id = job WHERE state = 'queued' AND queue_rank + {point} * own.priority < {long_ago})"""
CONNECTED = """
WITH RECURSIVE near(id) AS (
    SELECT id FROM jobs WHERE id IN ?
    UNION SELECT CASE WHEN parent = near.id THEN child ELSE parent END
    FROM near JOIN edges ON parent = near.id OR child = near.id)
SELECT id FROM near"""
STARTS_WORKFLOW = f"""id IN (SELECT parent FROM edges)
    AND NOT EXISTS (SELECT 1 FROM edges WHERE child = jobs.id AND kind = {Edge.STEP})"""
SORT_COLUMNS = {"id": "id", "name": "LOWER(name)", "next": "next", "duration": "mean_seconds"}


class JobFilter(Struct, forbid_unknown_fields=True):
    name: str | None = None
    project: str | None = None
    source: str | None = None
    search: str | None = None
    workflow: str | None = None
    starts_workflow: bool | None = None
    failing: bool | None = None
    paused: bool | None = None
    running: bool | None = None
    overdue: bool | None = None
    sort: Literal["id", "name", "next", "duration", "-id", "-name", "-next", "-duration"] | None = (
        None
    )
    limit: Annotated[int, Meta(ge=1, lt=2**53)] | None = None
    offset: Annotated[int, Meta(ge=0, lt=2**53)] | None = None


def find_jobs(db: Session, wanted: JobFilter) -> list[Job]:
    text = wanted.search and re.sub(r"([!%_])", r"!\1", wanted.search.lower())
    conditions = ["deleted IS NULL"]
    for name, condition in flags(db).items():
        if (is_wanted := getattr(wanted, name)) is not None:
            conditions.append(condition if is_wanted else f"NOT ({condition})")
    filters = {
        "name = ?": wanted.name,
        "project = ?": wanted.project,
        "source = ?": wanted.source,
        "search_text LIKE ? ESCAPE '!'": text and f"%{text}%",
        f"id IN ({CONNECTED})": wanted.workflow and [find_job(db, wanted.workflow).id],
    }
    sort = wanted.sort or "id"
    column, direction = (
        SORT_COLUMNS[sort.removeprefix("-")],
        "DESC" if sort.startswith("-") else "ASC",
    )
    order = f"id {direction}" if column == "id" else f"{column} {direction} NULLS LAST, id"
    return db.search(
        Job,
        filters,
        order,
        wanted.limit or 2**53,
        wanted.offset or 0,
        among=" AND ".join(conditions),
    )


def count_jobs(db: Session) -> int:
    """All, less the deleted ones: to count the others directly, every row would be read."""
    return int(
        db.value(
            "SELECT (SELECT COUNT(*) FROM jobs) - COUNT(*) FROM jobs WHERE deleted IS NOT NULL"
        )
    )


def flags(db: Session) -> dict[str, str]:
    """What a job may be, as conditions that an index serves."""
    return {
        "failing": "failing = 1",
        "paused": "paused = 1",
        "running": "id IN (SELECT job FROM runs WHERE state = 'running')",
        "overdue": IS_OVERDUE.format(
            long_ago=int(db.now - OVERDUE_SECONDS), point=lifecycle.SECONDS_PER_PRIORITY
        ),
        "starts_workflow": STARTS_WORKFLOW,
    }

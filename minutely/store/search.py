"""The queries that list and count jobs."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from minutely.store.rows import Edge, Job
from minutely.store.session import Session
from minutely.store.spec import SECONDS_PER_PRIORITY

OVERDUE_SECONDS = 60
NO_LIMIT = 2**53
Sort = Literal["id", "name", "next", "duration", "-id", "-name", "-next", "-duration"]
SORT_COLUMNS = {"id": "id", "name": "LOWER(name)", "next": "next", "duration": "mean_seconds"}

# The ids of some jobs, and of all the jobs that `after` links to them in either direction.
CONNECTED = """
    WITH RECURSIVE near(id) AS (
        SELECT id FROM jobs WHERE id IN ?
        UNION
        SELECT CASE WHEN parent = near.id THEN child ELSE parent END
        FROM near JOIN edges ON parent = near.id OR child = near.id
    )
    SELECT id FROM near"""

# A run's queue_rank is the time when it was queued, less a head start for its priority.
IS_OVERDUE = """id IN (
    SELECT id FROM jobs WHERE next < {long_ago}
    UNION ALL
    SELECT job FROM runs JOIN jobs own ON own.id = job
    WHERE state = 'queued' AND queue_rank + {point} * own.priority < {long_ago})"""

STARTS_WORKFLOW = f"""id IN (SELECT parent FROM edges)
    AND NOT EXISTS (SELECT 1 FROM edges WHERE child = jobs.id AND kind = {Edge.STEP})"""


class JobFilter(Struct, forbid_unknown_fields=True):
    """The query of GET /jobs."""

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
    sort: Sort = "id"
    limit: Annotated[int, Meta(ge=1, lt=NO_LIMIT)] | None = None
    offset: Annotated[int, Meta(ge=0, lt=NO_LIMIT)] = 0


def find_jobs(
    db: Session, wanted: JobFilter, workflow_of: Job | None, only_made_by_app: bool = False
) -> list[Job]:
    """`workflow_of` is the job that `wanted.workflow` names."""
    conditions = ["deleted IS NULL"]
    if only_made_by_app:
        # With `+ 0` the planner takes a narrower index, such as that of the project.
        is_narrow = wanted.name or wanted.project
        conditions.append("made_by_app + 0 = 1" if is_narrow else "made_by_app = 1")
    for name, condition in flags(db).items():
        is_wanted = getattr(wanted, name)
        if is_wanted is not None:
            conditions.append(condition if is_wanted else f"NOT ({condition})")
    filters = {
        "name = ?": wanted.name,
        "project = ?": wanted.project,
        "source = ?": wanted.source,
        "search_text LIKE ? ESCAPE '!'": _like_pattern(wanted.search) if wanted.search else None,
        f"id IN ({CONNECTED})": [workflow_of.id] if workflow_of else None,
    }
    order = _order_by(wanted.sort)
    limit = wanted.limit or NO_LIMIT
    return db.search(Job, filters, order, limit, wanted.offset, among=" AND ".join(conditions))


def count_jobs(db: Session) -> int:
    """Count all the rows less the deleted ones, since a count of the others reads every row."""
    sql = "SELECT (SELECT COUNT(*) FROM jobs) - COUNT(*) FROM jobs WHERE deleted IS NOT NULL"
    return int(db.value(sql))


def flags(db: Session) -> dict[str, str]:
    """The SQL condition of each yes-or-no filter. An index serves each of them."""
    long_ago = int(db.now - OVERDUE_SECONDS)
    return {
        "failing": "failing = 1",
        "paused": "paused = 1",
        "running": "id IN (SELECT job FROM runs WHERE state = 'running')",
        "overdue": IS_OVERDUE.format(long_ago=long_ago, point=SECONDS_PER_PRIORITY),
        "starts_workflow": STARTS_WORKFLOW,
    }


def _like_pattern(text: str) -> str:
    """Match the text anywhere. Its own % and _ are escaped, so that they are no wildcards."""
    escaped = re.sub(r"([!%_])", r"!\1", text.lower())
    return f"%{escaped}%"


def _order_by(sort: Sort) -> str:
    column = SORT_COLUMNS[sort.removeprefix("-")]
    direction = "DESC" if sort.startswith("-") else "ASC"
    if column == "id":
        return f"id {direction}"
    return f"{column} {direction} NULLS LAST, id"

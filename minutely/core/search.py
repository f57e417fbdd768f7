"""Listing jobs."""

import re
from typing import Annotated, Literal

from msgspec import Meta, Struct

from minutely.core import catalog, life
from minutely.store.rows import Edge, Job
from minutely.store.session import Session

OVERDUE_SECONDS = 60
IS_RUNNING = "id IN (SELECT job FROM runs WHERE state = 'running')"
# A queued run's turn is when it joined the queue, less a minute for each point of priority.
IS_OVERDUE = """(next IS NOT NULL AND next < {long_ago} OR id IN (SELECT job FROM runs JOIN jobs own ON own.id = job
    WHERE state = 'queued' AND turn + {point} * own.priority < {long_ago}))"""
CONNECTED = """
WITH RECURSIVE near(id) AS (
    SELECT id FROM jobs WHERE id IN ?
    UNION SELECT CASE WHEN parent = near.id THEN child ELSE parent END
    FROM near JOIN edges ON parent = near.id OR child = near.id)
SELECT id FROM near"""
STARTS_WORKFLOW = f"""EXISTS (SELECT 1 FROM edges WHERE parent = jobs.id)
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
    sort: Literal["id", "name", "next", "duration", "-id", "-name", "-next", "-duration"] | None = None
    limit: Annotated[int, Meta(ge=1, lt=2**53)] | None = None
    offset: Annotated[int, Meta(ge=0, lt=2**53)] | None = None


def find_jobs(db: Session, wanted: JobFilter) -> list[Job]:
    text = wanted.search and re.sub(r"([!%_])", r"!\1", wanted.search.lower())
    filters = {
        "deleted IS NULL AND id > ?": 0,
        "name = ?": wanted.name,
        "project = ?": wanted.project,
        "source = ?": wanted.source,
        "words LIKE ? ESCAPE '!'": text and f"%{text}%",
        f"id IN ({CONNECTED})": wanted.workflow and [catalog.find(db, wanted.workflow).id],
        f"({STARTS_WORKFLOW}) = ?": wanted.starts_workflow,
        "(failing = 1) = ?": wanted.failing,
        "(paused = 1) = ?": wanted.paused,
        f"({IS_RUNNING}) = ?": wanted.running,
        f"{is_overdue(db)} = ?": wanted.overdue,
    }
    sort = wanted.sort or "id"
    column, direction = SORT_COLUMNS[sort.removeprefix("-")], "DESC" if sort.startswith("-") else "ASC"
    order = f"id {direction}" if column == "id" else f"{column} {direction} NULLS LAST, id"
    return db.search(Job, filters, order, wanted.limit or 2**53, wanted.offset or 0)


def is_overdue(db: Session) -> str:
    return IS_OVERDUE.format(long_ago=int(db.now - OVERDUE_SECONDS), point=life.SECONDS_PER_PRIORITY)

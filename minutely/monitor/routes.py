"""What the daemon tells about itself."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from flask import Blueprint, Response, current_app, g
from msgspec import Struct

from minutely.core import search
from minutely.core.drafts import MASK
from minutely.http import views
from minutely.http.groups import list_groups
from minutely.http.web import Role, reading, service
from minutely.monitor import metrics, stats
from minutely.schedule import times
from minutely.store.rows import FORMAT, Job, Run, Server, Source

routes = Blueprint("monitor", __name__)


class StatsQuestion(Struct, forbid_unknown_fields=True):
    timezone: str | None = None


class Overview(Struct):
    role: Role
    timezone: str
    jobs: int
    failing: int
    paused: int
    running: int
    overdue: int
    projects: list[str]
    sources: list[dict[str, str | None]]
    nodes_down: list[str]


@routes.get("/stats")
def show_stats(query: StatsQuestion) -> stats.Stats:
    """Counts of runs and flows by day, state and project, and the longest jobs."""
    zone = times.zone(query.timezone or service().settings.timezone)
    with reading() as db:
        return stats.summary(db, zone)


@routes.get("/overview")
def show_overview() -> Overview:
    """The caller's role, and what needs attention now."""
    with reading() as db:
        conditions = search.flags(db)
        counts = {
            flag: db.value(
                f"SELECT COUNT(*) FROM jobs WHERE deleted IS NULL AND {conditions[flag]}"
            )
            for flag in ("failing", "paused", "running", "overdue")
        }
        projects = db.query(
            "SELECT DISTINCT project FROM jobs WHERE project IS NOT NULL AND deleted IS NULL"
        )
        return Overview(
            role=g.role,
            timezone=service().settings.timezone,
            jobs=search.count_jobs(db),
            projects=sorted(project for (project,) in projects),
            sources=[
                {"name": source.id, "error": source.error}
                for source in db.find(Source, "ORDER BY id")
            ],
            nodes_down=[server.id for server in db.find(Server, "ORDER BY id") if server.is_down],
            **counts,
        )


@routes.get("/metrics")
def show_metrics() -> Annotated[Response, "text/plain"]:
    """Metrics for Prometheus."""
    with reading() as db:
        return Response(
            "".join(metrics.families(db)), content_type="text/plain; version=0.0.4; charset=utf-8"
        )


@routes.get("/dump")
def dump() -> dict[str, Any]:
    """The whole state, without secrets, for a bug report."""
    settings = service().settings
    shown = {
        name: str(value) if isinstance(value, Path) else value
        for name, value in asdict(settings).items()
    }
    shown |= {"database": settings.database and MASK, "notify": [MASK] * len(settings.notify)}
    state = {
        "settings": shown,
        "nodes": current_app.view_functions["nodes.list_nodes"](),
        "groups": list_groups(),
    }
    with reading() as db:
        return state | {
            "now": times.iso(db.now),
            "format": FORMAT,
            "alerts_undelivered": db.value("SELECT COUNT(*) FROM alerts"),
            "jobs": views.jobs(db.find(Job, "WHERE deleted IS NULL ORDER BY id")),
            "runs": views.runs(db, db.find(Run, "WHERE ended IS NULL")),
        }

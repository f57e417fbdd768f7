"""What the daemon tells about itself."""

from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from flask import Blueprint, Response, current_app, g, jsonify
from msgspec import Struct

from minutely.core import search
from minutely.core.drafts import MASK
from minutely.http import views
from minutely.http.groups import all_groups
from minutely.http.inputs import read_query
from minutely.http.web import Role, documented, reading, service
from minutely.monitor import metrics, stats
from minutely.schedule import times
from minutely.store.rows import FORMAT, Job, Node, Run, Source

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
@documented(query=StatsQuestion, returns=stats.Stats)
def show_stats() -> Response:
    """Counts of runs and flows by day, state and project, and the longest jobs."""
    query = read_query(StatsQuestion)
    zone = times.zone(query.timezone or service().settings.timezone)
    with reading() as db:
        return jsonify(stats.summary(db, zone))


@routes.get("/overview")
@documented(returns=Overview)
def show_overview() -> Response:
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
        return jsonify(
            Overview(
                role=g.role,
                timezone=service().settings.timezone,
                jobs=search.count_jobs(db),
                projects=sorted(project for (project,) in projects),
                sources=[
                    {"name": source.id, "error": source.error}
                    for source in db.find(Source, "ORDER BY id")
                ],
                nodes_down=[server.id for server in db.find(Node, "ORDER BY id") if server.is_down],
                **counts,
            )
        )


@routes.get("/metrics")
@documented(returns="text/plain")
def show_metrics() -> Response:
    """Metrics for Prometheus."""
    with reading() as db:
        return Response(
            "".join(metrics.families(db)), content_type="text/plain; version=0.0.4; charset=utf-8"
        )


@routes.get("/dump")
@documented(returns=dict[str, Any])
def dump() -> Response:
    """The whole state, without secrets, for a bug report."""
    settings = service().settings
    shown = {
        name: str(value) if isinstance(value, Path) else value
        for name, value in asdict(settings).items()
    }
    shown |= {"database": settings.database and MASK, "notify": [MASK] * len(settings.notify)}
    state = {
        "settings": shown,
        "nodes": cast("Response", current_app.view_functions["nodes.list_nodes"]()).json,
        "groups": all_groups(),
    }
    with reading() as db:
        return jsonify(
            state
            | {
                "now": times.iso(db.now),
                "format": FORMAT,
                "alerts_undelivered": db.value("SELECT COUNT(*) FROM alerts"),
                "jobs": views.jobs(db.find(Job, "WHERE deleted IS NULL ORDER BY id")),
                "runs": views.runs(db, db.find(Run, "WHERE ended IS NULL")),
            }
        )

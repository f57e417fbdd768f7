"""What the daemon tells about itself."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from flask import Blueprint, Response, g, jsonify
from msgspec import Struct

from minutely.core.secrets import MASK
from minutely.http import views
from minutely.http.groups import all_groups
from minutely.http.inputs import read_query
from minutely.http.web import Role, documented, reading, service
from minutely.monitor import metrics, queries, stats
from minutely.schedule import times
from minutely.store import search
from minutely.store.rows import FORMAT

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
        overview = Overview(
            role=g.role,
            timezone=service().settings.timezone,
            jobs=search.count_jobs(db),
            failing=queries.count_jobs_where(db, conditions["failing"]),
            paused=queries.count_jobs_where(db, conditions["paused"]),
            running=queries.count_jobs_where(db, conditions["running"]),
            overdue=queries.count_jobs_where(db, conditions["overdue"]),
            projects=queries.projects(db),
            sources=[{"name": source.id, "error": source.error} for source in queries.sources(db)],
            nodes_down=[node.id for node in queries.nodes(db) if node.is_down],
        )
    return jsonify(overview)


@routes.get("/metrics")
@documented(returns="text/plain")
def show_metrics() -> Response:
    """Metrics for Prometheus."""
    with reading() as db:
        text = metrics.render(db)
    return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")


@routes.get("/dump")
@documented(returns=dict[str, Any])
def dump() -> Response:
    """The whole state, without secrets, for a bug report."""
    state: dict[str, Any] = {
        "settings": _settings_without_secrets(),
        "nodes": service().list_nodes(),
        "groups": all_groups(),
        "format": FORMAT,
    }
    with reading() as db:
        state["now"] = times.iso(db.now)
        state["alerts_undelivered"] = queries.count_undelivered(db)
        state["jobs"] = views.jobs(queries.all_jobs(db))
        state["runs"] = views.runs(db, queries.unfinished_runs(db))
    return jsonify(state)


def _settings_without_secrets() -> dict[str, Any]:
    settings = service().settings
    shown = {
        name: str(value) if isinstance(value, Path) else value
        for name, value in asdict(settings).items()
    }
    if settings.database:
        shown["database"] = MASK
    shown["notify"] = [MASK for _ in settings.notify]
    return shown

"""What the daemon tells about itself, and the page."""

from dataclasses import asdict
from typing import Annotated, Any

from flask import Response, current_app
from msgspec import Struct

from minutely import stats, times, views
from minutely.job import MASK
from minutely.routes.cluster import list_groups, list_nodes
from minutely.rows import Job, Run
from minutely.web import reading, route, service


class StatsQuestion(Struct, forbid_unknown_fields=True):
    timezone: str | None = None


@route("GET", "/")
def page() -> Annotated[Response, "text/html"]:
    """The web page."""
    return current_app.send_static_file("index.html")


@route("GET", "/healthz")
def health() -> dict[str, str]:
    """200 while the scheduler ticks, 503 otherwise."""
    service().check_health()
    return {"status": "ok"}


@route("GET", "/stats")
def show_stats(query: StatsQuestion) -> stats.Stats:
    """Counts of runs by day, state and project, and the longest jobs."""
    zone = times.zone(query.timezone or service().settings.timezone)
    with reading() as db:
        return stats.summary(db, zone)


@route("GET", "/metrics")
def show_metrics() -> Annotated[Response, "text/plain"]:
    """Metrics for Prometheus."""
    from minutely.metrics import Metrics

    with reading() as db:
        return Response(Metrics(db).text(), content_type="text/plain; version=0.0.4; charset=utf-8")


@route("GET", "/dump")
def dump() -> dict[str, Any]:
    """The whole state, without secrets, for a bug report."""
    settings = service().settings
    shown = asdict(settings) | {"data": str(settings.data), "crontab": settings.crontab and str(settings.crontab)}
    shown |= {"database": settings.database and MASK, "notify": [MASK] * len(settings.notify)}
    state = {"settings": shown, "nodes": list_nodes(), "groups": list_groups()}
    with reading() as db:
        return state | {
            "now": times.iso(db.now),
            "format": db.meta.format,
            "alerts_undelivered": db.value("SELECT COUNT(*) FROM alerts"),
            "jobs": views.jobs(db, db.find(Job, "WHERE deleted IS NULL ORDER BY id")),
            "runs": [views.run(run) for run in db.find(Run, "WHERE ended IS NULL")],
        }


@route("GET", "/openapi.json")
def show_openapi() -> dict[str, Any]:
    """This API in OpenAPI 3.1."""
    from minutely import openapi

    return openapi.document()

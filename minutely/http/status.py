"""The calls that read no rows."""

from typing import Annotated, Any

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct

from minutely.http import openapi
from minutely.http.inputs import read_query
from minutely.http.web import documented, requires, service
from minutely.schedule.preview import preview

routes = Blueprint("status", __name__)


class ScheduleQuestion(Struct, forbid_unknown_fields=True):
    cron: str
    timezone: str | None = None
    after: str | None = None
    count: Annotated[int, Meta(ge=1, le=1000)] = 5


class ScheduleView(Struct):
    next: list[str]
    description: str | None


@routes.get("/healthz")
@requires("nobody")
@documented(returns=dict[str, str])
def health() -> Response:
    """200 while due work starts and results are stored. Otherwise 503, with the cause."""
    service().check_health()
    return jsonify({"status": "ok"})


@routes.get("/schedule")
@documented(query=ScheduleQuestion, returns=ScheduleView)
def explain_schedule() -> Response:
    """Say when a schedule fires, or why it would be refused."""
    query = read_query(ScheduleQuestion)
    zone = query.timezone or service().settings.timezone
    now = service().store.clock()
    firings, description = preview(query.cron, zone, now, query.after, query.count)
    return jsonify(ScheduleView(firings, description))


@routes.get("/openapi.json")
@documented(returns=dict[str, Any])
def show_openapi() -> Response:
    """This API in OpenAPI 3.1."""
    return jsonify(openapi.document())

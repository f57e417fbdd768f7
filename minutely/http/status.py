"""The calls that read no rows."""

from typing import Annotated, Any

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct, field

from minutely.http import openapi
from minutely.http.inputs import read_query
from minutely.http.web import documented, open_to_app, requires, service
from minutely.schedule.date_filter import Dates
from minutely.schedule.preview import preview
from minutely.store.spec import Text

routes = Blueprint("status", __name__)


class ScheduleQuestion(Struct, forbid_unknown_fields=True):
    cron: str
    timezone: str | None = None
    after: str | None = None
    count: Annotated[int, Meta(ge=1, le=1000)] = 5
    starts: str | None = None
    ends: str | None = None
    excluded: tuple[Text, ...] = field(default=(), name="except")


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
@open_to_app
@documented(query=ScheduleQuestion, returns=ScheduleView)
def explain_schedule() -> Response:
    """Say when a schedule fires, or why it would be refused."""
    query = read_query(ScheduleQuestion)
    zone = query.timezone or service().settings.timezone
    now = service().store.clock()
    dates = Dates(query.starts, query.ends, query.excluded)
    firings, description = preview(query.cron, zone, now, query.after, query.count, dates)
    return jsonify(ScheduleView(firings, description))


@routes.get("/openapi.json")
@open_to_app
@documented(returns=dict[str, Any])
def show_openapi() -> Response:
    """This API in OpenAPI 3.1."""
    return jsonify(openapi.document())

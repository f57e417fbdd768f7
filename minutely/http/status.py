"""The calls that read no rows."""

from typing import Annotated, Any

from flask import Blueprint
from msgspec import Meta, Struct

from minutely.http import openapi
from minutely.http.web import needs, service
from minutely.schedule.preview import preview

routes = Blueprint("status", __name__)


class ScheduleQuestion(Struct, forbid_unknown_fields=True):
    cron: str
    timezone: str | None = None
    after: str | None = None
    count: Annotated[int, Meta(ge=1, le=1000)] | None = None


class ScheduleView(Struct):
    next: list[str]
    description: str | None


@routes.get("/healthz")
@needs("nobody")
def health() -> dict[str, str]:
    """200 while the scheduler ticks, 503 otherwise."""
    service().check_health()
    return {"status": "ok"}


@routes.get("/schedule")
def explain_schedule(query: ScheduleQuestion) -> ScheduleView:
    """Say when a schedule fires, or why it would be refused."""
    zone = query.timezone or service().settings.timezone
    return ScheduleView(
        *preview(query.cron, zone, service().store.clock(), query.after, query.count or 5)
    )


@routes.get("/openapi.json")
def show_openapi() -> dict[str, Any]:
    """This API in OpenAPI 3.1."""
    return openapi.document()

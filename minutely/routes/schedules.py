"""/schedule and /crontab."""

from typing import Annotated

from msgspec import Meta, Struct

from minutely import crontab, schedule, views
from minutely.views import JobView
from minutely.web import read_text, route, service, writing


class ScheduleQuestion(Struct, forbid_unknown_fields=True):
    cron: str
    timezone: str | None = None
    after: str | None = None
    count: Annotated[int, Meta(ge=1, le=1000)] = 5


class ScheduleView(Struct):
    next: list[str]
    description: str | None


@route("GET", "/schedule")
def explain_schedule(query: ScheduleQuestion) -> ScheduleView:
    """Say when a schedule fires, or why it would be refused."""
    zone = query.timezone or service().settings.timezone
    return ScheduleView(*schedule.preview(query.cron, zone, service().store.clock(), query.after, query.count))


@route("PUT", "/crontab", body=str)
def replace_crontab() -> list[JobView]:
    """Replace the jobs of the last crontab that was put here with those of this one."""
    crontab.refuse_joined_lines(text := read_text())
    specs = crontab.parse(text, service().settings.timezone, service().store.clock())
    with writing() as db:
        return views.jobs(db, crontab.apply(db, specs, crontab.SOURCE_API))

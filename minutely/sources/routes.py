"""The calls that take many jobs at once, and the one that gives them back."""

import re
import threading
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Literal

from flask import Blueprint, Response, jsonify

from minutely.errors import Refusal
from minutely.http import views
from minutely.http.inputs import read_json, read_query, read_text
from minutely.http.views import JobView
from minutely.http.web import documented, reading, service
from minutely.sources import export
from minutely.sources.plan import Options, Outdated, Plan, read
from minutely.sources.preview import Preview, preview
from minutely.sources.reading import Reading
from minutely.store.rows import Job
from minutely.store.spec import Spec

FIRST_SCHEDULE = re.compile(r"^\s*(?:(?:CRON_)?TZ=[\w/+-]+\s+)?(?:@\w+|(?:[\d*?]\S*\s+){1,7})")
LATER_SCHEDULE = re.compile(
    r"[\d*]\s+[\d*]\S{0,50}\s+[\d*]\S{0,50}\s+\*\s|@(?:[a-z]{3,6}ly|reboot|every)\s"
)

routes = Blueprint("sources", __name__)
one_at_a_time = (
    threading.Lock()
)  # Or plans for the same jobs could outdate each other again and again.


class FileOptions(Options):
    format: Literal["yaml", "crontab", "user", "system"] | None = None


@routes.put("/jobs")
@documented(query=Options, body=list[Spec], returns=list[JobView] | Preview)
def put_jobs() -> Response:
    """Create or replace an array of jobs, each by its id or else its name: all or none."""
    query = read_query(Options)
    body = read_json()
    if not isinstance(body, list):
        raise Refusal("PUT /jobs takes an array; for one job, PUT /jobs/NAME")
    return jsonify(_carry_out(lambda: Reading(body), query))


@routes.put("/crontab")
@documented(query=FileOptions, body="text/plain", returns=list[JobView] | Preview)
def put_crontab() -> Response:
    """Replace the jobs of the last crontab that was put here with those of this one."""
    query = read_query(FileOptions)
    body = read_text()
    source = query.source or "PUT /crontab"
    return jsonify(
        _apply_text(
            FileOptions(
                source, query.prune is not False, query.dry_run, None, query.format or "crontab"
            ),
            body,
        )
    )


@routes.put("/apply")
@documented(query=FileOptions, body="text/plain", returns=list[JobView] | Preview)
def put_file() -> Response:
    """Apply the text of a job file or a crontab. An error gives its line."""
    query = read_query(FileOptions)
    body = read_text()
    return jsonify(_apply_text(query, body))


@routes.get("/export")
@documented(returns="application/yaml")
def export_jobs() -> Response:
    """Every job, as a job file for any daemon."""
    import yaml

    with reading() as db:
        jobs = list(export.definitions(db.find(Job, "WHERE deleted IS NULL ORDER BY id")).values())
    dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
    text = yaml.dump(jobs, Dumper=dumper, sort_keys=False, allow_unicode=True, width=10**6)
    return Response(text, mimetype="application/yaml")


def _carry_out(read_again: Callable[[], Reading], options: Options) -> list[JobView] | Preview:
    def attempt() -> list[JobView] | Preview:
        found = read_again()
        if options.prune and not (options.source and (found.jobs or found.is_crontab)):
            raise Refusal(
                "prune needs a source and at least one job; to delete them all, use DELETE",
                field="prune",
            )
        plan = Plan(service(), found, options)
        return preview(plan) if options.dry_run else views.jobs(plan.apply())

    with nullcontext() if options.dry_run else one_at_a_time:
        for _ in range(
            10
        ):  # An edit by another route, or through another node, can still outdate a plan.
            with suppress(Outdated):
                return attempt()
        return attempt()


def _apply_text(query: FileOptions, body: str) -> list[JobView] | Preview:
    if not query.source:
        raise Refusal("name the file: source=NAME", field="source")
    if not body.strip():
        raise Refusal(
            "the file is empty; to delete all the jobs of a crontab, leave a comment in it"
        )
    # curl -d drops a file's line breaks. What is left would be one long command, or one comment and no jobs.
    if not re.search(r"[\r\n]|^\s*\[", body) and LATER_SCHEDULE.search(
        FIRST_SCHEDULE.sub("", body)
    ):
        message = "the body looks like several lines run together; send it with curl --data-binary, not -d"
        raise Refusal(f"{message}, or end it with a newline if it is one line", "ambiguous")
    return _carry_out(lambda: read(body, query.format), query)

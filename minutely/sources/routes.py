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
from minutely.sources import apply, entries, export, queries
from minutely.sources.plan import Options
from minutely.sources.preview import Preview, preview
from minutely.sources.reading import Reading
from minutely.store.spec import Spec

RETRIES = 10
FIRST_SCHEDULE = re.compile(r"^\s*(?:(?:CRON_)?TZ=[\w/+-]+\s+)?(?:@\w+|(?:[\d*?]\S*\s+){1,7})")
ANY_SCHEDULE = re.compile(
    r"""
      [\d*] \s+ [\d*]\S{0,50} \s+ [\d*?L]\S{0,50} \s+ \S{1,50} \s+ \S{1,50} \s
    | @(?:[a-z]{3,6}ly|midnight|reboot|manual|every|at) \s
    """,
    re.VERBOSE,
)

routes = Blueprint("sources", __name__)
# Without this lock, plans for the same jobs could outdate each other again and again.
one_at_a_time = threading.Lock()


class FileOptions(Options):
    format: Literal["yaml", "crontab", "user", "system"] | None = None


@routes.put("/jobs")
@documented(query=Options, body=list[Spec], returns=list[JobView] | Preview)
def put_jobs() -> Response:
    """Create or replace an array of jobs, each by its id or else its name: all or none."""
    options = read_query(Options)
    jobs = read_json()
    if not isinstance(jobs, list):
        raise Refusal("PUT /jobs takes an array; for one job, PUT /jobs/NAME")
    return _apply(lambda: Reading(jobs), options)


@routes.put("/crontab")
@documented(query=FileOptions, body="text/plain", returns=list[JobView] | Preview)
def put_crontab() -> Response:
    """Replace the jobs of the last crontab that was put here with those of this one."""
    options = read_query(FileOptions)
    options.source = options.source or "PUT /crontab"
    options.format = options.format or "crontab"
    if options.prune is None:
        options.prune = True
    return _apply_text(read_text(), options)


@routes.put("/apply")
@documented(query=FileOptions, body="text/plain", returns=list[JobView] | Preview)
def put_file() -> Response:
    """Apply the text of a job file or a crontab. An error gives its line."""
    options = read_query(FileOptions)
    text = read_text()
    if not options.source:
        raise Refusal("name the file: source=NAME", field="source")
    return _apply_text(text, options)


@routes.get("/export")
@documented(returns="application/yaml")
def export_jobs() -> Response:
    """Every job, as a job file for any daemon."""
    with reading() as db:
        jobs = queries.all_jobs(db)
    return Response(export.as_yaml(jobs), mimetype="application/yaml")


def _apply_text(text: str, options: FileOptions) -> Response:
    if not text.strip():
        message = "the file is empty; to delete all the jobs of a crontab, leave a comment in it"
        raise Refusal(message)
    if _has_lost_line_breaks(text):
        raise Refusal(
            "the body looks like several lines run together; send it with curl --data-binary, "
            "not -d, or end it with a newline if it is one line",
            "ambiguous",
        )
    return _apply(lambda: entries.read(text, options.format), options)


def _has_lost_line_breaks(text: str) -> bool:
    """curl -d drops a file's line breaks, which makes a crontab one long command or comment."""
    is_json = text.lstrip().startswith("[")
    if is_json or "\n" in text or "\r" in text:
        return False
    return bool(ANY_SCHEDULE.search(FIRST_SCHEDULE.sub("", text)))


def _apply(read_file: Callable[[], Reading], options: Options) -> Response:
    """An edit by another route, or through another node, can outdate a plan. Then plan again."""
    with nullcontext() if options.dry_run else one_at_a_time:
        for _ in range(RETRIES):
            with suppress(apply.Outdated):
                return _apply_once(read_file(), options)
        return _apply_once(read_file(), options)


def _apply_once(file: Reading, options: Options) -> Response:
    may_prune = options.source and (file.jobs or file.is_crontab)
    if options.prune and not may_prune:
        message = "prune needs a source and at least one job; to delete them all, use DELETE"
        raise Refusal(message, field="prune")
    plan = apply.load_plan(service(), file, options)
    if options.dry_run:
        return jsonify(preview(service(), plan))
    return jsonify(views.jobs(apply.carry_out(service(), plan)))

"""The commands that define jobs and list them."""

import json
import os
import re
import time
from collections.abc import Sequence
from typing import Any

import click

from minutely.cli import assignments
from minutely.cli.tables import as_json, cell, show, wants_json
from minutely.http.client import api

COLUMNS = ("id", "name", "cron", "next", "last", "exec")
# A schedule starts with "@", or with a minute and a space. A zone may come before either.
SCHEDULE_START = re.compile(r"\s*((CRON_)?TZ=\S+\s+)?(@|[\d*?][\d*?/,-]*\s)")
SCHEDULES_OF_TWO_WORDS = ("@at", "@in", "@every")

group = click.Group()


@group.command()
@click.argument("words", nargs=-1, metavar="[SCHEDULE] COMMAND...")
@click.option("--name", help="A unique name, which can stand for the job's id.")
@click.option("--project", help="A label by which to list, count and delete jobs.")
@click.option("--note", help="Any text of your own.")
@click.option("--timezone", help="The schedule's time zone, such as Europe/Berlin.")
@click.option("--http", metavar="URL", help="Call this URL, in place of a COMMAND.")
@click.option("--cwd", metavar="PATH", help="The command's working folder.")
@click.option("--timeout", metavar="DURATION", help="How long an attempt may take, such as 90s.")
@click.option("--retries", type=int, help="How many more attempts a run gets after a failure.")
@click.option(
    "--overlap",
    type=click.Choice(["skip", "wait", "replace", "allow"]),
    help="What a firing does while the earlier run has not ended. The default is skip.",
)
@click.option(
    "--after",
    multiple=True,
    metavar="JOB",
    help="Follow this job, which makes SCHEDULE optional. May be repeated.",
)
@click.option(
    "--on",
    type=click.Choice(["success", "failure", "always"]),
    help="Which result of the followed jobs starts this job. The default is success.",
)
@click.option("--when", metavar="CONDITION", help="Run only if this holds, such as 'rows > 0'.")
@click.option(
    "--period",
    multiple=True,
    metavar="[JOB=]PERIOD",
    help="Which firings of the followed jobs each run needs, such as yesterday.",
)
@click.option("--starts", metavar="DATE", help="Do not fire before this date or time.")
@click.option("--ends", metavar="DATE", help="Do not fire after this date or time.")
@click.option(
    "--except",
    multiple=True,
    metavar="DAYS",
    help="Do not fire on this date, range of dates or holidays. May be repeated.",
)
@click.option(
    "--env",
    multiple=True,
    metavar="NAME=VALUE",
    help="An environment variable for the command. May be repeated.",
)
@click.option(
    "--set",
    "other_fields",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Any other field, written as for `minutely set`. May be repeated.",
)
@as_json
def add(
    words: tuple[str, ...],
    http: str | None,
    cwd: str | None,
    period: tuple[str, ...],
    env: tuple[str, ...],
    other_fields: tuple[str, ...],
    **fields: Any,
) -> None:
    """Add a job.

    A COMMAND that is one argument is run by the shell. Several arguments, after --, are a program
    and its arguments.

    \b
    minutely add '0 9 * * *' 'echo hello' --name greet
    minutely add @daily -- ls -l /srv
    """
    fields["env"] = assignments.pairs(env)
    if period:
        fields["period"] = _read_period(period)
    if http is not None:
        fields["http"] = {"url": http}
    if cwd == "":
        raise click.UsageError("--cwd is empty; for this folder, write --cwd .")
    if cwd is not None:
        fields["cwd"] = os.path.realpath(cwd)
    assignments.assign(fields, other_fields)

    if _starts_with_schedule(words, fields):
        length = 2 if words[0] in SCHEDULES_OF_TWO_WORDS else 1
        fields["cron"] = " ".join(words[:length])
        words = words[length:]
    _set_command(fields, words)
    show_jobs(api().call("POST", "jobs", body=fields))


def _read_period(words: Sequence[str]) -> str | dict[str, str]:
    """One period is for all the followed jobs. Otherwise each word is JOB=PERIOD."""
    if len(words) == 1 and "=" not in words[0]:
        return words[0]
    return assignments.pairs(words)


def _starts_with_schedule(words: Sequence[str], fields: dict[str, Any]) -> bool:
    """Only a job that follows another may leave its schedule out."""
    if not words or "cron" in fields:
        return False
    if not fields["after"]:
        return True
    return SCHEDULE_START.match(words[0]) is not None


def _set_command(fields: dict[str, Any], words: Sequence[str]) -> None:
    if words and "exec" in fields:
        raise click.UsageError("give either a COMMAND or --set exec=..., not both")
    if words:
        fields["exec"] = words[0] if len(words) == 1 else words
    if not fields.get("exec") and not fields.get("http"):
        raise click.UsageError(
            "give a schedule and a command, as in: minutely add '0 9 * * *' 'echo hello'"
        )


@group.command("set")
@click.argument("job")
@click.argument("changes", nargs=-1, required=True, metavar="FIELD=VALUE...")
@as_json
def change(job: str, changes: tuple[str, ...]) -> None:
    """Change fields of a job.

    A VALUE that is wrapped in [], {} or "" is read as JSON, and any other VALUE as text. The VALUE
    null resets the field to its default. To set one variable, write env.NAME=VALUE.
    """
    fields: dict[str, Any] = {}
    assignments.assign(fields, changes)
    if "id" in fields:
        raise click.UsageError("a job's id cannot be changed; to rename the job, set its name")
    show_jobs(api().call("PATCH", "jobs", job, body=fields))


@group.command()
@click.argument("search", required=False)
@click.option("--project", help="List only the jobs of this project.")
@click.option("--source", help="List only the jobs that this job file or crontab owns.")
@click.option(
    "--failing",
    is_flag=True,
    default=None,
    help="List only the jobs whose latest result is a failure.",
)
@click.option("--paused", is_flag=True, default=None, help="List only the paused jobs.")
@as_json
def ls(**filters: Any) -> None:
    """List the jobs, or those that contain the text SEARCH."""
    show_jobs(api().call("GET", "jobs", **filters))


several_jobs = click.argument("jobs", nargs=-1, required=True, metavar="JOB...")


@group.command()
@click.argument("jobs", nargs=-1, metavar="[JOB]...")
@click.option("--project", help="Delete all the jobs of this project.")
@click.option(
    "--purge", is_flag=True, help="Also delete the jobs' runs, output and changes, at once."
)
@as_json
def rm(jobs: tuple[str, ...], project: str | None, purge: bool) -> None:
    """Delete jobs. If one of them cannot be deleted, none is."""
    if bool(jobs) == (project is not None):
        raise click.UsageError("name either jobs, or a project with --project")
    body = {"id": jobs} if jobs else None
    deleted = api().call("DELETE", "jobs", body=body, project=project, purge=purge or None)
    show_jobs(deleted[0] if len(jobs) == 1 else deleted)


@group.command()
@several_jobs
@as_json
def pause(jobs: tuple[str, ...]) -> None:
    """Stop jobs from firing."""
    _set_paused(jobs, True)


@group.command()
@several_jobs
@as_json
def resume(jobs: tuple[str, ...]) -> None:
    """Let paused jobs fire again."""
    _set_paused(jobs, False)


def _set_paused(jobs: Sequence[str], is_paused: bool) -> None:
    changes = [{"id": job, "paused": is_paused} for job in jobs]
    changed = api().call("PATCH", "jobs", body=changes)
    show_jobs(changed if len(jobs) > 1 else changed[0])


@group.command("next")
@click.argument("schedule")
@click.option("--timezone", help="The schedule's time zone, such as Europe/Berlin.")
@click.option(
    "--after", metavar="TIME", help="List the times after this one, instead of after now."
)
@click.option(
    "--count",
    "-n",
    type=click.IntRange(1, 1000),
    default=5,
    show_default=True,
    help="How many times to list.",
)
@click.option("--starts", metavar="DATE", help="Do not fire before this date or time.")
@click.option("--ends", metavar="DATE", help="Do not fire after this date or time.")
@click.option(
    "--except",
    "excluded",
    multiple=True,
    metavar="DAYS",
    help="Do not fire on this date, range of dates or holidays. May be repeated.",
)
@as_json
def explain(
    schedule: str,
    timezone: str | None,
    after: str | None,
    count: int,
    starts: str | None,
    ends: str | None,
    excluded: tuple[str, ...],
) -> None:
    """Explain a schedule, and list its next times. This needs no daemon."""
    # These are imported here so that the other commands start sooner.
    from minutely.schedule.date_filter import Dates
    from minutely.schedule.preview import preview
    from minutely.schedule.times import local_zone_name

    if "" in (timezone, after):
        raise click.UsageError("--timezone or --after is empty; give it a value, or leave it out")
    zone = timezone or local_zone_name()
    dates = Dates(starts, ends, excluded)
    firings, description = preview(schedule, zone, time.time(), after, count, dates)
    if wants_json():
        click.echo(json.dumps({"next": firings, "description": description}))
        return
    if description:
        click.echo(description)
    for firing in firings:
        click.echo(firing)


def show_jobs(response: Any) -> None:
    """Print one job, or a list of them."""
    jobs = response if isinstance(response, list) else [response]
    show(response, COLUMNS, [_table_row(job) for job in jobs])


def _table_row(job: dict[str, Any]) -> dict[str, Any]:
    row = dict(job)
    if not job["cron"]:
        row["cron"] = f"after {cell(job['after'])}"
    if job["paused"]:
        row["next"] = "paused"
    if job["last"]:
        row["last"] = job["last"]["state"]
    if job["http"]:
        row["exec"] = f"{job['http']['method']} {job['http']['url']}"
    return row

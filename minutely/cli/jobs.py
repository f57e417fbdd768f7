"""The commands that define jobs and list them."""

import json
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import click

from minutely.cli.tables import as_json, cell, show, wants_json
from minutely.http.client import api

COLUMNS = ("id", "name", "cron", "next", "last", "exec")
SCHEDULE_START = re.compile(r"\s*((CRON_)?TZ=\S+\s+)?(@|[\d*][\d*/,-]*\s)")  # No command starts so.
NOT_TEXT = (
    "paused",
    "failover",
    "retries",
    "priority",
    "shards",
    "timeout",
    "retry_delay",
    "jitter",
    "after",
)

group = click.Group()


@group.command()
@click.argument("words", nargs=-1, metavar="[SCHEDULE] COMMAND...")
@click.option("--name")
@click.option("--project")
@click.option("--note")
@click.option("--timezone")
@click.option("--http", metavar="URL", help="Call this URL, in place of a COMMAND.")
@click.option("--cwd", type=click.Path(resolve_path=True))
@click.option("--timeout", metavar="DURATION")
@click.option("--retries", type=int)
@click.option("--overlap", type=click.Choice(["skip", "wait", "replace", "allow"]))
@click.option(
    "--after", multiple=True, metavar="JOB", help="Follow this job; then a SCHEDULE is optional."
)
@click.option("--on", type=click.Choice(["success", "failure", "always"]))
@click.option("--when", metavar="CONDITION")
@click.option("--env", multiple=True, metavar="NAME=VALUE")
@click.option(
    "--set",
    "others",
    multiple=True,
    metavar="FIELD=VALUE",
    help="Any other field, as `set` takes it.",
)
@as_json
def add(
    words: tuple[str, ...],
    http: str | None,
    env: tuple[str, ...],
    others: tuple[str, ...],
    **fields: Any,
) -> None:
    """Add a job. A COMMAND of one word goes to the shell; several, after --, are its arguments."""
    if words and (not fields["after"] or SCHEDULE_START.match(words[0])):
        count = 2 if words[0] in ("@at", "@in", "@every") else 1
        fields["cron"], words = " ".join(words[:count]), words[count:]
    fields |= {
        "exec": words[0] if len(words) == 1 else words or None,
        "http": http and {"url": http},
    }
    fields = with_changes(fields | {"env": pairs(env)}, others)
    if not fields["exec"] and not fields["http"]:
        raise click.UsageError(
            "give a schedule and a command, as in: minutely add '0 9 * * *' 'echo hello'"
        )
    show_jobs(api().call("POST", "jobs", body=fields))


@group.command("set")
@click.argument("job")
@click.argument("changes", nargs=-1, required=True, metavar="FIELD=VALUE...")
@as_json
def change(job: str, changes: tuple[str, ...]) -> None:
    """Change fields of a job. VALUE is text or JSON, null resets a field, and env.NAME is one variable."""
    fields = with_changes({}, changes)
    if "id" in fields:
        raise click.UsageError("a job keeps its id; its name can be changed")
    show_jobs(api().call("PATCH", "jobs", job, body=fields))


@group.command()
@click.argument("search", required=False)
@click.option("--project")
@click.option("--source")
@click.option("--failing", is_flag=True, default=None, help="Those whose latest run failed.")
@click.option("--paused", is_flag=True, default=None)
@as_json
def ls(**filters: Any) -> None:
    """List the jobs."""
    show_jobs(api().call("GET", "jobs", **filters))


def add_action(action: str, summary: str) -> None:
    @group.command(action, help=summary)
    @click.argument("jobs", nargs=-1, required=True, metavar="JOB...")
    @as_json
    def act(jobs: tuple[str, ...]) -> None:
        if action == "rm":
            changed = api().call("DELETE", "jobs", body={"id": jobs})
        else:
            changed = api().call(
                "PATCH", "jobs", body=[{"id": job, "paused": action == "pause"} for job in jobs]
            )
        show_jobs(changed if len(jobs) > 1 else changed[0])


add_action("rm", "Delete jobs, all or none, in any order.")
add_action("pause", "Stop jobs from firing.")
add_action("resume", "Let paused jobs fire again.")


@group.command("next")
@click.argument("schedule")
@click.option("--timezone")
@click.option("--after", metavar="TIME")
@click.option("--count", "-n", type=click.IntRange(1, 1000), default=5, show_default=True)
@as_json
def explain(schedule: str, timezone: str | None, after: str | None, count: int) -> None:
    """Explain a schedule. Needs no daemon."""
    from minutely.schedule.preview import preview
    from minutely.schedule.times import local_zone_name

    firings, description = preview(
        schedule, timezone or local_zone_name(), time.time(), after, count
    )
    answer = {"next": firings, "description": description}
    click.echo(
        json.dumps(answer) if wants_json() else "\n".join(filter(None, [description, *firings]))
    )


def pairs(texts: Iterable[str]) -> dict[str, str]:
    if any("=" not in text for text in texts):
        raise click.UsageError("write each pair as NAME=VALUE")
    return dict(text.split("=", 1) for text in texts)


def with_changes(fields: dict[str, Any], changes: Iterable[str]) -> dict[str, Any]:
    """A dotted name reaches into a field, as in env.TARGET or http.headers.Accept."""
    for path, text in pairs(changes).items():
        *outer, name = path.split(".", 1 if path.startswith("env.") else 2)
        place = fields
        for step in outer:
            if not isinstance(place.get(step), dict):
                place[step] = {}
            place = place[step]
        place[name] = text
        # exec=true and env.PORT=80 are text, though JSON could read them.
        if path in NOT_TEXT or text == "null" or text.startswith(("[", "{", '"')):
            with suppress(ValueError):
                place[name] = json.loads(text)
    return fields


def show_jobs(answer: Any) -> None:
    rows = [
        {
            **job,
            "cron": job["cron"] or f"after {cell(job['after'])}",
            "next": "paused" if job["paused"] else job["next"],
            "last": job["last"] and job["last"]["state"],
            "exec": job["exec"] or f"{job['http']['method']} {job['http']['url']}",
        }
        for job in (answer if isinstance(answer, list) else [answer])
    ]
    show(answer, COLUMNS, rows)

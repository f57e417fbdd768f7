"""The commands that read and write files of jobs. A daemon reads them, and `check` has its own."""

import json
import re
from pathlib import Path
from typing import Any

import click

from minutely.errors import Refusal
from minutely.http.client import api
from minutely.sources.reading import crontab_format, read_file

ACTIONS = ("create", "change", "delete")
# A masked value, as an export writes it: '***' or '***1'. The group is the text before the stars.
MASK = re.compile(r"""([:=,\[-]\s*['"])\*\*\*(?=\d*['"])""")
MASKS_NOTE = (
    "the values written as *** are not in the file; only a daemon that has them can apply it"
)

file_argument = click.argument("file", type=click.Path(path_type=Path, allow_dash=True))
format_option = click.option(
    "--format",
    type=click.Choice(["yaml", "user", "system"]),
    help="A job file, or a crontab without or with users.",
)


@click.command()
@file_argument
@click.option("--prune", is_flag=True, help="Delete this source's jobs that the file lacks.")
@click.option("--dry-run", is_flag=True, help="Only print the plan.")
@click.option(
    "--source", help="The name under which the file owns its jobs.  [default: the file's name]"
)
@click.option("--take-over", is_flag=True, help="Take jobs from the source that owns them.")
@format_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def apply(
    file: Path,
    prune: bool,
    dry_run: bool,
    source: str | None,
    take_over: bool,
    format: str | None,
    as_json: bool,
) -> None:
    """Make the jobs match a job file or a crontab.

    Either all the changes are made, or none. A FILE of - means standard input.
    """
    text = read_file(file)
    if source is None:
        source = "stdin" if file.name == "-" else file.name
    options = {
        "source": source,
        "format": format or _format_of(file, text),
        "prune": prune,
        "take_over": take_over,
    }
    plan = api().call("PUT", "apply", body=text.encode(), dry_run=True, **options)
    click.echo(json.dumps(plan) if as_json else _in_words(plan))
    if not dry_run:
        api().fetch("PUT", "apply", body=text.encode(), **options)


@click.command()
@file_argument
@format_option
def check(file: Path, format: str | None) -> None:
    """Print each job's next time, or each error. Needs no daemon."""
    # The other commands start sooner without the daemon's code.
    import msgspec

    from minutely.sources import entries
    from minutely.sources.apply import load_plan
    from minutely.sources.plan import Options
    from minutely.sources.preview import preview

    # A masked secret stands for a value that only a daemon has. A URL will do for any field.
    text, mask_count = MASK.subn(r"\1https://secret", read_file(file))
    if not text.strip():
        raise Refusal(f"{file} is empty")
    reading = entries.read(text, format or _format_of(file, text))
    with click.get_current_context().obj() as service:
        plan = preview(service, load_plan(service, reading, Options("check")))
    if mask_count:
        plan.notes.append(MASKS_NOTE)
    click.echo(_in_words(msgspec.to_builtins(plan)))


@click.command()
def export() -> None:
    """Print every job, as a file that `apply` takes."""
    content, _ = api().fetch("GET", "export")
    click.echo(content, nl=False)
    if MASK.search(content.decode()):
        click.echo(f"note: {MASKS_NOTE}", err=True)


COMMANDS = [apply, check, export]


def _format_of(file: Path, text: str) -> str | None:
    """With None, the file's first line decides between a job file and a crontab."""
    if file.suffix.lower() in (".yaml", ".yml", ".json"):
        return "yaml"
    return crontab_format(file, text)


def _in_words(plan: dict[str, Any]) -> str:
    lines = []
    for action in ACTIONS:
        for job in plan[action]:
            lines += _job_in_words(action, job)
    lines += [f"note: {note}" for note in plan["notes"]]
    lines.append(", ".join(f"{len(plan[action])} to {action}" for action in ACTIONS))
    return "\n".join(map(_printable, lines))


def _job_in_words(action: str, job: dict[str, Any]) -> list[str]:
    kind = "a join" if job["waits"] or job["fields"].get("period") else "a step"
    facts = [job["cron"] or kind]
    if job["firings_per_day"]:
        facts.append(f"{job['firings_per_day']:g} a day")
    if job["next"]:
        facts.append(f"next {job['next']}")
    if job["fields"].get("user"):
        facts.append(f"as {job['fields']['user']}")
    lines = [f"{action} {job['name'] or job['command']}: {', '.join(facts)}"]
    for name, was in job["was"].items():
        lines.append(f"  {name}: {json.dumps(was)} -> {json.dumps(job['fields'][name])}")
    lines += [f"  {sentence}" for sentence in job["waits"]]
    return lines


def _printable(line: str) -> str:
    """A job's text must not send control characters to the terminal."""
    return line if line.isprintable() else repr(line)[1:-1]

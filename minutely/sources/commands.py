"""The commands that read and write files of jobs. The daemon does the reading; `check` has one of its own."""

import json
import re
from pathlib import Path
from typing import Any

import click

from minutely.errors import Refusal
from minutely.http.client import api
from minutely.sources.reading import read_file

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
    file: Path, dry_run: bool, source: str | None, format: str | None, as_json: bool, **flags: bool
) -> None:
    """Make the daemon's jobs those of a job file or a crontab, all or none. - is standard input."""
    text = read_file(file).encode()
    options = {
        "source": source or ("stdin" if file.name == "-" else file.name),
        "format": format or _format_of(file),
    }
    plan = api().call("PUT", "apply", body=text, dry_run=True, **options, **flags)
    click.echo(json.dumps(plan) if as_json else _in_words(plan))
    if not dry_run:
        api().fetch("PUT", "apply", body=text, **options, **flags)


@click.command()
@file_argument
@format_option
def check(file: Path, format: str | None) -> None:
    """Print each job's next time, or each error. Needs no daemon."""
    import msgspec

    from minutely.sources.plan import Options, Plan, read
    from minutely.sources.preview import preview

    # A masked secret stands for the value that a daemon has.
    text = re.sub(r"""(?<=['"])\*\*\*(?=\d*['"])""", "https://secret", read_file(file))
    if not text.strip():
        raise Refusal(f"{file} is empty")
    with click.get_current_context().obj() as service:
        plan = preview(Plan(service, read(text, format or _format_of(file)), Options("check")))
    click.echo(_in_words(msgspec.to_builtins(plan)))


@click.command()
def export() -> None:
    """Print every job, as a file that `apply` takes."""
    click.echo(api().fetch("GET", "export")[0], nl=False)


COMMANDS = [apply, check, export]


def _format_of(file: Path) -> str | None:
    return "yaml" if file.suffix.lower() in (".yaml", ".yml", ".json") else None


def _in_words(plan: Any) -> str:
    lines = []
    for action in ("create", "change", "delete"):
        for job in plan[action]:
            count, next, new = job["firings_per_day"], job["next"], job["fields"]
            facts = [job["cron"] or "a step", count and f"{count:g} a day", next and f"next {next}"]
            facts += [new.get("user") and f"as {new['user']}"]
            lines.append(
                f"{action} {job['name'] or job['command']}: {', '.join(filter(None, facts))}"
            )
            lines += [
                f"  {name}: {json.dumps(was)} -> {json.dumps(new[name])}"
                for name, was in job["was"].items()
            ]
    lines += [f"note: {note}" for note in plan["notes"]]
    lines.append(
        ", ".join(f"{len(plan[action])} to {action}" for action in ("create", "change", "delete"))
    )
    return "\n".join(line if line.isprintable() else repr(line)[1:-1] for line in lines)

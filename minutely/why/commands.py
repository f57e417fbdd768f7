"""`minutely why` and `minutely changes`. This imports none of the daemon's code."""

import json
import shutil
import textwrap
from typing import Any

import click

from minutely.http.client import api

MAX_WIDTH = 100
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command()
@click.argument("job")
@click.option("--at", metavar="TIME", help="The last due time at or before this time or date.")
@click.option("--run", type=int, metavar="RUN", help="This run, in place of a due time.")
@json_option
def why(job: str, at: str | None, run: int | None, as_json: bool) -> None:
    """Say what became of a job's last due time, and why."""
    found = api().call("GET", "jobs", job, "why", at=at, run=run)
    if as_json:
        click.echo(json.dumps(found))
        return
    width = min(shutil.get_terminal_size((MAX_WIDTH, 0)).columns, MAX_WIDTH)
    text = _printable(found["text"])
    click.echo(textwrap.fill(text, width, break_long_words=False, break_on_hyphens=False))
    if found["remedy"]:
        click.echo(f"    {found['remedy']['command']}")
    if found["next"]:
        click.echo(f"Next start: {found['next']}")


@click.command()
@click.argument("job", required=False)
@click.option("--since", metavar="TIME", help="Those that were made then or later.")
@click.option("--before", type=int, metavar="ID", help="Those that came before this one.")
@click.option("--limit", default=20, show_default=True)
@json_option
def changes(as_json: bool, **filters: Any) -> None:
    """List who did what, newest first."""
    found = api().call("GET", "changes", **filters)
    if as_json:
        click.echo(json.dumps(found))
        return
    for change in found:
        time = change["time"][:19].replace("T", " ")
        click.echo(_printable(f"{change['id']}  {time}  {change['by']} {change['text']}"))
        for name, values in change["fields"].items():
            click.echo(
                _printable(f"    {name}: {_shown(values['was'])} -> {_shown(values['now'])}")
            )


def _shown(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _printable(text: str) -> str:
    """The text with an escape for each character that a terminal would act on."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in text)


COMMANDS = [why, changes]

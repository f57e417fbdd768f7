"""Prints the API's responses: as a table, or with --json as they came."""

import json
from collections.abc import Sequence
from typing import Any

import click


def _remember_json(context: click.Context, option: click.Parameter, is_given: bool) -> None:
    context.meta["json"] = is_given


as_json = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=_remember_json,
    help="Print the response as JSON.",
)


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def show(response: Any, columns: Sequence[str], rows: list[Any] | None = None) -> None:
    """Print a response. The table has `rows`, or else a row for each item of the response."""
    if wants_json():
        click.echo(json.dumps(response))
        return
    if rows is None:
        rows = response if isinstance(response, list) else [response]
    lines = [[name.upper() for name in columns]]
    for row in rows:
        lines.append([cell(row[name]) for name in columns])
    click.echo(_aligned(lines))


def cell(value: object) -> str:
    """A value as one line of text, with no character that a terminal would act on."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        value = " ".join(str(item) for item in value)
    if value is None or value == "":
        return "-"
    text = str(value)
    return text if text.isprintable() else repr(text)[1:-1]


def _aligned(lines: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    widths[-1] = 0  # The last column needs no padding.
    return "\n".join("  ".join(map(str.ljust, line, widths)) for line in lines)

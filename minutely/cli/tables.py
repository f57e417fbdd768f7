"""Prints the API's answers: as a table, or with --json as they came."""

import json
from collections.abc import Sequence
from typing import Any

import click

as_json = click.option(
    "--json",
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, on: ctx.meta.update(json=on),
    help="Print JSON.",
)


def wants_json() -> bool:
    return bool(click.get_current_context().meta["json"])


def show(answer: Any, columns: Sequence[str], rows: list[Any] | None = None) -> None:
    """The table has `rows`, or else the answer's own items."""
    if wants_json():
        return click.echo(json.dumps(answer))
    items = rows if rows is not None else answer if isinstance(answer, list) else [answer]
    lines = [
        [name.upper() for name in columns],
        *([cell(item[name]) for name in columns] for item in items),
    ]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)][:-1]
    click.echo("\n".join("  ".join([*map(str.ljust, line, widths), line[-1]]) for line in lines))


def cell(value: object) -> str:
    """One line that a terminal can take for nothing but text."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    text = (
        " ".join(map(str, value))
        if isinstance(value, list)
        else ""
        if value is None
        else str(value)
    )
    return (text if text.isprintable() else repr(text)[1:-1]) or "-"

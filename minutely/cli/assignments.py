"""Reads the NAME=VALUE words of `add`, `set` and `run`.

The command line knows no job field's type. It sends text, and the daemon reads "2" or "true" as a
number or a boolean where the field takes one. So a new field needs no change here.
"""

import json
from collections.abc import Iterable
from typing import Any

import click

JSON_ENDS = ("[]", "{}", '""')


def pairs(words: Iterable[str]) -> dict[str, str]:
    """Split each word at its first "="."""
    found = {}
    for word in words:
        name, equals, value = word.partition("=")
        if not equals:
            raise click.UsageError("write each pair as NAME=VALUE")
        found[name] = value
    return found


def assign(fields: dict[str, Any], words: Iterable[str]) -> None:
    """Apply FIELD=VALUE words to the JSON of a job. A dot reaches into a field: env.TARGET."""
    for path, text in pairs(words).items():
        *outer_names, name = _split_path(path)
        place = fields
        for outer_name in outer_names:
            if not isinstance(place.get(outer_name), dict):
                place[outer_name] = {}
            place = place[outer_name]
        place[name] = _read_value(path, text)


def _split_path(path: str) -> list[str]:
    """The name of a variable or a header may itself hold dots. Only http has two levels."""
    levels = 2 if path.startswith("http.") else 1
    return path.split(".", levels)


def _read_value(path: str, text: str) -> object:
    """A value is JSON if it is null or is wrapped in [], {} or "". Any other value is text."""
    is_wrapped = len(text) > 1 and text[0] + text[-1] in JSON_ENDS
    if text != "null" and not is_wrapped:
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        # The message leaves the value out, since it may be a password.
        raise click.UsageError(
            f"the value of {path} is wrapped in {text[0]}{text[-1]}, but is not valid JSON; "
            f"""write a list as '{path}=["a", "b"]', or such a text as '{path}="[a]"'"""
        ) from None

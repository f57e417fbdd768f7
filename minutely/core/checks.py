"""The checks on single values that users send. Each error names the field, and how to mend it."""

import difflib
import re
import unicodedata
from collections.abc import Collection
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec

from minutely.core import fields
from minutely.errors import Refusal, quoted

T = TypeVar("T")
MAX_TEXT_BYTES = 100_000  # Linux refuses one argument or variable over 128 KiB.
MAX_FIELD_BYTES = 500_000
MAX_DEPTH = 50
INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
DECIMAL = re.compile(r"[-+]?[0-9]{1,30}(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
BOOLEANS = {"true": True, "false": False}
# What other schedulers call our fields. These only feed the hint in an error.
SYNONYMS = {"command": "exec", "cmd": "exec", "schedule": "cron", "url": "http", "comment": "note"}


def convert(data: object, shape: type[T], is_query: bool = False) -> T:
    """Turn decoded JSON into the struct `shape`, or raise an error that names the bad field.

    In a URL's query, 1 and 0 also stand for true and false.
    """
    known = fields.of(shape)
    if isinstance(data, dict):
        for name in data:
            if name not in known:
                raise _unknown_field(name[:80], known)
        data = {name: as_declared(known[name], value) for name, value in data.items()}
    try:
        return msgspec.convert(data, shape, strict=not is_query)
    except msgspec.ValidationError as error:
        raise _explain(str(error), known) from None


def as_declared(field: fields.Field, value: Any) -> Any:
    """Read "2" as 2 and "true" as true where a field takes no text, and 2.0 as 2 anywhere."""
    if isinstance(value, str):
        return _read_literal(value) if field.is_number_or_boolean else value
    if isinstance(value, list) and field.is_list_of_numbers:
        value = [_read_literal(item) if isinstance(item, str) else item for item in value]
    if isinstance(value, list):
        return [_without_zero_fraction(item) for item in value]
    return _without_zero_fraction(value)


def _read_literal(text: str) -> object:
    """Text that is neither a number nor a boolean is returned as it is."""
    if INTEGER.fullmatch(text):
        return int(text)
    if DECIMAL.fullmatch(text):
        return _without_zero_fraction(float(text))
    return BOOLEANS.get(text.lower(), text)


def _without_zero_fraction(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _unknown_field(name: str, known: Collection[str]) -> Refusal:
    similar = difflib.get_close_matches(name.lower(), known, cutoff=0.7)
    if SYNONYMS.get(name) in known:
        hint = f'the nearest is "{SYNONYMS[name]}"'
    elif similar:
        hint = f'the nearest is "{similar[0]}"'
    elif known:
        hint = "/openapi.json lists them"
    else:
        hint = "this call takes none"
    return Refusal(f"unknown field {quoted(name)}; {hint}", field=name)


def _explain(complaint: str, known: dict[str, fields.Field]) -> Refusal:
    """Reword a complaint of msgspec, such as "Expected `int`, got `str` - at `$.retries`"."""
    problem = complaint.partition(" - at ")[0][:200].replace("`", "")
    match = re.search(r"`\$\.(\w+)[^`]*`$", complaint)
    if not match:
        match = re.search(r"required field `(\w+)", complaint)
    if not match:
        return Refusal(problem)
    name = match[1]
    if problem.startswith("Invalid enum"):
        problem += "; use one of " + ", ".join(known[name].choices)
    return Refusal(f"{name}: {problem}", field=name)


def is_id(reference: str) -> bool:
    """A reference to a job is its id if it is all digits, and otherwise its name."""
    return reference.isascii() and reference.isdigit()


def as_id(reference: str) -> int | None:
    """None also for more digits than any id has, which the database could not take."""
    return int(reference) if is_id(reference) and len(reference) < 16 else None


def is_printable(text: str) -> bool:
    """The two joiners count as printable, since Persian, Hindi and many emoji need them."""
    return text.replace("\u200c", "").replace("\u200d", "").isprintable()


def check_text(field: str, value: object, depth: int = 0) -> int:
    """Check every text within the value of a job's field, and return the value's size in bytes."""
    if depth > MAX_DEPTH:
        raise Refusal(f"{field} is nested more than {MAX_DEPTH} levels deep", field=field)
    if isinstance(value, str):
        return _check_one_text(field, value)
    if not isinstance(value, list | tuple | dict):
        return 1
    parts = [*value, *value.values()] if isinstance(value, dict) else value
    size = sum(check_text(field, part, depth + 1) for part in parts)
    if size > MAX_FIELD_BYTES:
        message = f"{field} is over {MAX_FIELD_BYTES} bytes in all; put it in a file"
        raise Refusal(message, field=field)
    return size


def _check_one_text(field: str, text: str) -> int:
    if "\0" in text:
        raise Refusal(f"{field} holds a NUL byte, which no command can be given", field=field)
    if fields.FIELDS[field].is_label and not is_printable(text):
        odd = next(character for character in text if not is_printable(character))
        name = f"U+{ord(odd):04X} {unicodedata.name(odd, 'a control character')}"
        raise Refusal(f"{field} holds {name}, which cannot be printed; leave it out", field=field)
    size = len(text.encode())
    if size > MAX_TEXT_BYTES:
        raise Refusal(f"{field} is over {MAX_TEXT_BYTES} bytes; put it in a file", field=field)
    return size + 1


def check_node_name(name: str, field: str) -> None:
    """Check the name of a node or a label.

    In `nodes`, an entry with a stray "!" or comma would match no node, and so exclude none.
    """
    if not name or name.startswith("!") or "," in name or name != name.strip():
        message = f'{quoted(name)} is no name of a node or label; in nodes, write ["gpu", "!db-1"]'
        raise Refusal(message, field=field)


def check_web_address(url: str, field: str) -> None:
    if not _is_web_address(url):
        raise Refusal(f'{field} takes a URL such as "https://example.com/hook"', field=field)


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        return False
    has_host = bool(parts.hostname) and port != 0
    return url.isprintable() and parts.scheme in ("http", "https") and has_host

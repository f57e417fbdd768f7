"""The checks on what users send. Each refusal names the field, and how to mend it."""

import difflib
import re
import shlex
import unicodedata
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit

import msgspec

from minutely.errors import Refusal, quoted
from minutely.store.spec import Call, Spec

T = TypeVar("T")
MAX_TEXT_BYTES = 100_000  # Linux refuses one argument or variable over 128 KiB.
MAX_DEPTH = 50
LABEL_FIELDS = ("name", "project", "group", "user", "nodes")
OTHER_WORDS = {
    "command": "exec",
    "cmd": "exec",
    "schedule": "cron",
    "url": "http",
    "comment": "note",
}


def convert(data: object, shape: type[T], strict: bool = True) -> T:
    """msgspec.convert, with its complaint turned into a refusal that names the field."""
    if isinstance(data, dict):
        data = {
            name: [*map(_whole, v)] if isinstance(v, list) else _whole(v)
            for name, v in data.items()
        }
    try:
        return msgspec.convert(data, shape, strict=strict)
    except msgspec.ValidationError as error:
        text = str(error)
    known = {field.encode_name: field.type for field in msgspec.structs.fields(shape)}  # type: ignore[arg-type]
    if (
        isinstance(data, dict)
        and (name := next((name[:80] for name in data if name not in known), None)) is not None
    ):
        guesses = [
            OTHER_WORDS.get(name),
            *difflib.get_close_matches(name.lower(), known, cutoff=0.7),
        ]
        hint = next(
            (f'the nearest is "{guess}"' for guess in guesses if guess in known),
            "/openapi.json lists them",
        )
        raise Refusal(
            f"unknown field {quoted(name)}; {hint if known else 'this call takes none'}", field=name
        )
    found = re.search(r"`\$\.(\w+)", text) or re.search(r"required field `(\w+)", text)
    field = found and found[1]
    problem = text.partition(" - at ")[0][:200].replace("`", "")
    if (
        field
        and problem.startswith("Invalid enum")
        and (choices := re.findall(r"'(\w+)'", str(known[field])))
    ):
        problem += "; use one of " + ", ".join(choices)
    raise Refusal(f"{field}: {problem}" if field else problem, field=field)


def is_id(reference: str) -> bool:
    return reference.isascii() and reference.isdigit()


def as_id(reference: str) -> int | None:
    """None also for more digits than any id has, which the database could not take as an integer."""
    return int(reference) if is_id(reference) and len(reference) < 16 else None


def check_text(field: str, value: object, depth: int = 0) -> int:
    """Check every text in a field's value, and return their size."""
    if depth > MAX_DEPTH:
        raise Refusal(f"{field} is nested more than {MAX_DEPTH} levels deep", field=field)
    if isinstance(value, list | tuple | dict):
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        size = sum(check_text(field, part, depth + 1) for part in parts)
        if size > 5 * MAX_TEXT_BYTES:
            raise Refusal(
                f"{field} is over {5 * MAX_TEXT_BYTES} bytes in all; put it in a file", field=field
            )
        return size
    if not isinstance(value, str):
        return 1
    if "\0" in value:
        raise Refusal(f"{field} holds a NUL byte, which no command can be given", field=field)
    if field in LABEL_FIELDS and not value.isprintable():
        odd = next(character for character in value if not character.isprintable())
        name = f"U+{ord(odd):04X} {unicodedata.name(odd, 'a control character')}"
        raise Refusal(f"{field} holds {name}, which cannot be printed; leave it out", field=field)
    if (size := len(value.encode())) > MAX_TEXT_BYTES:
        raise Refusal(f"{field} is over {MAX_TEXT_BYTES} bytes; put it in a file", field=field)
    return size + 1


def check_spec(spec: Spec) -> None:
    if spec.exec is not None and spec.http is not None:
        raise Refusal("a job has either exec or http, not both; leave one out", field="exec")
    if spec.exec is None and spec.http is None:
        raise Refusal("a job needs either exec, a command, or http, a URL to call", field="exec")
    _check_call(spec, spec.http) if spec.http else _check_command(spec)
    if spec.timeout == 0:
        raise Refusal(
            "a timeout of 0 would end every run at once; for none, use null", field="timeout"
        )
    if spec.cron is None and not spec.after:
        raise Refusal(
            'a job needs cron, such as "* * * * *" or "@manual", or else after', field="cron"
        )
    if spec.cron is not None and spec.on != "success":
        raise Refusal(f'on "{spec.on}" is for a job that has after and no cron', field="on")
    if spec.name and (is_id(spec.name) or "/" in spec.name or not spec.name.strip(". ")):
        message = f'a name stands in URLs, so it is not only digits or dots and has no "/": {quoted(spec.name)}'
        raise Refusal(message, field="name")


def check_node_name(name: str, field: str) -> None:
    """Also for a label. In `nodes`, one with a stray ! or comma would match no server, and so exclude none."""
    if not name or name.startswith("!") or "," in name or name != name.strip():
        message = f'{quoted(name)} is no name of a node or label; in nodes, write ["gpu", "!db-1"]'
        raise Refusal(message, field=field)


def check_web_address(url: str, field: str) -> None:
    with suppress(ValueError):
        parts = urlsplit(url)
        if (
            url.isprintable()
            and parts.scheme in ("http", "https")
            and parts.hostname
            and parts.port != 0
        ):
            return
    raise Refusal(f'{field} takes a URL such as "https://example.com/hook"', field=field)


def _whole(value: object) -> object:
    """To JSON, 2.0 is 2."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _check_command(spec: Spec) -> None:
    if not "".join(spec.exec[:1] if isinstance(spec.exec, tuple) else spec.exec or "").strip():
        raise Refusal('exec is empty; give a command such as "date"', field="exec")
    try:
        if spec.shell != "/bin/sh" and not (shlex.split(spec.shell) or [""])[0]:
            raise ValueError
    except ValueError:
        raise Refusal(
            'shell is a program and its flags, such as "bash -o pipefail"', field="shell"
        ) from None
    if any(not name or "=" in name for name in spec.env):
        raise Refusal('a name in env is empty or holds "="; write {"NAME": "value"}', field="env")


def _check_call(spec: Spec, call: Call) -> None:
    check_web_address(call.url, "http")
    if "@" in urlsplit(call.url).netloc:
        raise Refusal(
            "the URL of http is shown to all; put its password in an Authorization header",
            field="http",
        )
    if len({name.lower() for name in call.headers}) < len(call.headers):
        raise Refusal("a header is given twice, in different cases", field="http")
    for name, value in call.headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) or not str(value).isprintable():
            raise Refusal(
                f"the header {quoted(name)} has a character that HTTP does not allow", field="http"
            )
        if name.lower() in ("content-length", "transfer-encoding"):
            raise Refusal(f"the header {name} follows from the body; leave it out", field="http")
    for name in ("env", "cwd", "user", "shell"):
        if getattr(spec, name) != getattr(Spec(), name):
            raise Refusal(f"{name} is for a command, and would do nothing for http", field=name)

"""A flow's variables: their limits, and how a command sets one."""

import json
import re
from collections.abc import Mapping

from minutely.errors import Refusal, quoted

Value = str | int | float | bool
MAX_COUNT = 100
MAX_VALUE_BYTES = 8192
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")
MARK = b"${setValue("
SET_VALUE_LINE = re.compile(rb"^[ \t]*\$\{setValue\((.*)\)\}[ \t\r]*$", re.MULTILINE)


def check(variables: Mapping[str, Value]) -> None:
    if len(variables) > MAX_COUNT:
        raise Refusal(f"a run takes at most {MAX_COUNT} variables", field="vars")
    for name, value in variables.items():
        if not NAME.fullmatch(name):
            message = f"{quoted(name)} is no variable name; use up to 64 letters, digits and _, no digit first"
            raise Refusal(message, field="vars")
        if "\0" in as_text(value) or len(as_text(value).encode()) > MAX_VALUE_BYTES:
            raise Refusal(f"variable {name} holds a NUL byte or is over {MAX_VALUE_BYTES} bytes", field="vars")


def scan(lines: bytes, variables: dict[str, str]) -> None:
    """Add to `variables` what these whole lines of output set."""
    for match in SET_VALUE_LINE.finditer(lines):
        name, equals, value = match[1].decode(errors="replace").partition("=")
        if not equals:
            raise Refusal("a variable is set as ${setValue(key=value)}, with its =")
        name = name.strip()
        check({name: value} if name in variables else variables | {name: value})
        variables[name] = value


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)

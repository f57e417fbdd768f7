"""An entry of the log as text or as JSON.

In both forms, what a command prints cannot pass for a line of the daemon or of another job.
"""

import time
from functools import lru_cache
from typing import Any

from msgspec.json import encode

# Control characters could redraw a terminal, and so forge or hide a line.
CONTROL_CHARACTERS = bytes(byte for byte in (*range(32), 127) if byte not in b"\t\n")
TO_PRINTABLE = bytes.maketrans(CONTROL_CHARACTERS, b"?" * len(CONTROL_CHARACTERS))
LABEL_FIELDS = ("job", "name", "run")  # They say whose line it is, so they come first.

is_json = False  # Set from --log-format.


def render(moment: float, event: str, fields: dict[str, Any]) -> bytes:
    """One entry as whole lines. It is a message, a command's output, or an event of a run."""
    stamp = _stamp(int(moment))
    if is_json:
        return _as_json(stamp, event, fields)
    return _as_text(stamp.encode(), event, fields)


def _as_text(stamp: bytes, event: str, fields: dict[str, Any]) -> bytes:
    if "message" in fields:
        return _with_prefix(stamp + b" ", _message(fields))
    label = _pairs({name: value for name, value in fields.items() if name in LABEL_FIELDS})
    if event == "output":
        return _with_prefix(b"%s %s | " % (stamp, label), _output(fields))
    details = _pairs({name: value for name, value in fields.items() if name not in LABEL_FIELDS})
    return b"%s %s %s %s\n" % (stamp, label, event.encode(), details)


def _as_json(stamp: str, event: str, fields: dict[str, Any]) -> bytes:
    entry = {"time": stamp, "event": event} | fields
    if event == "output":
        del entry["lines"]
        lines = _output(fields).decode(errors="replace").split("\n")
        return b"".join(encode(entry | {"line": line}) + b"\n" for line in lines)
    if "message" in fields:
        entry["message"] = _message(fields).decode()
    return encode(entry) + b"\n"


def _message(fields: dict[str, Any]) -> bytes:
    message: str = fields["message"]
    return message.encode(errors="replace")


def _output(fields: dict[str, Any]) -> bytes:
    lines: bytes = fields["lines"]
    return lines.replace(b"\r\n", b"\n").removesuffix(b"\r")


def _pairs(fields: dict[str, Any]) -> bytes:
    return b" ".join(b"%s=%s" % (name.encode(), encode(value)) for name, value in fields.items())


def _with_prefix(prefix: bytes, lines: bytes) -> bytes:
    """Put the prefix before each of the lines."""
    printable = lines.translate(TO_PRINTABLE)
    return prefix + printable.replace(b"\n", b"\n" + prefix) + b"\n"


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))

"""An entry of the log as text or as JSON. Either way, what a command prints cannot pass for another line."""

import time
from functools import lru_cache
from typing import Any

from msgspec.json import encode

# Control characters could redraw a terminal, and so forge or hide a line.
PRINTABLE = bytes(
    ord("?") if (byte < 32 and byte not in b"\t\n") or byte == 127 else byte for byte in range(256)
)
is_json = False


def render(moment: float, event: str, fields: dict[str, Any]) -> bytes:
    if "message" in fields:
        lines: bytes = fields["message"].encode(errors="replace")
    else:
        lines = fields.get("lines", b"").replace(b"\r\n", b"\n").removesuffix(b"\r")
    if is_json:
        return _as_json(_stamp(int(moment)), event, fields, lines)
    start = _stamp(int(moment)).encode() + b" "
    if "message" not in fields:
        pairs = [
            b"%s=%s" % (name.encode(), encode(value))
            for name, value in fields.items()
            if name != "lines"
        ]
        label_length = list(fields).index("run") + 1
        label, details = b" ".join(pairs[:label_length]), b" ".join(pairs[label_length:])
        if event != "output":
            return b"%s%s %s %s\n" % (start, label, event.encode(), details)
        start += label + b" | "
    return start + lines.translate(PRINTABLE).replace(b"\n", b"\n" + start) + b"\n"


def _as_json(stamp: str, event: str, fields: dict[str, Any], lines: bytes) -> bytes:
    entry = {"time": stamp, "event": event} | {
        name: value for name, value in fields.items() if name != "lines"
    }
    text = lines.decode(errors="replace")
    if event == "output":
        return b"".join(encode(entry | {"line": line}) + b"\n" for line in text.split("\n"))
    return encode(entry | {"message": text} if text else entry) + b"\n"


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))

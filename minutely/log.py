"""The daemon's stdout. A thread of its own writes it, so a reader that stalls can lose lines but stop nothing."""

import os
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from typing import Any

from minutely import logformat
from minutely.errors import Explained

MAX_OUTPUT_BACKLOG = 4 << 20
MAX_BACKLOG = 6 << 20  # The daemon's own lines have room left when commands have filled theirs.
ENTRY_BYTES = 300

_entries: deque[tuple[float, str, dict[str, Any]]] = deque()
_lock = threading.Lock()
_backlog = _dropped = 0
_is_writing = False


def info(message: str, event: str = "notice", **fields: Any) -> None:
    write(event, fields | {"message": message})


def exception(error: BaseException) -> None:
    """Of an error that was not foreseen, only the place: its text might hold a secret."""
    if isinstance(error, Explained):
        return info(str(error), "error")
    place = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    info(f"internal error: {type(error).__name__}\n{place}", "error")


def write(event: str, fields: dict[str, Any]) -> None:
    """The event "output" has the bytes that a command printed as `lines`."""
    global _backlog, _dropped, _is_writing
    size = len(fields.get("lines", b"")) + ENTRY_BYTES
    with _lock:
        if _backlog > (MAX_OUTPUT_BACKLOG if event == "output" else MAX_BACKLOG):
            _dropped += size
            return
        _backlog += size
        _entries.append((time.time(), event, fields))
        if not _is_writing:
            with suppress(RuntimeError):  # No thread can be had now; the next line tries again.
                threading.Thread(target=_write_all, name="log", daemon=True).start()
                _is_writing = True


def flush(seconds: float = 1) -> None:
    deadline = time.monotonic() + seconds
    while _is_writing and time.monotonic() < deadline:
        time.sleep(0.005)


def _write_all() -> None:
    global _backlog, _dropped, _is_writing
    while True:
        time.sleep(0.05)  # Let a burst's lines gather into one write.
        with _lock:
            if not _entries:
                _is_writing = False
                return
            batch, size, dropped, _dropped = list(_entries), _backlog, _dropped, 0
            _entries.clear()
        if dropped:
            batch.append(
                (
                    time.time(),
                    "error",
                    {"message": f"dropped {dropped} bytes of this log: its reader is slow"},
                )
            )
        with suppress(OSError), os.fdopen(1, "wb", closefd=False) as stdout:
            stdout.writelines(logformat.render(*entry) for entry in batch)
        with _lock:
            _backlog -= size

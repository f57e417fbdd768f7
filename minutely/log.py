"""The daemon's stdout. A thread of its own writes it, so a reader that stalls can lose lines but stop nothing."""

import os
import threading
import time
import traceback
from collections import deque
from contextlib import suppress

from minutely.errors import Refusal

MAX_OUTPUT_BACKLOG = 4 << 20
MAX_BACKLOG = 6 << 20  # The daemon's own lines have room left when commands have filled theirs.
ENTRY_OVERHEAD = 200
# Control characters could redraw a terminal, and so forge or hide a line.
PRINTABLE = bytes(ord("?") if (byte < 32 and byte not in b"\t\n") or byte == 127 else byte for byte in range(256))

_entries: deque[tuple[float, str, bytes]] = deque()
_lock = threading.Lock()
_backlog = _dropped = 0
_is_writing = False


def event(text: str) -> None:
    _add("", text.encode(errors="replace"), MAX_BACKLOG)


def output(label: str, lines: bytes) -> None:
    _add(f"{label} | ", lines, MAX_OUTPUT_BACKLOG)


def fault(error: BaseException) -> None:
    """Of an error that was not foreseen, only the place: its text might hold a secret."""
    if isinstance(error, Refusal):
        return event(str(error))
    event(f"internal error: {type(error).__name__}\n" + "".join(traceback.format_tb(error.__traceback__)).rstrip())


def flush(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while _is_writing and time.monotonic() < deadline:
        time.sleep(0.005)


def _add(prefix: str, lines: bytes, limit: int) -> None:
    global _backlog, _dropped, _is_writing
    with _lock:
        if _backlog > limit:
            _dropped += len(lines) + 1
            return
        _backlog += len(lines) + ENTRY_OVERHEAD
        _entries.append((time.time(), prefix, lines))
        if not _is_writing:
            with suppress(RuntimeError):  # No thread can be had now; the next line tries again.
                threading.Thread(target=_write_all, name="log", daemon=True).start()
                _is_writing = True


def _write_all() -> None:
    global _backlog, _dropped, _is_writing
    while True:
        if _backlog < 65536:
            time.sleep(0.05)  # Let a burst's lines gather into one write.
        with _lock:
            if not _entries:
                _is_writing = False
                return
            batch, size = [], 0
            while _entries and size < 65536:
                batch.append(_entries.popleft())
                size += len(batch[-1][2]) + ENTRY_OVERHEAD
            _backlog -= size
            if _dropped and not _entries:
                batch.append((time.time(), "", b"dropped %d bytes of this log: its reader is too slow" % _dropped))
                _dropped = 0
        text = memoryview(b"".join(_format(*entry) for entry in batch))
        with suppress(OSError):
            while text:
                text = text[os.write(1, text) :]


def _format(moment: float, prefix: str, lines: bytes) -> bytes:
    start = (time.strftime("%Y-%m-%dT%H:%M:%SZ ", time.gmtime(moment)) + prefix).encode()
    lines = lines.replace(b"\r\n", b"\n").removesuffix(b"\r").translate(PRINTABLE)
    return start + lines.replace(b"\n", b"\n" + start) + b"\n"

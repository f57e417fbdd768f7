"""The daemon's log, which is its standard output.

Callers only add an entry to a backlog, and a thread of its own writes the backlog out. So a
reader that stalls can lose lines, but cannot stop a job.
"""

import os
import re
import signal
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from minutely import logformat
from minutely.errors import Explained

SHARED_OUTPUT_BYTES = 4 << 20  # Past this, each job may have only an equal share waiting.
MAX_OUTPUT_BYTES = 12 << 20
MAX_OWN_BYTES = 2 << 20  # The daemon's own lines have room that no command can use up.
ENTRY_BYTES = 300  # About what an entry takes in memory, apart from its text.
GATHER_SECONDS = 0.05
SHORTEST_SECRET = 4  # Masking a shorter text would make every message unreadable.
MASK = "***"
URL_PASSWORD = re.compile(r"(://[^\s:/@]*:)[^\s]*(?=@)")
NAMED_PASSWORD = re.compile(r"""(password\s*=\s*)('[^']*'|"[^"]*"|[^\s&;]+)""", re.IGNORECASE)


class Entry(NamedTuple):
    time: float
    event: str
    fields: dict[str, Any]


def info(message: str, event: str = "notice", **fields: Any) -> None:
    write(event, fields | {"message": message})


def exception(error: BaseException, secrets: Iterable[str] = ()) -> None:
    """Log an error. Pass the secrets of the job that it concerns, if there is one."""
    info(describe(error, secrets), "error")


def write(event: str, fields: dict[str, Any]) -> None:
    """Log an event. The event "output" has the bytes that a command printed in `lines`."""
    _writer.add(Entry(time.time(), event, fields))


def flush(seconds: float = 1) -> None:
    """Wait until all is written, but no longer than this."""
    _writer.flush(seconds)


def write_without_thread(message: str, event: str) -> None:
    """Write one line now, and give it up if the reader has gone or does not take it in time.

    This is for gunicorn's master, which forks and so must have no second thread.
    """

    def give_up(number: int, frame: object) -> None:
        raise TimeoutError

    line = logformat.render(time.time(), event, {"message": message})
    signal.signal(signal.SIGALRM, give_up)
    with suppress(OSError):  # A TimeoutError is one too.
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            os.write(1, line)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)


def hide(texts: Iterable[str]) -> None:
    """From now on, mask these texts in every error that is logged."""
    _hidden.update(texts)


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without the hidden texts, these secrets, or anything written as a password."""
    # The longest goes first, since one secret may be a part of another.
    for secret in sorted(_hidden.union(secrets), key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            text = text.replace(secret, MASK)
            text = text.replace(repr(secret)[1:-1], MASK)  # As many exceptions quote a value.
    text = URL_PASSWORD.sub(rf"\1{MASK}", text)
    return NAMED_PASSWORD.sub(rf"\1{MASK}", text)


def describe(error: BaseException, secrets: Iterable[str] = ()) -> str:
    """An error in words. One that was not foreseen also gets its type and its traceback."""
    if isinstance(error, Explained):
        return str(error)  # These messages are written for users, and hold no secret.
    if isinstance(error, RuntimeError) and str(error) == "can't start new thread":
        # This is a shortage and no bug, but Python gives it no type of its own.
        return "the machine has no room for another thread"
    message = mask(str(error), secrets)
    place = "".join(traceback.format_tb(error.__traceback__))
    return f"internal error: {type(error).__name__}: {message}\n{place}".rstrip()


class Backlog:
    """The entries that wait to be written, and the rule for which ones there is room for."""

    def __init__(self) -> None:
        self.entries: list[Entry] = []
        self.own_bytes = 0
        self.output_bytes = 0
        self.output_bytes_by_job: Counter[int] = Counter()
        self.dropped_bytes: Counter[int | None] = Counter()  # By job; None is the daemon itself.

    def add(self, entry: Entry) -> None:
        if entry.event == "output":
            self._add_output(entry)
        elif self.own_bytes < MAX_OWN_BYTES:
            self.entries.append(entry)
            self.own_bytes += ENTRY_BYTES
        else:
            self.dropped_bytes[None] += ENTRY_BYTES

    def entries_and_losses(self) -> list[Entry]:
        """The entries, and then a line for each job whose output was dropped."""
        losses = []
        for job, size in self.dropped_bytes.items():
            what = "the daemon's own lines" if job is None else f"the output of job {job}"
            message = f"dropped {size} bytes of {what} from this log: its reader is too slow"
            losses.append(Entry(time.time(), "error", {"message": message}))
        return self.entries + losses

    def _add_output(self, entry: Entry) -> None:
        job = entry.fields["job"]
        size = len(entry.fields["lines"])
        if self._has_room_for_output(job):
            self.entries.append(entry)
            self.output_bytes += size + ENTRY_BYTES
            self.output_bytes_by_job[job] += size + ENTRY_BYTES
        else:
            self.dropped_bytes[job] += size

    def _has_room_for_output(self, job: int) -> bool:
        if self.output_bytes < SHARED_OUTPUT_BYTES:
            return True
        equal_share = SHARED_OUTPUT_BYTES / len(self.output_bytes_by_job)
        return self.output_bytes_by_job[job] < equal_share and self.output_bytes < MAX_OUTPUT_BYTES


class Writer:
    """Owns the backlog, and the thread that writes it out.

    The thread starts with the first entry and then stays. Under a limit on processes, it might
    not be possible to start another one later.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._backlog = Backlog()
        self._has_entries = threading.Event()
        self._is_writing = False
        self._has_thread = False

    def add(self, entry: Entry) -> None:
        with self._lock:
            self._backlog.add(entry)
            if not self._has_entries.is_set():
                self._has_entries.set()
            if not self._has_thread:
                self._start_thread()

    def flush(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (self._has_entries.is_set() or self._is_writing) and time.monotonic() < deadline:
            time.sleep(0.005)

    def _start_thread(self) -> None:
        with suppress(RuntimeError):  # No thread can be had now, so the next entry tries again.
            threading.Thread(target=self._write_forever, name="log", daemon=True).start()
            self._has_thread = True

    def _write_forever(self) -> None:
        while self._has_entries.wait():
            time.sleep(GATHER_SECONDS)  # The lines of a burst then go out in one write.
            self._is_writing = True
            try:
                _write_to_stdout(self._take_entries())
            except Exception as error:  # An entry that cannot be rendered must not end the log.
                exception(error)
            self._is_writing = False

    def _take_entries(self) -> list[Entry]:
        with self._lock:
            backlog = self._backlog
            self._backlog = Backlog()
            self._has_entries.clear()
        return backlog.entries_and_losses()


def _write_to_stdout(entries: list[Entry]) -> None:
    with suppress(OSError), os.fdopen(1, "wb", closefd=False) as stdout:
        for entry in entries:
            stdout.write(logformat.render(entry.time, entry.event, entry.fields))


def _renew_writer() -> None:
    """A forked process inherits no threads."""
    global _writer
    _writer = Writer()


_hidden: set[str] = set()
_writer = Writer()
os.register_at_fork(after_in_child=_renew_writer)

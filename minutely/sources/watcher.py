"""Keeps the jobs in step with the --crontab and --jobs files.

A file may be read while somebody is still writing it. Half of a file must not delete jobs, and half
of a line must not run, so `Watcher._load` waits or refuses until the file can be taken as whole.
"""

import math
import os
import time
import zlib
from contextlib import suppress
from functools import partial
from pathlib import Path

from minutely import log
from minutely.core.jobs import set_unloaded
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.sources import apply, entries, queries
from minutely.sources.plan import Options, Plan
from minutely.sources.preview import notes
from minutely.sources.reading import Reading, crontab_format, read_file
from minutely.store import events
from minutely.store.rows import Source

POLL_SECONDS = 0.5
SETTLE_SECONDS = 5


def watch(service: Service, path: Path | None, source: str) -> None:
    """`source` is the flag's name, and `path` its value, if the daemon was given the flag."""
    if path:
        watcher = Watcher(service, path, source)
        watcher.refuse_bad_start()
        service.start_steps.append(watcher.start)
        service.every(POLL_SECONDS, watcher.poll)
    elif not service.store.is_shared:  # In a cluster, another node may have the file.
        service.start_steps.append(partial(_start_without_flag, service, source))


def is_cut_off(text: str, loaded_before: str) -> bool:
    """True if the text stops in the middle of a line of the text that last loaded."""
    if not text or text.endswith("\n") or not loaded_before.startswith(text):
        return False
    rest = loaded_before[len(text) :]
    return rest != "" and not rest.startswith("\n")


class Watcher:
    def __init__(self, service: Service, path: Path, source: str) -> None:
        self.service = service
        self.path = path
        self.source = source
        self.version: object = None  # This changes whenever the file does.
        self.changed_at = 0.0
        self.load_at = 0.0  # This is infinite once the present version has been dealt with.
        # Two small files outlive the process. One has the text that last loaded, by which a file
        # that was cut off is known after a restart. The other names the boot that last started.
        name = source.removeprefix("--")
        self.copy_file = service.settings.data / f"minutely.loaded-{name}"
        if service.store.is_shared:  # Several nodes may share a data folder.
            name += f"-{zlib.crc32(service.settings.node.encode()):08x}"
        self.boot_file = service.settings.data / f"minutely.boot-{name}"

    def refuse_bad_start(self) -> None:
        """A bad file keeps the daemon from starting, where nobody can miss the error."""
        if not self._is_starting():
            return
        try:
            reading = self._read(read_file(self.path))
            entries.check(reading, self.source, self.service.input_rules, time.time())
        except Refusal as refusal:
            raise refusal.at(str(self.path)) from None

    def start(self) -> bool:
        """Load the file before anything fires. False asks to be called again."""
        self.version = self._stat()
        self.changed_at = time.monotonic()
        try:
            self._load_or_report(self._is_starting())
        except apply.Outdated:
            return False
        _remember(self.boot_file, self.service.process.boot)
        return True

    def poll(self) -> None:
        """A changed file is loaded at the next poll, if it has not changed again by then."""
        version = self._stat()
        if version != self.version:
            self.version = version
            self.changed_at = time.monotonic()
            self.load_at = 0
        elif time.monotonic() >= self.load_at:
            with suppress(apply.Outdated):  # The next poll makes a new plan.
                self._load_or_report(is_starting=False)

    def _is_starting(self) -> bool:
        """False in a worker that replaces another. Its daemon's jobs are running, and go on."""
        return _recall(self.boot_file) != self.service.process.boot

    def _read(self, text: str) -> Reading:
        if self.source == "--jobs":
            return entries.read(text, "yaml")
        return entries.read(text, crontab_format(self.path, text) or "crontab", is_watched=True)

    def _load_or_report(self, is_starting: bool) -> None:
        try:
            self._load(is_starting)
        except apply.Outdated:
            raise
        except Refusal as refusal:
            error = f"{self.path}: {refusal}".replace("\n", "; ")
            if is_starting:
                error += "; its jobs do not run until it loads"
                _unload_jobs(self.service, self.source)
            _record_error(self.service, self.source, error)
            log.info(error if is_starting else f"{error}; the jobs from before go on", "source")
            self.load_at = math.inf

    def _load(self, is_starting: bool) -> None:
        """Apply the file if it is whole. If it is too early to tell, set when to try again.

        At a start, no job may fire that has not been found in the file. Yet none is deleted
        before the file is known to be whole, so such jobs are kept, but not loaded.
        """
        text = read_file(self.path)
        plan = self._plan(text)
        settled_at = self.changed_at + SETTLE_SECONDS
        has_fewer_jobs = len(plan.entries) < len(plan.own)
        may_be_partial = has_fewer_jobs or not text.endswith("\n")
        if self._is_being_written(plan):
            if is_starting:
                _unload_jobs(self.service, self.source)
        elif is_starting and has_fewer_jobs:
            apply.carry_out(self.service, plan, defers_deletions=True)
            self.load_at = settled_at
        elif not is_starting and may_be_partial and time.monotonic() < settled_at:
            self.load_at = settled_at
        else:
            self._apply(plan, text)

    def _plan(self, text: str) -> Plan:
        if not text.endswith("\n") and is_cut_off(text, _recall(self.copy_file)):
            message = "it stops in the middle of a line; if that is meant, end it with a newline"
            raise Refusal(message)
        plan = apply.load_plan(self.service, self._read(text), Options(self.source, prune=True))
        if plan.own and not text.strip():
            raise Refusal("it is empty; to delete all its jobs, leave a comment in it")
        return plan

    def _apply(self, plan: Plan, text: str) -> None:
        apply.carry_out(self.service, plan)
        _record_recovery(self.service, self.source, f"{self.source} loads again")
        _remember(self.copy_file, text)
        log.info(f"loaded {len(plan.entries)} jobs from {self.path}", "source")
        apply.log_notes(notes(plan))
        self.load_at = math.inf

    def _is_being_written(self, plan: Plan) -> bool:
        # Looking for a writer is slow, and a source that has no jobs yet has none to lose.
        if plan.own and _is_open_for_writing(self.path):
            return True
        return self._stat() != self.version

    def _stat(self) -> object:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_open_for_writing(path: Path) -> bool:
    import psutil  # A daemon that watches no file does not need the memory that this takes.

    real_path = os.path.realpath(path)
    for process in psutil.process_iter(["open_files"]):
        for file in process.info["open_files"] or ():
            if file.path == real_path and getattr(file, "mode", "r") != "r":
                return True
    return False


def _remember(file: Path, text: str) -> None:
    with suppress(OSError):  # A full disk must not keep a file from loading.
        file.touch(0o600)
        file.write_text(text, "utf-8")


def _recall(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""


def _start_without_flag(service: Service, source: str) -> None:
    """The flag's jobs must not run, which is an error until they are deleted or taken over."""

    def has_jobs() -> bool:
        with service.store.read() as db:
            return queries.has_jobs(db, source)

    def recover_when_jobs_are_gone() -> None:
        if not has_jobs():
            _record_recovery(service, source, f"{source} is not watched, and has no jobs left")

    if not has_jobs():
        recover_when_jobs_are_gone()
        return
    error = (
        f"the daemon was started without {source}, so its jobs do not run; "
        "give the flag, or delete them"
    )
    _unload_jobs(service, source)
    _record_error(service, source, error)
    log.info(error, "source")
    service.every(POLL_SECONDS, recover_when_jobs_are_gone)


def _unload_jobs(service: Service, source: str) -> None:
    with service.store.write() as db:
        db.source = source
        set_unloaded(db, queries.jobs_of(db, source))


def _record_error(service: Service, source: str, error: str) -> None:
    _record(service, source, error, events.Notice("source", source, error))


def _record_recovery(service: Service, source: str, text: str) -> None:
    _record(service, source, None, events.Notice("source", source, text, is_over=True))


def _record(service: Service, source: str, error: str | None, notice: events.Notice) -> None:
    """Store whether the file loads, for alerts, metrics and the page."""
    with service.store.read() as db:  # Mostly nothing has changed, and that needs no write lock.
        row = db.get(Source, source) or Source(source)
    if row.error == error:
        return
    with service.store.write() as db:
        row = db.get(Source, source) or Source(source)
        if row.error != error:  # Another node may have been quicker.
            row.error = error
            db.save(row)
            db.emit(events.NOTICE, notice)

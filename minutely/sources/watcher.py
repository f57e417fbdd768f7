"""Keeps the jobs in step with the --crontab and --jobs files, and never mistakes half of a file for the whole."""

import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from minutely import log
from minutely.core.jobs import set_unloaded
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.sources.plan import Options, Outdated, Plan, check, read
from minutely.sources.preview import notes
from minutely.sources.reading import read_file
from minutely.store import events
from minutely.store.rows import Job, Process, Source
from minutely.store.session import Session

POLL_SECONDS = 0.5
SETTLE_SECONDS = 5
OWN_JOBS = "WHERE source = ? AND deleted IS NULL"


def watch(service: Service, path: Path | None, source: str, format: str) -> None:
    if path:
        watcher = Watcher(service, path, source, format)
        service.start_steps.append(watcher.start)
        service.every(POLL_SECONDS, watcher.look)
    elif not service.store.is_shared:  # In a cluster, another node may have the file.
        service.start_steps.append(partial(hold_jobs, service, source))


def hold_jobs(service: Service, source: str) -> None:
    """The flag was left out. Its jobs must not run, which is an error until they are deleted or taken over."""
    error = f"the daemon was started without {source}, so its jobs do not run; give the flag, or delete them"

    def look() -> bool:
        with service.store.read() as db:
            has_jobs = bool(db.query(f"SELECT 1 FROM jobs {OWN_JOBS} LIMIT 1", source))
            row = db.get(Source, source) or Source(source)
        if row.error != (error if has_jobs else None):
            with service.store.write() as db:
                _note_error(
                    db,
                    source,
                    error if has_jobs else None,
                    f"{source} is not watched, and has no jobs left",
                )
        return has_jobs

    with service.store.write() as db:
        set_unloaded(db, db.find(Job, OWN_JOBS, source))
    if look():
        log.info(error, "source")
        service.every(POLL_SECONDS, look)


def record(service: Service, source: str, error: str | None, parks_all: bool = False) -> None:
    with service.store.write() as db:
        if parks_all:
            set_unloaded(db, db.find(Job, OWN_JOBS, source))
        _note_error(db, source, error, f"{source} loads again")


def _note_error(db: Session, source: str, error: str | None, all_clear: str) -> None:
    """Store whether the file loads, for alerts, metrics and the page."""
    row = db.get(Source, source) or Source(source)
    if row.error != error:
        db.emit(events.NOTICE, events.Notice("source", source, error or all_clear, not error))
        db.save(Source(source, error, row.jobs))


class Watcher:
    def __init__(self, service: Service, path: Path, source: str, format: str) -> None:
        self.service, self.path, self.source, self.format = service, path, source, format
        # The text that last loaded. Only by that can a cut-off file be told from a whole one, also after a restart.
        self.copy = service.settings.data / f"minutely.loaded-{source.lstrip('-')}"
        text = read_file(path)
        self.version: object = None
        self.changed_at, self.look_at = 0.0, 0.0
        try:  # A file that is bad at the start ends the start, where nobody can miss it.
            check(read(text, format), source, service.input_rules, time.time())
        except Refusal as refusal:
            raise refusal.at(str(path)) from None

    def start(self) -> None:
        self.version, self.changed_at = self._stat(), time.monotonic()
        with (
            self.service.store.read() as db
        ):  # A worker that replaces another is no start: its jobs were going on.
            is_starting = all(node.boot != self.service.process.boot for node in db.find(Process))
        self._try(is_starting)

    def look(self) -> None:
        if (version := self._stat()) != self.version:
            self.version, self.changed_at, self.look_at = version, time.monotonic(), 0
        elif time.monotonic() >= self.look_at:
            self._try()

    def _try(self, is_starting: bool = False) -> None:
        try:
            self.look_at = self._load(read_file(self.path), is_starting)
        except Refusal as refusal:
            if isinstance(refusal, Outdated):
                raise  # It is tried again.
            error = f"{self.path}: {refusal}".replace("\n", "; ")
            error += "; its jobs do not run until it loads" if is_starting else ""
            record(self.service, self.source, error, parks_all=is_starting)
            log.info(error if is_starting else f"{error}; the jobs from before go on", "source")
            self.look_at = float("inf")

    def _load(self, text: str, is_starting: bool) -> float:
        """Returns when to look again, if it is too early to tell that the file is whole."""
        is_unfinished = not text.endswith("\n")
        if text and is_unfinished and self._is_cut_off(text):
            raise Refusal(
                "it stops in the middle of a line; if that is meant, end it with a newline"
            )
        plan = Plan(
            self.service, read(text, self.format, is_watched=True), Options(self.source, prune=True)
        )
        if plan.own and not text.strip():
            raise Refusal("it is empty; to delete all its jobs, leave a comment in it")
        if (plan.own and self._has_writer()) or self._stat() != self.version:
            record(self.service, self.source, plan.row.error, parks_all=is_starting)
            return 0
        is_suspect = len(plan.drafts) < len(plan.own) or (is_unfinished and not is_starting)
        if is_suspect and (is_starting or time.monotonic() < self.changed_at + SETTLE_SECONDS):
            if (
                is_starting
            ):  # Nothing may run that the file does not hold, and yet nothing is deleted.
                plan.apply(parks=True)
            return self.changed_at + SETTLE_SECONDS
        plan.apply()
        record(self.service, self.source, None)
        with suppress(OSError):  # As on a full disk.
            self.copy.touch(0o600)
            self.copy.write_text(text, "utf-8")
        for message in (f"loaded {len(plan.drafts)} jobs from {self.path}", *notes(plan)[:20]):
            log.info(message, "source")
        return float("inf")

    def _is_cut_off(self, text: str) -> bool:
        before = self.copy.read_text("utf-8", "replace") if self.copy.exists() else ""
        return (
            before.startswith(text) and not before[len(text) :].startswith("\n") and before != text
        )

    def _stat(self) -> object:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _has_writer(self) -> bool:
        import psutil

        real_path = os.path.realpath(self.path)
        files = (
            file
            for process in psutil.process_iter(["open_files"])
            for file in process.info["open_files"] or ()
        )
        return any(file.path == real_path and getattr(file, "mode", "r") != "r" for file in files)

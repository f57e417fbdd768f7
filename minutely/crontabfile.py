"""Keeps the jobs in step with the --crontab file, and never mistakes half of it for the whole."""

import os
import threading
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from minutely import crontab, firing, log
from minutely.errors import Refusal
from minutely.job import Spec
from minutely.settings import Settings
from minutely.store import Store

POLL_SECONDS = 0.5
SETTLE_SECONDS = 5
MAX_BYTES = 16 << 20


def check(path: Path, zone: str) -> None:
    """A file that is bad at the start ends the start, where nobody can miss it."""
    _parse(path, _read(path), zone, time.time())


def _read(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except (OSError, UnicodeDecodeError) as error:
        problem = error.strerror if isinstance(error, OSError) else "it is not UTF-8"
        raise Refusal(f"cannot read {path}: {problem}") from None
    if len(text) > MAX_BYTES:
        raise Refusal(f"{path} is over {MAX_BYTES >> 20} MiB", "too_large")
    return text


def _parse(path: Path, text: str, zone: str, now: float) -> list[Spec]:
    try:
        return crontab.parse(text, zone, now)
    except Refusal as refusal:
        raise refusal.at(str(path)) from None


class CrontabFile:
    def __init__(self, path: Path, settings: Settings, store: Store) -> None:
        self.path, self.settings, self.store = path, settings, store
        self._text = ""
        self._version: object = None
        self._changed_at = 0.0
        self._is_pending = False

    def load(self) -> None:
        """At the start. If the file may be half written, the watcher takes it from here."""
        self._version, self._is_pending = self._stat(), True
        self._changed_at = time.monotonic()
        self._try(is_starting=True)

    def watch(self, wake_scheduler: Callable[[], None]) -> None:
        def loop() -> None:
            while True:
                time.sleep(POLL_SECONDS)
                if (version := self._stat()) != self._version:
                    self._version, self._changed_at, self._is_pending = version, time.monotonic(), True
                elif self._is_pending:
                    self._try()
                    wake_scheduler()

        threading.Thread(target=loop, name="crontab", daemon=True).start()

    def _try(self, is_starting: bool = False) -> None:
        try:
            self._is_pending = not self._apply(_read(self.path), is_starting)
        except Refusal as refusal:
            self._is_pending = refusal.code == "unavailable"
            if not self._is_pending:
                log.event(f"{refusal}; the jobs from before go on")

    def _apply(self, text: str, is_starting: bool) -> bool:
        """False if it is too early to tell that the file is whole."""
        with self.store.read() as db:
            count = db.value("SELECT COUNT(*) FROM jobs WHERE source = ? AND deleted IS NULL", crontab.SOURCE_FILE)
        if count and not text.strip():
            raise Refusal(f"{self.path} is empty; to delete all its jobs, leave a comment in it")
        is_unfinished = not text.endswith("\n")
        if is_unfinished and self._text.startswith(text) and self._text[len(text) :][:1].strip("\n"):
            raise Refusal(f"{self.path} stops in the middle of a line; if that is meant, end it with a newline")
        specs = _parse(self.path, text, self.settings.timezone, self.store.clock())
        is_suspect = len(specs) < count or (is_unfinished and not is_starting)
        if is_suspect and time.monotonic() - self._changed_at < SETTLE_SECONDS:
            return False
        if (count and self._has_writer()) or self._stat() != self._version:
            return False
        with self.store.write() as db:
            crontab.apply(db, specs, crontab.SOURCE_FILE)
            firing.settle(db, self.settings.notify)
        self._text = text
        log.event(f"loaded {len(specs)} jobs from {self.path}")
        return True

    def _stat(self) -> object:
        try:
            status = self.path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns

    def _has_writer(self) -> bool:
        real_path = os.path.realpath(self.path)
        return any(
            file.path == real_path and getattr(file, "mode", "r") != "r"
            for process in psutil.process_iter(["open_files"])
            for file in process.info["open_files"] or ()
        )

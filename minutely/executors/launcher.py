"""Starting the keeper's process, and logging what that process prints."""

import math
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from minutely import log
from minutely.core.secrets import secrets_in
from minutely.errors import Outage
from minutely.executors.start_requests import inherited_environment

PACKAGE_PARENT = Path(log.__file__).parent.parent
RESTART_SECONDS = 0.2


class Launcher:
    def __init__(self, program: Path, path_prefix: Path) -> None:
        self._program = program
        self._path_prefix = path_prefix
        self._process: subprocess.Popen[bytes] | None = None
        self._last_launch = -math.inf
        self._last_line = ""

    def ensure_started(self) -> None:
        """Start a keeper unless one is starting. Raises an Outage if the last start has failed.

        A keeper that finds another one in its folder exits at once, and that is no failure.
        """
        if self._process and self._process.poll() is None:
            return
        status = self.clean_up()
        if status:
            why = self._last_line or f"exit status {status}"
            raise Outage(f"the keeper cannot start: {why}")
        if time.monotonic() - self._last_launch >= RESTART_SECONDS:
            self._last_launch = time.monotonic()
            self._launch()

    def log_what_it_printed(self) -> None:
        if self._process is None or self._process.stderr is None:
            return
        printed = self._process.stderr.read() or b""  # It is None while the pipe is empty.
        text = printed.decode(errors="replace").strip()
        last_line = _masked(text).rpartition("\n")[2]
        # A keeper that cannot start is tried again and again, and says the same each time.
        if text and last_line != self._last_line:
            self._last_line = last_line
            log_printed(text)

    def clean_up(self, wait_seconds: float = 0) -> int | None:
        """If the keeper that we started has exited, let go of it and return its exit status."""
        process = self._process
        if process is None:
            return None
        with suppress(subprocess.TimeoutExpired):
            process.wait(wait_seconds)
        self.log_what_it_printed()
        if process.returncode is not None and process.stderr:
            process.stderr.close()
            self._process = None
        return process.returncode

    def _launch(self) -> None:
        try:
            self._process = subprocess.Popen(
                # Without site-packages (-S), the keeper is smaller and starts sooner.
                [sys.executable, "-S", "-X", "utf8", self._program, self._path_prefix],
                env=inherited_environment() | {"PYTHONPATH": str(PACKAGE_PARENT)},
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                start_new_session=True,  # Signals for the daemon's group then do not reach it.
            )
        except OSError as error:
            raise Outage(f"the keeper cannot start: {error}") from error
        assert self._process.stderr
        os.set_blocking(self._process.stderr.fileno(), False)


def log_printed(text: str) -> None:
    log.info(f"the keeper printed: {_masked(text.strip())}", "error")


def _masked(text: str) -> str:
    return log.mask(text, secrets_in(inherited_environment()))

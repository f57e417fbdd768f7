"""gunicorn, set up to serve one app from one worker."""

import ctypes
import errno
import gc
import os
import resource
import signal
import socket
import sys
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter

from minutely import log
from minutely.errors import Refusal, quoted
from minutely.settings import Settings

PR_SET_PDEATHSIG = 1
SECONDS_AFTER_GRACE = 15


class _Master(Arbiter):  # type: ignore[misc]
    def handle_hup(self) -> None:
        """People signal a cron daemon to reload its crontab. gunicorn would restart, and cut commands off."""

    handle_usr2 = handle_hup


class _Server(BaseApplication):  # type: ignore[misc]
    def __init__(self, create_app: Callable[[], Flask], options: dict[str, Any]) -> None:
        self.load, self.options = create_app, options
        super().__init__()

    def load_config(self) -> None:
        for name, value in self.options.items():
            self.cfg.set(name, value)


def serve(settings: Settings, create_app: Callable[[], Flask]) -> None:
    listener = _listen(settings.bind)
    host, port = listener.getsockname()[:2]
    options = {
        "bind": f"fd://{listener.detach()}",
        "worker_class": "gthread",
        "workers": 1,
        "threads": 16,
        "timeout": 0,  # A stopped or suspended worker is not killed, which would lose its runs.
        "graceful_timeout": int(settings.grace) + SECONDS_AFTER_GRACE,
        "worker_tmp_dir": "/dev/shm" if os.access("/dev/shm", os.W_OK) else str(settings.data),
        "control_socket_disable": True,
        "loglevel": "warning",
        "post_fork": lambda master, worker: _die_with_parent(),
        "post_worker_init": lambda worker: log.event(f"listening on http://{_bracketed(host)}:{port}"),
    }
    master = _Master(_Server(create_app, options))
    gc.freeze()  # The worker then shares the imported modules' memory, which a collection would copy.
    master.run()


def allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < count:
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (count if hard == resource.RLIM_INFINITY else min(count, hard), hard)
        )


def _listen(bind: str) -> socket.socket:
    deadline = time.monotonic() + 0.5  # A daemon that was killed just now may still hold the port.
    while True:
        try:
            address = urlsplit(f"//{bind}")
            if address.port is None:
                raise ValueError
            family = socket.AF_INET6 if ":" in (address.hostname or "") else socket.AF_INET
            return socket.create_server((address.hostname or "", address.port), family=family, backlog=2048)
        except ValueError:
            raise Refusal(f'--bind is HOST:PORT, such as "127.0.0.1:9092", not {quoted(bind)}') from None
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                problem = str(error.strerror).partition(" (")[0]
                raise Refusal(f"cannot listen on {bind}: {problem}; choose another --bind") from None
            time.sleep(0.05)


def _bracketed(host: str) -> str:
    return f"[{host}]" if ":" in host else host


def _die_with_parent() -> None:
    """So that killing the daemon's pid leaves no worker behind, holding the port and the seat."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)

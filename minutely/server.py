"""gunicorn's threaded worker, run in this very process. A master beside it would add a fifth to the memory."""

import errno
import os
import resource
import signal
import socket
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from urllib.parse import urlsplit

from flask import Flask
from gunicorn.config import Config
from gunicorn.glogging import Logger
from gunicorn.sock import create_sockets
from gunicorn.workers.gthread import ThreadWorker

from minutely import datafolder, log
from minutely.errors import Refusal, quoted
from minutely.settings import Settings

WNOTHREAD = 0x20000000  # Linux: wait only for the children of the calling thread.
SILENT_CLIENT_SECONDS = 30


class _LoneWorker(ThreadWorker):  # type: ignore[misc]
    def is_parent_alive(self) -> bool:
        return True

    def notify(self) -> None:
        """Called each second, on the main thread. As PID 1 it inherits orphans; the commands are other threads'."""
        if self.pid == 1:
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG | WNOTHREAD)[0]:
                    pass

    def init_signals(self) -> None:
        super().init_signals()
        for number in (signal.SIGHUP, signal.SIGUSR2):  # People send these to reload a crontab, which needs none.
            signal.signal(number, lambda number, frame: None)


def serve(settings: Settings, create_app: Callable[[Settings], Flask]) -> None:
    listener = _listen(settings.bind)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, struct.pack("ll", SILENT_CLIENT_SECONDS, 0))
    config = Config()
    options = {
        "bind": f"fd://{listener.detach()}",
        "threads": 8,
        "graceful_timeout": 3,  # For requests. By then the commands have had their grace.
        "worker_tmp_dir": str(datafolder.make_private(settings.data)),
        "forwarder_headers": "",  # Else a SCRIPT_NAME header can cause a 500.
        "loglevel": "warning",
        "post_worker_init": lambda worker: log.event(f"listening on {worker.sockets[0]}"),
    }
    for name, value in options.items():
        config.set(name, value)
    logger = Logger(config)
    application = SimpleNamespace(wsgi=lambda: create_app(settings))
    worker = _LoneWorker(0, os.getppid(), create_sockets(config, logger), application, 0, config, logger)
    worker.pid = os.getpid()
    worker.init_process()
    os._exit(0)  # All is on disk; a client that has stalled must not hold up the exit.


def allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard) if hard >= 0 else count, hard))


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

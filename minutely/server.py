"""Serving with gunicorn. Its master process forks a worker, and replaces one that dies."""

import errno
import gc
import logging
import os
import resource
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn
from urllib.parse import urlsplit

from flask import Flask
from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter

from minutely import log, logformat, settings, shutdown
from minutely.core.service import Service
from minutely.errors import Outage, Refusal, quoted
from minutely.http import worker as workers
from minutely.settings import Settings
from minutely.store.folder import DATABASE_FILE

OPEN_FILES = 4096  # For 400 clients and the daemon's own files. Each slot adds one more.
PORT_WAIT_SECONDS = 3


def serve(
    arguments: list[str], build: Callable[[Settings], Flask], start: Callable[[Flask], Flask]
) -> None:
    """Build the app in the master, and start it in the worker.

    So a bad setting is refused before anything runs, and the worker shares the master's memory.
    """
    try:
        chosen = settings.load(arguments)
        listener = _listen(chosen.bind)
        app = build(chosen)
    except Exception as error:
        _refuse_to_start(log.describe(error))
    config = _common_options(chosen) | {
        "bind": f"fd://{listener.detach()}",
        "when_ready": lambda master: workers.ignore_reload_signals(),
        "worker_tmp_dir": _folder_for_signs_of_life(chosen),
    }
    # Otherwise the worker's garbage collector would write to the pages that it shares with the
    # master, and each would be copied.
    gc.collect()
    gc.freeze()
    Master(Application(config, partial(start, app))).run()


def options(chosen: Settings) -> dict[str, Any]:
    """gunicorn's settings for `gunicorn app:app`, where each worker builds its own app."""

    def post_fork(master: Arbiter, worker: workers.Worker) -> None:
        """Only a first worker may create the database. A later one would hide that it is gone."""
        path = chosen.data / DATABASE_FILE
        if worker.is_replacement and not chosen.database and not path.exists():
            workers.exit_to_be_replaced(Outage(f"the database {path} was deleted"))

    return _common_options(chosen) | {"post_fork": post_fork}


def prepare_worker(service: Service) -> None:
    """Make this process, which is about to schedule, ready for that. Call it on the main thread."""
    logging.captureWarnings(True)
    threading.excepthook = _log_end_of_thread
    # A large request must not keep the interpreter's lock from the scheduler for long.
    sys.setswitchinterval(0.0005)
    _allow_open_files(OPEN_FILES + service.settings.max_running)
    shutdown.Shutdown(service).install()


class Application(BaseApplication):  # type: ignore[misc]
    """How a program tells gunicorn its settings and its app."""

    def __init__(self, config: dict[str, Any], start: Callable[[], Flask]) -> None:
        self._config = config
        self._start = start
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._config.items():
            self.cfg.set(name, value)

    def load(self) -> Flask:
        return self._start()


class Master(Arbiter):  # type: ignore[misc]
    def spawn_worker(self) -> None:
        """gunicorn would exit when it cannot fork. This master tries again in a second."""
        try:
            super().spawn_worker()
        except OSError as error:
            is_in_master = os.getpid() == self.pid  # The call also returns in the new worker.
            if not is_in_master or error.errno not in (errno.EAGAIN, errno.ENOMEM):
                raise
            self.log.error("cannot start a new worker: %s", error.strerror)


class LogHandler(logging.Handler):
    """Passes on to our log what gunicorn and the other libraries have to say."""

    def __init__(self) -> None:
        super().__init__()
        self._master_pid = os.getpid()

    def emit(self, record: logging.LogRecord) -> None:
        message = log.mask(record.getMessage())
        if record.exc_info and record.exc_info[1]:
            message += f": {log.describe(record.exc_info[1])}"
        if os.getpid() == self._master_pid:
            log.write_without_thread(message, "server")
        else:
            log.info(message, "server")


def _common_options(chosen: Settings) -> dict[str, Any]:
    """Call it in the master, whose environment the workers inherit."""
    # A reload of gunicorn comes here again, and is no new boot.
    os.environ.setdefault("MINUTELY_BOOT", os.urandom(6).hex())
    os.environ["MINUTELY_AT_STOP"] = chosen.at_stop  # Only the master can see that it is PID 1.
    to_our_log = {"handlers": ["log"], "level": "WARNING", "propagate": False}
    return {
        "bind": chosen.bind,
        "worker_class": "minutely.http.worker.Worker",
        "threads": 300,  # Made as needed. A slow client holds one, and so holds up nobody else.
        "worker_connections": 400,
        "graceful_timeout": int(chosen.grace) + 20,
        "timeout": 120,  # A worker that is starting may have to wait for the database.
        "control_socket_disable": True,
        "forwarder_headers": "",  # Otherwise a SCRIPT_NAME header can cause a 500.
        "worker_exit": _exit_worker,
        "logconfig_dict": {
            "handlers": {"log": {"()": LogHandler}},
            "root": to_our_log,
            "loggers": {"gunicorn.error": to_our_log, "gunicorn.access": to_our_log},
        },
        "loglevel": "warning",
    }


def _exit_worker(master: Arbiter, worker: workers.Worker) -> None:
    """gunicorn calls this in a worker that is ending, and in the master for one that has gone."""
    if worker.pid != os.getpid():
        return
    if worker.booted:
        shutdown.close(worker.wsgi.extensions["minutely"])
        os._exit(0)  # All is on disk. A client that has stalled must not hold up the exit.
    log.flush()


def _log_end_of_thread(failure: threading.ExceptHookArgs) -> None:
    """Python would print the error as it is, secrets and all, and not in the log's format."""
    if failure.exc_value:
        log.exception(failure.exc_value)


def _refuse_to_start(reason: str) -> NoReturn:
    if logformat.is_json:
        line = logformat.render(time.time(), "error", {"message": reason})
        sys.exit(line.decode().rstrip())
    sys.exit(f"minutely: {reason}")


def _folder_for_signs_of_life(chosen: Settings) -> str:
    """A worker touches a file there each second. In memory, that wakes no disk."""
    return "/dev/shm" if os.access("/dev/shm", os.W_OK) else str(chosen.data)


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if hard != resource.RLIM_INFINITY:
        wanted = min(wanted, hard)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


def _listen(bind: str) -> socket.socket:
    """The worker of a daemon that was just killed may still hold the port, so wait a little."""
    host, port = _parse_address(bind)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    deadline = time.monotonic() + PORT_WAIT_SECONDS
    while True:
        try:
            return socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                cause = str(error.strerror).partition(" (")[0]
                raise Refusal(f"cannot listen on {bind}: {cause}; choose another --bind") from None
        time.sleep(0.05)


def _parse_address(bind: str) -> tuple[str, int]:
    with suppress(ValueError):
        address = urlsplit(f"//{bind}")
        host = address.hostname or ""
        if address.port is not None:
            return host, address.port
    raise Refusal(f'--bind is HOST:PORT, such as "127.0.0.1:9092", not {quoted(bind)}')

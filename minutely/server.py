"""Serving with gunicorn, and stopping on a signal."""

import atexit
import errno
import gc
import logging
import os
import resource
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any
from urllib.parse import urlsplit

from flask import Flask
from gunicorn.app.base import BaseApplication

from minutely import log, logformat, settings
from minutely.core.service import Service
from minutely.errors import Explained, Refusal, quoted
from minutely.settings import Settings

OPEN_FILES = 4096  # For 400 clients, and a pipe or a connection for each run.


def serve(
    arguments: list[str], build: Callable[[Settings], Flask], start: Callable[[Flask], Flask]
) -> None:
    """The master builds the app, so that a bad setting ends the start. Each worker that it forks shares it."""
    try:
        chosen = settings.load(arguments)
        listener, app = _listen(chosen.bind), build(chosen)
    except Explained as refusal:
        error = logformat.render(time.time(), "error", {"message": str(refusal)}).decode().rstrip()
        sys.exit(error if logformat.is_json else f"minutely: {refusal}")

    class Server(BaseApplication):  # type: ignore[misc]
        def load_config(self) -> None:
            own = {
                "bind": f"fd://{listener.detach()}",
                "when_ready": _ignore_reloads,
                # gunicorn touches a file there each second. In memory, that wakes no disk.
                "worker_tmp_dir": "/dev/shm"
                if os.access("/dev/shm", os.W_OK)
                else str(chosen.data),
            }
            for name, value in (options(chosen) | own).items():
                self.cfg.set(name, value)

        def load(self) -> Flask:
            return start(app)

    gc.collect()
    gc.freeze()  # Or the worker's collector would write to, and so copy, the pages that it shares with the master.
    Server().run()


def options(chosen: Settings) -> dict[str, Any]:
    """gunicorn's settings. Call it in the master."""
    os.environ.setdefault(
        "MINUTELY_BOOT", os.urandom(6).hex()
    )  # A reload calls this again, and is no new boot.
    os.environ["MINUTELY_AT_STOP"] = chosen.at_stop
    to_our_log = {"handlers": ["log"], "level": "WARNING", "propagate": False}
    return {
        "bind": chosen.bind,
        "worker_class": "minutely.http.worker.Worker",
        "threads": 300,  # Made as they are needed. A slow client holds one, and so holds up nobody else.
        "worker_connections": 400,
        "graceful_timeout": int(chosen.grace) + 20,
        "timeout": 120,  # A worker that is starting may have to wait for the database.
        "control_socket_disable": True,
        "forwarder_headers": "",  # Else a SCRIPT_NAME header can cause a 500.
        "worker_exit": _exit_worker,
        "logconfig_dict": {
            "handlers": {"log": {"()": _LogHandler}},
            "root": to_our_log,
            "loggers": {"gunicorn.error": to_our_log, "gunicorn.access": to_our_log},
        },
        "loglevel": "warning",
    }


def stop_on_signals(service: Service) -> None:
    """A signal goes to the scheduler first, and to the server once that has stopped. Until then the API answers."""
    chosen, stop_serving = service.settings, signal.getsignal(signal.SIGTERM)
    logging.captureWarnings(True)
    sys.setswitchinterval(
        0.0005
    )  # A large request must not keep the GIL from the scheduler for long.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < (wanted := OPEN_FILES + chosen.max_running):
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (min(wanted, hard) if hard >= 0 else wanted, hard)
        )

    def on_signal(number: int, frame: FrameType | None) -> None:
        if service.stopped.is_set():
            stop_serving(signal.SIGTERM, frame) if callable(stop_serving) else sys.exit()
            return
        is_gentle = number == signal.SIGTERM
        grace, ends_commands = (
            chosen.grace if is_gentle else 0,
            chosen.at_stop == "end" or not is_gentle,
        )
        if not service.process.is_draining:
            threading.Thread(target=signal_again, args=[grace, ends_commands], daemon=True).start()
            service.supervisor.calls_may_last_until = time.monotonic() + 10
        service.supervisor.drain(grace, ends_commands)

    def signal_again(grace: float, ends_commands: bool) -> None:
        if runs := service.supervisor.describe():
            log.info(
                f"stopping; waiting up to {grace:g} s for {runs}{', then ending them' * ends_commands}",
                "stop",
            )
        service.stopped.wait()
        os.kill(os.getpid(), signal.SIGTERM)

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, on_signal)
    service.quit = lambda: os.kill(
        os.getppid() if "MINUTELY_BOOT" in os.environ else os.getpid(), signal.SIGTERM
    )
    atexit.register(_close, service)


def _close(service: Service) -> None:
    """Also when a server ends with no signal, as a worker does whose master was killed. The commands go on."""
    service.supervisor.drain(0, ends_commands=False)
    service.stopped.wait(10)
    service.store.finish()
    log.flush()


def _exit_worker(master: Any, worker: Any) -> None:
    if worker.pid == os.getpid() and worker.booted:
        _close(worker.wsgi.extensions["minutely"])
        os._exit(0)  # All is on disk. A client that has stalled must not hold up the exit.


def _ignore_reloads(master: Any) -> None:
    for number in (
        signal.SIGHUP,
        signal.SIGUSR2,
    ):  # People send these to reload a crontab, which needs none.
        signal.signal(number, lambda number, frame: None)


class _LogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.master = os.getpid()

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage() + (
            f" ({record.exc_info[0].__name__})" if record.exc_info and record.exc_info[0] else ""
        )
        if os.getpid() == self.master:  # It forks, so it may have no thread to write the log.
            os.write(1, logformat.render(time.time(), "server", {"message": message}))
        else:
            log.info(message, "server")


def _listen(bind: str) -> socket.socket:
    deadline = (
        time.monotonic() + 3
    )  # The worker of a daemon that was killed just now may still hold the port.
    while True:
        try:
            address = urlsplit(f"//{bind}")
            if address.port is None:
                raise ValueError
            family = socket.AF_INET6 if ":" in (address.hostname or "") else socket.AF_INET
            return socket.create_server(
                (address.hostname or "", address.port), family=family, backlog=2048
            )
        except ValueError:
            raise Refusal(
                f'--bind is HOST:PORT, such as "127.0.0.1:9092", not {quoted(bind)}'
            ) from None
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                problem = str(error.strerror).partition(" (")[0]
                raise Refusal(
                    f"cannot listen on {bind}: {problem}; choose another --bind"
                ) from None
            time.sleep(0.05)

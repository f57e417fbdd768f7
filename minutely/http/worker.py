"""gunicorn's threaded worker, changed where a daemon needs more than a web site does.

No slow client can stall it, its errors are JSON, and it lives when no thread can be started.
"""

import os
import signal
import socket
import struct
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from http import HTTPStatus
from queue import SimpleQueue
from typing import Any, NoReturn

import msgspec
from gunicorn.http.errors import LimitRequestHeaders, LimitRequestLine, ParseException
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker

from minutely import log

SILENT_CLIENT_SECONDS = 30
FIRST_THREADS = 2
RESTART_SECONDS = 1
STATUS_OF_ERROR = {LimitRequestLine: 414, LimitRequestHeaders: 431}


class Worker(ThreadWorker):  # type: ignore[misc]
    @property
    def is_replacement(self) -> bool:
        """gunicorn numbers its workers from 1, in the order in which it makes them."""
        return bool(self.age > self.cfg.workers)

    def get_thread_pool(self) -> "RequestThreads":
        return RequestThreads(self.cfg.threads)

    def load_wsgi(self) -> None:
        """If a first worker cannot start, the daemon exits. A later one is tried again."""
        try:
            super().load_wsgi()
            self.tpool.start_first_threads()
        except Exception as error:
            if not self.is_replacement:
                raise
            exit_to_be_replaced(error)

    def run(self) -> None:
        # This is the wait for open requests. By then the commands have had their grace.
        self.cfg.set("graceful_timeout", 1)
        ignore_reload_signals()
        timeout = struct.pack("ll", SILENT_CLIENT_SECONDS, 0)  # A `struct timeval`.
        for listener in self.sockets:  # Each connection inherits these options.
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, timeout)
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, timeout)
        data = self.wsgi.extensions["minutely"].settings.data
        log.info(f"listening on {self.sockets[0]}, with its data in {data}", "start")
        super().run()

    def handle(self, conn: Any) -> Any:
        """Serve a request, and wait here for its client to hang up.

        gunicorn would wait for that, up to 2 s, on the one thread that accepts connections.
        """
        is_kept_alive = super().handle(conn)
        if not is_kept_alive:
            with suppress(OSError):
                close_graceful(conn.sock.dup())
                conn.sock.shutdown(socket.SHUT_RD)
        return is_kept_alive

    def handle_error(self, req: Any, client: socket.socket, addr: Any, exc: BaseException) -> None:
        """Answer a request that is not valid HTTP in the form of the API's other errors."""
        if not isinstance(exc, ParseException):
            log.exception(exc)
            return
        with suppress(OSError):
            client.sendall(_error_response(exc))


class RequestThreads:
    """A pool of threads, which grows as needed. While it cannot grow, requests wait their turn.

    The standard ThreadPoolExecutor raises an error then, and that would end the worker.
    """

    def __init__(self, max_threads: int) -> None:
        self._max_threads = max_threads
        self._threads = 0
        self._unfinished = 0
        self._lock = threading.Lock()
        self._requests: SimpleQueue[tuple[Future[Any], Callable[[Any], Any], Any]] = SimpleQueue()

    def start_first_threads(self) -> None:
        for _ in range(FIRST_THREADS):
            self._start_thread()

    def submit(self, handle: Callable[[Any], Any], connection: Any) -> Future[Any]:
        future: Future[Any] = Future()
        with self._lock:
            self._unfinished += 1
            needs_thread = self._threads < min(self._unfinished, self._max_threads)
        self._requests.put((future, handle, connection))
        if needs_thread:
            with suppress(RuntimeError):
                self._start_thread()
        return future

    def shutdown(self, wait: bool) -> None:
        """gunicorn calls this. There is nothing to do, since the threads end with the process."""

    def _start_thread(self) -> None:
        threading.Thread(target=self._serve_forever, name="request", daemon=True).start()
        self._threads += 1

    def _serve_forever(self) -> None:
        while True:
            self._serve(*self._requests.get())

    def _serve(self, future: Future[Any], handle: Callable[[Any], Any], connection: Any) -> None:
        try:
            is_kept_alive = handle(connection)
        except Exception as error:
            log.exception(error)
            is_kept_alive = False
        with self._lock:
            self._unfinished -= 1
        future.set_result(is_kept_alive)


def exit_to_be_replaced(error: Exception) -> NoReturn:
    """End a worker that cannot start, with a status that makes gunicorn start another."""
    log.write_without_thread(f"cannot start a new worker: {log.describe(error)}", "error")
    time.sleep(RESTART_SECONDS)
    os._exit(1)


def ignore_reload_signals() -> None:
    """People send these to reload a crontab, which needs no signal."""
    for number in (signal.SIGHUP, signal.SIGUSR2):
        # Unlike SIG_IGN, a handler is not passed on to the programs that the daemon starts.
        signal.signal(number, lambda number, frame: None)


def _error_response(error: Exception) -> bytes:
    status = HTTPStatus(STATUS_OF_ERROR.get(type(error), 400))
    code = "invalid" if status == HTTPStatus.BAD_REQUEST else "too_large"
    message = f"{status.phrase}: {str(error)[:100]}"
    body = msgspec.json.encode({"error": message, "code": code}) + b"\n"
    head = (
        f"HTTP/1.1 {status.value} {status.phrase}\r\n"
        "Connection: close\r\n"
        "Content-Type: application/json\r\n"
        f"Content-Length: {len(body)}\r\n\r\n"
    )
    return head.encode() + body

"""gunicorn's threaded worker, as a `worker_class` that no slow client can stall and whose errors are JSON."""

import signal
import socket
import struct
from contextlib import suppress
from http import HTTPStatus
from typing import Any

import msgspec
from gunicorn.http.errors import LimitRequestHeaders, LimitRequestLine, ParseException
from gunicorn.util import close_graceful
from gunicorn.workers.gthread import ThreadWorker

from minutely import log

SILENT_CLIENT_SECONDS = 30
STATUS_OF_ERROR = {LimitRequestLine: 414, LimitRequestHeaders: 431}


class Worker(ThreadWorker):  # type: ignore[misc]
    def run(self) -> None:
        self.cfg.set(
            "graceful_timeout", 1
        )  # For requests. By then the commands have had their grace.
        for number in (signal.SIGHUP, signal.SIGUSR2):
            signal.signal(number, lambda number, frame: None)
        for listener in self.sockets:  # Each connection inherits these.
            for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
                listener.setsockopt(
                    socket.SOL_SOCKET, option, struct.pack("ll", SILENT_CLIENT_SECONDS, 0)
                )
        log.info(f"listening on {self.sockets[0]}", "start")
        super().run()

    def handle(self, conn: Any) -> Any:
        """gunicorn waits up to 2 s for a client to hang up, on the thread that accepts. Wait on this one instead."""
        is_kept = super().handle(conn)
        if not is_kept:
            with suppress(OSError):
                close_graceful(conn.sock.dup())
                conn.sock.shutdown(socket.SHUT_RD)
        return is_kept

    def handle_error(self, req: Any, client: socket.socket, addr: Any, exc: BaseException) -> None:
        if not isinstance(exc, ParseException):
            return log.exception(exc)
        status = HTTPStatus(STATUS_OF_ERROR.get(type(exc), 400))
        code = "invalid" if status == 400 else "too_large"
        body = (
            msgspec.json.encode({"error": f"{status.phrase}: {str(exc)[:100]}", "code": code})
            + b"\n"
        )
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\nConnection: close\r\nContent-Type: application/json\r\n"
        with suppress(OSError):
            client.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body)

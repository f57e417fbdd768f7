"""The one HTTP client, for `http` jobs, pings and alerts. It follows no redirect, and another thread can cut it off."""

import re
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from functools import cache, lru_cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import NamedTuple
from urllib.parse import SplitResult, quote, unquote, urlsplit

LOOPBACK = re.compile(r"(.*\.)?localhost\.?|127(\.\d+){3}|::1|0\.0\.0\.0")
STALE_SHOWS_WITHIN_SECONDS = 1  # A later break means that the server had begun the work.
tls = cache(ssl.create_default_context)


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


class FinalResponse(HTTPResponse):
    """http.client passes over a 100, but would take another interim answer, such as 103 Early Hints, for the last."""

    def begin(self) -> None:
        super().begin()
        while 101 < self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class Client:
    """One connection, which is kept for the next request to the same server."""

    def __init__(self) -> None:
        self._connection: HTTPConnection | None = None
        self._socket: socket.socket | None = None
        self._server = ("", "")
        self.is_cut = False

    def send(
        self, request: Request, seconds: float, take: Callable[[bytes], object] | None = None
    ) -> int:
        """Give `take` the answer's body, piece by piece, and return its status. `seconds` bounds each wait."""
        url = urlsplit(request.url)
        # A kept connection may have been closed, and then the request is sent again. HTTP forbids that for POST.
        answer, may_reuse = None, request.method not in ("POST", "PATCH")
        if may_reuse and self._socket and self._server == url[:2]:
            began = time.monotonic()
            try:
                answer = self._ask(request, url, seconds)
            except (ConnectionError, ssl.SSLEOFError):
                if time.monotonic() - began > STALE_SHOWS_WITHIN_SECONDS:
                    raise
        if not answer:
            self._connect(url, seconds)
            answer = self._ask(request, url, seconds)
        with answer:
            while take and (piece := answer.read1(65536)):
                take(piece)
        if take and answer.length:
            raise HTTPException
        if answer.will_close or not (may_reuse and take):
            self.close()
        return answer.status

    def cut(self) -> None:
        """End the exchange from another thread. Nothing more is sent."""
        self.is_cut = True
        if connected := self._socket:
            with suppress(OSError):
                socket.socket.shutdown(
                    connected, socket.SHUT_RDWR
                )  # Beneath TLS, which the other thread is using.

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = self._socket = None

    def _connect(self, url: SplitResult, seconds: float) -> None:
        self.close()
        proxy = _proxy(url.scheme, url.hostname or "")
        host, port = _address(proxy or url)
        if url.scheme == "https":
            self._connection = HTTPSConnection(host, port, timeout=seconds, context=tls())
            if proxy:
                self._connection.set_tunnel(*_address(url), _login("Proxy-Authorization", proxy))
        else:
            self._connection = HTTPConnection(host, port, timeout=seconds)
        try:
            self._connection.connect()
        except OSError as error:
            raise OSError(f"through the proxy: {explain(error)}") if proxy else error from None
        self._connection.response_class = FinalResponse
        self._socket, self._server = self._connection.sock, url[:2]

    def _ask(self, request: Request, url: SplitResult, seconds: float) -> HTTPResponse:
        assert self._connection and self._socket
        if self.is_cut:
            raise TimeoutError
        target = quote(
            (url.path or "/") + (url.query and f"?{url.query}"), safe="%/:?=&;@+,$!*'()[]"
        )
        headers = {"User-Agent": "minutely"} | _login("Authorization", url)
        if url.scheme == "http" and (proxy := _proxy("http", url.hostname or "")):
            target = f"http://{url.netloc.rpartition('@')[2].encode('idna').decode()}{target}"
            headers |= _login("Proxy-Authorization", proxy)
        encoded = {
            name.title(): value.encode() for name, value in (headers | request.headers).items()
        }
        self._socket.settimeout(seconds)
        self._connection.request(request.method, target, request.body, encoded)
        return self._connection.getresponse()


def explain(error: Exception) -> str:
    """What went wrong, in words that hold no URL and no header: those may be secrets."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"bad certificate: {error.verify_message}"
    if isinstance(error, OSError):
        return (error.strerror or str(error) or "timed out").lower()
    if isinstance(error, HTTPException):
        return "the answer broke off, or is not HTTP"
    return f"the URL or a header cannot be sent ({type(error).__name__})"


@lru_cache(256)
def _proxy(scheme: str, host: str) -> SplitResult | None:
    from urllib.request import getproxies, proxy_bypass

    proxies = getproxies()
    address = proxies.get(scheme) or proxies.get("all")
    if not address or LOOPBACK.fullmatch(host) or proxy_bypass(host):
        return None
    if "://" in address and not address.startswith("http://"):
        raise OSError("the proxy variable must hold an http:// address")
    return urlsplit("http://" + address.removeprefix("http://"))


def _address(url: SplitResult) -> tuple[str, int]:
    if url.scheme not in ("http", "https") or not url.hostname:
        raise ValueError
    return url.hostname, url.port or (443 if url.scheme == "https" else 80)


def _login(header: str, url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    return {
        header: "Basic "
        + b64encode(unquote(f"{url.username}:{url.password or ''}").encode()).decode()
    }

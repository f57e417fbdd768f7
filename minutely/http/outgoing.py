"""The one HTTP client, for `http` jobs, pings and alerts.

It follows no redirect, a deadline covers the whole exchange, and another thread can cut it off.
It starts no thread, so it still works when the machine has none to give.

It is built on http.client. The timeouts of urllib3 and requests cover only one read each, and
neither gives access to the socket of a request that still waits for its headers.
"""

import io
import math
import socket
import ssl
import time
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cache
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from typing import Any, NamedTuple
from urllib.parse import SplitResult, quote, unquote, urljoin, urlsplit

from minutely.http.proxies import proxy_for

DEFAULT_PORTS = {"http": 80, "https": 443}
# HTTP forbids a client to repeat these by itself, so they never go on a connection that was kept.
UNREPEATABLE_METHODS = ("POST", "PATCH")
STALE_SHOWS_WITHIN_SECONDS = 1  # A later break means that the server had begun the work.
DEADLINE_SLACK_SECONDS = 0.1
PIECE_BYTES = 65536
MAX_LOCATION_LENGTH = 200
RETRY_AFTER_STATUSES = (429, 503)
MAX_RETRY_AFTER_SECONDS = 3600
URL_PUNCTUATION = "%/:?=&;@+,$!*'()[]"

BodyReader = Callable[[bytes], object]


class Request(NamedTuple):
    method: str
    url: str
    headers: dict[str, str]
    body: bytes | None


class Response(NamedTuple):
    status: int
    location: str | None = None  # The target of a redirect, without its login and query.
    retry_after: float = 0  # The server has asked to be left alone for this many seconds.

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300

    def describe(self) -> str:
        if self.location:
            return f"HTTP status {self.status}: redirected to {self.location}"
        return f"HTTP status {self.status}"


class Client:
    """One connection, which is kept for the next request to the same server."""

    def __init__(self) -> None:
        self.is_cut = False
        self._connection: HTTPConnection | None = None
        self._socket: socket.socket | None = None
        self._server = ("", "")  # The scheme and the host that the connection leads to.
        self._proxy: SplitResult | None = None
        self._deadline = 0.0

    def fetch(self, request: Request, seconds: float, take: BodyReader | None = None) -> Response:
        """Send a request, and raise TimeoutError if the exchange is not over within `seconds`.

        `take` is given the response's body, piece by piece. Without `take`, no body is read.
        """
        self._deadline = time.monotonic() + seconds
        url = urlsplit(request.url)
        may_repeat = request.method not in UNREPEATABLE_METHODS
        response = self._ask_on_kept_connection(request, url) if may_repeat else None
        if response is None:
            self._connect(url, seconds)
            response = self._ask(request, url)
        with response:
            if take:
                _read_body(response, take)
        if response.will_close or not may_repeat or not take:
            self.close()
        wait = seconds_to_wait(response.status, response.headers["Retry-After"], time.time())
        return Response(response.status, _redirect_target(request.url, response), wait)

    def cut(self) -> None:
        """End the exchange from another thread. Nothing more is sent."""
        self.is_cut = True
        connected = self._socket
        if connected:
            # The plain socket's method works beneath TLS, which the other thread is using.
            with suppress(OSError):
                socket.socket.shutdown(connected, socket.SHUT_RDWR)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._socket = None

    def _ask_on_kept_connection(self, request: Request, url: SplitResult) -> HTTPResponse | None:
        """Return None if there is no such connection, or if the server has closed it."""
        if not self._socket or self._server != (url.scheme, url.netloc):
            return None
        started = time.monotonic()
        try:
            return self._ask(request, url)
        except (ConnectionError, ssl.SSLEOFError):
            if time.monotonic() - started > STALE_SHOWS_WITHIN_SECONDS:
                raise
            return None

    def _connect(self, url: SplitResult, seconds: float) -> None:
        self.close()
        self._proxy = proxy_for(url.scheme, *_address(url))
        self._connection = _new_connection(url, self._proxy, seconds)
        self._connection.response_class = self._new_response  # type: ignore[assignment]
        try:
            self._connection.connect()
        except OSError as error:
            if self._proxy:
                raise OSError(error.errno, f"through the proxy: {explain(error)}") from None
            raise
        self._socket = self._connection.sock
        self._server = (url.scheme, url.netloc)

    def _ask(self, request: Request, url: SplitResult) -> HTTPResponse:
        """Send the request, and read the response up to the end of its headers."""
        assert self._connection and self._socket
        if self.is_cut:
            raise TimeoutError
        target = url.path or "/"
        if url.query:
            target += f"?{url.query}"
        target = quote(target, safe=URL_PUNCTUATION)
        headers = {"User-Agent": "minutely"} | _login("Authorization", url)
        if self._proxy and url.scheme == "http":  # For https, the proxy is only a tunnel.
            target = f"http://{_host_and_port(url).encode('idna').decode()}{target}"
            headers |= _login("Proxy-Authorization", self._proxy)
        headers |= request.headers
        encoded = {name.title(): value.encode() for name, value in headers.items()}
        _limit_wait(self._socket, self._deadline)
        self._connection.request(request.method, target, request.body, encoded)
        return self._connection.getresponse()

    def _new_response(self, connected: socket.socket, method: str) -> HTTPResponse:
        return _StrictResponse(connected, method, self._deadline)


class _TimedStream(io.RawIOBase):
    """The bytes of a response. No read lasts beyond the deadline, however slowly they come."""

    def __init__(self, stream: io.RawIOBase, connected: socket.socket, deadline: float) -> None:
        self.has_ended = False
        self._stream = stream
        self._socket = connected
        self._deadline = deadline

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int | None:
        _limit_wait(self._socket, self._deadline)
        count = self._stream.readinto(buffer)
        self.has_ended = count == 0
        return count

    def close(self) -> None:
        self._stream.close()
        super().close()


class _StrictResponse(HTTPResponse):
    """A response that mends three cases which http.client reads wrongly."""

    def __init__(self, connected: socket.socket, method: str, deadline: float) -> None:
        super().__init__(connected, method=method)
        self._stream = _TimedStream(self.fp.detach(), connected, deadline)
        self.fp = io.BufferedReader(self._stream)

    def begin(self) -> None:
        super().begin()
        # http.client passes over a 100, but takes 102 or 103 Early Hints for the final response.
        while 101 < self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()
        # It takes the end of the connection for the blank line that ends the headers.
        if self._stream.has_ended:
            raise HTTPException
        # It waits for the chunks of a response that can have no body, such as a 204. Some servers
        # do send a last chunk, so the connection is not used again.
        if self.chunked and self.length == 0:
            self.chunked = False
            self.will_close = True


def explain(error: Exception) -> str:
    """Say what went wrong, in words that hold no URL and no header: those may be secrets."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"bad certificate: {error.verify_message}"
    if isinstance(error, OSError):
        return (error.strerror or str(error) or "timed out").lower()
    if isinstance(error, HTTPException):
        return "the response broke off, or is not HTTP"
    return f"the URL or a header cannot be sent ({type(error).__name__})"


def seconds_to_wait(status: int, retry_after: str | None, now: float) -> float:
    """Read a Retry-After header, which holds whole seconds or a date. Any other counts for none."""
    if status not in RETRY_AFTER_STATUSES or not retry_after:
        return 0
    text = retry_after.strip()
    if text.isascii() and text.isdigit():
        return min(float(text), MAX_RETRY_AFTER_SECONDS)
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return 0
    # One of HTTP's forms of a date names no zone, but all of them mean UTC.
    moment = date.replace(tzinfo=date.tzinfo or UTC).timestamp()
    return min(max(math.ceil(moment - now), 0), MAX_RETRY_AFTER_SECONDS)


@cache
def _tls_context() -> ssl.SSLContext:
    context = ssl.create_default_context()
    # From Python 3.13 on, the default refuses a CA that has no Key Usage extension, such as one
    # from `openssl req -x509`. curl accepts it. The chain and the host name are still checked.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _new_connection(url: SplitResult, proxy: SplitResult | None, seconds: float) -> HTTPConnection:
    host, port = _address(proxy or url)
    if url.scheme == "http":
        return HTTPConnection(host, port, timeout=seconds)
    connection = HTTPSConnection(host, port, timeout=seconds, context=_tls_context())
    if proxy:
        connection.set_tunnel(*_address(url), _login("Proxy-Authorization", proxy))
    return connection


def _limit_wait(connected: socket.socket, deadline: float) -> None:
    """Make the socket's next wait end at the deadline."""
    seconds_left = deadline - time.monotonic()
    if seconds_left <= 0:
        raise TimeoutError
    # Setting a timeout costs a system call, which a quick exchange can do without.
    if abs((connected.gettimeout() or 0) - seconds_left) > DEADLINE_SLACK_SECONDS:
        connected.settimeout(seconds_left)


def _read_body(response: HTTPResponse, take: BodyReader) -> None:
    while piece := response.read1(PIECE_BYTES):
        take(piece)
    if response.length:  # This much of its Content-Length never came.
        raise HTTPException


def _redirect_target(request_url: str, response: HTTPResponse) -> str | None:
    """Leave out the parts of a URL that carry secrets: login, parameters, query and fragment."""
    if not 300 <= response.status < 400 or "Location" not in response.headers:
        return None
    try:
        target = urlsplit(urljoin(request_url, response.headers["Location"]))
    except ValueError:
        return None
    path = target.path.partition(";")[0]
    location = f"{target.scheme}://{_host_and_port(target)}{path}"
    # http.client has read the header as Latin-1, so this quotes the bytes that were sent.
    return quote(location, URL_PUNCTUATION, "latin-1", "replace")[:MAX_LOCATION_LENGTH]


def _address(url: SplitResult) -> tuple[str, int]:
    if url.scheme not in DEFAULT_PORTS or not url.hostname:
        raise ValueError
    return url.hostname, url.port or DEFAULT_PORTS[url.scheme]


def _host_and_port(url: SplitResult) -> str:
    return url.netloc.rpartition("@")[2]


def _login(header: str, url: SplitResult) -> dict[str, str]:
    """Turn the user and password of a URL into a header for basic authentication."""
    if url.username is None:
        return {}
    credentials = unquote(f"{url.username}:{url.password or ''}")
    return {header: "Basic " + b64encode(credentials.encode()).decode()}

"""The API from the outside, for the command line. It imports no server code."""

import getpass
import json
import time
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import SplitResult, quote, urlencode, urlsplit

import click

from minutely.errors import Outage, Refusal, quoted
from minutely.http import peer
from minutely.settings import configured_token

KEEP_CONNECTION_SECONDS = 0.5  # The daemon drops a connection that has been idle for two.


class Client:
    def __init__(self, url: str, data: Path) -> None:
        """`data` is the data folder, which may hold a generated token."""
        try:
            address = urlsplit(url if "://" in url else f"http://{url}")
            self._connection = _connection_to(address)
        except (ValueError, HTTPException):
            raise Refusal(f'{quoted(url)} is no address; write "http://localhost:9092"') from None
        self._url = url
        self._prefix = address.path.rstrip("/")
        self._token = configured_token()
        self._token_file = data / "token"
        self._used_at = 0.0
        self.patience_seconds = 0  # For so long, a call that finds the daemon away is made again.

    def call(self, method: str, *path: object, body: object = None, **query: object) -> Any:
        """Make a call, and return the JSON of its response."""
        content, _ = self.fetch(method, *path, body=body, **query)
        return json.loads(content)

    def fetch(
        self, method: str, *path: object, body: object = None, **query: object
    ) -> tuple[bytes, HTTPResponse]:
        """Make a call. A body is sent as JSON unless it is bytes, and None leaves out a filter."""
        target = self._target(path, query)
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        deadline = time.monotonic() + self.patience_seconds
        while True:
            try:
                return self._exchange(method, target, payload)
            except Outage:
                if time.monotonic() >= deadline:
                    raise
            self._connection.close()
            time.sleep(0.2)

    def _target(self, path: tuple[object, ...], query: dict[str, object]) -> str:
        if "" in path:
            raise Refusal("an argument is empty, where a name or an id is needed")
        parts = [quote(str(part), safe="") for part in path]
        given = {name: value for name, value in query.items() if value is not None}
        return "/".join([self._prefix, *parts]) + "?" + urlencode(given)

    def _exchange(
        self, method: str, target: str, payload: bytes | None
    ) -> tuple[bytes, HTTPResponse]:
        if time.monotonic() - self._used_at > KEEP_CONNECTION_SECONDS:
            self._connection.close()
        self._used_at = time.monotonic()
        try:
            content, response = self._send(method, target, payload)
            if response.status == 401 and not self._token:
                self._token = self._local_token()
                if self._token:
                    content, response = self._send(method, target, payload)
        except (OSError, HTTPException) as error:
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise Outage(
                f"no daemon answers at {self._url} ({cause}); start one with: minutely serve"
            ) from None
        if response.status >= 300:
            raise self._error_of(response, content)
        return content, response

    def _send(self, method: str, target: str, payload: bytes | None) -> tuple[bytes, HTTPResponse]:
        headers = _actor_header()
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}".encode()
        self._connection.request(method, target, payload, headers)
        response = self._connection.getresponse()
        return response.read(), response

    def _error_of(self, response: HTTPResponse, content: bytes) -> Outage | Refusal:
        """The daemon explains its errors in JSON, but a proxy in front of it may not."""
        if response.getheader("Content-Type") == "application/json" and b'"error"' in content:
            message = json.loads(content)["error"]
        else:
            message = f"{self._url} answers {response.status}"
        return Outage(message) if response.status in (502, 503) else Refusal(message)

    def _local_token(self) -> str | None:
        """The generated token goes only to this machine, and not to another user's process."""
        try:
            token = self._token_file.read_text().strip()
            owner = self._token_file.stat().st_uid
        except OSError:
            return None
        if self._connection.sock is None:  # Some of gunicorn's workers close after each response.
            self._connection.connect()
        connection = self._connection.sock
        their_address = connection.getpeername()[0]
        our_address = connection.getsockname()[0]
        if their_address != our_address and not their_address.startswith("127."):
            return None
        return token if peer.user_of(connection) in (owner, None) else None


def _actor_header() -> dict[str, bytes]:
    """The login name, for the daemon's record of changes. A container's user may have none."""
    try:
        name = getpass.getuser()
    except (KeyError, OSError):
        return {}
    return {"Minutely-Actor": name[:100].encode()} if name.isprintable() else {}


def _connection_to(address: SplitResult) -> HTTPConnection:
    host = address.hostname
    if host is None or host in ("0.0.0.0", "::"):  # MINUTELY_BIND may name every interface.
        host = "localhost"
    kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
    return kind(host, address.port or kind.default_port, timeout=60)


def api() -> Client:
    """The client of the daemon that this command line names."""
    root = click.get_current_context().find_root()
    if root.obj is None:
        root.obj = Client(root.params["url"], root.params["data"])
    client: Client = root.obj
    return client

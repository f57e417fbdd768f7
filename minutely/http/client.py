"""The API from the outside, for the command line. It imports no server code."""

import json
import time
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import click

from minutely.errors import Outage, Refusal, quoted
from minutely.http import peer
from minutely.settings import configured_token

KEEP_CONNECTION_SECONDS = 0.5  # The daemon drops one that has been idle for two.


class Client:
    def __init__(self, url: str, data: Path) -> None:
        try:
            address = urlsplit(url if "://" in url else f"http://{url}")
            host = (
                address.hostname if address.hostname not in (None, "0.0.0.0", "::") else "localhost"
            )
            kind = HTTPSConnection if address.scheme == "https" else HTTPConnection
            self._connection = kind(str(host), address.port or kind.default_port, timeout=60)
        except (ValueError, HTTPException):
            raise Refusal(f'{quoted(url)} is no address; write "http://localhost:9092"') from None
        self._url, self._prefix, self._token_file = url, address.path.rstrip("/"), data / "token"
        self._token = configured_token()
        self._used_at = 0.0
        self.patience_seconds = 0  # For so long, a call that finds the daemon away is made again.

    def call(self, method: str, *path: object, body: object = None, **query: object) -> Any:
        return json.loads(self.fetch(method, *path, body=body, **query)[0])

    def fetch(
        self, method: str, *path: object, body: object = None, **query: object
    ) -> tuple[bytes, HTTPResponse]:
        target = "/".join([self._prefix, *(quote(str(part), safe="") for part in path)])
        target += "?" + urlencode(
            {name: value for name, value in query.items() if value is not None}
        )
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

    def _exchange(
        self, method: str, target: str, payload: bytes | None
    ) -> tuple[bytes, HTTPResponse]:
        if time.monotonic() - self._used_at > KEEP_CONNECTION_SECONDS:
            self._connection.close()
        self._used_at = time.monotonic()
        try:
            content, response = self._send(method, target, payload)
            if response.status == 401 and not self._token and (token := self._local_token()):
                self._token = token
                content, response = self._send(method, target, payload)
        except (OSError, HTTPException) as error:
            problem = getattr(error, "strerror", None) or type(error).__name__
            message = (
                f"no daemon answers at {self._url} ({problem}); start one with: minutely serve"
            )
            raise Outage(message) from None
        if response.status >= 300:
            is_ours = (
                response.getheader("Content-Type") == "application/json" and b'"error"' in content
            )
            message = (
                json.loads(content)["error"]
                if is_ours
                else f"{self._url} answers {response.status}"
            )
            raise Outage(message) if response.status in (502, 503) else Refusal(message)
        return content, response

    def _send(self, method: str, target: str, payload: bytes | None) -> tuple[bytes, HTTPResponse]:
        headers = {"Authorization": f"Bearer {self._token}"} if self._token else {}
        self._connection.request(method, target, payload, headers)
        response = self._connection.getresponse()
        return response.read(), response

    def _local_token(self) -> str | None:
        """The generated token goes only to this machine, and not to another user who took the port."""
        try:
            token, owner = self._token_file.read_text().strip(), self._token_file.stat().st_uid
        except OSError:
            return None
        if self._connection.sock is None:  # Some of gunicorn's workers close after each answer.
            self._connection.connect()
        connection = self._connection.sock
        theirs, ours = connection.getpeername()[0], connection.getsockname()[0]
        is_local = theirs == ours or theirs.startswith("127.")
        return token if is_local and peer.user_of(connection) in (owner, None) else None


def api() -> Client:
    """The client of the daemon that this command line names."""
    root = click.get_current_context().find_root()
    client: Client = root.obj or Client(root.params["url"], root.params["data"])
    root.obj = client
    return client

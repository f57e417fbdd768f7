"""Who may call the API. It runs commands, so the answer is no unless one of two cases holds."""

import hmac
import os
import re
import socket
from typing import Any
from weakref import WeakKeyDictionary

from minutely import datafolder, peer
from minutely.errors import Refusal
from minutely.settings import Settings, configured_token
from minutely.store import Store

LOOPBACK = r"127\.\d{1,3}\.\d{1,3}\.\d{1,3}"
LOOPBACK_ADDRESS = re.compile(rf"{LOOPBACK}|::1")
LOCAL_HOST = re.compile(rf"(?:localhost|{LOOPBACK}|\[::1\])(?::\d+)?", re.IGNORECASE)
FORWARDING = ("HTTP_FORWARDED", "HTTP_VIA", "HTTP_X_FORWARDED", "HTTP_X_REAL_IP")
_callers: WeakKeyDictionary[socket.socket, int | None] = WeakKeyDictionary()  # Asked once for each connection.


class Access:
    def __init__(self, settings: Settings, store: Store) -> None:
        configured = configured_token()
        self._token = (configured or datafolder.generated_token(settings.data, store)).encode()
        self._trusts_own_user = not configured and not settings.require_token
        self._where = "the daemon's MINUTELY_TOKEN or MINUTELY_TOKEN_FILE" if configured else settings.data / "token"

    def check(self, environ: dict[str, Any]) -> None:
        scheme, _, token = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() == "bearer" and hmac.compare_digest(token.strip().encode(), self._token):
            return
        if not scheme and self._trusts_own_user and _is_own_user(environ):
            return
        problem = "the token is wrong" if scheme else "this call needs the token"
        raise Refusal(f'{problem}; send "Authorization: Bearer TOKEN", with the one in {self._where}', "unauthorized")


def _is_own_user(environ: dict[str, Any]) -> bool:
    """The caller could run the command itself, and is not a browser or proxy acting for someone else."""
    host = environ.get("HTTP_HOST", "")
    return bool(
        LOOPBACK_ADDRESS.fullmatch(environ["SERVER_NAME"])  # Under gunicorn, the address that it listens on.
        and LOCAL_HOST.fullmatch(host)  # Against a foreign name that resolves to this machine.
        and environ.get("HTTP_ORIGIN", f"http://{host}") == f"http://{host}"
        and environ.get("HTTP_SEC_FETCH_SITE", "none") in ("none", "same-origin")
        and not any(name.startswith(FORWARDING) for name in environ)
        and "gunicorn.socket" in environ
        and _caller(environ["gunicorn.socket"]) == os.geteuid()
    )


def _caller(connection: socket.socket) -> int | None:
    if connection not in _callers:
        _callers[connection] = peer.user_of(connection)
    return _callers[connection]

"""Who may call the API. It runs commands, so the answer is no, unless a token or the kernel vouches for the caller."""

import hmac
import os
import re
import secrets
import socket
import tempfile
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from minutely.errors import Refusal
from minutely.http import peer
from minutely.http.web import Role
from minutely.settings import Settings, configured_token
from minutely.store.database import Store

LOOPBACK = r"127\.\d{1,3}\.\d{1,3}\.\d{1,3}"
LOOPBACK_ADDRESS = re.compile(rf"{LOOPBACK}|::1")
LOCAL_HOST = re.compile(rf"(?:localhost|{LOOPBACK}|\[::1\])(?::\d+)?", re.IGNORECASE)
FORWARDING = ("HTTP_FORWARDED", "HTTP_VIA", "HTTP_X_FORWARDED", "HTTP_X_REAL_IP")
LESSER_TOKENS: dict[Role, str] = {"run": "MINUTELY_RUN_TOKEN", "read": "MINUTELY_READ_TOKEN"}
_callers: WeakKeyDictionary[socket.socket, int | None] = (
    WeakKeyDictionary()
)  # Asked once for each connection.


class Access:
    def __init__(self, settings: Settings, store: Store) -> None:
        configured = configured_token()
        self._roles: dict[str, Role] = {
            configured or _generated_token(settings.data, store): "admin"
        }
        for role, variable in LESSER_TOKENS.items():
            if (token := configured_token(variable)) and self._roles.setdefault(
                token, role
            ) != role:
                raise Refusal(
                    f"{variable} is the same as a token with more rights; give it one of its own"
                )
        self._trusts_own_user = not configured and not settings.require_token
        self._where = (
            "the daemon's MINUTELY_TOKEN or MINUTELY_TOKEN_FILE"
            if configured
            else settings.data / "token"
        )

    def role_of(self, environ: dict[str, Any]) -> Role:
        scheme, _, given = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        for token, role in self._roles.items():
            if scheme.lower() == "bearer" and hmac.compare_digest(
                given.strip().encode(), token.encode()
            ):
                return role
        if not scheme and self._trusts_own_user and _is_own_user(environ):
            return "admin"
        problem = "the token is wrong" if scheme else "this call needs the token"
        raise Refusal(
            f'{problem}; send "Authorization: Bearer TOKEN", with the one in {self._where}',
            "unauthorized",
        )


def _is_own_user(environ: dict[str, Any]) -> bool:
    """The caller could run the command itself, and is not a browser or proxy acting for someone else."""
    host, connection = (
        environ.get("HTTP_HOST", ""),
        environ.get("gunicorn.socket") or environ.get("werkzeug.socket"),
    )
    return bool(
        LOOPBACK_ADDRESS.fullmatch(
            environ["SERVER_NAME"]
        )  # The address that the server listens on.
        and LOCAL_HOST.fullmatch(host)  # Against a foreign name that resolves to this machine.
        and environ.get("HTTP_ORIGIN", f"http://{host}") == f"http://{host}"
        and environ.get("HTTP_SEC_FETCH_SITE", "none") in ("none", "same-origin")
        and not any(name.startswith(FORWARDING) for name in environ)
        and connection
        and _caller(connection) == os.geteuid()
    )


def _caller(connection: socket.socket) -> int | None:
    if connection not in _callers:
        _callers[connection] = peer.user_of(connection)
    return _callers[connection]


def _generated_token(folder: Path, store: Store) -> str:
    """The token in DATA/token. In a cluster, the first node's token becomes that of all."""
    path = folder / "token"
    with store.write() as db:  # The lock also keeps two workers from making one each.
        found = path.read_text().strip() if path.exists() else ""
        token = db.meta.token or found or secrets.token_urlsafe(32)
        if store.is_shared and not db.meta.token:
            db.meta.token = token
            db.save(db.meta)
        if token != found:
            with tempfile.NamedTemporaryFile(
                "w", dir=folder, prefix="token.", delete=False
            ) as file:
                file.write(token + "\n")
            os.replace(file.name, path)
        path.chmod(0o600)
    return token

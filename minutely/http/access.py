"""Who may call the API.

The API runs commands, so a caller needs a token. The one exception is a process of the daemon's
own account on this machine, which could run any command anyway.
"""

import hmac
import os
import re
import secrets
import socket
import tempfile
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from minutely import log
from minutely.errors import Refusal
from minutely.http import peer
from minutely.http.web import Role
from minutely.settings import Settings, configured_token
from minutely.store.database import Store

LOOPBACK = r"127\.\d{1,3}\.\d{1,3}\.\d{1,3}"
LOOPBACK_ADDRESS = re.compile(rf"{LOOPBACK}|::1")
LOCAL_HOST = re.compile(rf"(?:localhost|{LOOPBACK}|\[::1\])(?::\d+)?", re.IGNORECASE)
PROXY_HEADERS = ("HTTP_FORWARDED", "HTTP_VIA", "HTTP_X_FORWARDED", "HTTP_X_REAL_IP")
LESSER_TOKENS: dict[Role, str] = {
    "run": "MINUTELY_RUN_TOKEN",
    "read": "MINUTELY_READ_TOKEN",
    "app": "MINUTELY_APP_TOKEN",
}

Environ = dict[str, Any]  # A request, as WSGI gives it.
# The kernel is asked only once for each connection.
_users: WeakKeyDictionary[socket.socket, int | None] = WeakKeyDictionary()


class Access:
    """The daemon's tokens, and the role that each one gives."""

    def __init__(self, settings: Settings, store: Store) -> None:
        configured = configured_token()
        full_token = configured or _generated_token(settings.data, store)
        self._roles = _roles_by_token(full_token)
        log.hide(self._roles)
        self._trusts_own_user = not configured and not settings.require_token
        self._serves_app = bool(settings.app_url)
        self._token_place = str(settings.data / "token")
        if configured:
            self._token_place = "the daemon's MINUTELY_TOKEN or MINUTELY_TOKEN_FILE"
        self._signing_key = full_token.encode()

    def sign(self, text: str) -> str:
        """A signature that only a holder of the full token can make."""
        return hmac.new(self._signing_key, text.encode(), "sha256").hexdigest()

    def role_of(self, environ: Environ) -> Role:
        """The role of a request's caller. A stranger is refused."""
        scheme, _, given = environ.get("HTTP_AUTHORIZATION", "").partition(" ")
        if scheme.lower() == "bearer":
            for token, role in self._roles.items():
                if hmac.compare_digest(given.strip().encode(), token.encode()):
                    return role
        if not scheme and self._needs_no_token(environ):
            return "admin"
        problem = "the token is wrong" if scheme else "this call needs the token"
        advice = f'send "Authorization: Bearer TOKEN", with the one in {self._token_place}'
        raise Refusal(f"{problem}; {advice}", "unauthorized")

    def _needs_no_token(self, environ: Environ) -> bool:
        # The daemon makes the app's calls under its own account. One that is led back to the
        # daemon must not pass for that account. The app can neither change this header nor drop it.
        may_act_for_app = self._serves_app and "HTTP_MINUTELY_RUN" in environ
        return self._trusts_own_user and not may_act_for_app and _is_own_user(environ)


def _roles_by_token(full_token: str) -> dict[str, Role]:
    roles: dict[str, Role] = {full_token: "admin"}
    for role, variable in LESSER_TOKENS.items():
        token = configured_token(variable)
        if token in roles:
            message = f"{variable} is the same as another token; give it one of its own"
            raise Refusal(message)
        if token:
            roles[token] = role
    return roles


def _is_own_user(environ: Environ) -> bool:
    """Whether the caller runs under the daemon's account, and acts for nobody else."""
    listens_on_loopback = LOOPBACK_ADDRESS.fullmatch(environ["SERVER_NAME"])
    is_proxied = any(name.startswith(PROXY_HEADERS) for name in environ)
    if not listens_on_loopback or is_proxied or _is_from_other_site(environ):
        return False
    connection = environ.get("gunicorn.socket") or environ.get("werkzeug.socket")
    if connection is None:
        return False
    if connection not in _users:
        _users[connection] = peer.user_of(connection)
    return _users[connection] == os.geteuid()


def _is_from_other_site(environ: Environ) -> bool:
    """Whether the user's browser may have sent the request for another site's page."""
    host = environ.get("HTTP_HOST", "")
    if not LOCAL_HOST.fullmatch(host):  # Any site can make its own name resolve to this machine.
        return True
    own_origin = f"http://{host}"
    if environ.get("HTTP_ORIGIN", own_origin) != own_origin:
        return True
    return environ.get("HTTP_SEC_FETCH_SITE", "none") not in ("none", "same-origin")


def _generated_token(folder: Path, store: Store) -> str:
    """The token in DATA/token. In a cluster, the first node's token becomes that of all."""
    path = folder / "token"
    with store.write() as db:  # The lock also keeps two workers from making one each.
        in_file = path.read_text().strip() if path.exists() else ""
        token = db.meta.token or in_file or secrets.token_urlsafe(32)
        if store.is_shared and not db.meta.token:
            db.meta.token = token
            db.save(db.meta)
        if token != in_file:
            _replace_file(path, token + "\n")
        path.chmod(0o600)
    return token


def _replace_file(path: Path, text: str) -> None:
    """A reader sees the old text or the new one, and no other user ever sees either."""
    with tempfile.NamedTemporaryFile("w", dir=path.parent, prefix="token.", delete=False) as file:
        file.write(text)
    os.replace(file.name, path)

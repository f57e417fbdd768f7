"""Who makes a change, as far as the daemon knows.

A transaction runs on the thread of the request that asked for it. So the caller is read from
Flask's current request, and a new route cannot forget to name its caller.
"""

import os
import pwd
from functools import cache

from flask import g, has_request_context, request

from minutely.errors import Refusal
from minutely.settings import Settings

HEADER = "Minutely-Actor"
MAX_CLAIM_CHARACTERS = 100


def current(settings: Settings, source: str | None) -> str:
    """The actor of this thread's transaction. `source` is the file that it applies, if any."""
    if not has_request_context():
        return _without_request(settings, source)
    words = _caller()
    claim = _claim()
    if claim:
        words += f' (says "{claim}")'
    if source:
        words += f" through {source}"
    return words


def _without_request(settings: Settings, source: str | None) -> str:
    if source is None:
        return "the daemon"
    path = settings.crontab if source == "--crontab" else settings.jobs
    return f"the file {path}" if path else f"a start without {source}"


def _caller() -> str:
    role = g.get("role")
    address = request.remote_addr or "this machine"
    if role is None:
        return f"a caller at {address}"
    if not request.environ.get("HTTP_AUTHORIZATION"):  # Only the daemon's account needs no token.
        return f"the account {_own_account()}"
    return f"the {'full' if role == 'admin' else role} token at {address}"


def _claim() -> str:
    # WSGI gives a header's bytes as Latin-1.
    sent: bytes = request.environ.get("HTTP_MINUTELY_ACTOR", "").encode("latin-1")
    try:
        claim = sent.decode().strip()
    except UnicodeDecodeError:
        raise Refusal(f"{HEADER} is not UTF-8; send the name in UTF-8") from None
    # With a double quote, a claim could seem to end, and go on as what the daemon knows.
    if len(claim) > MAX_CLAIM_CHARACTERS or not claim.isprintable() or '"' in claim:
        limit = f"up to {MAX_CLAIM_CHARACTERS} printable characters"
        raise Refusal(f"{HEADER} is a name of {limit}, without double quotes")
    return claim


@cache
def _own_account() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:  # A container may run under a number that has no name.
        return str(os.geteuid())

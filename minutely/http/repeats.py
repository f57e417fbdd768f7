"""Idempotency-Key: for a day, a request that is sent again gets its first response again.

The response is stored in the transaction that makes the change. So either both are on disk or
neither is, whichever node gets the repeat, and whenever a daemon dies.
"""

import hmac
import time
import zlib
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, NamedTuple, TypeVar, cast

import msgspec
from flask import Response, g, request

from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.http import inputs, queries, views
from minutely.http.rows import StoredResponse
from minutely.http.web import reading
from minutely.store import events
from minutely.store.database import Store
from minutely.store.rows import Job, Run
from minutely.store.session import Session

View = TypeVar("View", bound=Callable[..., object])
HEADER = "Idempotency-Key"
MAX_KEY_LENGTH = 255
KEEP_SECONDS = 86400
MAX_BYTES_PER_ROLE = 500_000_000
PRUNE_SECONDS = 60
PRUNED_AT_ONCE = 200
PAUSE_SECONDS = 0.002  # Between two transactions, this lets the scheduler have the lock.


class Key(NamedTuple):
    """Both parts are keyed hashes. So a password in a request cannot be guessed from the database,
    which does not hold the caller's key.
    """

    id: str
    request: str


def idempotent(view: View) -> View:
    """Let a route take the header. The route must call remember() in its transaction."""

    @wraps(view)
    def respond_once(**arguments: Any) -> object:
        if HEADER not in request.headers:
            return view(**arguments)
        g.key = _read_key()
        stored = _find_stored()
        if stored:
            return _repeat(stored)
        try:
            view(**arguments)
        except Refusal:
            # A twin of this request may have come first, and have taken the job's name, say.
            stored = _find_stored()
            if stored:
                return _repeat(stored)
            raise
        return _as_response(g.stored_response)

    vars(respond_once)["is_idempotent"] = True
    return cast("View", respond_once)


def remember(db: Session, result: Job | list[Job] | Run, status: int) -> None:
    """If the request has a key, store the response that shows this result."""
    if "key" not in g:
        return
    _free_key(db)
    counter = _counter_of(g.role)
    if db.meta.counters.get(counter, 0) >= MAX_BYTES_PER_ROLE:
        message = f"the responses of the last day fill their {MAX_BYTES_PER_ROLE // 10**6} MB"
        raise Refusal(f"{message}; try later, or use PUT, which needs no key", "too_many", HEADER)
    db.dispatch_events()  # The response must show what their receivers do.
    view, job_ids = _view_of(db, result)
    body = zlib.compress(msgspec.json.encode(view) + b"\n", level=1)
    stored = StoredResponse(g.key.id, g.role, g.key.request, db.now + KEEP_SECONDS, status, body)
    db.save(stored)
    db.next_number(counter, stored.stored_bytes)
    queries.link_response(db, stored.id, job_ids)
    g.stored_response = stored


def _view_of(db: Session, result: Job | list[Job] | Run) -> tuple[object, list[int]]:
    """The view comes with the ids of the jobs that it is about."""
    if isinstance(result, Run):
        return views.run_for_caller(db, result), [result.job]
    if isinstance(result, Job):
        return views.jobs([result], db)[0], [result.id]
    return views.jobs(result, db), [job.id for job in result]


def _read_key() -> Key:
    key = request.headers[HEADER]
    if not (0 < len(key) <= MAX_KEY_LENGTH and key.isascii() and key.isprintable()):
        message = f"{HEADER} is 1 to {MAX_KEY_LENGTH} characters of ASCII, such as a UUID"
        raise Refusal(message, field=HEADER)
    whole_request = msgspec.json.encode([request.method, request.path, inputs.read_text()])
    return Key(
        id=hmac.digest(key.encode(), g.role.encode(), "sha256").hex(),
        request=hmac.digest(key.encode(), whole_request, "sha256").hex(),
    )


def _find_stored() -> StoredResponse | None:
    with reading() as db:
        stored = db.get(StoredResponse, g.key.id)
        return stored if stored and stored.expires > db.now else None


def _free_key(db: Session) -> None:
    """Only under the write lock is it certain that no twin has used the key."""
    stored = db.get(StoredResponse, g.key.id)
    if stored is None:
        return
    if stored.expires > db.now:
        raise Refusal(f"this {HEADER} is in use", "conflict", HEADER)
    _delete(db, [stored])


def _repeat(stored: StoredResponse) -> Response:
    if stored.request != g.key.request:
        message = f"this {HEADER} was used for another request; give each request a new key"
        raise Refusal(message, "conflict", HEADER)
    if not stored.body:
        message = f"the request with this {HEADER} was carried out, and its job was purged since"
        raise Refusal(message, "conflict", HEADER)
    response = _as_response(stored)
    response.headers["Idempotent-Replayed"] = "true"
    return response


def _as_response(stored: StoredResponse) -> Response:
    return Response(zlib.decompress(stored.body), stored.status, mimetype="application/json")


def _counter_of(role: str) -> str:
    return f"response bytes of {role}"


# Forgetting


def plug(service: Service) -> None:
    service.store.subscribe(events.JOB_PURGED, _erase_bodies)
    service.every(PRUNE_SECONDS, partial(prune, service.store))


def prune(store: Store) -> None:
    """Delete the responses whose day is over, a few in each transaction."""
    while True:
        with store.read() as db:
            if not queries.expired_responses(db, 1):
                return
        with store.write() as db:
            _delete(db, queries.expired_responses(db, PRUNED_AT_ONCE))
        time.sleep(PAUSE_SECONDS)


def _delete(db: Session, responses: list[StoredResponse]) -> None:
    for stored in responses:
        db.next_number(_counter_of(stored.role), -stored.stored_bytes)
    queries.delete_responses(db, [stored.id for stored in responses])


def _erase_bodies(db: Session, purged: list[Job]) -> None:
    """The key stays for its day, so that a late repeat does not bring a purged job back."""
    for stored in queries.responses_about(db, [job.id for job in purged]):
        bytes_before = stored.stored_bytes
        stored.body = b""
        db.save(stored)
        db.next_number(_counter_of(stored.role), stored.stored_bytes - bytes_before)

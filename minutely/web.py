"""What all routes share: reading a request, reaching the store, and answering in JSON."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import msgspec
from flask import Flask, Response, current_app, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from minutely import firing, log
from minutely.access import Access
from minutely.errors import Refusal, quoted
from minutely.job import convert
from minutely.rows import Job, Run
from minutely.settings import Settings
from minutely.store import Session, Store

T = TypeVar("T")
Handler = TypeVar("Handler", bound=Callable[..., Any])

MAX_BODY_BYTES = 16 << 20
OPEN_ENDPOINTS = ("health", "page", "static")
SAFETY_HEADERS = [
    (
        "Content-Security-Policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
    ("Cache-Control", "no-store"),
]


@dataclass
class Service:
    settings: Settings
    store: Store
    wake_scheduler: Callable[[], None]
    check_health: Callable[[], None]


class Route(NamedTuple):
    method: str
    rule: str
    handler: Callable[..., Any]
    statuses: tuple[int, ...]
    body: Any


ROUTES: list[Route] = []


def route(method: str, rule: str, *statuses: int, body: Any = None) -> Callable[[Handler], Handler]:
    """Declare a call. Its handler may take a typed `query`, and returns what is sent as JSON."""

    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, rule, handler, statuses or (200,), body))
        return handler

    return register


def install(app: Flask, service: Service) -> None:
    access = Access(service.settings, service.store)
    app.extensions["minutely"] = service
    app.url_map.merge_slashes = False
    for each in ROUTES:
        app.add_url_rule(each.rule, each.handler.__name__, _view(each), methods=[each.method])
    app.register_error_handler(Exception, _answer_error)

    @app.before_request
    def guard() -> None:
        if request.endpoint not in OPEN_ENDPOINTS:
            access.check(request.environ)
        if "\0" in request.path or b"%00" in request.query_string:
            raise Refusal("the URL holds a NUL byte")

    @app.after_request
    def protect(response: Response) -> Response:
        response.headers.extend(SAFETY_HEADERS)
        return response


def service() -> Service:
    found: Service = current_app.extensions["minutely"]
    return found


@contextmanager
def reading() -> Iterator[Session]:
    with service().store.read() as db:
        yield db


@contextmanager
def writing() -> Iterator[Session]:
    daemon = service()
    with daemon.store.write() as db:
        yield db
        firing.settle(db, daemon.settings.notify)
    # The scheduler looks each second anyway, so jobs that are due later than that need not disturb it.
    jobs = db.loaded(Job)
    if not jobs or db.loaded(Run) or any(job.next and job.next < db.now + 2 for job in jobs):
        daemon.wake_scheduler()


def read_text() -> str:
    announced = request.content_length
    try:
        body = b"" if (announced or 0) > MAX_BODY_BYTES else request.stream.read(MAX_BODY_BYTES + 1)
    except Exception:  # gunicorn has a type for each way in which chunks can be broken.
        raise Refusal("the body was cut off or wrongly chunked; send it again") from None
    if max(len(body), announced or 0) > MAX_BODY_BYTES:
        raise Refusal(f"the body is over {MAX_BODY_BYTES >> 20} MiB; send it in parts", "too_large")
    if len(body) < (announced or 0):
        raise Refusal("the body is shorter than its Content-Length; send it again")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(f"the body is not UTF-8 (at byte {error.start}); save it as UTF-8") from None


def read_json(default: object = ...) -> Any:
    """The body, whatever its Content-Type says: curl -d sends that of a form."""
    text = read_text()
    if default is not ... and not text.strip():
        return default
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise Refusal("the JSON is nested too deeply; a job needs three levels at most") from None
    except ValueError as error:
        problem = str(error) if text.strip() else "it is empty"
        raise Refusal(f"cannot read the body as JSON: {problem}", "invalid") from None


def read_body(shape: type[T]) -> T:
    return convert(read_json(default={}), shape)


def answer(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value) + b"\n", status, content_type="application/json")


def _read_query(shape: type[T]) -> T:
    # An empty filter is no filter; an empty schedule is one to refuse.
    given = {name: value for name, value in request.args.items() if value or name == "cron"}
    query = convert(given, shape, strict=False)
    for name in given:
        if len(request.args.getlist(name)) > 1 or getattr(query, name) is None:
            raise Refusal(f"give {name} one value, or leave it out", field=name)
    return query


def _view(each: Route) -> Callable[..., Response]:
    query_shape = each.handler.__annotations__.get("query")

    def view(**arguments: Any) -> Response:
        if query_shape:
            arguments["query"] = _read_query(query_shape)
        result = each.handler(**arguments)
        return result if isinstance(result, Response) else answer(result, each.statuses[0])

    return view


def _answer_error(error: Exception) -> Response:
    if isinstance(error, Refusal):
        body = {"error": str(error), "code": error.code} | ({"field": error.field} if error.field else {})
        response = answer(body, error.status)
    elif isinstance(error, HTTPException):
        problem = f"{error.name}: {request.method} {quoted(request.path)}; /openapi.json lists the calls"
        response = answer({"error": problem, "code": error.name.lower().replace(" ", "_")}, error.code or 400)
    else:
        log.fault(error)
        response = answer({"error": "an internal error; the daemon's log says where", "code": "internal"}, 500)
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response

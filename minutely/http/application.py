"""Flask, set up for this API: each call is let in and checked before its view runs, and each answer is JSON."""

import threading
from collections.abc import Callable
from typing import Any

import msgspec
from flask import Flask, Response, current_app, g, request
from flask.json.provider import JSONProvider
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from minutely import log
from minutely.core.service import Service
from minutely.errors import Outage, Refusal, quoted
from minutely.http import inputs, web
from minutely.http.access import Access

STATUS_OF_CODE = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "too_large": 413,
}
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


# However many clients there are, the scheduler and /healthz get their share of the processor.
heavy_requests = threading.Semaphore(4)


class StructJSON(JSONProvider):
    """Lets jsonify take msgspec's structs."""

    def dumps(self, obj: Any, **options: Any) -> str:
        return msgspec.json.encode(obj).decode() + "\n"

    def loads(self, s: str | bytes, **options: Any) -> Any:
        return msgspec.json.decode(s)


def create(service: Service) -> Flask:
    app = Flask("minutely", static_folder=None)
    app.json = StructJSON(app)
    app.url_map.merge_slashes = False
    app.extensions["minutely"] = service
    app.extensions["access"] = Access(service.settings, service.store)
    app.before_request(_let_in)
    app.after_request(_add_safety_headers)
    app.teardown_request(_leave)
    app.register_error_handler(Exception, _answer_error)
    for blueprint in service.blueprints:
        app.register_blueprint(blueprint)
    return app


def _let_in() -> None:
    view = current_app.view_functions.get(request.endpoint or "")
    role = role_for(view, request.method)
    if role != "nobody":
        g.role = current_app.extensions["access"].role_of(request.environ)
        web.check_role(role)
    if "\0" in request.path or b"%00" in request.query_string:
        raise Refusal("the URL holds a NUL byte")
    documentation = getattr(view, "documentation", None)
    if documentation and request.method != "OPTIONS":
        _refuse_unexpected_input(documentation, role)
        _wait_if_heavy(role)


def _refuse_unexpected_input(documentation: web.Documentation, role: web.Role) -> None:
    if role == "nobody" and inputs.has_body():
        raise Refusal("this call takes no body")
    if not documentation.query and request.query_string:
        inputs.read_query(inputs.Nothing)
    if not documentation.body and inputs.has_body():
        inputs.read_body(inputs.Nothing)


def _wait_if_heavy(role: web.Role) -> None:
    size = len(inputs.read_text())  # It is read first, so that a slow sender holds up nobody.
    is_light = role == "nobody" or (request.method == "POST" and size < 10_000)
    if not is_light:
        g.is_heavy = heavy_requests.acquire()


def _leave(error: BaseException | None) -> None:
    if g.pop("is_heavy", False):
        heavy_requests.release()


def _add_safety_headers(response: Response) -> Response:
    del response.headers["Cache-Control"]
    response.headers.extend(SAFETY_HEADERS)
    return response


def role_for(view: Callable[..., Any] | None, method: str) -> web.Role:
    if view and hasattr(view, "__self__"):  # The page's own files.
        return "nobody"
    usual: web.Role = "read" if not view or method in ("GET", "HEAD", "OPTIONS") else "admin"
    return getattr(view, "role", usual)


def answer(value: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(value) + b"\n", status, content_type="application/json")


def _answer_error(error: Exception) -> Response:
    if isinstance(error, Refusal):
        body = {"error": str(error), "code": error.code} | (
            {"field": error.field} if error.field else {}
        )
        response = answer({**body, **error.place}, STATUS_OF_CODE.get(error.code, 400))
    elif isinstance(error, Outage):
        response = answer({"error": str(error), "code": error.code}, 503)
    elif isinstance(error, HTTPException):
        problem = (
            f"{error.name}: {request.method} {quoted(request.path)}; /openapi.json lists the calls"
        )
        response = answer(
            {"error": problem, "code": error.name.lower().replace(" ", "_")}, error.code or 400
        )
    else:
        log.exception(error)
        response = answer(
            {"error": "an internal error; the daemon's log says where", "code": "internal"}, 500
        )
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response

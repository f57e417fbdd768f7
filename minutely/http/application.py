"""Makes the Flask app. Each request is authorized before its route runs, and each error is JSON."""

import os
import threading
from typing import Any

import msgspec
from flask import Flask, Response, current_app, g, jsonify, request
from flask.json.provider import JSONProvider
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from minutely import log
from minutely.core import secrets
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
    "too_many": 429,
}
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'"
)
SAFETY_HEADERS = [
    ("Content-Security-Policy", CONTENT_SECURITY_POLICY),
    ("X-Content-Type-Options", "nosniff"),
    ("X-Frame-Options", "DENY"),
    ("Cache-Control", "no-store"),
]
LIGHT_BODY_CHARACTERS = 10_000

# However many clients there are, the scheduler and /healthz get their share of the processor.
heavy_requests = threading.Semaphore(4)


class StructJSON(JSONProvider):
    """Lets jsonify take msgspec's structs."""

    def dumps(self, obj: Any, **options: Any) -> str:
        return msgspec.json.encode(obj).decode() + "\n"

    def loads(self, s: str | bytes, **options: Any) -> Any:
        return msgspec.json.decode(s)


def create(service: Service) -> Flask:
    log.hide(secrets.secrets_in(os.environ))  # The message of a bug may quote one.
    app = Flask("minutely", static_folder=None)
    app.json = StructJSON(app)
    app.url_map.merge_slashes = False
    app.extensions["minutely"] = service
    app.extensions["access"] = Access(service.settings, service.store)
    app.before_request(_admit_request)
    app.after_request(_add_safety_headers)
    app.teardown_request(_release_heavy_request)
    app.register_error_handler(Refusal, _respond_to_bad_input)
    app.register_error_handler(Outage, _respond_to_outage)
    app.register_error_handler(HTTPException, _respond_to_http_error)
    app.register_error_handler(Exception, _respond_to_bug)
    for blueprint in service.blueprints:
        app.register_blueprint(blueprint)
    return app


def _admit_request() -> None:
    role = web.role_for(request.endpoint, request.method)
    if role != "nobody":
        g.role = current_app.extensions["access"].role_of(request.environ)
        web.check_role(role)
    if "\0" in request.path or b"%00" in request.query_string:
        raise Refusal("the URL holds a NUL byte")
    # A route without @documented reads its own input, as in any Flask app.
    documentation = web.documentation_of(request.endpoint)
    if documentation and request.method != "OPTIONS":
        _refuse_unexpected_input(documentation, role)
        _wait_if_heavy(role)


def _refuse_unexpected_input(documentation: web.Documentation, role: web.Role) -> None:
    if role == "nobody" and inputs.has_body():  # A stranger must not make the daemon read a body.
        raise Refusal("this call takes no body")
    if not documentation.query and request.query_string:
        inputs.read_query(inputs.Nothing)
    if not documentation.body and inputs.has_body():
        inputs.read_body(inputs.Nothing)


def _wait_if_heavy(role: web.Role) -> None:
    """Only /healthz and a small POST, such as a new job or a run, never wait for other requests."""
    size = len(inputs.read_text())  # The body is read first, so that a slow sender holds up nobody.
    is_small_post = request.method == "POST" and size < LIGHT_BODY_CHARACTERS
    if role != "nobody" and not is_small_post:
        heavy_requests.acquire()
        g.is_heavy = True


def _release_heavy_request(error: BaseException | None) -> None:
    if g.pop("is_heavy", False):
        heavy_requests.release()


def _add_safety_headers(response: Response) -> Response:
    del response.headers["Cache-Control"]
    response.headers.extend(SAFETY_HEADERS)
    return response


def _respond_to_bad_input(refusal: Refusal) -> Response:
    details: dict[str, object] = {"field": refusal.field} if refusal.field else {}
    details.update(refusal.place)
    return _error(STATUS_OF_CODE.get(refusal.code, 400), str(refusal), refusal.code, **details)


def _respond_to_outage(outage: Outage) -> Response:
    return _error(503, str(outage), outage.code)


def _respond_to_http_error(error: HTTPException) -> Response:
    """Flask raises these, mostly for a URL or a method that has no route."""
    call = f"{request.method} {quoted(request.path)}"
    message = f"{error.name}: {call}; /openapi.json lists the calls"
    response = _error(error.code or 400, message, error.name.lower().replace(" ", "_"))
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    return response


def _respond_to_bug(error: Exception) -> Response:
    log.exception(error)
    return _error(500, "an internal error; the daemon's log says where", "internal")


def _error(status: int, message: str, code: str, **details: object) -> Response:
    response = jsonify(error=message, code=code, **details)
    response.status_code = status
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response

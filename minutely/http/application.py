"""Flask, set up for this API: each call is let in and checked before its view runs, and each answer is JSON."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Annotated, Any, get_origin

import msgspec
from flask import Flask, Response, g, request
from werkzeug.exceptions import HTTPException, MethodNotAllowed

from minutely import log
from minutely.core.checks import convert
from minutely.core.service import Service
from minutely.errors import Refusal, quoted
from minutely.http import web
from minutely.http.access import Access

MAX_BODY_BYTES = 16 << 20
STATUS_OF_CODE = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "conflict": 409,
    "too_large": 413,
}
STATUS_OF_CODE |= {"unavailable": 503, "outdated": 503}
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


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    """The query or the body of a call that takes none."""


class Application(Flask):
    def __init__(self, service: Service) -> None:
        super().__init__("minutely", static_folder=None)
        self.extensions["minutely"] = service
        self.access = Access(service.settings, service.store)
        self.url_map.merge_slashes = False
        self.register_error_handler(Exception, _answer_error)
        for blueprint in service.blueprints:
            self.register_blueprint(blueprint)

    def dispatch_request(self) -> Any:
        view = self.view_functions.get(request.endpoint or "")
        role = role_for(view, request.method)
        if role != "nobody":
            g.role = self.access.role_of(request.environ)
            web.require(role)
        if "\0" in request.path or b"%00" in request.query_string:
            raise Refusal("the URL holds a NUL byte")
        if not view or request.method == "OPTIONS" or request.blueprint == "page":
            return super().dispatch_request()
        if role == "nobody" and (
            request.content_length or "HTTP_TRANSFER_ENCODING" in request.environ
        ):
            raise Refusal("this call takes no body")
        shapes, text = (
            view.__annotations__,
            _read_text(),
        )  # First, so that a slow sender holds no turn.
        is_light = role == "nobody" or (request.method == "POST" and len(text) < 10_000)
        with nullcontext() if is_light else web.turns:
            given = {
                "query": _read_query(shapes.get("query")),
                "body": _read_body(text, shapes.get("body")),
            }
            result = view(
                **request.view_args or {}, **{name: given[name] for name in given if name in shapes}
            )
            if isinstance(result, Response):
                return result
            return answer(*result) if isinstance(result, tuple) else answer(result)

    def process_response(self, response: Response) -> Response:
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


def _read_text() -> str:
    announced = request.content_length or 0
    if not announced and "HTTP_TRANSFER_ENCODING" not in request.environ:
        return ""
    try:
        body = b"" if announced > MAX_BODY_BYTES else request.stream.read(MAX_BODY_BYTES + 1)
    except Exception:  # gunicorn has a type for each way in which chunks can be broken.
        raise Refusal("the body was cut off or wrongly chunked; send it again") from None
    if max(len(body), announced) > MAX_BODY_BYTES:
        raise Refusal(f"the body is over {MAX_BODY_BYTES >> 20} MiB; send it in parts", "too_large")
    if len(body) < announced:
        raise Refusal("the body is shorter than its Content-Length; send it again")
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise Refusal(f"the body is not UTF-8 (at byte {error.start}); save it as UTF-8") from None


def _read_body(text: str, shape: Any) -> Any:
    """Whatever its Content-Type says, since curl -d sends that of a form. Annotated[Any, ...] is left unchecked."""
    is_unchecked = get_origin(shape) is Annotated
    if shape is str or not (shape or text):
        return text
    try:
        data = msgspec.json.decode(text) if text.strip() or is_unchecked else {}
    except RecursionError:
        raise Refusal("the JSON is nested too deeply") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise Refusal(
            f"cannot read the body as JSON: {error if text.strip() else 'it is empty'}"
        ) from None
    return data if is_unchecked else convert(data, shape or Nothing)


def _read_query(shape: Any) -> Any:
    if not shape and not request.query_string:
        return None
    # An empty filter is no filter; an empty schedule or condition is one to refuse.
    optional = {
        field.encode_name
        for field in msgspec.structs.fields(shape or Nothing)
        if field.default is None
    }
    given = {name: value for name, value in request.args.items() if value or name not in optional}
    query = convert(given, shape or Nothing, strict=False)
    for name, value in given.items():
        if len(request.args.getlist(name)) > 1 or (
            value == "null" and getattr(query, name, "") is None
        ):
            raise Refusal(f"give {name} one value, or leave it out", field=name)
    return query


def _answer_error(error: Exception) -> Response:
    if isinstance(error, Refusal):
        body = {"error": str(error), "code": error.code} | (
            {"field": error.field} if error.field else {}
        )
        response = answer({**body, **error.place}, STATUS_OF_CODE.get(error.code, 400))
    elif isinstance(error, HTTPException):
        problem = (
            f"{error.name}: {request.method} {quoted(request.path)}; /openapi.json lists the calls"
        )
        response = answer(
            {"error": problem, "code": error.name.lower().replace(" ", "_")}, error.code or 400
        )
    else:
        log.fault(error)
        response = answer(
            {"error": "an internal error; the daemon's log says where", "code": "internal"}, 500
        )
    if isinstance(error, MethodNotAllowed):
        response.allow.update(error.valid_methods or ())
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response

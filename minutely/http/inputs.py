"""Reading the query and the body of a request. What cannot be read is refused, with the reason."""

from typing import Any, TypeVar

import msgspec
from flask import g, request

from minutely.core import fields
from minutely.core.checks import convert
from minutely.errors import Refusal
from minutely.http.web import service
from minutely.schedule import times

Shape = TypeVar("Shape", bound=msgspec.Struct)
MAX_BODY_BYTES = 16 << 20


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    """The query or the body of a call that takes none."""


class JobChange(msgspec.Struct):
    """Some of a job's fields. null resets a field."""


class BatchItem(msgspec.Struct):
    """The id of a job with some of its fields, or with "delete": true. "id": null is a new job."""


def has_body() -> bool:
    return bool(request.content_length) or "HTTP_TRANSFER_ENCODING" in request.environ


def read_query(shape: type[Shape]) -> Shape:
    """The query of the URL, checked against this type. A list is a name that is repeated."""
    known = fields.of(shape)
    given: dict[str, object] = {}
    for name, values in request.args.lists():
        given[name] = _read_parameter(name, values, known[name]) if name in known else values
    query = convert(given, shape, is_query=True)
    for name, value in request.args.items():
        # msgspec reads limit=null as no limit, which would drop the parameter just as silently.
        if value.lower() == "null" and getattr(query, name, "") is None:
            raise Refusal(f"give {name} one value, or leave it out", field=name)
    return query


def _read_parameter(name: str, values: list[str], field: fields.Field) -> str | list[str]:
    if len(values) > 1 and not field.is_list:
        raise Refusal(f"give {name} one value, or leave it out", field=name)
    # This is what an unset shell variable gives. If it meant "no filter", a script that deletes
    # the jobs of one project would delete them all.
    if "" in values:
        raise Refusal(f"{name} is empty; give it a value, or leave it out", field=name)
    return values if field.is_list else values[0]


def read_time(text: str | None, field: str) -> float | None:
    """A time from a query. Without an offset, it is in the daemon's zone."""
    if text is None:
        return None
    return times.moment(text, service().settings.timezone, field)


def read_body(shape: type[Shape]) -> Shape:
    """The body, checked against this type. No body is the same as {}."""
    return convert(read_json() if read_text().strip() else {}, shape)


def read_json() -> Any:
    """The body as JSON, whatever its Content-Type says, since curl -d sends that of a form."""
    text = read_text()
    if not text.strip():
        raise Refusal("cannot read the body as JSON: it is empty")
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise Refusal("the JSON is nested too deeply") from None
    except (ValueError, msgspec.DecodeError) as error:
        raise Refusal(f"cannot read the body as JSON: {error}") from None


def read_text() -> str:
    """The body as text. It can be asked for more than once."""
    if "body_text" not in g:
        g.body_text = _decode(_receive_body()) if has_body() else ""
    return str(g.body_text)


def _receive_body() -> bytes:
    announced = request.content_length or 0
    try:
        body = b"" if announced > MAX_BODY_BYTES else request.stream.read(MAX_BODY_BYTES + 1)
    except Exception:  # gunicorn has a type for each way in which chunks can be broken.
        raise Refusal("the body was cut off or wrongly chunked; send it again") from None
    if max(len(body), announced) > MAX_BODY_BYTES:
        raise Refusal(f"the body is over {MAX_BODY_BYTES >> 20} MiB; send it in parts", "too_large")
    if len(body) < announced:
        raise Refusal("the body is shorter than its Content-Length; send it again")
    return body


def _decode(body: bytes) -> str:
    try:
        return body.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = len(error.object[: error.end].splitlines())
        message = f"line {line}: the body is not UTF-8; save the file as UTF-8"
        raise Refusal(message, line=line) from None

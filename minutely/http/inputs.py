"""Reading the query and the body of a request. What cannot be read is refused, with the reason."""

from typing import Any, TypeVar

import msgspec
from flask import g, request

from minutely.core.checks import convert
from minutely.errors import Refusal

Shape = TypeVar("Shape", bound=msgspec.Struct)
MAX_BODY_BYTES = 16 << 20


class Nothing(msgspec.Struct, forbid_unknown_fields=True):
    """The query or the body of a call that takes none."""


def has_body() -> bool:
    return bool(request.content_length) or "HTTP_TRANSFER_ENCODING" in request.environ


def read_query(shape: type[Shape]) -> Shape:
    # An empty filter is no filter; an empty schedule or condition is one to refuse.
    fields = msgspec.structs.fields(shape)
    optional = {field.encode_name for field in fields if field.default is None}
    given = {name: value for name, value in request.args.items() if value or name not in optional}
    query = convert(given, shape, strict=False)
    for name, value in given.items():
        is_null = value == "null" and getattr(query, name, "") is None
        if is_null or len(request.args.getlist(name)) > 1:
            raise Refusal(f"give {name} one value, or leave it out", field=name)
    return query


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
        raise Refusal(f"the body is not UTF-8 (at byte {error.start}); save it as UTF-8") from None

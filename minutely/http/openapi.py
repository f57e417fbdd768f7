"""The OpenAPI document, derived from Flask's routes and the types that @documented names."""

import re
from collections import Counter
from http import HTTPStatus
from typing import Any

import msgspec
from flask import current_app
from werkzeug.routing import Rule

import minutely
from minutely.http import repeats, web
from minutely.http.schemas import Schema, Schemas

# As in <id>, <int:id> and <any(pause,resume):action>.
PATH_PARAMETER = re.compile(r"<(?:(?P<converter>\w+)(?:\((?P<arguments>.*?)\))?:)?(?P<name>\w+)>")
TYPE_OF_CONVERTER = {"int": "integer", "float": "number"}
ERROR_STATUSES = (400, 401, 403, 404, 409, 413, 414, 429, 431, 503)
IDEMPOTENCY_KEY = {
    "name": repeats.HEADER,
    "in": "header",
    "required": False,
    "schema": {"type": "string", "minLength": 1, "maxLength": repeats.MAX_KEY_LENGTH},
}


class Error(msgspec.Struct):
    error: str
    code: str
    field: str | None = None
    item: int | None = None
    line: int | None = None


def document() -> Schema:
    schemas = Schemas()
    paths: Schema = {}
    for rule in current_app.url_map.iter_rules():
        if rule.endpoint.startswith("page."):  # The web page is no part of the API.
            continue
        operations = paths.setdefault(PATH_PARAMETER.sub(r"{\g<name>}", rule.rule), {})
        for method in sorted(set(rule.methods or ()) - {"HEAD", "OPTIONS"}):
            operations[method.lower()] = _operation(rule, method, schemas)
    _number_repeated_ids(paths)
    return {
        "openapi": "3.1.0",
        "info": {"title": "minutely", "version": minutely.VERSION},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas.components(),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(rule: Rule, method: str, schemas: Schemas) -> Schema:
    """A route without @documented gets only what Flask knows: its path and its docstring."""
    view = current_app.view_functions[rule.endpoint]
    role = web.role_for(rule.endpoint, method)
    query, body, returns = web.documentation_of(rule.endpoint) or (None, None, None)
    operation: Schema = {
        "operationId": rule.endpoint.rpartition(".")[2],
        "summary": view.__doc__ or "",
        "parameters": [_path_parameter(match) for match in PATH_PARAMETER.finditer(rule.rule)],
        "responses": _responses(returns, schemas),
        "x-role": role,
        "x-open-to-app": web.is_open_to_app(rule.endpoint),
    }
    if query:
        for field in msgspec.structs.fields(query):
            operation["parameters"].append(_query_parameter(field, schemas))
    if hasattr(view, "is_idempotent"):
        operation["parameters"].append(IDEMPOTENCY_KEY)
    if body:
        operation["requestBody"] = {"content": _body_content(body, schemas)}
    if role == "nobody":
        operation["security"] = []
    return operation


def _number_repeated_ids(paths: Schema) -> None:
    """One function may serve several methods or paths, but each operationId must be unique."""
    uses: Counter[str] = Counter()
    for operations in paths.values():
        for operation in operations.values():
            name = operation["operationId"]
            uses[name] += 1
            if uses[name] > 1:
                operation["operationId"] = f"{name}_{uses[name]}"


def _path_parameter(match: re.Match[str]) -> Schema:
    schema: Schema = {"type": TYPE_OF_CONVERTER.get(match["converter"], "string")}
    if match["converter"] == "any":
        schema["enum"] = [word.strip(" '\"") for word in match["arguments"].split(",")]
    return {"name": match["name"], "in": "path", "required": True, "schema": schema}


def _query_parameter(field: msgspec.structs.FieldInfo, schemas: Schemas) -> Schema:
    schema = schemas.for_query(field.type)
    return {"name": field.encode_name, "in": "query", "required": field.required, "schema": schema}


def _responses(returns: Any, schemas: Schemas) -> Schema:
    responses: Schema = {"2XX": {"description": "Done"}}
    if returns:
        responses["2XX"]["content"] = _content(returns, schemas)
    error = _content(Error, schemas)
    for status in ERROR_STATUSES:
        responses[str(status)] = {"description": HTTPStatus(status).phrase, "content": error}
    return responses


def _body_content(kind: Any, schemas: Schemas) -> Schema:
    """The daemon reads no Content-Type, and some generators cannot send a file as text."""
    if isinstance(kind, str):
        return {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
    return _content(kind, schemas)


def _content(kind: Any, schemas: Schemas) -> Schema:
    """`kind` is a type, which is sent as JSON, or else a media type."""
    if not isinstance(kind, str):
        return {"application/json": {"schema": schemas.for_type(kind)}}
    return {kind: {"schema": {"type": "string"} if kind.startswith("text/") else {}}}

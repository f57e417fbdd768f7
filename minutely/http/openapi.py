"""The OpenAPI document, derived from the routes and the types that they check and answer with."""

import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any

import msgspec
from flask import current_app

import minutely
from minutely.core.drafts import ANSWER_FIELDS, DURATION_FIELDS, LIST_FIELDS
from minutely.http.application import role_for
from minutely.store.spec import JobChange

Schema = dict[str, Any]
PATH_PARAMETER = re.compile(r"<(?:path:|any\((?P<choices>.*?)\):)?(?P<name>\w+)>")
ERRORS = (400, 401, 403, 404, 409, 413, 503)


class Error(msgspec.Struct):
    error: str
    code: str
    field: str | None = None
    item: int | None = None
    line: int | None = None


def document() -> Schema:
    schemas: Schema = {}
    paths: Schema = {}
    for rule in current_app.url_map.iter_rules():
        if hasattr(current_app.view_functions[rule.endpoint], "documentation"):
            (method,) = (rule.methods or set()) - {"HEAD", "OPTIONS"}
            operation = _operation(
                rule.rule, method, current_app.view_functions[rule.endpoint], schemas
            )
            paths.setdefault(PATH_PARAMETER.sub(r"{\g<name>}", rule.rule), {})[method.lower()] = (
                operation
            )
    _widen_job_input(schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "minutely", "version": minutely.VERSION},
        "paths": paths,
        "security": [{"token": []}],
        "components": {
            "schemas": schemas,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _operation(rule: str, method: str, view: Callable[..., Any], schemas: Schema) -> Schema:
    documentation, role = vars(view)["documentation"], role_for(view, method)
    returned = documentation.returns
    responses = {"2XX": {"description": "Done", **_content(returned, schemas)}}
    responses |= {
        str(code): {"description": HTTPStatus(code).phrase, **_content(Error, schemas)}
        for code in ERRORS
    }
    parameters = [
        {
            "name": match["name"],
            "in": "path",
            "required": True,
            "schema": {"type": "string"}
            | ({"enum": match["choices"].split(",")} if match["choices"] else {}),
        }
        for match in PATH_PARAMETER.finditer(rule)
    ]
    for field in msgspec.structs.fields(documentation.query) if documentation.query else ():
        schema = _schema(field.type, schemas)
        schema = next(one for one in schema.get("anyOf", [schema]) if one.get("type") != "null")
        if field.default is None:  # An empty filter is no filter.
            schema = {"anyOf": [schema, {"const": ""}]}
        parameters.append(
            {"name": field.encode_name, "in": "query", "required": field.required, "schema": schema}
        )
    operation: Schema = {
        "operationId": view.__name__,
        "summary": view.__doc__,
        "parameters": parameters,
    }
    if body := documentation.body:
        operation["requestBody"] = _content(body, schemas)
    return (
        operation
        | {"responses": responses, "x-role": role}
        | ({"security": []} if role == "nobody" else {})
    )


def _content(kind: Any, schemas: Schema) -> Schema:
    if isinstance(media_type := kind, str):
        return {
            "content": {
                media_type: {"schema": {"type": "string"} if media_type.startswith("text/") else {}}
            }
        }
    return {"content": {"application/json": {"schema": _schema(kind, schemas)}}}


def _schema(kind: Any, schemas: Schema) -> Schema:
    (schema,), components = msgspec.json.schema_components(
        [kind], ref_template="#/components/schemas/{name}"
    )
    schemas.update(components)
    return schema


def _widen_job_input(schemas: Schema) -> None:
    """drafts.parse takes a little more than the type says: nulls, durations as text, a job as it was read."""
    fields = dict(schemas["Spec"]["properties"])
    fields["env"] = {
        "type": "object",
        "additionalProperties": {"type": ["string", "object", "null"]},
    }
    fields["http"] = {"anyOf": [fields["http"], {"type": ["string", "object"]}]}
    for name, schema in fields.items():
        also = [
            "null",
            *["string"] * (name in DURATION_FIELDS),
            *["string", "integer", "object"] * (name in LIST_FIELDS),
        ]
        fields[name] = {"anyOf": [schema, {"type": also}]}
    schemas["Spec"]["properties"] = fields | {
        name: {} for name in ("id", "revision", *ANSWER_FIELDS)
    }
    schemas[JobChange.__name__] = schemas["Spec"]

"""The OpenAPI document, derived from the routes and the types that they check and answer with."""

import re
from importlib.metadata import version
from typing import Annotated, Any, get_args, get_origin

import msgspec

from minutely.job import ANSWER_ONLY_FIELDS, DURATION_FIELDS, LIST_FIELDS, JobChange
from minutely.web import OPEN_ENDPOINTS, ROUTES, Route

Schema = dict[str, Any]
PATH_PARAMETER = re.compile(r"<(?:path:|any\((?P<choices>.*?)\):)?(?P<name>\w+)>")
ERRORS = {400: "Bad input", 401: "No token", 404: "Not found", 409: "Conflict", 413: "Too large", 503: "Unavailable"}


class Error(msgspec.Struct):
    error: str
    code: str
    field: str | None = None


def document() -> Schema:
    schemas: Schema = {}
    paths: Schema = {}
    for route in ROUTES:
        path = PATH_PARAMETER.sub(r"{\g<name>}", route.rule)
        paths.setdefault(path, {})[route.method.lower()] = _operation(route, schemas)
    _widen_job_input(schemas)
    return {
        "openapi": "3.1.0",
        "info": {"title": "minutely", "version": version("minutely")},
        "paths": paths,
        "security": [{"token": []}],
        "components": {"schemas": schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    }


def _operation(route: Route, schemas: Schema) -> Schema:
    name, annotations = route.handler.__name__, route.handler.__annotations__
    responses = {str(s): {"description": "Done", **_content(annotations["return"], schemas)} for s in route.statuses}
    responses |= {str(status): {"description": text, **_content(Error, schemas)} for status, text in ERRORS.items()}
    parameters = [
        {
            "name": match["name"],
            "in": "path",
            "required": True,
            "schema": {"type": "string"} | ({"enum": match["choices"].split(",")} if match["choices"] else {}),
        }
        for match in PATH_PARAMETER.finditer(route.rule)
    ]
    for field in msgspec.structs.fields(annotations["query"]) if "query" in annotations else ():
        schema = _schema(field.type, schemas)
        schema = next(one for one in schema.get("anyOf", [schema]) if one.get("type") != "null")
        parameters.append({"name": field.name, "in": "query", "required": field.required, "schema": schema})
    operation: Schema = {"operationId": name, "summary": route.handler.__doc__, "parameters": parameters}
    if route.body:
        operation["requestBody"] = _content(Annotated[str, "text/plain"] if route.body is str else route.body, schemas)
    return operation | {"responses": responses} | ({"security": []} if name in OPEN_ENDPOINTS else {})


def _content(kind: Any, schemas: Schema) -> Schema:
    if get_origin(kind) is Annotated and isinstance(detail := get_args(kind)[1], str):
        return {"content": {detail: {"schema": {"type": "string"}}}}
    return {"content": {"application/json": {"schema": _schema(kind, schemas)}}}


def _schema(kind: Any, schemas: Schema) -> Schema:
    if get_origin(kind) is Annotated and not isinstance(get_args(kind)[1], msgspec.Meta):
        kind = get_args(kind)[1]  # A handler that picks its own status names its answer's type so.
    (schema,), components = msgspec.json.schema_components([kind], ref_template="#/components/schemas/{name}")
    schemas.update(components)
    return schema


def _widen_job_input(schemas: Schema) -> None:
    """job.parse takes a little more than the type says: nulls, durations as text, a job as it was read."""
    fields = dict(schemas["Spec"]["properties"])
    fields["env"] = {"type": "object", "additionalProperties": {"type": ["string", "null"]}}
    for name, schema in fields.items():
        also = ["null", *["string"] * (name in DURATION_FIELDS), *["string", "integer"] * (name in LIST_FIELDS)]
        fields[name] = schema if name == "exec" else {"anyOf": [schema, {"type": also}]}
    schemas["Spec"]["properties"] = fields | {name: {"description": "Ignored"} for name in ANSWER_ONLY_FIELDS}
    schemas[JobChange.__name__] = {key: value for key, value in schemas["Spec"].items() if key != "required"}

"""The JSON schemas in the OpenAPI document. msgspec derives them, and this module adjusts them."""

from typing import Any

import msgspec

from minutely.core.fields import FIELDS
from minutely.core.job_inputs import READ_ONLY_FIELDS

Schema = dict[str, Any]
REFERENCE = "#/components/schemas/{name}"
NULL = {"type": "null"}
TEXT = {"type": "string"}


class Schemas:
    """Gives the schema of a type, and collects the named schemas that it refers to."""

    def __init__(self) -> None:
        self._named: dict[str, Schema] = {}

    def for_type(self, kind: Any) -> Schema:
        [schema], named = msgspec.json.schema_components([kind], ref_template=REFERENCE)
        self._named.update(named)
        return schema

    def for_query(self, kind: Any) -> Schema:
        """A query parameter may be left out, but is never null or empty."""
        choices = [choice for choice in _choices(self.for_type(kind)) if choice != NULL]
        if TEXT in choices:  # In a URL, any value is also a text.
            return TEXT | {"minLength": 1}
        return choices[0]

    def components(self) -> dict[str, Schema]:
        """All the named schemas. Call it last."""
        named = self._named
        # A generated client would send each default as a value, and so a PATCH of one field would
        # reset the others. The descriptions name the defaults instead.
        for schema in named.values():
            for field_schema in schema["properties"].values():
                field_schema.pop("default", None)
        named["JobView"]["required"] = list(named["JobView"]["properties"])
        named["CallInput"] = _call_input(named["Call"])
        job = _job_input(named["Spec"]["properties"])
        for name in ("Spec", "JobChange", "BatchItem"):
            named[name] |= {"properties": job, "additionalProperties": False}
        delete = {"type": "boolean", "description": "With true, the job is deleted."}
        named["BatchItem"] |= {"properties": job | {"delete": delete}, "required": ["id"]}
        return named


def _job_input(declared: dict[str, Schema]) -> dict[str, Schema]:
    """The fields of a job, with the other ways in which core/job_inputs.py lets them be written."""
    properties: dict[str, Schema] = {}
    for name, schema in declared.items():
        properties[name] = {"anyOf": [*_input_choices(name, schema), NULL]}
        if "description" in schema:
            properties[name]["description"] = schema["description"]
    properties["id"] = {"description": "The id or the name of the job that is meant."}
    properties["revision"] = {"description": "The revision that the job must still have."}
    for name in READ_ONLY_FIELDS:
        properties[name] = {"description": "Ignored. It lets a response be sent back as it is."}
    return properties


def _input_choices(name: str, schema: Schema) -> list[Schema]:
    if name == "http":
        return [{"$ref": REFERENCE.format(name="CallInput")}, TEXT]
    choices = [_with_null_values(choice) for choice in _choices(schema) if choice != NULL]
    if FIELDS[name].is_duration:
        return [{"type": "number"}, TEXT]
    if FIELDS[name].is_size:
        return [*choices, TEXT]
    if FIELDS[name].is_list:
        return choices + _choices(choices[0]["items"])
    return choices


def _call_input(call: Schema) -> Schema:
    """In a change to a job, any part of its call may be left out, or reset with null."""
    method = {"description": "GET, HEAD, POST, PUT, PATCH, DELETE or OPTIONS, in any case."}
    properties = call["properties"] | {
        "url": {"anyOf": [TEXT, NULL]},
        "method": {"anyOf": [TEXT, NULL], **method},
        "headers": {"anyOf": [_with_null_values(call["properties"]["headers"]), NULL]},
    }
    return call | {"title": "CallInput", "properties": properties, "required": []}


def _with_null_values(schema: Schema) -> Schema:
    """In an object that changes name by name, null removes a name."""
    values = schema.get("additionalProperties")
    if not values:
        return schema
    return schema | {"additionalProperties": {"anyOf": [*_choices(values), NULL]}}


def _choices(schema: Schema) -> list[Schema]:
    """The members of a union, or else the schema alone."""
    if "anyOf" in schema:
        return list(schema["anyOf"])
    return [{key: value for key, value in schema.items() if key != "description"}]

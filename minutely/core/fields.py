"""What the declaration of a field says about how its value may be written.

The rest of the code asks here, and so needs no list of field names to keep up to date.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from minutely.store.spec import ExplicitSecret, Kind, Spec


@dataclass(frozen=True, slots=True)
class Field:
    attribute: str  # Its name in Python, which for `except` is not its name in JSON.
    is_duration: bool
    is_size: bool
    is_label: bool
    is_command_only: bool
    is_number_or_boolean: bool  # It takes no text, so "2" and "true" can only mean 2 and true.
    is_list: bool  # It takes only a list, so one item can stand for a list of one.
    is_list_of_numbers: bool
    is_mapping: bool  # A PATCH changes it name by name.
    holds_secrets: bool
    choices: tuple[str, ...]  # The words that it takes, if they are fixed.


_known: dict[type, dict[str, Field]] = {}


def of(shape: type) -> dict[str, Field]:
    """The fields of a struct, by their names in JSON. Each struct is read only once."""
    if shape not in _known:
        declared = msgspec.structs.fields(shape)
        _known[shape] = {field.encode_name: _read(field.name, field.type) for field in declared}
    return _known[shape]


def _read(attribute: str, annotation: Any) -> Field:
    types = _top_level_types(annotation) - {NoneType}
    parts = list(_all_parts(annotation))
    literals = [part for part in parts if get_origin(part) is Literal]
    is_list = types in ({tuple}, {list})
    return Field(
        attribute=attribute,
        is_duration=Kind.DURATION in parts,
        is_size=Kind.SIZE in parts,
        is_label=Kind.LABEL in parts,
        is_command_only=Kind.COMMAND_ONLY in parts,
        is_number_or_boolean=bool(types & {int, float, bool}) and str not in types,
        is_list=is_list,
        is_list_of_numbers=is_list and int in parts and str not in parts,
        is_mapping=dict in types,
        holds_secrets=ExplicitSecret in parts,
        choices=tuple(dict.fromkeys(word for literal in literals for word in get_args(literal))),
    )


def _top_level_types(annotation: Any) -> set[Any]:
    """For `int | tuple[str, ...]` these are int and tuple."""
    origin = get_origin(annotation)
    if origin is Annotated:
        return _top_level_types(get_args(annotation)[0])
    if origin in (Union, UnionType):
        return set().union(*map(_top_level_types, get_args(annotation)))
    return {origin or annotation}


def _all_parts(annotation: Any) -> Iterator[Any]:
    """The annotation, and every type and piece of metadata within it, at any depth."""
    yield annotation
    inner = get_args(annotation)
    if hasattr(annotation, "__struct_fields__") and not inner:
        inner = tuple(field.type for field in msgspec.structs.fields(annotation))
    for part in inner:
        yield from _all_parts(part)


FIELDS = of(Spec)  # Those of a job.

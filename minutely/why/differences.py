"""Which fields differ between two definitions of a job. No secret gets into the result."""

from typing import Any

import msgspec

from minutely.core import secrets
from minutely.store.spec import Call, Spec
from minutely.why.rows import Difference

MAX_VALUE_CHARACTERS = 2000
MAX_FIELDS = 100
# Each item of these has a difference of its own, such as "env.TOKEN".
NESTED = ("env", "http", "http.headers")
NAMES = dict(zip(Spec.__struct_fields__, Spec.__struct_encode_fields__, strict=True))


def between(old: Spec, new: Spec) -> dict[str, Difference]:
    """The real values decide what has changed, and the masked ones are shown."""
    changed = [field for field in NAMES if getattr(old, field) != getattr(new, field)]
    old_values = _values(old, changed)
    new_values = _values(new, changed)
    old_shown = _values(secrets.masked(old), changed)
    new_shown = _values(secrets.masked(new), changed)
    names = [
        name for name in old_values | new_values if old_values.get(name) != new_values.get(name)
    ]
    return {
        name: Difference(_shortened(old_shown.get(name)), _shortened(new_shown.get(name)))
        for name in names[:MAX_FIELDS]
    }


def of_deleted(spec: Spec) -> dict[str, Difference]:
    """The fields that a deleted job had set, so that it can be made again."""
    fields = msgspec.to_builtins(secrets.masked(spec))
    return {name: Difference(_shortened(value), None) for name, value in fields.items()}


def _values(spec: Spec, fields: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for field in fields:
        _add(values, NAMES[field], getattr(spec, field))
    return values


def _add(values: dict[str, Any], name: str, value: Any) -> None:
    if name not in NESTED:
        values[name] = value
        return
    items = msgspec.structs.asdict(value) if isinstance(value, Call) else value or {}
    for key, item in items.items():
        _add(values, f"{name}.{key}", item)


def _shortened(value: Any) -> Any:
    """A long value becomes the start of its text, so that one edit cannot fill the history."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if len(text) <= MAX_VALUE_CHARACTERS:
        return value
    return text[:MAX_VALUE_CHARACTERS] + "..."

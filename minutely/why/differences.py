"""Which fields differ between two definitions of a job. No secret gets into the result."""

import operator
from itertools import compress
from typing import Any

import msgspec
from msgspec.structs import asdict, astuple

from minutely.core import secrets
from minutely.store.spec import Call, Spec
from minutely.why.rows import Difference

MAX_VALUE_CHARACTERS = 2000
MAX_ITEMS = 100  # Of one field.
# Each item of these has a difference of its own, such as "env.TOKEN".
NESTED = ("env", "http", "http.headers")
FIELDS = Spec.__struct_fields__
PUBLIC_NAMES = dict(zip(FIELDS, Spec.__struct_encode_fields__, strict=True))


def changed_fields(old: Spec, new: Spec) -> list[str]:
    """A large apply asks this for each job, so the loop over the fields is left to itertools."""
    is_changed = map(operator.ne, astuple(old), astuple(new))
    return list(compress(FIELDS, is_changed))


def between(old: Spec, new: Spec, fields: list[str]) -> dict[str, Difference]:
    """The old and the new value of each of these fields, which differ."""
    found = {}
    for field in fields:
        if field in secrets.FIELDS_WITH_SECRETS:
            found.update(_of_secrets(old, new, field))
        else:
            was = _shortened(getattr(old, field))
            found[PUBLIC_NAMES[field]] = Difference(was, _shortened(getattr(new, field)))
    return found


def _of_secrets(old: Spec, new: Spec, field: str) -> dict[str, Difference]:
    """The real values decide what has changed, and the masked ones are shown."""
    was = _values(old, field)
    now = _values(new, field)
    was_shown = _values(secrets.masked(old), field)
    now_shown = _values(secrets.masked(new), field)
    names = [name for name in was | now if was.get(name) != now.get(name)]
    return {
        name: Difference(_shortened(was_shown.get(name)), _shortened(now_shown.get(name)))
        for name in names[:MAX_ITEMS]
    }


def of_deleted(spec: Spec) -> dict[str, Difference]:
    """The fields that a deleted job had set, so that it can be made again."""
    fields = msgspec.to_builtins(secrets.masked(spec))
    return {name: Difference(_shortened(value), None) for name, value in fields.items()}


def _values(spec: Spec, field: str) -> dict[str, Any]:
    values: dict[str, Any] = {}
    _add(values, PUBLIC_NAMES[field], getattr(spec, field))
    return values


def _add(values: dict[str, Any], name: str, value: Any) -> None:
    if name not in NESTED:
        values[name] = value
        return
    items = asdict(value) if isinstance(value, Call) else value or {}
    for key, item in items.items():
        _add(values, f"{name}.{key}", item)


def _shortened(value: Any) -> Any:
    """A long value becomes the start of its text, so that one edit cannot fill the history."""
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    if len(text) <= MAX_VALUE_CHARACTERS:
        return value
    return text[:MAX_VALUE_CHARACTERS] + "..."

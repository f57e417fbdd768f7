"""A run's variables: what an event brings along, and what a command sets by printing it."""

import json
import re
from collections.abc import Iterable, Mapping

from minutely.errors import Refusal, quoted
from minutely.store.rows import Run, Value, Variable
from minutely.store.session import Session

MAX_COUNT = 100
MAX_VALUE_BYTES = 8192
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")


def store(
    db: Session, run: Run, values: Mapping[str, tuple[Value, tuple[str, ...]]]
) -> dict[str, int]:
    """Each value comes with the secrets that it holds. Returns their ids."""
    if len(values) > MAX_COUNT:
        raise Refusal(f"a run takes at most {MAX_COUNT} variables", field="vars")
    ids = {}
    for name, (value, secrets) in values.items():
        size = len(as_text(value).encode())
        if not NAME.fullmatch(name):
            message = f"{quoted(name)} is no variable name"
            raise Refusal(
                f"{message}; write key=value, with up to 64 letters, digits and _ as the key",
                field="vars",
            )
        if "\0" in as_text(value) or size > MAX_VALUE_BYTES:
            raise Refusal(
                f"variable {name} holds a NUL byte or is over {MAX_VALUE_BYTES} bytes", field="vars"
            )
        ids[name] = db.next_number("variable")
        db.save(Variable(ids[name], run.flow, value, size + 100, secrets))
        db.next_number("bytes", size + 100)
    return ids


def preload(db: Session, runs: Iterable[Run]) -> None:
    db.get_many(
        Variable, {id for run in runs for id in (*run.inherited.values(), *run.sets.values())}
    )


def of(db: Session, run: Run) -> dict[str, Variable]:
    if not (ids := run.inherited | run.sets):
        return {}
    found = db.get_many(Variable, ids.values())
    return {name: found[id] for name, id in ids.items() if id in found}


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)

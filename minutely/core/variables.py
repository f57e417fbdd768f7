"""A run's variables: what an event brings along, and what a command sets by printing it.

Each variable is a row of its own, and a run holds only the ids. So a value is stored once, however
many steps and shards inherit it.
"""

import json
import re
from collections.abc import Iterable, Mapping

from minutely.errors import Refusal, quoted
from minutely.store.rows import Run, Value, Variable
from minutely.store.session import Session

MAX_COUNT = 100
MAX_VALUE_BYTES = 8192
ROW_BYTES = 100  # A variable counts for this much more than its value, against --history-size.
NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]{0,63}")

# By name: each value, with the secrets that it holds.
Values = Mapping[str, tuple[Value, tuple[str, ...]]]


def store(db: Session, run: Run, values: Values) -> dict[str, int]:
    """Check variables that come from outside, and store them. Returns their ids by name."""
    if len(values) > MAX_COUNT:
        raise Refusal(f"a run takes at most {MAX_COUNT} variables", field="vars")
    for name, (value, _) in values.items():
        _check(name, as_text(value))
    return add(db, run, values)


def add(db: Session, run: Run, values: Values) -> dict[str, int]:
    """Store checked variables as part of the run's flow. Returns their ids by name."""
    ids = {}
    for name, (value, secrets) in values.items():
        stored_bytes = len(as_text(value).encode()) + ROW_BYTES
        ids[name] = db.next_number("variable")
        db.save(Variable(ids[name], run.flow, value, stored_bytes, secrets))
        db.next_number("bytes", stored_bytes)
    return ids


def preload(db: Session, runs: Iterable[Run]) -> None:
    """Load the variables of all these runs in one query."""
    ids = {id for run in runs for id in (*run.inherited.values(), *run.sets.values())}
    db.get_many(Variable, ids)


def of(db: Session, run: Run) -> dict[str, Variable]:
    """The variables that a run inherited or set."""
    return by_id(db, run.inherited | run.sets)


def by_id(db: Session, ids: Mapping[str, int]) -> dict[str, Variable]:
    if not ids:
        return {}
    found = db.get_many(Variable, ids.values())
    return {name: found[id] for name, id in ids.items() if id in found}


def passed_on(runs: Iterable[Run]) -> dict[str, int]:
    """The ids of the variables of all these runs. Of two with one name, the later set wins."""
    ids: dict[str, int] = {}
    for run in runs:
        for name, id in (run.inherited | run.sets).items():
            ids[name] = max(id, ids.get(name, id))
    return ids


def as_text(value: Value) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _check(name: str, text: str) -> None:
    if not NAME.fullmatch(name):
        advice = "write key=value, with up to 64 letters, digits and _ as the key"
        raise Refusal(f"{quoted(name)} is no variable name; {advice}", field="vars")
    if "\0" in text or len(text.encode()) > MAX_VALUE_BYTES:
        message = f"variable {name} holds a NUL byte or is over {MAX_VALUE_BYTES} bytes"
        raise Refusal(message, field="vars")

"""A job's JSON becomes validated input: checked, but not yet saved."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from minutely import sizes
from minutely.core import checks, job_checks, secrets
from minutely.core.fields import FIELDS
from minutely.errors import Refusal, quoted
from minutely.schedule import times
from minutely.schedule.rules import CheckedSchedule
from minutely.store.rows import Job
from minutely.store.spec import Spec

Json = dict[str, Any]
# A response adds these to a job. They are ignored when a client sends the response back.
READ_ONLY_FIELDS = ("next", "last", "description", "recent", "source", "zone", "failing")
NOT_IN_SPEC = {"id", "revision", *READ_ONLY_FIELDS}


@dataclass
class InputRules:
    """What a daemon brings to the check of a job."""

    timezone: str  # This is for a job that names none.
    # Features check their own fields. Each check gets the job, and the names of the given fields.
    checks: list[Callable[[Spec, Collection[str]], None]]


@dataclass(slots=True)
class JobInput:
    """The validated input for one job."""

    spec: Spec
    reference: str | None = None  # The id or the name of the job that it replaces.
    revision: object = None  # Of that job, as the sender saw it.
    keeps_pause: bool = True  # The input does not say whether the job is paused.
    schedule: CheckedSchedule | None = (
        None  # Worked out ahead, so that the write lock is held for less time.
    )
    old: Job | None = None  # The job that it replaces, once that has been looked up.

    def address_to(self, reference: str) -> None:
        """Say which job this replaces. If the input has no name, a name in `reference` is used."""
        self.reference = reference
        if not self.spec.name and not checks.is_id(reference):
            self.spec.name = checks.convert({"name": reference}, Spec).name
            checks.check_text("name", reference)
            job_checks.check_name(reference)

    def merged(self) -> Spec:
        """Complete `spec` with what it keeps of the old job, such as masked secrets. Return it."""
        old = self.old.spec if self.old else None
        spec = secrets.restored(self.spec, old)
        if self.schedule:
            spec.cron = self.schedule.text
        if old and self.keeps_pause:
            spec.paused = old.paused
        if old and spec.http and spec.timeout == old.timeout_seconds:
            # A call shows its default timeout as a number. To send that number back is no edit.
            spec.timeout = old.timeout
        self.spec = spec
        return spec


def parse(data: object, rules: InputRules, old: Job | None = None) -> JobInput:
    """Validate a job's JSON. With `old`, the JSON holds only the changes to that job."""
    if not isinstance(data, dict):
        raise Refusal('a job is a JSON object such as {"cron": "* * * * *", "exec": "date"}')
    _check_no_read_only_fields(data)
    given = {name: _normalize(name, data[name]) for name in data if name not in NOT_IN_SPEC}
    before = msgspec.to_builtins(old.spec) if old else {}
    spec = checks.convert({"timezone": rules.timezone} | _patch_job(before, given), Spec)
    for name, value in given.items():
        checks.check_text(name, value)
    job_checks.check(spec, given)
    for check in rules.checks:
        check(spec, given)
    if spec.http and spec.http.method == spec.http.default_method:
        spec.http.method = None  # A call shows its default method. To send that back is no edit.
    reference = data.get("id", spec.name)  # "id": null asks for a new job.
    return JobInput(
        spec,
        reference=None if reference is None else str(reference),
        revision=data.get("revision"),
        keeps_pause="paused" not in given,
        old=old,
    )


def masked(spec: Spec) -> Spec:
    """A job as it may be shown: with its secrets hidden, and a call's method written out."""
    spec = secrets.masked(spec)
    if spec.http:
        spec = replace(spec, http=replace(spec.http, method=spec.http.verb))
    return spec


def _check_no_read_only_fields(data: Json) -> None:
    """Only a response that is sent back may hold them, and a response has an id."""
    if "id" in data:
        return
    for name in READ_ONLY_FIELDS:
        if data.get(name):
            message = f"{name} is set by the daemon; for a text of your own, use note"
            raise Refusal(message, field=name)


def _normalize(name: str, value: Any) -> Any:
    """Turn the other ways to write a field's value into the one that is stored."""
    field = FIELDS.get(name)
    if field is None or value is None:
        return value
    if name == "http":
        return _normalize_call(value)
    if field.is_list:
        return value if isinstance(value, list | tuple) else [value]
    if field.is_duration:
        return times.duration(checks.as_declared(field, value), name)
    if isinstance(value, str):
        return _normalize_text(name, value)
    return value


def _normalize_text(name: str, text: str) -> str | int:
    if FIELDS[name].is_size:
        return _read_size(text, name)
    if FIELDS[name].is_label:
        return text.strip(" ")
    return text


def _read_size(text: str, field: str) -> int:
    size = sizes.bytes_in(text)
    if size is None:
        raise Refusal(f'{quoted(text)} is no size; write bytes, or "20MB" or "64MiB"', field=field)
    return size


def _normalize_call(call: Any) -> Any:
    """A URL stands for a whole call, and a method may be written in any case."""
    if isinstance(call, str):
        return {"url": call}
    if isinstance(call, dict) and isinstance(call.get("method"), str):
        return call | {"method": call["method"].upper()}
    return call


# Changes are applied as in a JSON merge patch (RFC 7396): null removes a name, which gives a
# field its default again, and an object changes name by name.


def _patch_job(job: Json, changes: Json) -> Json:
    patched = dict(job)
    for name, change in changes.items():
        if name not in FIELDS:
            patched[name] = change  # It stays, even if null, to be refused as unknown.
        elif change is None:
            patched.pop(name, None)
        elif name == "http" and isinstance(change, dict):
            patched[name] = _patch_call(job.get(name), change)
        elif FIELDS[name].is_mapping and isinstance(change, dict):
            patched[name] = _patch(job.get(name), change)
        else:
            patched[name] = change
    return patched


def _patch_call(call: Json | None, changes: Json) -> Json:
    """The headers change name by name, in any case of the name. A body is replaced whole."""
    patched = _patch(call, changes)
    new_headers = changes.get("headers")
    if isinstance(new_headers, dict):
        old_headers = call["headers"] if call else {}
        replaced = {name.lower() for name in new_headers}
        kept = {name: value for name, value in old_headers.items() if name.lower() not in replaced}
        patched["headers"] = _patch(kept, new_headers)
    return patched


def _patch(old: object, changes: Json) -> Json:
    patched = old | changes if isinstance(old, dict) else changes
    return {name: value for name, value in patched.items() if value is not None}

"""A job as users define it, and the checks that turn their JSON into one."""

import difflib
import re
import shlex
from importlib.util import find_spec
from typing import Annotated, Any, Literal, TypeVar
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from minutely import condition, schedule, times
from minutely.errors import Refusal, quoted

T = TypeVar("T")

MASK = "***"
MAX_TEXT_BYTES = 100_000  # Linux refuses one argument or variable over 128 KiB.
MAX_SHARDS = 1000
DURATION_FIELDS = ("timeout", "retry_delay", "jitter")
LIST_FIELDS = ("after", "nodes", "notify")  # One item may stand for the list.
ANSWER_ONLY_FIELDS = ("id", "next", "last", "description", "recent", "source")

Label = Annotated[str, Meta(min_length=1, max_length=128)]
Id = Annotated[int, Meta(ge=1, lt=2**53)]
Priority = Annotated[int, Meta(ge=-1000, le=1000)]


class Spec(Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """A job's definition. docs/api.md explains each field."""

    exec: Annotated[str, Meta(min_length=1)] | Annotated[tuple[str, ...], Meta(min_length=1)]
    cron: str | None = None
    name: Label | None = None
    project: Label | None = None
    timezone: str = ""
    shell: str = "/bin/sh"
    env: dict[str, str] = {}
    cwd: str | None = None
    paused: bool = False
    timeout: int | float | None = None
    retries: Annotated[int, Meta(ge=0, le=100)] = 0
    retry_delay: int | float = 10
    overlap: Literal["skip", "wait", "replace", "allow"] = "skip"
    catchup: Literal["once", "none", "all"] = "once"
    jitter: int | float = 0
    group: Label | None = None
    priority: Priority = 0
    after: Annotated[tuple[Id | Label, ...], Meta(max_length=2000)] = ()
    on: Literal["success", "failure", "always"] = "success"
    when: str | None = None
    shards: (
        Annotated[int, Meta(ge=1, le=MAX_SHARDS)]
        | Annotated[tuple[str, ...], Meta(min_length=1, max_length=MAX_SHARDS)]
    ) = 1
    failover: bool = False
    nodes: Annotated[tuple[Label, ...], Meta(max_length=100)] = ()
    notify: Annotated[tuple[str, ...], Meta(max_length=10)] | None = None

    @property
    def schedule(self) -> schedule.Schedule:
        return schedule.parse(self.cron or "@manual", self.timezone)

    @property
    def shard_count(self) -> int:
        return self.shards if isinstance(self.shards, int) else len(self.shards)


class JobChange(Struct):
    """Some of a job's fields."""


def parse(data: object, default_zone: str, old: Spec | None = None) -> Spec:
    """Check a job's JSON. Where it sends back a masked secret, the value of `old` is kept."""
    if not isinstance(data, dict):
        raise Refusal('a job is a JSON object such as {"cron": "* * * * *", "exec": "date"}')
    known = Spec.__struct_fields__
    fields = {
        name: times.duration(value, name) if name in DURATION_FIELDS else value
        for name, value in data.items()
        if name not in ANSWER_ONLY_FIELDS and not (value is None and name in known)
    }
    for name in LIST_FIELDS:
        if isinstance(fields.get(name), str | int):
            fields[name] = [fields[name]]
    spec = convert({"timezone": default_zone, **fields}, Spec)
    for name in fields:
        _check_text(name, getattr(spec, name))
    _unmask(spec, old)
    _check_command(spec)
    _check_triggers(spec)
    if spec.name and (is_id(spec.name) or "/" in spec.name or not spec.name.strip(". ")):
        message = f'a name stands in URLs, so it is not only digits or dots and has no "/": {quoted(spec.name)}'
        raise Refusal(message, field="name")
    for url in spec.notify or ():
        check_receiver(url)
    return spec


def patch(old: Spec, changes: object, default_zone: str) -> Spec:
    """As a JSON merge patch: null resets a field, and env is changed name by name."""
    if not isinstance(changes, dict):
        raise Refusal('a change is a JSON object such as {"paused": true}')
    fields = msgspec.to_builtins(old) | changes
    if isinstance(changes.get("env"), dict):
        fields["env"] = {name: value for name, value in (old.env | changes["env"]).items() if value is not None}
    return parse(fields, default_zone, old)


def masked(spec: Spec) -> dict[str, Any]:
    """Every field, with the write-only values hidden."""
    fields = msgspec.structs.asdict(spec)
    if spec.env:
        fields["env"] = dict.fromkeys(spec.env, MASK)
    if spec.notify:
        fields["notify"] = list(_receiver_masks(spec))
    return fields


def convert(data: object, shape: type[T], strict: bool = True) -> T:
    """msgspec.convert, with its complaint turned into a refusal that names the field."""
    try:
        return msgspec.convert(data, shape, strict=strict)
    except msgspec.ValidationError as error:
        text = str(error)
    known = {field.encode_name: field.type for field in msgspec.structs.fields(shape)}  # type: ignore[arg-type]
    if isinstance(data, dict) and (unknown := [name for name in data if name not in known]):
        name = unknown[0][:80]
        nearest = {"command": "exec", "cmd": "exec", "schedule": "cron"}.get(name)
        if nearest not in known:
            nearest = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0)[0]
        raise Refusal(f'unknown field {quoted(name)}; the nearest is "{nearest}"', field=name)
    found = re.search(r"`\$\.(\w+)|required field `(\w+)", text)
    field = found and (found[1] or found[2])
    problem = text.partition(" - at ")[0][:200].replace("`", "")
    if field and problem.startswith("Invalid enum"):
        problem += "; use one of " + ", ".join(re.findall(r"'(\w+)'", str(known[field])))
    raise Refusal(f"{field}: {problem}" if field else problem, field=field)


def is_id(reference: str) -> bool:
    return reference.isascii() and reference.isdigit()


def as_id(reference: str) -> int | None:
    """None also for more digits than any id has, which the database could not take as an integer."""
    return int(reference) if is_id(reference) and len(reference) < 16 else None


def check_receiver(url: str) -> None:
    try:
        parts = urlsplit(url)
        is_web = parts.scheme in ("http", "https")
        if not url.isprintable() or "://" not in url or (is_web and (not parts.hostname or parts.port == 0)):
            raise ValueError
    except ValueError:
        raise Refusal('notify takes URLs such as "https://example.com/hook"', field="notify") from None
    if is_web:
        return
    if not find_spec("apprise"):
        raise Refusal("mail and chat URLs need the extra: install minutely[apprise]", field="notify")
    import apprise

    if not apprise.Apprise().add(url):
        raise Refusal("a notify URL is neither http(s) nor one that apprise can use", field="notify")


def _check_text(field: str, value: object) -> None:
    if isinstance(value, str):
        if "\0" in value:
            raise Refusal(f"{field} holds a NUL byte, which no command can be given", field=field)
        if field in ("name", "project", "group", "nodes") and not value.isprintable():
            raise Refusal(f"{field} holds a character that cannot be printed: {quoted(value)}", field=field)
        if len(value.encode()) > MAX_TEXT_BYTES:
            raise Refusal(f"{field} is over {MAX_TEXT_BYTES} bytes; put it in a file", field=field)
    elif isinstance(value, tuple | dict):
        texts = [*value, *value.values()] if isinstance(value, dict) else value
        for text in texts:
            _check_text(field, text)
        if sum(len(str(text).encode()) + 1 for text in texts) > 5 * MAX_TEXT_BYTES:
            raise Refusal(f"{field} is over {5 * MAX_TEXT_BYTES} bytes in all; put it in a file", field=field)


def _check_command(spec: Spec) -> None:
    if not (spec.exec if isinstance(spec.exec, str) else spec.exec[0]).strip():
        raise Refusal('exec is empty; give a command such as "date"', field="exec")
    try:
        if spec.shell != "/bin/sh" and not (shlex.split(spec.shell) or [""])[0]:
            raise ValueError
    except ValueError:
        raise Refusal('shell is a program and its flags, such as "bash -o pipefail"', field="shell") from None
    for name in spec.env:
        if not name or "=" in name:
            raise Refusal('a name in env is empty or holds "="; write {"NAME": "value"}', field="env")
    if spec.timeout == 0:
        raise Refusal("a timeout of 0 would end every run at once; for none, use null", field="timeout")


def _check_triggers(spec: Spec) -> None:
    if spec.cron is None and not spec.after:
        raise Refusal('a job needs cron, such as "* * * * *" or "@manual", or else after', field="cron")
    schedule.parse("@manual" if spec.cron is None else spec.cron, spec.timezone)
    if spec.cron is not None and spec.on != "success":
        raise Refusal(f'on "{spec.on}" is for a job that has after and no cron', field="on")
    if spec.when is not None:
        condition.check(spec.when)


def _receiver_masks(spec: Spec) -> dict[str, str]:
    # Numbered, so that a client can drop one receiver and keep the others.
    return {f"{MASK}{number}": url for number, url in enumerate(spec.notify or (), 1)}


def _unmask(spec: Spec, old: Spec | None) -> None:
    for name, value in spec.env.items():
        if value == MASK:
            if not old or name not in old.env:
                raise Refusal(f"env {quoted(name)} is masked, but has no value to keep; send one", field="env")
            spec.env[name] = old.env[name]
    if spec.notify and old:
        masks = _receiver_masks(old)
        spec.notify = tuple(masks.get(url, url) for url in spec.notify)

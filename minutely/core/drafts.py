"""A job's JSON becomes a draft: checked, but not yet saved."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from minutely.core import checks
from minutely.errors import Refusal, quoted
from minutely.schedule import times
from minutely.schedule.rules import Plan
from minutely.store.rows import Job
from minutely.store.spec import Secret, Spec

MASK = "***"
DURATION_FIELDS = ("timeout", "retry_delay", "jitter")
LIST_FIELDS = ("after", "nodes", "notify")  # One item may stand for the list.
ANSWER_FIELDS = ("next", "last", "description", "recent", "source", "zone", "failing")


@dataclass
class InputRules:
    """What a daemon brings to the check of a job."""

    timezone: str  # This is for a job that names none.
    # Features check their own fields. Each check gets the job, and the names of the given fields.
    checks: list[Callable[[Spec, Collection[str]], None]]


@dataclass(slots=True)
class Draft:
    spec: Spec
    reference: str | None = None  # The id or the name of the job that it replaces.
    revision: object = None  # Of that job, as the sender saw it.
    keeps_pause: bool = True
    plan: Plan | None = None  # Worked out ahead, so that the write lock is held for less time.
    old: Job | None = None

    def address_to(self, reference: str) -> None:
        self.reference = reference
        if not self.spec.name and not checks.is_id(reference):
            self.spec.name = reference
            checks.check_text("name", checks.convert({"name": reference}, Spec).name)
            checks.check_spec(self.spec)

    def merged(self) -> Spec:
        """The spec with what it takes over from the old job: masked secrets, and the pause."""
        spec, old = self.spec, self.old.spec if self.old else Spec()
        spec.paused = old.paused if self.keeps_pause else spec.paused
        spec.cron = self.plan.text if self.plan else spec.cron
        missing: list[tuple[str, str]] = []

        def unmask(field: str, name: str, value: Secret, kept: Secret | None) -> Secret:
            if value == MASK and kept is None:
                missing.append((field, name))
            return kept if value == MASK and kept is not None else value

        spec.env = {
            name: unmask("env", name, value, old.env.get(name)) for name, value in spec.env.items()
        }
        if spec.http:
            new, before = spec.http.headers, old.http.headers if old.http else {}
            spec.http.headers = {
                name: unmask("http", name, value, before.get(name)) for name, value in new.items()
            }
        if spec.ping:
            spec.ping = unmask("ping", "URL", spec.ping, old.ping)
        if spec.notify:
            urls = {f"{MASK}{number}": url for number, url in enumerate(old.notify or (), 1)}
            spec.notify = tuple(urls.get(str(url), url) for url in spec.notify)
            missing += [("notify", url) for url in map(str, spec.notify) if url.startswith(MASK)]
        if missing:
            names = ", ".join(f"{field} {quoted(name)}" for field, name in missing[:20])
            raise Refusal(
                f"{names} is masked, but has no value to keep; send one", field=missing[0][0]
            )
        return spec


def parse(data: object, rules: InputRules, old: Job | None = None) -> Draft:
    """With `old`, the data is a JSON merge patch: null resets a field, and env changes name by name."""
    if not isinstance(data, dict):
        raise Refusal('a job is a JSON object such as {"cron": "* * * * *", "exec": "date"}')
    if "id" not in data and (
        name := next((name for name in ANSWER_FIELDS if data.get(name)), None)
    ):
        raise Refusal(f"{name} is set by the daemon; for a text of your own, use note", field=name)
    given = {
        name: _tidy(name, value)
        for name, value in data.items()
        if name not in (*ANSWER_FIELDS, "id", "revision")
    }
    fields = _merge(msgspec.to_builtins(old.spec) if old else {}, given)
    fields |= {
        name: None for name in given if name not in Spec.__struct_fields__
    }  # Unknown, null or not.
    spec = checks.convert({"timezone": rules.timezone} | fields, Spec)
    for name, value in given.items():
        checks.check_text(name, value)
    checks.check_spec(spec)
    for check in rules.checks:
        check(spec, given.keys())
    for entry in spec.nodes if "nodes" in given else ():
        checks.check_node_name(entry.removeprefix("!"), "nodes")
    if isinstance(spec.ping, str) and spec.ping != MASK:
        checks.check_web_address(spec.ping, "ping")
    if spec.http and spec.http.method == replace(spec.http, method=None).verb:
        spec.http.method = None  # So that a job is equal to itself as it was shown.
    reference = data.get("id", spec.name)  # "id": null asks for a new job.
    keeps_pause = "paused" not in given
    return Draft(
        spec,
        None if reference is None else str(reference),
        data.get("revision"),
        keeps_pause,
        old=old,
    )


def masked(spec: Spec) -> Spec:
    """With the write-only values hidden. The path of a secret's file is no secret."""
    if spec.env:
        spec = replace(spec, env={name: _mask(value) for name, value in spec.env.items()})
    if spec.http:
        headers = {name: _mask(value) for name, value in spec.http.headers.items()}
        spec = replace(spec, http=replace(spec.http, method=spec.http.verb, headers=headers))
    if spec.notify:  # Numbered, so that a client can drop one receiver and keep the others.
        spec = replace(
            spec, notify=tuple(_mask(url, str(number)) for number, url in enumerate(spec.notify, 1))
        )
    return replace(spec, ping=_mask(spec.ping)) if spec.ping else spec


def _tidy(name: str, value: Any) -> Any:
    """The spellings that people use, as the one that is stored."""
    if name in DURATION_FIELDS and value is not None:
        return times.duration(value, name)
    if name in LIST_FIELDS and isinstance(value, str | int | dict):
        return [value]
    if name == "http" and isinstance(value, dict) and isinstance(value.get("method"), str):
        return value | {"method": value["method"].upper()}
    if isinstance(value, str):
        return (
            {"url": value}
            if name == "http"
            else value.strip(" ")
            if name in checks.LABEL_FIELDS
            else value
        )
    return value


def _merge(
    old: dict[str, Any], changes: dict[str, Any], nested: tuple[str, ...] = ("env", "http")
) -> dict[str, Any]:
    merged = old | changes
    for name in nested:
        if isinstance(changes.get(name), dict):
            before = old.get(name) or {}
            if name == "headers":  # Their names are the same in any case.
                changed = {header.lower() for header in changes[name]}
                before = {
                    header: value
                    for header, value in before.items()
                    if header.lower() not in changed
                }
            merged[name] = _merge(before, changes[name], ("headers",) if name == "http" else ())
    return {name: value for name, value in merged.items() if value is not None}


def _mask(value: Secret, number: str = "") -> Secret:
    return MASK + number if isinstance(value, str) else value

"""Reads a list of jobs in YAML or JSON. It walks the parser's events, which is quick and keeps the lines."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec
import yaml

from minutely.errors import Refusal, quoted
from minutely.sources.reading import MAX_BYTES, Reading, at_line

MAX_DEPTH, MAX_VALUES = 20, 1_000_000
# In the other fields a bare word is the text that was typed, as in `exec: true`, `cwd: ~` and `PIN: 0123`.
NOT_TEXT = (
    "paused",
    "failover",
    "retries",
    "priority",
    "shards",
    "timeout",
    "retry_delay",
    "jitter",
)
LITERAL = re.compile(
    r"true|false|null|-?(0|[1-9]\d{0,30})(\.\d+(e[-+]\d\d)?)?", re.ASCII | re.IGNORECASE
)
QUOTES = """a value that starts with one of * & # @ ! [ { or holds ": " needs quotes, as in cron: "*/5 * * * *\""""


def read(text: str) -> Reading:
    walk = cache(lambda: Walk(text))
    try:  # JSON is YAML too, but has quicker readers. Its lines are looked for only if an error needs one.
        json.loads(text, object_pairs_hook=_refuse_twins)
        jobs = msgspec.json.decode(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        jobs = walk().document
    if not isinstance(jobs, list):
        raise Refusal('a job file is a list: each job starts with "- ", and [] is no jobs')

    def line_of(item: int, name: str | None) -> int | None:
        with suppress(Refusal):
            return walk().lines.get((item, name)) or walk().lines.get((item,))
        return None

    return Reading(jobs, line_of)


def _refuse_twins(pairs: list[tuple[str, Any]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError


class Walk:
    def __init__(self, text: str) -> None:
        self.events: Iterator[Any] = yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader))
        self.lines: dict[tuple[Any, ...], int] = {}
        self.anchors: dict[str, Any] = {}
        self.line = self.count = self.size = 0
        try:
            documents = [
                self.value(event, ()) for event in self.events if isinstance(event, yaml.NodeEvent)
            ]
        except yaml.reader.ReaderError as error:
            raise Refusal(
                f"YAML does not allow the character U+{error.character:04X}; leave it out"
            ) from None
        except yaml.MarkedYAMLError as error:
            raise _explain(error, text.splitlines()) from None
        except Refusal as refusal:
            raise at_line(refusal, self.line) from None
        if len(documents) > 1:
            raise Refusal('a job file is one list; remove the "---" between its parts')
        self.document = documents[0] if documents else None

    def value(self, event: Any, path: tuple[Any, ...]) -> Any:
        """`path` leads to the value: the job's place in the list, its field, and so on."""
        self.line = event.start_mark.line + 1
        if len(path) <= 2:
            self.lines.setdefault(path, self.line)
        if isinstance(
            event, yaml.AliasEvent
        ):  # No error repeats the value, which may be a password.
            if event.anchor not in self.anchors:
                raise Refusal(
                    f"YAML reads this as an alias, which has no anchor above it; {QUOTES}"
                )
            return self.weigh(self.anchors[str(event.anchor)], len(path))
        if event.tag:
            raise Refusal(f"YAML reads this as a tag; {QUOTES}")
        value = self.weigh(getattr(event, "value", None), len(path))
        if isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(event_within := next(self.events), yaml.SequenceEndEvent):
                value.append(self.value(event_within, (*path, len(value))))
        elif isinstance(event, yaml.MappingStartEvent):
            value = self.mapping(path)
        elif not event.style:
            value = _bare_word(value, path)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def mapping(self, path: tuple[Any, ...]) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        while not isinstance(key := next(self.events), yaml.MappingEndEvent):
            self.line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent) or key.value in fields:
                raise Refusal(
                    f"{quoted(key.value)} is given twice" if hasattr(key, "value") else QUOTES
                )
            fields[key.value] = self.value(next(self.events), (*path, key.value))
        merged = fields.pop("<<", [])
        for defaults in merged if isinstance(merged, list) else [merged]:
            if not isinstance(defaults, dict):
                raise Refusal("<< takes the alias of a mapping")
            fields = defaults | fields
        return fields

    def weigh(self, value: Any, depth: int) -> Any:
        """Count a value against the limits. An alias counts as all that it stands for."""
        self.count += 1
        if isinstance(value, str):
            self.size += len(value)
        elif isinstance(value, list | dict):
            for part in [*value, *value.values()] if isinstance(value, dict) else value:
                self.weigh(part, depth + 1)
        if depth > MAX_DEPTH or self.count > MAX_VALUES or self.size > MAX_BYTES:
            limits = f"{MAX_DEPTH} levels, {MAX_VALUES} values and {MAX_BYTES >> 20} MiB"
            raise Refusal(
                f"with its aliases written out, a job file has at most {limits}", "too_large"
            )
        return value


def _explain(error: Any, lines: list[str]) -> Refusal:
    """The parser may stumble a line after the cause, or at the end of the file if a quote is left open."""
    last = error.problem_mark.line + 1
    for number, line in list(enumerate(lines, 1))[max(last - 2, 0) : last]:
        if odd := re.search(r"^ *\t|[\xa0\u200b\ufeff]", line):
            return at_line(
                Refusal(f"this is not YAML; use spaces in place of {quoted(odd[0][-1])}"), number
            )
    first = error.context_mark.line + 1 if "quoted" in str(error.context) else last
    return at_line(
        Refusal(f"this is not YAML ({error.problem}); check the indentation; {QUOTES}"), first
    )


def _bare_word(word: str, path: tuple[Any, ...]) -> Any:
    if len(path) == 2 and (word in ("", "null") or (word == "~" and path[1] != "cwd")):
        return None
    if (
        len(path) > 2 and not word
    ):  # Such as `PASS: &secret`, `PASS: #secret`, `{PASS:secret}` and `{PASS: sec,ret}`.
        raise Refusal(
            f'a value is missing here, or YAML misreads it; write NAME: "value", or "" for none; {QUOTES}'
        )
    is_typed = path[1] in NOT_TEXT if len(path) == 2 else path[1:3] == ("http", "body")
    return json.loads(word.lower()) if is_typed and LITERAL.fullmatch(word) else word

"""Reads a list of jobs in YAML or JSON."""

import json
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec
import yaml

from minutely.errors import Refusal, quoted
from minutely.sources import scalars
from minutely.sources.reading import MAX_BYTES, Reading, at_line

MAX_DEPTH = 20
MAX_VALUES = 1_000_000
QUOTES = (
    'a value that starts with one of * & # @ ! [ { or holds ": " needs quotes, '
    'as in cron: "*/5 * * * *"'
)
ODD_SPACE = re.compile(r"^ *\t|[\xa0\u200b\ufeff]")

# The way to a value: the job's place in the list, then its field, then the keys within that.
Path = tuple[int | str, ...]


def read(text: str) -> Reading:
    """JSON is YAML too, but has quicker readers. Its lines are found only if an error needs one."""

    @cache
    def as_yaml() -> Document:
        return Document(text)

    def line_of(item: int, field: str | None) -> int | None:
        try:
            lines = as_yaml().lines
        except Refusal:  # YAML does not take quite all that JSON allows.
            return None
        return lines.get((item, field or "")) or lines.get((item,))

    try:
        jobs = _read_json(text)
    except (ValueError, RecursionError, msgspec.DecodeError):
        jobs = as_yaml().value
    if not isinstance(jobs, list):
        raise Refusal('a job file is a list: each job starts with "- ", and [] is no jobs')
    return Reading(jobs, line_of)


def _read_json(text: str) -> object:
    """Only the standard library notices a repeated key, and only msgspec refuses NaN."""
    json.loads(text, object_pairs_hook=_refuse_repeated_keys)
    return msgspec.json.decode(text)


def _refuse_repeated_keys(pairs: list[tuple[str, object]]) -> None:
    if len(dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")


class Document:
    """Builds a YAML document from the parser's events, which is quick and keeps the lines.

    No error repeats a value, since that may be a password.
    """

    def __init__(self, text: str) -> None:
        loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
        self.events: Iterator[Any] = yaml.parse(text, loader)
        self.lines: dict[Path, int] = {}  # Of each job, and of each of its fields.
        self.anchors: dict[str, object] = {}
        self.line = 0
        self.value_count = 0
        self.text_size = 0
        try:
            documents = self._read_documents()
        except yaml.reader.ReaderError as error:
            message = f"YAML does not allow the character U+{error.character:04X}; leave it out"
            raise Refusal(message) from None
        except yaml.MarkedYAMLError as error:
            raise _explain(error, text.splitlines()) from None
        except Refusal as refusal:
            raise at_line(refusal, self.line) from None
        if len(documents) > 1:
            raise Refusal('a job file is one list; remove the "---" between its parts')
        self.value = documents[0] if documents else None

    def _read_documents(self) -> list[object]:
        starts = (event for event in self.events if isinstance(event, yaml.NodeEvent))
        return [self._read_value(event, ()) for event in starts]

    def _read_value(self, event: Any, path: Path) -> object:
        """Read the value that starts with this event, and take its other events."""
        self.line = event.start_mark.line + 1
        if len(path) <= 2:
            self.lines.setdefault(path, self.line)
        if isinstance(event, yaml.AliasEvent):
            return self._read_alias(str(event.anchor), path)
        if event.tag:
            raise Refusal(f"YAML reads this as a tag; {QUOTES}")
        self._count(getattr(event, "value", None), len(path))
        value: object
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style else _bare_word(event, path)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._read_list(path)
        else:
            value = self._read_mapping(path)
        if event.anchor:
            self.anchors[event.anchor] = value
        return value

    def _read_alias(self, anchor: str, path: Path) -> object:
        if anchor not in self.anchors:
            raise Refusal(f"YAML reads this as an alias, which has no anchor above it; {QUOTES}")
        self._count(self.anchors[anchor], len(path))
        return self.anchors[anchor]

    def _read_list(self, path: Path) -> list[object]:
        items: list[object] = []
        for event in self.events:
            if isinstance(event, yaml.SequenceEndEvent):
                break
            items.append(self._read_value(event, (*path, len(items))))
        return items

    def _read_mapping(self, path: Path) -> dict[str, object]:
        mapping: dict[str, object] = {}
        for key in self.events:
            if isinstance(key, yaml.MappingEndEvent):
                break
            self.line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarEvent):
                raise Refusal(QUOTES)
            if key.value in mapping:
                raise Refusal(f"{quoted(key.value)} is given twice")
            mapping[key.value] = self._read_value(next(self.events), (*path, key.value))
        return _with_defaults(mapping) if "<<" in mapping else mapping

    def _count(self, value: object, depth: int) -> None:
        """Count a value against the limits. An alias counts as all that it stands for."""
        self.value_count += 1
        if isinstance(value, str):
            self.text_size += len(value)
        elif isinstance(value, list | dict):
            parts = [*value, *value.values()] if isinstance(value, dict) else value
            for part in parts:
                self._count(part, depth + 1)
        if depth > MAX_DEPTH or self.value_count > MAX_VALUES or self.text_size > MAX_BYTES:
            limits = f"{MAX_DEPTH} levels, {MAX_VALUES} values and {MAX_BYTES >> 20} MiB"
            message = f"with its aliases written out, a job file has at most {limits}"
            raise Refusal(message, "too_large")


def _with_defaults(mapping: dict[str, object]) -> dict[str, object]:
    """The key << gives a mapping, or a list of them, whose entries are defaults for this one."""
    merged = mapping.pop("<<")
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise Refusal("<< takes the alias of a mapping")
        mapping = defaults | mapping
    return mapping


def _bare_word(event: yaml.ScalarEvent, path: Path) -> object:
    """A word without quotes is the text that was typed, as in `exec: true` and `PIN: 0123`.

    There are two exceptions: null resets a field, and a call's body is read as YAML 1.2. A field
    that takes a number or a boolean is converted from its text later, as for any other input.
    """
    word = event.value
    place = path[1:]
    is_anchor_alone = event.anchor and not word
    if place[:2] == ("http", "body") and not is_anchor_alone:
        return scalars.value_of(word)
    if word in scalars.NULLS and _is_field(place):
        is_home_folder = place == ("cwd",) and word == "~"
        return word if is_home_folder else None
    if place and not word:
        # YAML makes this of `PASS: &secret`, `PASS: #secret` and `{PASS: sec,ret}`.
        problem = "a value is missing here, or YAML misreads it"
        raise Refusal(f'{problem}; write NAME: "value", or "" for none; {QUOTES}')
    return word


def _is_field(place: Path) -> bool:
    """True for a field of a job, or a field of its `http`."""
    return len(place) == 1 or (len(place) == 2 and place[0] == "http")


def _explain(error: Any, lines: list[str]) -> Refusal:
    """Turn the parser's error into one that names the line of the cause, and the likely fix."""
    number = error.problem_mark.line + 1
    for suspect in (number - 1, number):  # The parser may stumble one line after an odd space.
        odd = ODD_SPACE.search(lines[suspect - 1]) if 1 <= suspect <= len(lines) else None
        if odd:
            message = f"this is not YAML; use spaces in place of {quoted(odd[0][-1])}"
            return at_line(Refusal(message), suspect)
    if "quoted" in str(error.context):  # An open quote is only noticed at the end of the file.
        number = error.context_mark.line + 1
    message = f"this is not YAML ({error.problem}); check the indentation; {QUOTES}"
    return at_line(Refusal(message), number)

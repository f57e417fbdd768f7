"""What both readers make of a file: jobs as the API takes them, and the line of each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from minutely.errors import Refusal

MAX_BYTES = 16 << 20


@dataclass
class Reading:
    jobs: list[Any] = field(default_factory=list)
    line_of: Callable[[int, str | None], int | None] = lambda item, name: (
        None
    )  # Of a job, or of one of its fields.
    is_crontab: bool = False
    notes: list[str] = field(default_factory=list)
    errors: list[Refusal] = field(default_factory=list)

    def locate(self, refusal: Refusal, item: int) -> Refusal:
        line = self.line_of(item, refusal.field)
        return at_line(refusal, line) if line else refusal.at(f"item {item + 1}", item=item)


def at_line(refusal: Refusal, line: int) -> Refusal:
    return refusal.at(f"line {line}", line=line)


def read_file(path: Path) -> str:
    try:
        with open(0 if str(path) == "-" else path, encoding="utf-8-sig") as file:
            text = file.read(MAX_BYTES + 1)
    except (OSError, UnicodeDecodeError) as error:
        raise Refusal(
            f"cannot read {path}: {getattr(error, 'strerror', 'it is not UTF-8')}"
        ) from None
    if len(text) > MAX_BYTES:
        raise Refusal(f"{path} is over {MAX_BYTES >> 20} MiB", "too_large")
    return text

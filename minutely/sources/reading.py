"""What the readers of crontabs and job files share: reading a file, and the form of the result."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from minutely.errors import Refusal

MAX_BYTES = 16 << 20
MAX_ERRORS = 50
FORMAT_COMMENT = re.compile(r"^# *format: *(user|system)[^\S\n]*$", re.MULTILINE)


def _no_line(item: int, field: str | None) -> None:
    return None


@dataclass
class Reading:
    """A file's jobs as the API takes them, not yet checked."""

    jobs: list[Any] = field(default_factory=list)
    # Given a job's place in `jobs` and perhaps one of its fields, this returns the line.
    line_of: Callable[[int, str | None], int | None] = _no_line
    is_crontab: bool = False
    notes: list[str] = field(default_factory=list)
    errors: list[Refusal] = field(default_factory=list)

    def locate(self, refusal: Refusal, item: int) -> Refusal:
        """The same error about a job, starting with the job's line or else its place."""
        line = self.line_of(item, refusal.field)
        if line:
            return at_line(refusal, line)
        return refusal.at(f"item {item + 1}", item=item)

    def add_error(self, refusal: Refusal, item: int) -> None:
        """Keep an error about a job for later, so that the author sees all of them at once."""
        self.errors.append(self.locate(refusal, item))
        if len(self.errors) >= MAX_ERRORS:
            self.raise_errors()

    def raise_errors(self) -> None:
        """If there are errors, raise them as one, with a line of text for each."""
        if not self.errors:
            return
        errors = sorted(self.errors, key=lambda error: error.place.get("line", 0))
        message = "\n".join(str(error) for error in errors[:MAX_ERRORS])
        first = errors[0]
        raise Refusal(message, first.code, first.field, **first.place) from None


def at_line(refusal: Refusal, line: int) -> Refusal:
    return refusal.at(f"line {line}", line=line)


def with_plain_line_ends(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_file(path: Path) -> str:
    """The text of a file, or of standard input for the path "-"."""
    try:
        with open(0 if str(path) == "-" else path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise Refusal(f"cannot read {path}: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise Refusal(f"{path} is over {MAX_BYTES >> 20} MiB", "too_large")
    try:
        return with_plain_line_ends(data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = len(error.object[: error.start + 1].splitlines())
        raise at_line(Refusal("this is not UTF-8; save the file as UTF-8"), line) from None


def stated_format(text: str) -> str | None:
    """The format that a crontab states in a comment: "user", or "system" for a user column."""
    comment = FORMAT_COMMENT.search(text)
    return comment[1] if comment else None


def crontab_format(path: Path, text: str) -> str | None:
    """The format that a crontab states, or else the one that cron gives to a file at its path."""
    path = path.absolute()
    is_system_file = path == Path("/etc/crontab") or path.parent.name == "cron.d"
    return stated_format(text) or ("system" if is_system_file else None)

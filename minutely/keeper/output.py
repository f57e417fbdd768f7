"""A command's output: secrets are masked, its head and tail are kept, and some lines set variables."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cached_property

HEAD_BYTES = TAIL_BYTES = 64 * 1024
MAX_LINE_BYTES = 16 * 1024
MIN_SECRET_LENGTH = 8
MAX_VARIABLES = 101  # One more than the daemon takes, so that it can say so.
SET_VALUE = re.compile(rb"^[ \t]*\$\{setValue\((?:(.*)\)\}[ \t\r]*|(.{8300,}))$", re.MULTILINE)


class Output:
    """Bounded, however much it is fed."""

    def __init__(self, secrets: Iterable[str], log_lines: Callable[[bytes], None]) -> None:
        self.head = self.tail = b""
        self.size = 0
        self.sets: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._given = secrets
        self._log_lines = log_lines
        self._held = self._log_line = self._raw_line = b""

    @cached_property
    def _secret_texts(self) -> list[str]:
        """A secret of several lines is often printed in pieces, so each line is one too."""
        lines = [
            line.strip() for secret in self._given if "\n" in secret for line in secret.split("\n")
        ]
        return [
            *filter(None, self._given),
            *(line for line in lines if len(line) >= MIN_SECRET_LENGTH),
        ]

    @cached_property
    def _secrets(self) -> list[bytes]:
        return sorted(map(os.fsencode, self._secret_texts), key=len, reverse=True)

    def feed(self, data: bytes) -> None:
        """No data means the end."""
        if not (data or self.size or self._held):
            return
        lines, self._raw_line = _whole_lines(self._raw_line + data, is_end=not data, rest=b"...")
        if lines and b"${setValue(" in lines:
            self._scan(lines)
        shown = self._mask(self._held + data, is_end=not data) if self._secrets else data
        room = HEAD_BYTES - len(self.head)
        self.head, self.tail = self.head + shown[:room], (self.tail + shown[room:])[-TAIL_BYTES:]
        self.size += len(shown)
        lines, self._log_line = _whole_lines(self._log_line + shown, is_end=not data)
        if lines is not None:
            self._log_lines(lines)

    def _mask(self, data: bytes, is_end: bool) -> bytes:
        """A secret may be cut between two reads, so an end that could begin one is held back."""
        cut = len(data) if is_end else min(_start_of_part(data, secret) for secret in self._secrets)
        shown, done = [], 0
        if any(secret in data for secret in self._secrets):
            for match in re.finditer(b"|".join(map(re.escape, self._secrets)), data):
                if match.start() < cut:
                    shown += [data[done : match.start()], b"***"]
                    done = match.end()
        self._held = data[max(cut, done) :]
        return b"".join(shown) + data[done:cut]

    def _scan(self, lines: bytes) -> None:
        for match in SET_VALUE.finditer(lines):
            text = (match[1] or match[2] or b"")[:MAX_LINE_BYTES]
            name, equals, value = text.decode(errors="replace").partition("=")
            name = name.strip()[:80] if equals else f"{name[:80]} (no =)"
            held = tuple(secret for secret in self._secret_texts if os.fsencode(secret) in text)
            name = "***" if any(secret in name or secret not in value for secret in held) else name
            if name in self.sets or len(self.sets) < MAX_VARIABLES:
                self.sets[name] = (value, held)


def _whole_lines(data: bytes, is_end: bool, rest: bytes = b"") -> tuple[bytes | None, bytes]:
    """The lines that are whole, and what is left. A line that is too long counts as whole, and goes on as `rest`."""
    lines, newline, left = data.rpartition(b"\n")
    if left and (is_end or len(left) > MAX_LINE_BYTES):
        return data, b"" if is_end else rest
    return lines if newline else None, left


def _start_of_part(data: bytes, secret: bytes) -> int:
    start = max(len(data) - len(secret), -1)
    while (start := data.find(secret[0], start + 1)) >= 0:
        if secret.startswith(data[start:]):
            return start
    return len(data)

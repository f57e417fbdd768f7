"""An attempt's output: secrets are masked, its head and tail are kept, and lines set variables."""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property

HEAD_BYTES = TAIL_BYTES = 64 * 1024
MAX_LINE_BYTES = 16 * 1024
MIN_SECRET_LENGTH = 8
MAX_VARIABLES = 101  # One more than the daemon takes, so that the daemon can say so.
MAX_NAME_LENGTH = 80
# The second form is a line that was too long to see its end. The daemon refuses its value.
SET_VALUE = re.compile(rb"^[ \t]*\$\{setValue\((?:(.*)\)\}[ \t\r]*|(.{8300,}))$", re.MULTILINE)


class Output:
    """Takes a bounded amount of memory, however much it is fed."""

    def __init__(self, secrets: Sequence[str], log_lines: Callable[[bytes], None]) -> None:
        self.head = b""
        self.tail = b""
        self.size = 0
        # By name: the value, and the secrets that the value holds.
        self.variables: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._given_secrets = secrets
        self._log_lines = log_lines
        self._held_back = b""  # The last bytes, if they may be the beginning of a secret.
        self._unlogged = b""  # The last line, if it is not whole yet. It is masked.
        self._unscanned = b""  # The same line, not masked.

    def feed(self, data: bytes) -> None:
        self._take(data, is_end=False)

    def finish(self) -> None:
        """No more is coming, so let go of what was held back."""
        if self.size or self._held_back:
            self._take(b"", is_end=True)

    def _take(self, data: bytes, is_end: bool) -> None:
        self._scan_for_variables(data, is_end)
        shown = self._mask(data, is_end) if self._secret_bytes else data
        room = HEAD_BYTES - len(self.head)
        self.head += shown[:room]
        self.tail = (self.tail + shown[room:])[-TAIL_BYTES:]
        self.size += len(shown)
        lines, self._unlogged = _split_whole_lines(self._unlogged + shown, is_end)
        if lines is not None:
            self._log_lines(lines)

    @cached_property
    def _secrets(self) -> list[str]:
        """A secret of several lines is often printed in pieces, so each line is a secret too."""
        secrets = [secret for secret in self._given_secrets if secret]
        for secret in self._given_secrets:
            if "\n" in secret:
                lines = (line.strip() for line in secret.split("\n"))
                secrets += [line for line in lines if len(line) >= MIN_SECRET_LENGTH]
        return secrets

    @cached_property
    def _secret_bytes(self) -> list[bytes]:
        """The longest come first, since one secret may contain another."""
        return sorted(map(os.fsencode, self._secrets), key=len, reverse=True)

    def _mask(self, new_data: bytes, is_end: bool) -> bytes:
        """A secret may be split between two reads, so an end that could begin one is held back."""
        data = self._held_back + new_data
        hold_from = len(data)
        if not is_end:
            hold_from = min(_start_of_part(data, secret) for secret in self._secret_bytes)
        pieces = []
        done = 0
        for match in self._find_secrets(data):
            if match.start() < hold_from:
                pieces += [data[done : match.start()], b"***"]
                done = match.end()
        pieces.append(data[done:hold_from])
        self._held_back = data[max(hold_from, done) :]
        return b"".join(pieces)

    def _find_secrets(self, data: bytes) -> list[re.Match[bytes]]:
        # A plain search is much faster than the pattern, and nearly always finds nothing.
        if not any(secret in data for secret in self._secret_bytes):
            return []
        pattern = b"|".join(map(re.escape, self._secret_bytes))
        return list(re.finditer(pattern, data))

    def _scan_for_variables(self, data: bytes, is_end: bool) -> None:
        # The rest of an overlong line goes on after "...", so that it cannot pass for a new line.
        lines, self._unscanned = _split_whole_lines(self._unscanned + data, is_end, b"...")
        if lines and b"${setValue(" in lines:
            for match in SET_VALUE.finditer(lines):
                assignment = match[1] or match[2] or b""
                self._set_variable(assignment[:MAX_LINE_BYTES])

    def _set_variable(self, assignment: bytes) -> None:
        """Note a variable, valid or not. The daemon refuses a bad name, and quotes that name."""
        name, equals_sign, value = assignment.decode(errors="replace").partition("=")
        name = name.strip()[:MAX_NAME_LENGTH]
        if not equals_sign:
            name += " (no =)"
        secrets = tuple(secret for secret in self._secrets if os.fsencode(secret) in assignment)
        if any(secret in name or secret not in value for secret in secrets):
            name = "***"
        if name in self.variables or len(self.variables) < MAX_VARIABLES:
            self.variables[name] = (value, secrets)


def _split_whole_lines(
    data: bytes, is_end: bool, continuation: bytes = b""
) -> tuple[bytes | None, bytes]:
    """Return the lines that are whole, or None if there are none, and what is left.

    A line that is too long counts as whole, and `continuation` is left in its place.
    """
    lines, newline, rest = data.rpartition(b"\n")
    if rest and is_end:
        return data, b""
    if len(rest) > MAX_LINE_BYTES:
        return data, continuation
    if not newline:
        return None, rest
    return lines, rest


def _start_of_part(data: bytes, secret: bytes) -> int:
    """Where the data ends in the first part of the secret. If it does not, the data's length."""
    start = data.find(secret[0], max(len(data) - len(secret) + 1, 0))
    while start >= 0:
        if secret.startswith(data[start:]):
            return start
        start = data.find(secret[0], start + 1)
    return len(data)

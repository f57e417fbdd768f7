"""An attempt's output: its secrets are masked, it is logged and kept, and lines set variables.

The head and the tail stay in memory. The middle is handed on in chunks, up to the limit.
"""

import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property

HEAD_BYTES = TAIL_BYTES = 64 * 1024
USUAL_LIMIT = 100_000_000  # The daemon tells the keeper of any other limit.
MAX_LINE_BYTES = 16 * 1024
MIN_SECRET_LENGTH = 8
MAX_VARIABLES = 101  # One more than the daemon takes, so that the daemon can say so.
MAX_NAME_LENGTH = 80
# The second form is a line that was too long to see its end. The daemon refuses its value.
SET_VALUE = re.compile(rb"^[ \t]*\$\{setValue\((?:(.*)\)\}[ \t\r]*|(.{8300,}))$", re.MULTILINE)


class Output:
    """Takes a bounded amount of memory, however much it is fed."""

    def __init__(
        self,
        secrets: Sequence[str],
        limit: int,
        log_lines: Callable[[bytes], None],
        keep_chunk: Callable[[int, bytes], None],
    ) -> None:
        """`keep_chunk` is given a chunk's offset, and the chunk."""
        self.head = b""
        self.tail = b""
        self.size = 0
        # By name: the value, and the secrets that the value holds.
        self.variables: dict[str, tuple[str, tuple[str, ...]]] = {}
        self._given_secrets = secrets
        self._log_lines = log_lines
        self._keep_chunk = keep_chunk
        # Of an output that passes the limit, all before `_cut_at` is kept, and the tail.
        self._max_tail = min(TAIL_BYTES, limit // 2)
        self._cut_at = limit - self._max_tail
        self._max_head = min(HEAD_BYTES, self._cut_at)
        self._next_chunk_at = self._max_head
        self._is_finished = False
        self._held_back = b""  # The last bytes, if they may be the beginning of a secret.
        self._unlogged = b""  # The last line, if it is not whole yet. It is masked.
        self._unscanned = b""  # The same line, not masked.

    def feed(self, data: bytes) -> None:
        self._take(data, is_end=False)

    def finish(self) -> None:
        """Let go of what was held back. Whatever is fed after this is only logged."""
        if self.size or self._held_back:
            self._take(b"", is_end=True)
        self._is_finished = True

    def _take(self, data: bytes, is_end: bool) -> None:
        self._scan_for_variables(data, is_end)
        shown = self._mask(data, is_end) if self._secret_bytes else data
        if not self._is_finished:
            self._keep(shown)
        lines, self._unlogged = _split_whole_lines(self._unlogged + shown, is_end)
        if lines is not None:
            self._log_lines(lines)

    def _keep(self, data: bytes) -> None:
        room = self._max_head - len(self.head)
        self.head += data[:room]
        self.size += len(data)
        if len(data) > room:
            recent = self.tail + data[room:]
            self.tail = recent[-self._max_tail :]
            self._hand_on_chunk(recent)

    def _hand_on_chunk(self, recent: bytes) -> None:
        """Once a byte has left the tail, hand it on together with all that has come since."""
        tail_start = self.size - len(self.tail)
        if self._next_chunk_at < min(tail_start, self._cut_at):
            recent_start = self.size - len(recent)
            chunk = recent[self._next_chunk_at - recent_start : self._cut_at - recent_start]
            self._keep_chunk(self._next_chunk_at, chunk)
            self._next_chunk_at += len(chunk)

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

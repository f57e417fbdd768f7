"""A command's output: its head and tail are kept, its lines go to the log, and some set variables."""

from minutely import log, variables
from minutely.errors import Refusal
from minutely.rows import KeptOutput

HEAD_BYTES = TAIL_BYTES = 64 * 1024
MAX_LINE_BYTES = 16 * 1024


class Output:
    """Bounded, however much it is fed."""

    def __init__(self, label: str) -> None:
        self.label = label
        self.kept = (b"", b"", 0)  # Head, tail and full size, replaced as one: another thread reads them.
        self.variables: dict[str, str] = {}
        self.problem: str | None = None
        self._line = b""
        self._is_mid_line = False
        self._is_sealed = False

    def feed(self, data: bytes) -> None:
        if not self._is_sealed:
            head, tail, size = self.kept
            room = HEAD_BYTES - len(head)
            self.kept = (head + data[:room], (tail + data[room:])[-TAIL_BYTES:], size + len(data))
        lines, newline, self._line = (self._line + data).rpartition(b"\n")
        if newline:
            self._emit(lines)
        if len(self._line) > MAX_LINE_BYTES:
            if not self._is_mid_line and self._line.startswith(variables.MARK):
                self.problem = f"a variable is over {variables.MAX_VALUE_BYTES} bytes"
            self._is_mid_line = True
            self.flush()
            self._is_mid_line = True

    def flush(self) -> None:
        if self._line:
            self._emit(self._line)
            self._line = b""

    def seal(self) -> None:
        """The run is over. What its background processes still print goes only to the log."""
        self.flush()
        self._is_sealed = True

    def _emit(self, lines: bytes) -> None:
        log.output(self.label, lines)
        if not self._is_sealed and variables.MARK in lines:
            try:
                variables.scan(lines.partition(b"\n")[2] if self._is_mid_line else lines, self.variables)
            except Refusal as refusal:
                self.problem = str(refusal)
        self._is_mid_line = False


def read(kept: KeptOutput, offset: int) -> bytes:
    """What is kept from `offset` on. The offset counts all that the command printed."""
    tail_start = kept.size - len(kept.tail)
    left_out = tail_start - max(offset, len(kept.head))
    gap = b"\n[... %d bytes left out ...]\n" % left_out if left_out > 0 else b""
    return kept.head[offset:] + gap + kept.tail[max(offset - tail_start, 0) :]

"""Finding the lines of an output that hold some text."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from minutely.output.reading import Gap, Piece

CONTEXT_BYTES = 250  # Of a long line, so much is shown on each side of the text.
MAX_LINE_BYTES = 1 << 20  # A longer line is searched in parts, and may be found in each.


class Match(NamedTuple):
    offset: int  # This is where `text` begins.
    text: bytes
    line_end: int  # A search for more goes on at this offset.


def search(pieces: Iterable[Piece | Gap], text: bytes) -> Iterator[Match]:
    """Yield a match for each line that holds the text. The case of A to Z does not matter."""
    wanted = text.lower()
    for lines in _whole_lines(pieces, overlap=len(wanted) - 1):
        yield from _matches_in(lines, wanted)


def _whole_lines(pieces: Iterable[Piece | Gap], overlap: int) -> Iterator[Piece]:
    """Cut the output anew, at the ends of lines. The parts of an overlong line overlap."""
    rest = Piece(0, b"")
    for piece in pieces:
        if isinstance(piece, Gap):
            yield rest
            rest = Piece(0, b"")
            continue
        offset = piece.offset - len(rest.data)
        data = rest.data + piece.data
        cut = data.rfind(b"\n") + 1
        if len(data) - cut > MAX_LINE_BYTES:
            yield Piece(offset, data)
            cut = len(data) - overlap
        else:
            yield Piece(offset, data[:cut])
        rest = Piece(offset + cut, data[cut:])
    yield rest


def _matches_in(lines: Piece, wanted: bytes) -> Iterator[Match]:
    data = lines.data
    lowered = data.lower()
    found = lowered.find(wanted)
    while found >= 0:
        line_start = data.rfind(b"\n", 0, found) + 1
        line_end = data.find(b"\n", found)
        if line_end < 0:
            line_end = len(data)
        start = max(line_start, found - CONTEXT_BYTES)
        end = min(line_end, found + len(wanted) + CONTEXT_BYTES)
        yield Match(lines.offset + start, data[start:end], lines.offset + line_end)
        found = lowered.find(wanted, line_end)

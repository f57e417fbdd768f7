"""Reading an output, a few chunks at a time, so that memory stays flat however long it is."""

import time
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from minutely.output import queries
from minutely.output.queries import Chunk
from minutely.output.storing import ANY_SIZE
from minutely.store.database import Store
from minutely.store.rows import Run
from minutely.store.session import Session

CHUNKS_AT_ONCE = 16
PATIENCE_SECONDS = 30  # For so long, a reader waits for the next chunk to leave the spool.
POLL_SECONDS = 0.02


class Piece(NamedTuple):
    offset: int
    data: bytes


class Gap(NamedTuple):
    size: int
    is_in_spool: bool  # The bytes may yet be stored, as when their node comes back.

    @property
    def data(self) -> bytes:
        """The line that stands for the missing bytes."""
        fate = b"have not reached the database yet" if self.is_in_spool else b"left out"
        return b"\n[... %d bytes %s ...]\n" % (self.size, fate)


class StoredOutput:
    """An attempt's output, up to the size that it had when this object was made."""

    def __init__(self, db: Session, run: Run, attempt: int) -> None:
        self._store: Store = db.store
        self._run_id = run.id
        self._attempt = attempt
        rows = sorted(queries.rows_of_attempt(db, run.id, attempt), key=lambda row: row.size)
        self._head = b"".join(row.head for row in rows)
        self._tail = b"".join(row.tail for row in rows)
        self.size = 0
        if rows:
            self.size = rows[-1].size
        elif attempt == run.attempt:
            self.size = run.output_size  # The output has been deleted, to make room.
        if attempt < run.attempt or run.ended:
            self._add_unreported_chunks(db)
        self._tail_start = self.size - len(self._tail)

    def last_bytes(self, count: int) -> bytes:
        """The end of the output, up to a tail's length. This reads no chunk, so it never waits."""
        has_middle = self.needs_chunks(0, self.size)
        end = self._tail if has_middle else self._head + self._tail
        return end[-count:]

    def needs_chunks(self, start: int, end: int) -> bool:
        return max(start, len(self._head)) < min(end, self._tail_start)

    def gap_around(self, db: Session, offset: int) -> tuple[int, int]:
        """The two ends of the gap in which an offset lies. With no gap, both are the offset."""
        if not len(self._head) < offset < self._tail_start:
            return offset, offset
        is_settled = queries.instance_with_backlog(db, self._run_id, self._attempt) is None
        before = queries.end_of_chunk_before(db, self._run_id, self._attempt, offset)
        after = queries.start_of_chunk_from(db, self._run_id, self._attempt, offset)
        if before >= offset or (after is None and not is_settled):
            return offset, offset
        return max(before, len(self._head)), min(after or self._tail_start, self._tail_start)

    def read(self, start: int, end: int) -> Iterator[Piece | Gap]:
        """Yield what lies between two offsets. No connection is held between two pieces."""
        end = min(end, self.size)
        if start < min(end, len(self._head)):
            yield Piece(start, self._head[start:end])
        yield from self._read_middle(max(start, len(self._head)), min(end, self._tail_start))
        start = max(start, self._tail_start)
        if start < end:
            yield Piece(start, self._tail[start - self._tail_start : end - self._tail_start])

    def _add_unreported_chunks(self, db: Session) -> None:
        """A keeper that died may have spooled more than it reported."""
        end_of_chunks = queries.end_of_chunk_before(db, self._run_id, self._attempt, ANY_SIZE)
        if end_of_chunks > self.size:
            self.size = end_of_chunks
            self._tail = b""

    def _read_middle(self, offset: int, end: int) -> Iterator[Piece | Gap]:
        while offset < end:
            chunks, has_backlog = self._wait_for_chunks(offset, end)
            if not chunks:
                yield Gap(end - offset, has_backlog)
                return
            for chunk in chunks:
                if chunk.start > offset:
                    yield Gap(chunk.start - offset, is_in_spool=False)
                    offset = chunk.start
                data = zlib.decompress(chunk.data, bufsize=chunk.size)
                yield Piece(offset, data[offset - chunk.start : end - chunk.start])
                offset = chunk.start + chunk.size

    def _wait_for_chunks(self, start: int, end: int) -> tuple[list[Chunk], bool]:
        """Return the next chunks, and whether the attempt has a backlog."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            with self._store.read() as db:
                # The backlog is read first: if it is gone, all its chunks are there.
                instance_id = queries.instance_with_backlog(db, self._run_id, self._attempt)
                chunks = queries.chunks_between(
                    db, self._run_id, self._attempt, start, end, CHUNKS_AT_ONCE
                )
                if chunks or instance_id is None:
                    return chunks, instance_id is not None
                if time.monotonic() > deadline or not queries.has_live_daemon(db, instance_id):
                    return [], True
            time.sleep(POLL_SECONDS)


def ends(db: Session, runs: Sequence[Run], max_bytes: int) -> list[bytes]:
    """The last bytes of each run's present attempt, up to a tail's length. They are masked."""
    rows = queries.rows_of_runs(db, [run.id for run in runs if run.output_size])
    found: dict[tuple[int, int], bytes] = defaultdict(bytes)
    for row in sorted(rows, key=lambda row: row.size):
        key = (row.run, int(row.id.split(".")[1]))
        is_whole = len(row.head) + len(row.tail) == row.size
        new_bytes = row.head + row.tail if is_whole else row.tail
        found[key] = (found[key] + new_bytes)[-max_bytes:]
    return [found[run.id, run.attempt] for run in runs]

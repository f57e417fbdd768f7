"""The stored output of attempts.

While a command runs, only what is new is written, as a further row. Now and then, and when the
command ends, those rows are replaced by a single one.
"""

from collections.abc import Sequence

from minutely.core import queries
from minutely.keeper.messages import Status
from minutely.keeper.output import TAIL_BYTES
from minutely.store.rows import KeptOutput, Run
from minutely.store.session import Session

MAX_ROWS = 256  # For one attempt.


def store(db: Session, statuses: Sequence[tuple[Run, Status]]) -> None:
    new_rows = []
    replaced_ids = []
    for run, status in statuses:
        if _is_stored(run, status):
            continue
        if _can_append(run, status):
            new_bytes = status.size - run.output_size
            piece = (status.head + status.tail)[-new_bytes:]
            row = KeptOutput(_row_id(run, run.output_rows), run.id, b"", piece, status.size)
            run.output_rows += 1
        else:
            replaced_ids += [_row_id(run, number) for number in range(run.output_rows)]
            row = KeptOutput(_row_id(run, 0), run.id, status.head, status.tail, status.size)
            run.output_rows = 1
        new_rows.append(row)
        run.output_size = status.size
        db.save(run)
    if replaced_ids:
        queries.delete_output_rows(db, replaced_ids)
    for row in new_rows:
        db.save(row)
        db.next_number("bytes", row.stored_bytes)


def read(db: Session, run: Run, attempt: int, offset: int = 0) -> tuple[bytes, int]:
    """Return what is kept from `offset` on, and the offset at which to go on reading.

    Offsets count all that was printed, also the middle part that was not kept.
    """
    rows = sorted(queries.output_rows(db, run.id, attempt), key=lambda row: row.size)
    head = b"".join(row.head for row in rows)
    tail = b"".join(row.tail for row in rows)
    if rows:
        size = rows[-1].size
    elif attempt == run.attempt:
        size = run.output_size  # The output has been deleted, to make room.
    else:
        size = 0
    tail_start = size - len(tail)
    left_out = tail_start - max(offset, len(head))
    gap = b"\n[... %d bytes left out ...]\n" % left_out if left_out > 0 else b""
    text = head[offset:] + gap + tail[max(offset - tail_start, 0) :]
    return text, max(size, offset)


def _is_stored(run: Run, status: Status) -> bool:
    must_join_rows = bool(status.ended) and run.output_rows > 1
    return status.size == run.output_size and not must_join_rows


def _can_append(run: Run, status: Status) -> bool:
    """Rows are joined each time the output has grown by a tail's length, which bounds their sum."""
    has_grown_little = status.size // TAIL_BYTES == run.output_size // TAIL_BYTES
    return has_grown_little and 0 < run.output_rows < MAX_ROWS and not status.ended


def _row_id(run: Run, number: int) -> str:
    first = f"{run.id}.{run.attempt}"
    return f"{first}.{number}" if number else first

"""Kept output. While a command runs only what is new is written, and now and then the pieces are joined."""

from collections.abc import Sequence

from minutely.keeper.messages import Status
from minutely.keeper.output import TAIL_BYTES
from minutely.store.rows import KeptOutput, Run
from minutely.store.session import Session

MAX_PIECES = 256


def store(db: Session, reports: Sequence[tuple[Run, Status]]) -> None:
    rows, stale = [], []
    for run, report in reports:
        if report.size == run.output_size and (run.output_rows <= 1 or not report.ended):
            continue
        id = f"{run.id}.{run.attempt}"
        is_little = report.size // TAIL_BYTES == run.output_size // TAIL_BYTES
        if is_little and 0 < run.output_rows < MAX_PIECES and not report.ended:
            new = (report.head + report.tail)[run.output_size - report.size :]
            rows.append(KeptOutput(f"{id}.{run.output_rows}", run.id, b"", new, report.size))
            run.output_rows += 1
        else:
            stale += [f"{id}.{number}" if number else id for number in range(run.output_rows)]
            rows.append(KeptOutput(id, run.id, report.head, report.tail, report.size))
            run.output_rows = 1
        run.output_size = report.size
        db.save(run)
    if stale:
        drop(db, "outputs", "id IN ?", stale)
    for row in rows:
        db.save(row)
        db.next_number("bytes", row.stored_bytes)


def drop(db: Session, table: str, condition: str, *values: object) -> int:
    """Delete outputs or variables, and return the bytes that they counted for."""
    stored_bytes = int(
        db.value(
            f"SELECT SUM(COALESCE(stored_bytes, LENGTH(doc))) FROM {table} WHERE {condition}",
            *values,
        )
        or 0
    )
    db.change(f"DELETE FROM {table} WHERE {condition}", *values)
    db.next_number("bytes", -stored_bytes)
    return stored_bytes


def read(db: Session, run: Run, attempt: int, offset: int = 0) -> tuple[bytes, int]:
    """What is kept from `offset` on, and the offset at which to go on. Offsets count all that was printed."""
    found = db.find(
        KeptOutput, "WHERE run = ? AND id || '.' LIKE ?", run.id, f"{run.id}.{attempt}.%"
    )
    pieces = sorted(found, key=lambda piece: piece.size)
    head, tail = b"".join(piece.head for piece in pieces), b"".join(piece.tail for piece in pieces)
    size = pieces[-1].size if pieces else run.output_size if attempt == run.attempt else 0
    tail_start = size - len(tail)
    left_out = tail_start - max(offset, len(head))
    gap = b"\n[... %d bytes left out ...]\n" % left_out if left_out > 0 else b""
    return head[offset:] + gap + tail[max(offset - tail_start, 0) :], max(size, offset)

"""Storing the head and the tail of an output, as they come with the statuses of its attempt.

While a command runs, only what is new is written, as a further row. Now and then, and when the
command ends, those rows are replaced by a single one.
"""

from collections import Counter
from collections.abc import Sequence

from minutely.keeper.messages import Status
from minutely.keeper.output import TAIL_BYTES
from minutely.output import queries
from minutely.output.queries import Backlog
from minutely.store.events import Event
from minutely.store.rows import KeptOutput, Run
from minutely.store.session import Session

MAX_ROWS = 256  # For one attempt.
ANY_SIZE = 2**53

BACKLOG_SAVED = Event[Backlog]()


def store(db: Session, statuses: Sequence[tuple[Run, Status]]) -> None:
    new_rows = []
    replaced_ids = []
    bytes_by_job: Counter[int] = Counter()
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
        bytes_by_job[run.job] += row.stored_bytes
        run.output_size = status.size
        db.save(run)
    if replaced_ids:
        queries.delete_rows(db, replaced_ids)
    for row in new_rows:
        db.save(row)
    queries.count(db, bytes_by_job)


def save_backlogs(db: Session, statuses: Sequence[tuple[Run, Status]], instance_id: str) -> None:
    """Note the attempts that may have chunks in the spool.

    All that lies between a status's head and its tail went to the spool before the status was sent.
    A keeper that died may have written more than it ever reported.
    """
    backlogs = []
    for run, status in statuses:
        if status.cause == "crash":
            backlogs.append(Backlog(status.attempt_id, run.id, run.attempt, instance_id, ANY_SIZE))
        elif status.size > status.kept_bytes:
            size = status.size
            backlogs.append(Backlog(status.attempt_id, run.id, run.attempt, instance_id, size))
    queries.save_backlogs(db, backlogs)
    for backlog in backlogs:
        db.emit(BACKLOG_SAVED, backlog)


def _is_stored(run: Run, status: Status) -> bool:
    must_join_rows = bool(status.ended) and run.output_rows > 1
    return status.size == run.output_size and not must_join_rows


def _can_append(run: Run, status: Status) -> bool:
    """Rows are joined each time the output has grown by a tail's length, which bounds their sum."""
    has_grown_little = status.size // TAIL_BYTES == run.output_size // TAIL_BYTES
    is_past_a_small_limit = status.size > status.kept_bytes and len(status.tail) < TAIL_BYTES
    if status.ended or is_past_a_small_limit:
        return False
    return has_grown_little and 0 < run.output_rows < MAX_ROWS


def _row_id(run: Run, number: int) -> str:
    first = f"{run.id}.{run.attempt}"
    return f"{first}.{number}" if number else first

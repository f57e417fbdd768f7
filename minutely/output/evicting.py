"""Which output gives way when the history is full.

The job that takes the most room gives way first, so one job's flood cannot evict another's failure.
A job loses its oldest output first. An output loses its middle first, from the end backwards.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

from minutely.output import queries
from minutely.store.session import Session

# One transaction does no more than this, so that it holds the lock only briefly.
BYTES_AT_ONCE = 8 << 20
JOBS_AT_ONCE = 20
RUNS_AT_ONCE = 200
CHUNKS_AT_ONCE = 500


class Part(NamedTuple):
    """What can be deleted by itself: a chunk, or what a run has left once its chunks are gone."""

    run: int
    stored_bytes: int
    chunk: tuple[int, int] | None = None  # This is the chunk's attempt and start.


def evict(db: Session, to_free: int) -> bool:
    """Delete about so many bytes, or what one transaction can. Returns whether any went."""
    totals = queries.largest_jobs(db, JOBS_AT_ONCE + 1)
    parts = choose(totals, partial(_parts_of_job, db), min(to_free, BYTES_AT_ONCE))
    _delete(db, parts)
    return bool(parts)


def choose(
    totals: Counter[int], parts_of: Callable[[int], Iterator[Part]], to_free: int
) -> list[Part]:
    """Take a part from the job that is then the largest, again and again."""
    totals = totals.copy()
    parts_by_job: dict[int, Iterator[Part]] = {}
    chosen = []
    while totals and to_free > 0:
        job_id, _ = totals.most_common(1)[0]
        if job_id not in parts_by_job:
            if len(parts_by_job) == JOBS_AT_ONCE:
                break
            parts_by_job[job_id] = parts_of(job_id)
        part = next(parts_by_job[job_id], None)
        if part is None:
            break
        chosen.append(part)
        totals[job_id] -= part.stored_bytes
        to_free -= part.stored_bytes
    return chosen


def thin_out(db: Session, flows: list[int]) -> bool:
    """Delete some chunks of flows that are to go. Returns whether the rest can go at once."""
    parts = []
    to_free = BYTES_AT_ONCE
    for run_id in queries.runs_with_chunks(db, flows):
        for part in _chunks_of_run(db, run_id):
            parts.append(part)
            to_free -= part.stored_bytes
            if to_free <= 0 or len(parts) == CHUNKS_AT_ONCE:
                _delete(db, parts)
                return False
    return True


def _parts_of_job(db: Session, job_id: int) -> Iterator[Part]:
    """The first parts of a job's output, in the order in which they are to go."""
    for run_id, stored_bytes, has_chunks in queries.oldest_outputs(db, job_id, RUNS_AT_ONCE):
        chunks = _chunks_of_run(db, run_id) if has_chunks else []
        yield from chunks
        if len(chunks) == CHUNKS_AT_ONCE:
            return  # The run may have more chunks, which the next transaction will find.
        yield Part(run_id, stored_bytes)


def _chunks_of_run(db: Session, run_id: int) -> list[Part]:
    rows = queries.last_chunks(db, run_id, CHUNKS_AT_ONCE)
    return [Part(run_id, stored_bytes, (attempt, start)) for attempt, start, stored_bytes in rows]


def _delete(db: Session, parts: Iterable[Part]) -> None:
    """The last part that was chosen of each run says how much of the run goes."""
    last_parts = {part.run: part for part in parts}.values()
    queries.delete_outputs(db, [part.run for part in last_parts if part.chunk is None])
    for part in last_parts:
        if part.chunk:
            queries.delete_chunks_from(db, part.run, *part.chunk)

"""The SQL for stored output.

`outputs` has the heads and tails, and `output_chunks` the middles. `output_totals` says how much of
both each job has, so every function that adds or deletes output ends with count().
"""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from minutely.store.rows import KeptOutput, Process
from minutely.store.session import Session

STORED_BYTES = "COALESCE(stored_bytes, LENGTH(outputs.doc))"  # Format 1 did not note the size.
CHUNK_ROW_BYTES = 100  # A chunk counts for this much more than its data.


class Chunk(NamedTuple):
    run: int
    attempt: int
    start: int
    size: int  # This is the length before compression.
    data: bytes

    @property
    def stored_bytes(self) -> int:
        return len(self.data) + CHUNK_ROW_BYTES


class Backlog(NamedTuple):
    """Chunks of this attempt that start before `size` may still be in a node's spool."""

    attempt_id: str
    run: int
    attempt: int
    instance_id: str  # This names the data folder that has the spool.
    size: int


# Heads and tails.


def rows_of_runs(db: Session, run_ids: list[int]) -> list[KeptOutput]:
    return db.find(KeptOutput, "WHERE run IN ?", run_ids) if run_ids else []


def rows_of_attempt(db: Session, run_id: int, attempt: int) -> list[KeptOutput]:
    clause = "WHERE run = ? AND id || '.' LIKE ?"
    return db.find(KeptOutput, clause, run_id, f"{run_id}.{attempt}.%")


def delete_rows(db: Session, row_ids: list[str]) -> None:
    _delete_counted(db, "outputs", "outputs.id IN ?", row_ids)


# Chunks.


def insert_chunk(db: Session, chunk: Chunk) -> None:
    insert = """INSERT INTO output_chunks (run, attempt, start, size, data, stored_bytes)
        VALUES (?, ?, ?, ?, ?, ?)"""
    db.change(insert, *chunk, chunk.stored_bytes)


def stored_among(db: Session, chunks: list[Chunk]) -> set[tuple[int, int, int]]:
    """The run, the attempt and the start of at least those of these chunks that are stored."""
    select = "SELECT run, attempt, start FROM output_chunks WHERE run IN ? AND start IN ?"
    run_ids = [chunk.run for chunk in chunks]
    starts = [chunk.start for chunk in chunks]
    return set(db.query(select, run_ids, starts)) if chunks else set()


def chunks_between(
    db: Session, run_id: int, attempt: int, start: int, end: int, limit: int
) -> list[Chunk]:
    """The first chunks that have any of the bytes from `start` to `end`."""
    select = """SELECT run, attempt, start, size, data FROM output_chunks
        WHERE run = ? AND attempt = ? AND start < ? AND start + size > ? AND start >= (
            SELECT COALESCE(MAX(start), 0) FROM output_chunks
            WHERE run = ? AND attempt = ? AND start <= ?)
        ORDER BY start LIMIT ?"""
    rows = db.query(select, run_id, attempt, end, start, run_id, attempt, start, limit)
    return [Chunk(*row) for row in rows]


def end_of_chunk_before(db: Session, run_id: int, attempt: int, offset: int) -> int:
    """Where the last chunk that starts before this offset ends. It is 0 if there is none."""
    select = """SELECT start + size FROM output_chunks WHERE run = ? AND attempt = ? AND start < ?
        ORDER BY start DESC LIMIT 1"""
    return int(db.value(select, run_id, attempt, offset) or 0)


def start_of_chunk_from(db: Session, run_id: int, attempt: int, offset: int) -> int | None:
    select = "SELECT MIN(start) FROM output_chunks WHERE run = ? AND attempt = ? AND start >= ?"
    start: int | None = db.value(select, run_id, attempt, offset)
    return start


def last_chunks(db: Session, run_id: int, limit: int) -> list[tuple[int, int, int]]:
    """The attempt, the start and the stored bytes of a run's chunks, from the end backwards."""
    select = """SELECT attempt, start, stored_bytes FROM output_chunks WHERE run = ?
        ORDER BY attempt DESC, start DESC LIMIT ?"""
    return db.query(select, run_id, limit)


def delete_chunks_from(db: Session, run_id: int, attempt: int, start: int) -> None:
    """Delete the run's chunks from this one on, with those of its later attempts."""
    condition = "run = ? AND (output_chunks.attempt, start) >= (?, ?)"
    _delete_counted(db, "output_chunks", condition, run_id, attempt, start)


def runs_with_chunks(db: Session, flows: list[int]) -> list[int]:
    select = """SELECT id FROM runs WHERE flow IN ?
        AND (SELECT MIN(attempt) FROM output_chunks WHERE run = runs.id) IS NOT NULL"""
    return [id for (id,) in db.query(select, flows)] if flows else []


# Backlogs.


def save_backlogs(db: Session, backlogs: list[Backlog]) -> None:
    clause = """ON CONFLICT (attempt_id)
        DO UPDATE SET size = excluded.size, instance_id = excluded.instance_id"""
    db.insert("output_backlogs", Backlog._fields, backlogs, clause)


def move_backlogs_to(db: Session, instance_id: str, attempt_ids: list[str]) -> None:
    update = "UPDATE output_backlogs SET instance_id = ? WHERE attempt_id IN ?"
    db.change(update, instance_id, attempt_ids)


def backlogs_of(db: Session, instance_id: str) -> dict[str, Backlog]:
    """The backlogs of one data folder, by attempt id."""
    select = f"SELECT {', '.join(Backlog._fields)} FROM output_backlogs WHERE instance_id = ?"
    backlogs = [Backlog(*row) for row in db.query(select, instance_id)]
    return {backlog.attempt_id: backlog for backlog in backlogs}


def instance_with_backlog(db: Session, run_id: int, attempt: int) -> str | None:
    select = "SELECT instance_id FROM output_backlogs WHERE run = ? AND attempt = ?"
    instance_id: str | None = db.value(select, run_id, attempt)
    return instance_id


def has_live_daemon(db: Session, instance_id: str) -> bool:
    return any(each.instance_id == instance_id and not each.is_away for each in db.find(Process))


def delete_backlogs(db: Session, backlogs: list[Backlog]) -> None:
    """A backlog that has grown since it was read stays."""
    for backlog in backlogs:
        delete = "DELETE FROM output_backlogs WHERE attempt_id = ? AND size = ?"
        db.change(delete, backlog.attempt_id, backlog.size)


# The room that output takes.


def count(db: Session, bytes_by_job: Mapping[int, int]) -> None:
    """Note that these jobs have so many more bytes of output, or fewer."""
    if bytes_by_job:
        clause = """ON CONFLICT (job)
            DO UPDATE SET stored_bytes = output_totals.stored_bytes + excluded.stored_bytes"""
        db.insert("output_totals", ("job", "stored_bytes"), list(bytes_by_job.items()), clause)
        db.next_number("bytes", sum(bytes_by_job.values()))


def largest_jobs(db: Session, limit: int) -> Counter[int]:
    """The stored bytes of the jobs that have the most output."""
    select = """SELECT job, stored_bytes FROM output_totals WHERE stored_bytes > 0
        ORDER BY stored_bytes DESC, job LIMIT ?"""
    return Counter(dict(db.query(select, limit)))


def oldest_outputs(db: Session, job_id: int, limit: int) -> list[tuple[int, int, bool]]:
    """A job's oldest runs with output: the id, the bytes of heads and tails, and if it has chunks.

    A run that began long ago may have printed just now, so the order is that of the runs' ends.
    Runs that ended within some seconds go in the order of their ids.
    """
    select = f"""SELECT id, COALESCE(ends, 0), chunk IS NOT NULL FROM (
            SELECT * FROM (
                SELECT id, ended,
                    (SELECT SUM({STORED_BYTES}) FROM outputs WHERE run = runs.id) AS ends,
                    (SELECT MIN(attempt) FROM output_chunks WHERE run = runs.id) AS chunk
                FROM runs WHERE job = ?) AS all_runs
            WHERE ends IS NOT NULL OR chunk IS NOT NULL ORDER BY id LIMIT ?) AS oldest
        ORDER BY CAST(COALESCE(ended + 2, 1e12) / 10 AS BIGINT), id"""
    rows = db.query(select, job_id, limit)
    return [(id, int(size), bool(has_chunks)) for id, size, has_chunks in rows]


def delete_outputs(db: Session, run_ids: list[int]) -> None:
    """Delete all the output of these runs. Their rows must still be there."""
    if run_ids:
        _delete_counted(db, "outputs", "run IN ?", run_ids)
        _delete_counted(db, "output_chunks", "run IN ?", run_ids)
        db.change("DELETE FROM output_backlogs WHERE run IN ?", run_ids)


def _delete_counted(db: Session, table: str, condition: str, *values: object) -> None:
    size = STORED_BYTES if table == "outputs" else "stored_bytes"
    select = f"""SELECT job, SUM({size}) FROM {table} JOIN runs ON runs.id = run
        WHERE {condition} GROUP BY job"""
    freed = {job: -int(stored_bytes) for job, stored_bytes in db.query(select, *values)}
    if freed:
        db.change(f"DELETE FROM {table} WHERE {condition}", *values)
        count(db, freed)
        db.change("DELETE FROM output_totals WHERE job IN ? AND stored_bytes = 0", list(freed))

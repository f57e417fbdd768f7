"""The SQL of this package. Each query for an explanation reads a bounded part of one index."""

from collections.abc import Sequence
from typing import NamedTuple

from minutely.store.rows import Run
from minutely.store.session import Session, as_json
from minutely.store.spec import MAX_SHARDS
from minutely.why.rows import Change, Downtime, Kind

# This counter of the meta row has the size of all the stored changes.
CHANGE_BYTES = "change bytes"
COLUMNS = ("id", "job", "kind", "run", "time", "doc")
DELETION_COLUMNS = ("deleted_name", "deleted_project", "made_by_app")
NO_JOB = 0  # This stands in the column `job` for a change of a group or a node.


# Writing and reading changes.


def insert_changes(db: Session, changes: Sequence[Change]) -> None:
    rows = []
    deletions = []
    size = 0
    for change in changes:
        document = as_json(change)
        size += len(document)
        row = (change.id, change.job or NO_JOB, change.kind, change.run, change.time, document)
        if change.action == "deleted":
            deletions.append((*row, change.name, change.project, change.made_by_app))
        else:
            rows.append(row)
    db.insert("changes", COLUMNS, rows)
    db.insert("changes", COLUMNS + DELETION_COLUMNS, deletions)
    db.next_number(CHANGE_BYTES, size)


class ChangeSearch(NamedTuple):
    job: int | None
    since: float | None
    before: int | None
    limit: int


def find_changes(db: Session, search: ChangeSearch) -> list[Change]:
    filters = {"job = ?": search.job, "time >= ?": search.since, "id < ?": search.before}
    order = "id DESC" if search.job is None else "id + 0 DESC"
    return db.search(Change, filters, order, search.limit)


def timing_changes(db: Session, job_id: int) -> list[Change]:
    """Oldest first."""
    return db.find(Change, "WHERE job = ? AND kind = ? ORDER BY id + 0", job_id, Kind.TIMING)


def steering_of(db: Session, run: Run) -> list[Change]:
    """What was done to this run and to its flow, newest first."""
    clause = "WHERE job IN ? AND kind = ? AND run IN ? ORDER BY id + 0 DESC"
    return db.find(Change, clause, [run.job, run.root], Kind.STEERING, [run.id, run.flow])


def steering_of_groups_and_nodes(db: Session) -> list[Change]:
    """Newest first."""
    return db.find(Change, "WHERE job = ? ORDER BY id + 0 DESC", NO_JOB)


def deleted_job_named(db: Session, name: str) -> int | None:
    """The id of the job that was last deleted under this name."""
    select = "SELECT job FROM changes WHERE deleted_name = ? ORDER BY id + 0 DESC LIMIT 1"
    job_id: int | None = db.value(select, name)
    return job_id


def deleted_jobs_of_project(db: Session, project: str, only_made_by_app: bool) -> list[int]:
    select = "SELECT job FROM changes WHERE deleted_project = ? AND made_by_app >= ?"
    return [job_id for (job_id,) in db.query(select, project, int(only_made_by_app))]


# Pruning changes.


def overfull_kinds(db: Session, after_id: int, count: int) -> list[tuple[int, int]]:
    """Each job and kind with over `count` changes, of those that have a change after this id."""
    select = """SELECT job, kind FROM changes WHERE job IN (SELECT job FROM changes WHERE id > ?)
        GROUP BY job, kind HAVING COUNT(*) > ?"""
    return db.query(select, after_id, count)


def delete_all_but_newest(db: Session, job_id: int, kind: int, count: int) -> None:
    select = "SELECT id FROM changes WHERE job = ? AND kind = ? ORDER BY id DESC LIMIT 1 OFFSET ?"
    last_id = db.value(select, job_id, kind, count)
    if last_id:
        _delete(db, "job = ? AND kind = ? AND id <= ?", job_id, kind, last_id)


def largest_jobs(db: Session, over_bytes: int, count: int) -> list[tuple[int, int]]:
    """The jobs whose changes take more room than this, each with that room, the largest first."""
    select = """SELECT job, SUM(LENGTH(doc)) AS size FROM changes GROUP BY job
        HAVING SUM(LENGTH(doc)) > ? ORDER BY size DESC LIMIT ?"""
    return db.query(select, over_bytes, count)


def sizes_of_job(db: Session, job_id: int, count: int) -> list[tuple[int, int]]:
    """The id and the size of a job's changes, oldest first, and with those of timing last."""
    select = "SELECT id, LENGTH(doc) FROM changes WHERE job = ? ORDER BY kind = ?, id LIMIT ?"
    return db.query(select, job_id, Kind.TIMING, count)


def sizes_of_oldest(db: Session, count: int) -> list[tuple[int, int]]:
    """The id and the size of the oldest changes, but for those that explain a present pause."""
    select = """SELECT id, LENGTH(doc) FROM changes
        WHERE kind <> ? OR NOT EXISTS (
            SELECT 1 FROM jobs WHERE jobs.id = changes.job AND paused = 1 AND deleted IS NULL)
        ORDER BY id LIMIT ?"""
    return db.query(select, Kind.TIMING, count)


def delete_changes(db: Session, change_ids: list[int]) -> None:
    _delete(db, "id IN ?", change_ids)


def delete_changes_of_jobs(db: Session, job_ids: list[int]) -> None:
    _delete(db, "job IN ?", job_ids)


def _delete(db: Session, condition: str, *values: object) -> None:
    size = db.value(f"SELECT SUM(LENGTH(doc)) FROM changes WHERE {condition}", *values)
    db.change(f"DELETE FROM changes WHERE {condition}", *values)
    db.next_number(CHANGE_BYTES, -int(size or 0))


# Downtimes.


def downtime_at(db: Session, moment: float) -> Downtime | None:
    ending_later = db.find(Downtime, "WHERE until >= ? ORDER BY until LIMIT 1", moment)
    return next((downtime for downtime in ending_later if downtime.since < moment), None)


def delete_downtimes_until(db: Session, last_id: int) -> None:
    db.change("DELETE FROM downtimes WHERE id <= ?", last_id)


# Runs.


def runs_due_at(db: Session, job_id: int, due: float) -> list[Run]:
    """The job's newest runs with this due time, with room for all the shards of one firing."""
    clause = "WHERE job = ? AND due = ? ORDER BY id + 0 DESC LIMIT ?"
    return db.find(Run, clause, job_id, due, MAX_SHARDS)


def last_runs_due_by(db: Session, job_id: int, moment: float, count: int) -> list[Run]:
    """The job's runs that were due at or before this time, the latest first."""
    return db.find(
        Run, "WHERE job = ? AND due <= ? ORDER BY due DESC LIMIT ?", job_id, moment, count
    )


def runs_in_flow(db: Session, flow: int, job_id: int) -> list[Run]:
    return db.find(Run, "WHERE flow = ? AND job + 0 = ?", flow, job_id)


def holders_of_group(db: Session, name: str) -> list[int]:
    select = "SELECT id FROM runs WHERE owner IS NOT NULL AND group_name = ?"
    return sorted(run_id for (run_id,) in db.query(select, name))


def holders_of_slots(db: Session, process_ids: list[str], is_call: int) -> list[int]:
    select = "SELECT id FROM runs WHERE owner IN ? AND COALESCE(is_call, 0) = ?"
    return sorted(run_id for (run_id,) in db.query(select, process_ids, is_call))

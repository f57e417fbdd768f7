"""All the SQL of the grid."""

from datetime import date

from minutely.store.rows import Run, State
from minutely.store.session import Session


def all_edges(db: Session) -> list[tuple[int, int, int]]:
    """Every edge, as (parent, child, kind)."""
    return db.query("SELECT parent, child, kind FROM edges ORDER BY child, parent")


def jobs_with_text(db: Session, text: str) -> set[int]:
    """The jobs with an edge in which a search of the jobs would find this text."""
    sql = """SELECT id, search_text FROM jobs
        WHERE id IN (SELECT parent FROM edges UNION SELECT child FROM edges)"""
    wanted = text.lower()
    return {id for id, search_text in db.query(sql) if wanted in search_text}


def runs_on_dates(
    db: Session, job_ids: list[int], first: date, last: date
) -> list[tuple[int, int, int, str, State]]:
    """The (id, job, flow, date, state) of these jobs' runs. The documents stay unread, for speed.

    `|| ''` keeps the planner off the index of the date, which holds the runs of all jobs.
    """
    sql = """SELECT id, job, flow, date, state FROM runs
        WHERE job IN ? AND date || '' BETWEEN ? AND ?"""
    return db.query(sql, job_ids, first.isoformat(), last.isoformat())


def oldest_runs(db: Session, job_ids: list[int]) -> list[Run]:
    """For each of these jobs, the oldest run that the history still holds."""
    clause = "WHERE id IN (SELECT MIN(id) FROM runs WHERE job IN ? GROUP BY job)"
    return db.find(Run, clause, job_ids) if job_ids else []

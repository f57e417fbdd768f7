"""The part of the step to format 3 that concerns jobs which follow other flows.

This makes the tables. flows/upgrade.py then gives stored joins their periods, since that takes
the timetables of the jobs.
"""

from minutely.store.rows import UNCONVERTED_PERIODS
from minutely.store.session import Session

TABLES = """
CREATE TABLE firings (id TEXT PRIMARY KEY, job BIGINT, due FLOAT, recorded FLOAT, awaits TEXT,
    doc TEXT);
CREATE INDEX firings_job ON firings (job, due);
CREATE INDEX firings_awaits ON firings (awaits) WHERE awaits IS NOT NULL;
CREATE INDEX firings_lacking ON firings (job, due) WHERE awaits IS NOT NULL;
ALTER TABLE runs ADD date TEXT;
CREATE INDEX runs_date ON runs (date, id)
"""


def convert(db: Session) -> None:
    """The tables are those of format 3, and the documents still have the fields of format 2."""
    for statement in TABLES.split(";"):
        db.change(statement)
    if db.query("SELECT 1 FROM edges WHERE kind <> 0 LIMIT 1"):
        db.next_number(UNCONVERTED_PERIODS)
        db.save(db.meta)

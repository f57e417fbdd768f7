"""Moves a SQLite installation, whole, to PostgreSQL."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from minutely.cluster import postgres_store
from minutely.errors import Refusal
from minutely.store.folder import try_lock
from minutely.store.sqlite import SqliteStore

TABLES = (
    "jobs edges runs outputs variables flows alerts group_limits nodes alert_states sources tallies"
)
ROWS_PER_BATCH = 200


def to_postgres(folder: Path, url: str) -> dict[str, int]:
    """All or nothing. The SQLite file keeps all that it has."""
    source, target = SqliteStore(folder), postgres_store(url)
    if not source.path.is_file():
        raise Refusal(f"there is no {source.path}; name the data folder with --data")
    source.prepare()
    if (seat := try_lock(folder / "minutely.lock")) is None:
        raise Refusal(f"a daemon is using {folder}; stop it first", "conflict")
    target.prepare()
    with (
        source.read() as old,
        target.write() as new,
        closing(sqlite3.connect(source.path)) as connection,
    ):
        if "job" in new.meta.counters or new.query("SELECT 1 FROM processes"):
            raise Refusal("the PostgreSQL database is in use; move into an empty one", "conflict")
        if old.query("SELECT 1 FROM runs WHERE owner IS NOT NULL"):
            raise Refusal(
                "the last stop left commands running; start the daemon, and stop it once they have ended"
            )
        for table in TABLES.split():
            new.change(f"DELETE FROM {table}")
            cursor = connection.execute(f"SELECT * FROM {table}")
            while rows := cursor.fetchmany(ROWS_PER_BATCH):
                new.insert(table, [column[0] for column in cursor.description], rows)
        token = folder / "token"
        old.meta.token = token.read_text().strip() if token.exists() else None
        new.save(old.meta)
        new.change("ANALYZE jobs, runs, edges")
        counts = {table: new.value(f"SELECT COUNT(*) FROM {table}") for table in ("jobs", "runs")}
    os.close(seat)
    return counts

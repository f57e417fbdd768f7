"""Moves a SQLite installation, whole, to PostgreSQL."""

import fcntl
from pathlib import Path

from minutely import datafolder
from minutely.errors import Refusal
from minutely.rows import Job, Meta, Run
from minutely.store import Store

TABLES = ("jobs", "edges", "runs", "outputs", "alerts", "group_limits", "servers", "tallies")
ROWS_PER_BATCH = 200


def to_postgres(folder: Path, url: str) -> dict[str, int]:
    """All or nothing. The SQLite file is left as it is."""
    source = Store(folder / datafolder.DATABASE_FILE)
    if not source.path.is_file():
        raise Refusal(f"there is no {source.path}; name the data folder with --data")
    with open(folder / "minutely.lock", "a") as seat:
        try:
            fcntl.flock(seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Refusal(f"a daemon is using {folder}; stop it first", "conflict") from None
        target = datafolder.postgres_store(url)
        source.prepare()
        target.prepare()
        with source.write() as old, target.write() as new:
            if new.meta.counters or new.query("SELECT 1 FROM nodes"):
                raise Refusal("the PostgreSQL database is in use; move into an empty one", "conflict")
            for table in TABLES:
                new.query(f"DELETE FROM {table}")
                cursor = old.connection.execute(f"SELECT * FROM {table}")
                while rows := cursor.fetchmany(ROWS_PER_BATCH):
                    new.insert(table, [column[0] for column in cursor.description], rows)
            token = folder / "token"
            new.save(Meta(1, old.meta.format, old.meta.counters, token.read_text().strip() if token.exists() else None))
            new.query("ANALYZE jobs, runs, edges")
            return {kind.table: new.value(f"SELECT COUNT(*) FROM {kind.table}") for kind in (Job, Run)}

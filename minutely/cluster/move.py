"""`minutely migrate`, which moves a whole SQLite installation to PostgreSQL."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

from minutely.cluster import postgres_store, queries
from minutely.errors import Refusal
from minutely.keeper.spool import Spool
from minutely.output import moving
from minutely.store import folder
from minutely.store.session import Session
from minutely.store.sqlite import SqliteStore


def to_postgres(data: Path, url: str) -> dict[str, int]:
    """Copy all or nothing, and return the numbers of jobs and runs. The SQLite file stays."""
    source = SqliteStore(data)
    target = postgres_store(url)
    if not source.path.is_file():
        raise Refusal(f"there is no {source.path}; name the data folder with --data")
    with ExitStack() as stack:
        stack.enter_context(closing(source))
        stack.enter_context(closing(target))
        source.prepare()
        lock = folder.try_lock(data / folder.LOCK_FILE)
        if lock is None:
            raise Refusal(f"a daemon is using {data}; stop it first", "conflict")
        stack.callback(os.close, lock)
        target.prepare()
        moving.move_all(source, Spool(str(data / "minutely")))
        with source.read() as old, target.write() as new:
            _check_both_are_at_rest(old, new)
            _copy(old, new, data / "token")
            return {table: queries.count_rows(new, table) for table in ("jobs", "runs")}


def _check_both_are_at_rest(old: Session, new: Session) -> None:
    if "job" in new.meta.counters or queries.processes(new):
        raise Refusal("the PostgreSQL database is in use; move into an empty one", "conflict")
    if queries.has_owned_runs(old):
        raise Refusal(
            "the last stop left commands running; "
            "start the daemon, and stop it once they have ended"
        )


def _copy(old: Session, new: Session, token_file: Path) -> None:
    for table in queries.tables_to_move(old):
        queries.copy_table(old, new, table)
    # A cluster keeps its generated token in the database, so that every node has the same.
    old.meta.token = token_file.read_text().strip() if token_file.exists() else None
    new.save(old.meta)
    queries.update_statistics(new)

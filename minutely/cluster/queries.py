"""The cluster's SQL."""

from collections import Counter

from minutely.store.rows import Node, Process
from minutely.store.session import Session

ROWS_PER_BATCH = 200


def processes(db: Session) -> list[Process]:
    return db.find(Process, "ORDER BY id")


def nodes(db: Session) -> list[Node]:
    return db.find(Node, "ORDER BY id")


def delete_process(db: Session, id: str) -> None:
    db.change("DELETE FROM processes WHERE id = ?", id)


def delete_if_still_silent(db: Session, process: Process) -> None:
    """A heartbeat takes no write lock, so one may have arrived since this row was read."""
    db.change("DELETE FROM processes WHERE id = ? AND seen = ?", process.id, process.seen)


def delete_node(db: Session, name: str) -> None:
    db.change("DELETE FROM nodes WHERE id = ?", name)


def has_started_runs(db: Session, owner: str) -> bool:
    return bool(db.query("SELECT 1 FROM runs WHERE owner = ? AND state <> 'queued' LIMIT 1", owner))


def has_owned_runs(db: Session) -> bool:
    return bool(db.query("SELECT 1 FROM runs WHERE owner IS NOT NULL LIMIT 1"))


def count_runs_by_owner_and_state(db: Session) -> Counter[tuple[str, str]]:
    rows = db.query(
        "SELECT owner, state, COUNT(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner, state"
    )
    return Counter({(owner, state): count for owner, state, count in rows})


# The rest is for `minutely migrate`.


def tables_to_move(sqlite: Session) -> list[str]:
    """All but the meta row, which is saved apart, and the processes, none of which is running."""
    rows = sqlite.query(
        """SELECT name FROM sqlite_master WHERE type = 'table'
        AND name NOT IN ('meta', 'processes') AND name NOT LIKE 'sqlite%'"""
    )
    return [name for (name,) in rows]


def copy_table(sqlite: Session, target: Session, table: str) -> None:
    """Copy in batches, so that memory stays flat."""
    columns = [name for (name,) in sqlite.query("SELECT name FROM pragma_table_info(?)", table)]
    next_batch = f"SELECT rowid, * FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT ?"
    target.change(f"DELETE FROM {table}")
    last_rowid = -(2**63)  # Some ids are negative.
    while rows := sqlite.query(next_batch, last_rowid, ROWS_PER_BATCH):
        target.insert(table, columns, [_for_postgres(row[1:]) for row in rows])
        last_rowid = rows[-1][0]


def _for_postgres(row: tuple[object, ...]) -> list[object]:
    """The rows travel as JSON, in which PostgreSQL reads bytes from hexadecimal digits."""
    return [f"\\x{value.hex()}" if isinstance(value, bytes) else value for value in row]


def count_rows(db: Session, table: str) -> int:
    return int(db.value(f"SELECT COUNT(*) FROM {table}"))


def update_statistics(db: Session) -> None:
    db.change("ANALYZE jobs, runs, edges")

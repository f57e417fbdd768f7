"""Reading and writing stored documents as plain JSON, for migrations.

A migration cannot load an old row as today's type, which would drop the fields that it is to move.
"""

from collections.abc import Iterator
from typing import Any

import msgspec

from minutely.store.rows import Row
from minutely.store.session import Session, as_json

Document = dict[str, Any]
BATCH_SIZE = 1000


def each(db: Session, table: str, condition: str) -> Iterator[tuple[Session, Document]]:
    """Yield each document with a session that lasts for one batch, so that memory stays flat."""
    select = f"SELECT id, doc FROM {table} WHERE id > ? AND ({condition}) ORDER BY id LIMIT ?"
    last_id = 0
    while rows := db.query(select, last_id, BATCH_SIZE):
        batch = Session(db.store, db.connection)
        for _, text in rows:
            yield batch, msgspec.json.decode(text)
        batch.flush()
        last_id = rows[-1][0]


def rewrite(db: Session, table: str, document: Document) -> None:
    """Store a changed document, and leave the columns beside it as they are."""
    db.change(f"UPDATE {table} SET doc = ? WHERE id = ?", as_json(document), document["id"])


def refresh_columns(db: Session, kind: type[Row]) -> None:
    """Save every row as today's type, which fills in their columns."""
    for batch, document in each(db, kind.table, "TRUE"):
        batch.save(msgspec.convert(document, kind))

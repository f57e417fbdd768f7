"""Moving chunks from the spool into the database, in transactions too short to delay a firing.

A chunk's file is removed only after the commit, so a crash loses nothing. The chunks of an attempt
are moved in their order. So a reader knows that a gap before a stored chunk will never be filled.
"""

from collections import Counter
from collections.abc import Callable, Iterator

from minutely.errors import Outage
from minutely.keeper.spool import ChunkFile, Spool
from minutely.output import queries
from minutely.output.queries import Backlog, Chunk
from minutely.store.database import Store
from minutely.store.rows import Run
from minutely.store.session import Session

BYTES_AT_ONCE = 1 << 20
# After so many chunks the spool is listed again, so that a short output can overtake a flood.
CHUNKS_IN_A_PASS = 500

Batch = dict[ChunkFile, Chunk | None]  # A file that could not be read has no chunk.


def move_all(store: Store, spool: Spool) -> None:
    """Empty the spool of a daemon that has stopped, and whose database is SQLite."""
    while move_some(store, spool, "", make_room=lambda db: None, may_go_on=lambda: True):
        pass


def move_some(
    store: Store,
    spool: Spool,
    instance_id: str,
    make_room: Callable[[Session], object],
    may_go_on: Callable[[], bool],
) -> bool:
    """Make one pass over the spool, and return whether another is needed.

    `may_go_on` is asked before each transaction, and may take its time to answer.
    """
    with store.read() as db:
        backlogs = queries.backlogs_of(db, instance_id)
    ready = [file for file in spool.files() if _is_ready(file, backlogs)]
    ready.sort(key=lambda file: file.start)
    _close_backlogs(store, backlogs, ready)
    for batch in _batches(spool, ready[:CHUNKS_IN_A_PASS], backlogs):
        if not may_go_on():
            break
        try:
            with store.write() as db:
                _insert(db, batch, instance_id)
                make_room(db)
        except Outage:
            # On a full disk, the spool gives up its room, which the results need more.
            if store.is_shared or spool.disk_has_room():
                raise
        spool.remove(list(batch))
    return bool(ready)


def take_over_spool(store: Store, spool: Spool, instance_id: str) -> None:
    """Its chunks may have been noted under another id, if the daemon's lock file was deleted."""
    attempt_ids = list({file.attempt_id for file in spool.files()})
    if attempt_ids and store.is_shared:
        with store.write() as db:
            queries.move_backlogs_to(db, instance_id, attempt_ids)


def remove_strays(store: Store, spool: Spool, instance_id: str) -> None:
    """Remove the files that will never be stored, as when their run has been deleted."""
    files = spool.files()
    if not files:
        return
    with store.read() as db:
        # An attempt gets its last backlog as it ends, so in this order none slips through.
        runs = db.get_many(Run, {file.run for file in files}).values()
        wanted: set[str | None] = set(queries.backlogs_of(db, instance_id))
    for run in runs:
        wanted.update([run.attempt_id, run.lost_attempt_id])
    spool.remove([file for file in files if file.attempt_id not in wanted])


def _is_ready(file: ChunkFile, backlogs: dict[str, Backlog]) -> bool:
    """A listing may miss a file that is just being added, but no file before a reported size."""
    backlog = backlogs.get(file.attempt_id)
    return backlog is not None and file.start < backlog.size and file.kind != "part"


def _close_backlogs(store: Store, backlogs: dict[str, Backlog], ready: list[ChunkFile]) -> None:
    """Delete the backlogs that have no file left."""
    unfinished = {file.attempt_id for file in ready}
    finished = [backlog for backlog in backlogs.values() if backlog.attempt_id not in unfinished]
    if finished:
        with store.write() as db:
            queries.delete_backlogs(db, finished)


def _batches(spool: Spool, files: list[ChunkFile], backlogs: dict[str, Backlog]) -> Iterator[Batch]:
    """The files are read and compressed here, outside the transaction."""
    batch: Batch = {}
    batch_bytes = 0
    for file in files:
        data = spool.read_compressed(file)
        if data is None:
            batch[file] = None
        else:
            attempt = backlogs[file.attempt_id].attempt
            batch[file] = Chunk(file.run, attempt, file.start, file.size, data)
            batch_bytes += len(data)
        if batch_bytes >= BYTES_AT_ONCE:
            yield batch
            batch = {}
            batch_bytes = 0
    if batch:
        yield batch


def _insert(db: Session, batch: Batch, instance_id: str) -> None:
    backlogs = queries.backlogs_of(db, instance_id)  # An output that was deleted has none now.
    chunks = [chunk for file, chunk in batch.items() if chunk and file.attempt_id in backlogs]
    runs = db.get_many(Run, {chunk.run for chunk in chunks})
    stored = queries.stored_among(db, chunks)  # A daemon may have died before it removed a file.
    bytes_by_job: Counter[int] = Counter()
    for chunk in chunks:
        if (chunk.run, chunk.attempt, chunk.start) not in stored:
            queries.insert_chunk(db, chunk)
            bytes_by_job[runs[chunk.run].job] += chunk.stored_bytes
    queries.count(db, bytes_by_job)

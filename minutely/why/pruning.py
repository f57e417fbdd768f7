"""Keeps the changes within their bounds: a count for each job, and a size for all together.

A job's changes of timing always go oldest first. So those that are left tell its past without a
gap, back to the oldest of them.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from minutely.core.service import Service
from minutely.store.database import Store
from minutely.store.session import Session
from minutely.why import queries

PRUNE_SECONDS = 5
MIN_KEPT_OF_A_KIND = 100
SHARE_OF_HISTORY_SIZE = 0.1
MIN_SIZE_LIMIT = 1_000_000
# A job whose changes take more than this gives way before any other loses a change.
SMALL_JOB_BYTES = 16_000
# Finding the largest jobs reads all changes. So the pruning goes on to this share of the limit.
LOW_WATER = 0.9
ROWS_AT_ONCE = 1000  # One transaction deletes no more, so that it holds the lock only briefly.
JOBS_AT_ONCE = 1000
PAUSE_SECONDS = 0.002  # Between two transactions, this lets the scheduler have the lock.


def plug(service: Service) -> None:
    settings = service.settings
    count = max(settings.history, MIN_KEPT_OF_A_KIND)
    size = max(int(settings.history_size * SHARE_OF_HISTORY_SIZE), MIN_SIZE_LIMIT)
    service.every(PRUNE_SECONDS, Pruner(service.store, count, size).prune_changes)


class Pruner:
    def __init__(self, store: Store, count_limit: int, size_limit: int) -> None:
        self._store = store
        self._count_limit = count_limit
        self._size_limit = size_limit
        self._checked_id = 0

    def prune_changes(self) -> None:
        with self._store.read() as db:
            last_id = db.meta.counters.get("change", 0)
            if last_id == self._checked_id:
                return
            overfull = queries.overfull_kinds(db, self._checked_id, self._count_limit)
        for job_id, kind in overfull:
            with self._writing() as db:
                queries.delete_all_but_newest(db, job_id, kind, self._count_limit)
        if self._size() > self._size_limit:
            self._shrink_largest_jobs()
            self._delete_oldest()
        self._checked_id = last_id

    def _shrink_largest_jobs(self) -> None:
        with self._store.read() as db:
            largest = queries.largest_jobs(db, SMALL_JOB_BYTES, JOBS_AT_ONCE)
        level = level_to_cut_to([size for _, size in largest], self._excess())
        for job_id, size in largest:
            to_free = size - level
            while to_free > 0:
                with self._writing() as db:
                    sizes = queries.sizes_of_job(db, job_id, ROWS_AT_ONCE)
                    to_free = _free(db, sizes, to_free)

    def _delete_oldest(self) -> None:
        to_free = self._excess()
        while to_free > 0:
            with self._store.read() as db:
                sizes = queries.sizes_of_oldest(db, ROWS_AT_ONCE)
            with self._writing() as db:
                to_free = _free(db, sizes, to_free)

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        with self._store.write() as db:
            yield db
        time.sleep(PAUSE_SECONDS)

    def _size(self) -> int:
        with self._store.read() as db:
            return db.meta.counters.get(queries.CHANGE_BYTES, 0)

    def _excess(self) -> int:
        return self._size() - int(self._size_limit * LOW_WATER)


def level_to_cut_to(sizes: list[int], excess: int) -> int:
    """The size to which the largest jobs are cut, to free `excess`. The sizes are descending."""
    total = 0
    for count, size in enumerate(sizes, 1):
        total += size
        level = (total - excess) // count
        next_size = sizes[count] if count < len(sizes) else SMALL_JOB_BYTES
        if level >= next_size:
            return level
    return SMALL_JOB_BYTES


def _free(db: Session, sizes: list[tuple[int, int]], to_free: int) -> int:
    """Delete the first of these changes until enough is free. Returns what is still to free."""
    if not sizes:
        return 0
    change_ids = []
    for change_id, size in sizes:
        if to_free <= 0:
            break
        change_ids.append(change_id)
        to_free -= size
    queries.delete_changes(db, change_ids)
    return to_free

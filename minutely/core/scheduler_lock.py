"""The lock file that decides which of the processes on one data folder schedules.

In a cluster the file also holds an id, which tells this data folder's daemons from those of others.
"""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from minutely import log
from minutely.core import queries, recovery
from minutely.core.decisions import MISSED_SECONDS
from minutely.core.service import Service
from minutely.errors import Outage
from minutely.keeper.files import is_at
from minutely.store import folder

MAX_ID_BYTES = 64


def plug(service: Service) -> None:
    service.start_steps.append(SchedulerLock(service).take)


def path_prefix(service: Service) -> Path:
    """The path that the lock and the keeper's files share, but for their endings."""
    if service.store.is_shared:
        return folder.node_files(service.settings.data, service.process.name)
    return service.settings.data / "minutely"


class SchedulerLock:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._path = Path(f"{path_prefix(service)}.lock")
        self._folder_status = self._path.parent.stat()

    def take(self) -> bool:
        """Return False if another process has the lock."""
        service = self._service
        handle = folder.try_lock(self._path)
        if handle is None:
            self._check_holder()
            return False
        self._handle = handle
        service.store.opened = service.store.clock()
        service.process.id = secrets.token_hex(6)
        if service.store.is_shared:
            try:
                service.process.instance_id = self._read_id() or self._begin_new_folder()
            except Exception:
                self._release()  # Otherwise the next try would take this worker for another one.
                raise
        service.hold_lock_or_exit = self.hold_or_exit
        service.stop_steps += [self._release, service.supervisor.close]
        return True

    def hold_or_exit(self) -> None:
        """If somebody has deleted the file, make it again, so that no second worker schedules."""
        if is_at(str(self._path), os.fstat(self._handle)):
            return
        if not is_at(str(self._path.parent), self._folder_status):
            return  # The data folder is gone or was replaced, and the new one is not ours.
        if self._path.exists():
            self._give_way()
        with suppress(Outage):  # A full disk must not stop the scheduler, which still works.
            handle = folder.try_lock(self._path)
            if handle is None:
                self._give_way()
            self._release()
            self._handle = handle
            self._write_id(self._service.process.instance_id)

    def _give_way(self) -> NoReturn:
        """Another worker has made the file again. It takes over our runs, as after a crash."""
        log.info(f"{self._path} was deleted, and another worker schedules now", "error")
        log.flush()
        os._exit(1)

    def _begin_new_folder(self) -> str:
        """Return the folder's id. It is written last, so that after a crash all is done again."""
        recovery.stop_waiting_for_earlier_daemons(self._service)
        instance_id = self._service.process.id
        self._write_id(instance_id)
        return instance_id

    def _read_id(self) -> str:
        return os.pread(self._handle, MAX_ID_BYTES, 0).decode()

    def _write_id(self, instance_id: str) -> None:
        try:
            os.pwrite(self._handle, instance_id.encode(), 0)
        except OSError as error:
            raise Outage(f"cannot write to the data folder: {error.strerror}") from None

    def _check_holder(self) -> None:
        with self._service.store.read() as db:
            if queries.is_any_job_due_before(db, db.now - MISSED_SECONDS):
                raise Outage("the worker that schedules has stalled")

    def _release(self) -> None:
        os.close(self._handle)

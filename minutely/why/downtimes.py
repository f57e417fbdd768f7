"""Notes the spans in which no daemon was scheduling.

This takes one write at a start and one at a stop, and none in between. A crash leaves no time of
its own, so its span begins with the last write or heartbeat before it.
"""

from contextlib import suppress
from functools import partial

from minutely.core.service import Service
from minutely.errors import Outage
from minutely.store.rows import Process
from minutely.store.session import Session
from minutely.why import queries
from minutely.why.rows import Downtime

MAX_DOWNTIMES = 1000
# This counter of the meta row is there from a daemon's stop until the next start.
STOPPED = "stopped at"
ALIVE_SECONDS = 5  # Another node counts as running if its heartbeat is no older than this.


def plug(service: Service) -> None:
    service.start_steps.append(partial(_note_start, service))


def _note_start(service: Service) -> None:
    """This comes before the start's other writes, which would hide the time of the last one."""
    with service.store.write() as db:
        processes = db.find(Process)
        stopped_at = db.meta.counters.pop(STOPPED, None)
        has_run_before = bool(processes or stopped_at)
        if has_run_before and not _is_other_node_alive(db, processes, service.process):
            _record(db, processes, stopped_at)
        db.save(db.meta)
    service.stop_steps.append(partial(_note_stop, service))


def _is_other_node_alive(db: Session, processes: list[Process], me: Process) -> bool:
    if not db.store.is_shared:
        return False
    others = [each for each in processes if each.instance_id != me.instance_id]
    return any(db.now - each.seen < ALIVE_SECONDS and not each.is_away for each in others)


def _record(db: Session, processes: list[Process], stopped_at: int | None) -> None:
    last_alive = max([db.meta.time, *(process.seen for process in processes)])
    was_crash = stopped_at is None or last_alive > stopped_at + ALIVE_SECONDS
    downtime = Downtime(db.next_number("downtime"), last_alive, db.now, was_crash)
    db.save(downtime)
    queries.delete_downtimes_until(db, downtime.id - MAX_DOWNTIMES)


def _note_stop(service: Service) -> None:
    if service.health.problem():
        return  # A stop must not wait for a database that is away.
    with suppress(Outage), service.store.write() as db:
        db.meta.counters[STOPPED] = int(db.now)
        db.save(db.meta)

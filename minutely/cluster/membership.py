"""The heartbeat that keeps this node's lease, and the watch that it keeps on the other nodes.

A node that falls silent may be dead, or only cut off, and the others cannot tell which. They must
start its `failover` runs again, but never beside a copy that is still running. Leases solve that
with time alone:

1. Twice a second, a node writes the time into its row of `processes`. That is its heartbeat.
2. A heartbeat that was stored gives the node a lease: 5 s, counted from before it was sent. The
   node claims runs only while it has a lease, and it passes each new lease on to its keeper.
3. If no new lease comes, the keeper ends the node's `failover` commands: TERM at 5 s, and KILL a
   second later. It needs neither the daemon nor the database for that. Other commands go on.
4. With each heartbeat, a node also reads the other rows. If one has not changed for 6.5 s, the
   watcher takes that node for dead: it deletes the row, and marks the node's runs as `lost`. The
   `failover` runs are queued again, and by now step 3 has ended their commands. A lost run no
   longer counts for `overlap`, so its job's next firing may start beside a command that went on.
5. A node that was only cut off writes its row again with its next heartbeat. It cannot store a
   result for a run that has gone on without it, since it is no longer that run's owner. It takes
   back the lost runs that nobody started again; see core/reclaim.py.

Each node measures these times on its own monotonic clock, so no two clocks need to agree. A watcher
that was cut off itself counts again from zero, so an outage of the database kills no node.

Two cases differ. A node whose scheduler is stuck sends no heartbeat, so its work moves as if it
were dead. And a node that stops with commands running marks its row as away: its `failover` runs
move after 6.5 s as usual, but its other runs wait up to 5 minutes for its next daemon.
"""

import math
import threading
import time
from functools import partial
from typing import TYPE_CHECKING, NamedTuple, cast

from msgspec.structs import replace

from minutely import log
from minutely.cluster import load, queries
from minutely.core import recovery
from minutely.core.service import Service
from minutely.errors import Outage
from minutely.store import events
from minutely.store.rows import Node, Process
from minutely.store.session import Session, check_format

if TYPE_CHECKING:
    from minutely.store.postgres import PostgresStore

HEARTBEAT_SECONDS = 0.5
LEASE_SECONDS = 5
DEAD_SECONDS = 6.5
AWAY_SECONDS = 300
UNBROKEN_SECONDS = 4 * HEARTBEAT_SECONDS  # A longer gap between two looks is an outage of our own.
STUCK_SECONDS = 15  # For so long the scheduler may fail to finish a round.


class Sighting(NamedTuple):
    """A process's latest heartbeat, as a watcher knows it."""

    heartbeat: float  # The value in its row. It is only compared with the one before.
    noticed_at: float  # When the watcher first read that value, on the watcher's own clock.


class Roll(NamedTuple):
    """What a watcher knew of all the processes at one look."""

    read_at: float
    sightings: dict[str, Sighting]


def plug(service: Service) -> None:
    member = Member(service)
    service.supervisor.lease_until = 0  # There is no lease until the first heartbeat.
    service.start_steps.append(member.join)
    service.every(HEARTBEAT_SECONDS, member.beat)
    service.every(HEARTBEAT_SECONDS / 2, member.watch)


def next_roll(before: Roll, heartbeats: dict[str, float], now: float) -> Roll:
    """Note the heartbeats that were just read. One that has not changed keeps its age."""
    is_unbroken = now - before.read_at < UNBROKEN_SECONDS
    sightings = {}
    for id, heartbeat in heartbeats.items():
        known = before.sightings.get(id)
        if is_unbroken and known and known.heartbeat == heartbeat:
            sightings[id] = known
        else:
            sightings[id] = Sighting(heartbeat, now)
    return Roll(now, sightings)


def find_silent(roll: Roll, away: set[str], now: float) -> dict[str, float]:
    """The processes that have been silent for too long, each with its last heartbeat."""
    silent = {}
    for id, sighting in roll.sightings.items():
        limit = AWAY_SECONDS if id in away else DEAD_SECONDS
        if now - sighting.noticed_at > limit:
            silent[id] = sighting.heartbeat
    return silent


class Member:
    def __init__(self, service: Service) -> None:
        self.service = service
        self.store = cast("PostgresStore", service.store)
        self.me = service.process
        self._roll = Roll(-math.inf, {})
        self._reviewed: set[str] = set()  # The processes that there were at the last review.
        self._away: set[str] = set()  # Those away whose failover runs have been moved.
        self._beating = threading.Lock()
        self._has_left = False

    def join(self) -> None:
        self.beat()
        self.service.stop_steps.append(self.leave)

    def beat(self) -> None:
        if not self._is_stuck():
            self._send_heartbeat()

    def watch(self) -> None:
        """Review the cluster when a process has fallen silent, has joined or has left."""
        roll = self._roll
        now = time.monotonic()
        if now - roll.read_at > 2 * HEARTBEAT_SECONDS:
            return  # What this node knows is too old to judge others by.
        silent = find_silent(roll, self._away, now)
        silent.pop(self.me.id, None)
        if silent or roll.sightings.keys() != self._reviewed:
            self._review(silent)
            self._reviewed = set(roll.sightings)

    def leave(self) -> None:
        """Delete this process's row. With commands left running, mark the row as away instead."""
        with self.store.read() as db:
            self.me.is_away = queries.has_started_runs(db, self.me.id)
        self._send_heartbeat()
        with self._beating:
            self._has_left = True
        if not self.me.is_away:
            with self.store.write() as db:
                queries.delete_process(db, self.me.id)
                recovery.release_abandoned_runs(db)

    def _is_stuck(self) -> bool:
        return time.monotonic() - self.service.last_round_at > STUCK_SECONDS

    def _send_heartbeat(self) -> None:
        """This takes no write lock, so another node's long write cannot cost this one its lease."""
        began = time.monotonic()
        load.measure(self.me, self.service.settings.max_load)
        with self._beating, self.store.read() as db:
            if self._has_left or not self._can_use(db):
                return
            db.save(replace(self.me, seen=self.store.clock()))
            heartbeats = {process.id: process.seen for process in queries.processes(db)}
        self._roll = next_roll(self._roll, heartbeats, time.monotonic())
        self.service.supervisor.renew_lease(began + LEASE_SECONDS)

    def _can_use(self, db: Session) -> bool:
        """If a newer release has converted the database, this daemon stops."""
        stored_format = self.store.read_format_and_clock(db)
        try:
            check_format(stored_format)
        except Outage as outage:
            log.exception(outage)
            self.service.quit()
            return False
        return True

    def _review(self, silent: dict[str, float]) -> None:
        """Release the runs of the silent processes, and tell of each node that is down or back."""
        with self.store.write() as db:
            processes = queries.processes(db)
            newly_away = []
            alive = set()
            for process in processes:
                if silent.get(process.id) != process.seen:
                    alive.add(process.name)
                elif process.is_away and process.id not in self._away:
                    alive.add(process.name)
                    newly_away.append(process.id)
                else:
                    _take_for_dead(db, process)
            recovery.release_abandoned_runs(db, newly_away)
            _note_nodes(db, {process.name for process in processes}, alive)
        still_away = {process.id for process in processes if process.is_away}
        self._away = (self._away & still_away) | set(newly_away)
        self.service.wake()


def _take_for_dead(db: Session, process: Process) -> None:
    queries.delete_if_still_silent(db, process)
    message = f"a daemon of node {process.name} is silent, and taken for dead"
    db.after_commit.append(partial(log.info, message, "node_down"))


def _note_nodes(db: Session, names: set[str], alive: set[str]) -> None:
    """Emit a notice for each of these nodes that has gone down or come back."""
    known = db.get_many(Node, names)
    for name in names:
        node = known.get(name) or Node(name)
        is_down = name not in alive
        if node.is_down != is_down:
            node.is_down = is_down
            db.save(node)
            text = f"node {name} is {'down' if is_down else 'back'}"
            db.emit(events.NOTICE, events.Notice("node_down", name, text, not is_down))

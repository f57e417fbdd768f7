"""The heartbeat that keeps this node's lease, and the watch that it keeps on the others."""

import threading
import time
from functools import partial
from typing import TYPE_CHECKING, cast

from msgspec.structs import replace

from minutely import log
from minutely.cluster import load
from minutely.core import recovery
from minutely.core.service import Service
from minutely.errors import Outage
from minutely.store import events
from minutely.store.rows import Node, Process
from minutely.store.session import check_format

if TYPE_CHECKING:
    from minutely.cluster.postgres import PostgresStore

HEARTBEAT_SECONDS = 0.5
LEASE_SECONDS = 5  # Then the keeper ends the failover commands, which takes little over a second...
DEAD_SECONDS = 6.5  # ...so they are gone before any other node may start them.
AWAY_SECONDS = 300  # For an upgrade. Only its failover runs start elsewhere sooner.
HUNG_SECONDS = 60  # A node whose scheduler hangs lets itself be taken for dead.


class Member:
    def __init__(self, service: Service) -> None:
        self.service, self.store, self.me = (
            service,
            cast("PostgresStore", service.store),
            service.process,
        )
        self._heard: dict[
            str, tuple[float, float]
        ] = {}  # Each node's last sign, and when this one first saw it.
        self._counted: set[str] = set()
        self._beating = threading.Lock()
        self._has_left = False
        self._away: set[str] = set()
        service.supervisor.lease_until = 0
        service.start_steps += [self.beat, lambda: service.stop_steps.append(self.leave)]
        service.every(HEARTBEAT_SECONDS, self.beat)
        service.every(HEARTBEAT_SECONDS / 2, self.watch)

    def beat(self) -> None:
        """It takes no write lock: a long write by another node must not cost this one its lease."""
        began = time.monotonic()
        if began - self.service.passed > HUNG_SECONDS:
            return
        load.measure(self.me, self.service.settings.max_load)
        with self._beating, self.store.read() as db:
            try:
                check_format(self.store.read_clock(db))
            except Outage as outage:
                log.exception(outage)
                return self.service.quit()
            if self._has_left:
                return
            db.save(replace(self.me, seen=self.store.clock()))
            nodes, now = db.find(Process), time.monotonic()
        self.service.supervisor.renew_lease(began + LEASE_SECONDS)
        # Silence is timed here, so no clock that steps can fake it. After an outage of its own, it starts anew.
        is_unbroken = (
            self.me.id in self._heard and now - self._heard[self.me.id][1] < 4 * HEARTBEAT_SECONDS
        )
        before = self._heard if is_unbroken else {}
        heard = {node.id: (node.seen, now) for node in nodes}
        heard |= {
            id: before[id]
            for id, (seen, _) in heard.items()
            if id in before and before[id][0] == seen
        }
        self._heard = heard | {self.me.id: (0, now)}

    def watch(self) -> None:
        heard = self._heard
        last_look = heard.get(self.me.id, (0, 0))[1]
        if time.monotonic() - last_look > 2 * HEARTBEAT_SECONDS:
            return
        silent = {
            id: seen
            for id, (seen, at) in heard.items()
            if time.monotonic() - at > (AWAY_SECONDS if id in self._away else DEAD_SECONDS)
        }
        if silent or heard.keys() != self._counted:
            self._take_stock(silent)
            self._counted = set(heard)

    def leave(self) -> None:
        """With commands left running, its row stays: the next daemon has until it is taken for dead."""
        with self.store.read() as db:
            self.me.is_away = bool(
                db.query("SELECT 1 FROM runs WHERE owner = ? AND state <> 'queued'", self.me.id)
            )
        self.beat()
        with self._beating:
            self._has_left = True
        if not self.me.is_away:
            with self.store.write() as db:
                db.change("DELETE FROM processes WHERE id = ?", self.me.id)
                recovery.release_orphans(db)

    def _take_stock(self, silent: dict[str, float]) -> None:
        with self.store.write() as db:
            nodes, servers = db.find(Process), {server.id: server for server in db.find(Node)}
            dead = [node for node in nodes if silent.get(node.id) == node.seen]
            away = [node.id for node in dead if node.is_away and node.id not in self._away]
            dead = [node for node in dead if node.id not in away]
            db.after_commit.append(lambda: self._away.update(away))
            for node in dead:
                db.change("DELETE FROM processes WHERE id = ? AND seen = ?", node.id, node.seen)
                db.after_commit.append(
                    partial(
                        log.info, f"node {node.name} is silent, and taken for dead", "node_down"
                    )
                )
            recovery.release_orphans(db, away)
            alive = {node.name for node in nodes if node not in dead}
            for name in {node.name for node in nodes}:
                server = servers.get(name) or Node(name)
                if server.is_down != (name not in alive):
                    server.is_down = name not in alive
                    text = f"node {name} is {'down' if server.is_down else 'back'}"
                    db.emit(
                        events.NOTICE, events.Notice("node_down", name, text, not server.is_down)
                    )
                    db.save(server)
        self.service.wake()

"""This daemon as a node: its seat at the data folder, and in a cluster its heartbeat and lease."""

import fcntl
import math
import os
import secrets
import threading
import time
import zlib
from contextlib import suppress

import psutil
from msgspec.structs import replace

from minutely import log, supervision
from minutely.command import Command
from minutely.errors import Refusal
from minutely.rows import Node, Server
from minutely.settings import Settings
from minutely.store import Session, Store

HEARTBEAT_SECONDS = 1
LEASE_SECONDS = 7  # Then a node ends its failover commands, which takes FENCE_SECONDS at most...
FENCE_SECONDS = 2
DEAD_SECONDS = 11  # ...so they are gone before any other node may start them.
HUNG_SECONDS = 60  # A node whose scheduler hangs lets itself be taken for dead.


class Member:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.settings = settings
        self.store = store
        self.node = Node(secrets.token_hex(6), settings.node, "", settings.max_running, settings.labels)
        self.lease_until = 0 if store.is_shared else math.inf
        self.ticked = time.monotonic()
        self._connected_since = math.inf
        self._seat: int | None = None
        self._has_left = threading.Event()
        self._heart: threading.Thread | None = None

    def take_seat(self) -> bool:
        """Of the processes that share a data folder, one schedules. The kernel frees the seat when it dies."""
        if self._seat is None:
            suffix = f".{zlib.crc32(self.node.name.encode()):08x}" if self.store.is_shared else ""
            self._seat = os.open(self.settings.data / f"minutely{suffix}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.flock(self._seat, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        if self.store.is_shared:
            if not os.pread(self._seat, 64, 0):
                os.pwrite(self._seat, self.node.id.encode(), 0)
            self.node.seat = os.pread(self._seat, 64, 0).decode()
        return True

    def join(self, db: Session) -> list[str]:
        """Register. The nodes that held this seat before are surely dead; their ids are returned."""
        is_mine = (lambda node: node.seat == self.node.seat) if self.store.is_shared else (lambda node: True)
        predecessors = [node.id for node in db.find(Node) if is_mine(node)]
        db.query("DELETE FROM nodes WHERE id IN ?", predecessors)
        server = db.get(Server, self.node.name) or Server(self.node.name)
        if not self.store.is_shared:  # A container has a new host name at each start.
            db.query("DELETE FROM servers")
        db.save(server)
        self.node.started = self.node.seen = db.now
        db.save(self.node)
        if self.store.is_shared:
            self.lease_until = db.now_monotonic + LEASE_SECONDS
        return predecessors

    def start_heartbeat(self) -> None:
        if self.store.is_shared:
            self._heart = threading.Thread(target=self._beat, name="heartbeat", daemon=True)
            self._heart.start()

    def claim(self, db: Session, most: int) -> list[Command]:
        has_lease = time.monotonic() < self.lease_until
        return supervision.claim(db, self.node, self.settings.placement, most) if has_lease and most > 0 else []

    def check_lease(self, command: Command) -> None:
        """Called by the watcher, since the scheduler may be stuck on the very network that failed."""
        if command.spec.failover and (overdue := time.monotonic() - self.lease_until) > 0:
            command.stop("lost", "its node lost touch with the database", FENCE_SECONDS - overdue)

    def is_leader(self, db: Session) -> bool:
        return not self.store.is_shared or leader_of(db.find(Node)) == self.node.id

    def reap(self, db: Session) -> None:
        """Strike off the dead. After an outage of its own a node cannot tell who they are, so it waits."""
        now = time.monotonic()
        if now < self.lease_until and now - self._connected_since > DEAD_SECONDS:
            for node in db.find(Node, "WHERE seen < ?", db.now - DEAD_SECONDS):
                db.query("DELETE FROM nodes WHERE id = ? AND seen < ?", node.id, db.now - DEAD_SECONDS)
                log.event(f"node {node.name} is silent, and taken for dead")

    def leave(self) -> None:
        self._has_left.set()
        if self._heart:
            self._heart.join(2)
            with suppress(Refusal), self.store.write() as db:
                db.query("DELETE FROM nodes WHERE id = ?", self.node.id)
        if self._seat is not None:
            os.close(self._seat)

    def renew(self) -> None:
        """It takes no lock: a long write by another node must not cost this one its lease."""
        began, node = time.monotonic(), measured(self.node, self.settings.max_load)
        with self.store.read() as db:
            self.node.cpu, node.seen = node.cpu, self.store.read_clock(db.connection)
            db.save(node)
            db.flush()
        is_unbroken = began < self.lease_until - LEASE_SECONDS + 3 * HEARTBEAT_SECONDS
        self._connected_since = min(self._connected_since, began) if is_unbroken else began
        self.lease_until = began + LEASE_SECONDS

    def _beat(self) -> None:
        while True:
            try:
                if time.monotonic() - self.ticked < HUNG_SECONDS:
                    self.renew()
            except Refusal:
                self._connected_since = math.inf
            if self._has_left.wait(HEARTBEAT_SECONDS):
                return


def measured(node: Node, max_load: int, seconds: float | None = None) -> Node:
    """Over `seconds`; or else since the last call and smoothed, so that one busy second turns no work away."""
    cpu, memory = psutil.cpu_percent(seconds), psutil.virtual_memory().percent
    cpu = cpu if seconds else round((2 * node.cpu + cpu) / 3, 1)
    return replace(node, cpu=cpu, memory=memory, is_overloaded=max(cpu, memory) > max_load)


def leader_of(nodes: list[Node]) -> str | None:
    return min(nodes, key=lambda node: (node.started, node.id)).id if nodes else None

"""/nodes."""

from collections import Counter

from flask import Blueprint, Response, jsonify
from msgspec import Struct

from minutely.cluster import load
from minutely.errors import Refusal, quoted
from minutely.http.inputs import read_body
from minutely.http.web import documented, reading, service, writing
from minutely.store.rows import Node, Process
from minutely.store.session import Session

routes = Blueprint("nodes", __name__)


class NodeView(Struct):
    name: str
    enabled: bool
    alive: bool = False
    leader: bool = False
    draining: bool = False
    overloaded: bool = False
    labels: tuple[str, ...] = ()
    cpu: float | None = None
    memory: float | None = None
    slots: int = 0
    running: int = 0
    queued: int = 0


class NodeChange(Struct, forbid_unknown_fields=True):
    enabled: bool


@routes.get("/nodes")
@documented(returns=list[NodeView])
def list_nodes() -> Response:
    """List the servers, alive or not."""
    return jsonify(_all_nodes())


@routes.patch("/nodes/<name>")
@documented(body=NodeChange, returns=NodeView)
def change_node(name: str) -> Response:
    """Enable or disable a server. A disabled one finishes its commands and starts no others."""
    body = read_body(NodeChange)
    with writing() as db:
        server = _find_server(db, name)
        server.enabled = body.enabled
        db.save(server)
    return jsonify(next(node for node in _all_nodes() if node.name == name))


@routes.delete("/nodes/<name>")
@documented(returns=NodeView)
def forget_node(name: str) -> Response:
    """Forget a server that is gone."""
    with writing() as db:
        server = _find_server(db, name)
        if any(node.name == name for node in db.find(Process)):
            raise Refusal(f"{quoted(name)} is alive; stop it first", "conflict")
        db.change("DELETE FROM nodes WHERE id = ?", name)
    return jsonify(NodeView(name, server.enabled))


def _find_server(db: Session, name: str) -> Node:
    if server := db.get(Node, name):
        return server
    raise Refusal(f"there is no server {quoted(name)}; GET /nodes lists them", "not_found")


def _all_nodes() -> list[NodeView]:
    with reading() as db:
        nodes, servers = db.find(Process, "ORDER BY id"), db.find(Node, "ORDER BY id")
        held = (
            "SELECT owner, state, COUNT(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner, state"
        )
        counts = Counter({(owner, state): count for owner, state, count in db.query(held)})
    if not db.store.is_shared:  # A lone node writes no heartbeat, so that an idle disk can rest.
        load.measure(me := service().process, service().settings.max_load)
        for node in nodes:
            node.cpu, node.memory, node.is_overloaded = me.cpu, me.memory, me.is_overloaded
    leader, found = min(nodes, key=lambda node: (node.started, node.id), default=None), []
    for server in servers:
        found += [
            NodeView(
                *(
                    server.id,
                    server.enabled,
                    not node.is_away,
                    node is leader,
                    node.is_draining,
                    node.is_overloaded,
                ),
                *(node.labels, node.cpu, node.memory, node.slots),
                *(counts[node.id, "running"], counts[node.id, "queued"]),
            )
            for node in nodes
            if node.name == server.id
        ] or [NodeView(server.id, server.enabled)]
    return found

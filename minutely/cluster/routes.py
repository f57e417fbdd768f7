"""The calls under /nodes."""

from collections import Counter

from flask import Blueprint, Response, jsonify
from msgspec import Struct

from minutely.cluster import load, queries
from minutely.errors import Refusal, quoted
from minutely.http.inputs import read_body
from minutely.http.web import documented, reading, service, writing
from minutely.store.events import STEERED, Steering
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
    """List the nodes, alive or not."""
    return jsonify(view_all())


@routes.patch("/nodes/<name>")
@documented(body=NodeChange, returns=NodeView)
def change_node(name: str) -> Response:
    """Enable or disable a node. A disabled node finishes its commands and starts no others."""
    change = read_body(NodeChange)
    with writing() as db:
        node = _get_or_404(db, name)
        if node.enabled != change.enabled:
            db.emit(STEERED, Steering("node_enabled" if change.enabled else "node_disabled", name))
        node.enabled = change.enabled
        db.save(node)
    return jsonify(next(view for view in view_all() if view.name == name))


@routes.delete("/nodes/<name>")
@documented(returns=NodeView)
def forget_node(name: str) -> Response:
    """Forget a node that is gone."""
    with writing() as db:
        node = _get_or_404(db, name)
        if any(process.name == name for process in queries.processes(db)):
            raise Refusal(f"{quoted(name)} is alive; stop it first", "conflict")
        queries.delete_node(db, name)
        db.emit(STEERED, Steering("node_forgotten", name))
    return jsonify(NodeView(name, node.enabled))


def _get_or_404(db: Session, name: str) -> Node:
    node = db.get(Node, name)
    if node is None:
        raise Refusal(f"there is no node {quoted(name)}; GET /nodes lists them", "not_found")
    return node


def view_all() -> list[NodeView]:
    """One view for each process, and one for each node that has none."""
    with reading() as db:
        nodes = queries.nodes(db)
        processes = queries.processes(db)
        run_counts = queries.count_runs_by_owner_and_state(db)
    if not db.store.is_shared:
        _fill_in_own_load(processes)
    leader = min(processes, key=lambda process: (process.started, process.id), default=None)
    views = []
    for node in nodes:
        own = [process for process in processes if process.name == node.id]
        if not own:
            views.append(NodeView(node.id, node.enabled))
        for process in own:
            views.append(_view(node, process, process is leader, run_counts))
    return views


def _view(
    node: Node, process: Process, is_leader: bool, run_counts: Counter[tuple[str, str]]
) -> NodeView:
    return NodeView(
        name=node.id,
        enabled=node.enabled,
        alive=not process.is_away,
        leader=is_leader,
        draining=process.is_draining,
        overloaded=process.is_overloaded,
        labels=process.labels,
        cpu=process.cpu,
        memory=process.memory,
        slots=process.slots,
        running=run_counts[process.id, "running"],
        queued=run_counts[process.id, "queued"],
    )


def _fill_in_own_load(processes: list[Process]) -> None:
    """A lone node writes no heartbeat, so that an idle disk can rest. Its row has no load."""
    me = service().process
    load.measure(me, service().settings.max_load)
    for process in processes:
        process.cpu = me.cpu
        process.memory = me.memory
        process.is_overloaded = me.is_overloaded

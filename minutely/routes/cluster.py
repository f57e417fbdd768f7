"""/nodes and /groups: where work runs, and how much of it at once."""

from collections import Counter
from typing import Annotated

from msgspec import Meta, Struct

from minutely import membership, placement
from minutely.errors import Refusal, quoted
from minutely.rows import Group, Node, Server
from minutely.store import Session
from minutely.web import read_body, reading, route, service, writing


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


class GroupView(Struct):
    name: str
    limit: int
    running: int
    queued: int


class GroupChange(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=0, le=1_000_000)]


@route("GET", "/nodes")
def list_nodes() -> list[NodeView]:
    """List the servers, alive or not."""
    with reading() as db:
        nodes, servers = db.find(Node, "ORDER BY id"), db.find(Server, "ORDER BY id")
        held = "SELECT owner, state, COUNT(*) FROM runs WHERE owner IS NOT NULL GROUP BY owner, state"
        counts = Counter({(owner, state): count for owner, state, count in db.query(held)})
    if not db.store.is_shared:  # A lone node writes no heartbeat, so that an idle disk can rest.
        nodes = [membership.measured(node, service().settings.max_load, seconds=0.05) for node in nodes]
    leader, found = membership.leader_of(nodes), []
    for server in servers:
        found += [
            NodeView(
                *(server.id, server.enabled, True, node.id == leader, node.is_draining, node.is_overloaded),
                *(node.labels, node.cpu, node.memory, node.slots),
                *(counts[node.id, "running"], counts[node.id, "queued"]),
            )
            for node in nodes
            if node.name == server.id
        ] or [NodeView(server.id, server.enabled)]
    return found


@route("PATCH", "/nodes/<name>", body=NodeChange)
def change_node(name: str) -> NodeView:
    """Enable or disable a server. A disabled one finishes its commands and starts no others."""
    change = read_body(NodeChange)
    with writing() as db:
        server = _find_server(db, name)
        server.enabled = change.enabled
        db.save(server)
    return next(node for node in list_nodes() if node.name == name)


@route("DELETE", "/nodes/<name>")
def forget_node(name: str) -> NodeView:
    """Forget a server that is gone."""
    with writing() as db:
        server = _find_server(db, name)
        if any(node.name == name for node in db.find(Node)):
            raise Refusal(f"{quoted(name)} is alive; stop it first", "conflict")
        db.query("DELETE FROM servers WHERE id = ?", name)
    return NodeView(name, server.enabled)


@route("GET", "/groups")
def list_groups() -> list[GroupView]:
    """List the groups that have a limit set, or runs under way."""
    with reading() as db:
        active = "state IN ('queued', 'running') AND group_name IS NOT NULL"
        rows = db.query(f"SELECT group_name, state, COUNT(*) FROM runs WHERE {active} GROUP BY group_name, state")
        counts = Counter({(name, state): count for name, state, count in rows})
        return [
            GroupView(name, placement.group_limit(db, name), counts[name, "running"], counts[name, "queued"])
            for name in sorted({group.id for group in db.find(Group)} | {name for name, _ in counts})
        ]


@route("GET", "/groups/<path:name>")
def show_group(name: str) -> GroupView:
    """Show a group."""
    if found := next((group for group in list_groups() if group.name == name), None):
        return found
    raise Refusal(f"there is no group {quoted(name)}; PUT gives it a limit", "not_found")


@route("PUT", "/groups/<path:name>", body=GroupChange)
def limit_group(name: str) -> GroupView:
    """Set how many runs of a group may run at once."""
    change = read_body(GroupChange)
    if len(name) > 128 or not name.isprintable():
        raise Refusal("a group's name is at most 128 printable characters")
    with writing() as db:
        db.save(Group(name, change.limit))
    return show_group(name)


@route("DELETE", "/groups/<path:name>")
def forget_group(name: str) -> GroupView:
    """Forget a group's limit, which goes back to 1."""
    group = show_group(name)
    with writing() as db:
        db.query("DELETE FROM group_limits WHERE id = ?", name)
    return group


def _find_server(db: Session, name: str) -> Server:
    if server := db.get(Server, name):
        return server
    raise Refusal(f"there is no server {quoted(name)}; GET /nodes lists them", "not_found")

"""/groups: how many runs of a kind may run at once."""

from collections import Counter
from typing import Annotated

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct

from minutely.core import checks, queue
from minutely.errors import Refusal, quoted
from minutely.http.inputs import read_body
from minutely.http.web import documented, reading, writing
from minutely.store.rows import Group

routes = Blueprint("groups", __name__)


class GroupView(Struct):
    name: str
    limit: int
    running: int
    queued: int


class GroupChange(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=0, le=1_000_000)]


@routes.get("/groups")
@documented(returns=list[GroupView])
def list_groups() -> Response:
    """List the groups that have a limit set, or runs under way."""
    return jsonify(all_groups())


@routes.get("/groups/<path:name>")
@documented(returns=GroupView)
def show_group(name: str) -> Response:
    """Show a group."""
    return jsonify(_find_group(name))


@routes.put("/groups/<path:name>")
@documented(body=GroupChange, returns=GroupView)
def limit_group(name: str) -> Response:
    """Set how many runs of a group may run at once."""
    body = read_body(GroupChange)
    checks.check_text("group", name)
    if not 0 < len(name.strip()) <= 128:
        raise Refusal("a group's name has 1 to 128 characters", field="group")
    with writing() as db:
        name = name if db.get(Group, name) else name.strip()
        db.save(Group(name, body.limit))
    return jsonify(_find_group(name))


@routes.delete("/groups/<path:name>")
@documented(returns=GroupView)
def forget_group(name: str) -> Response:
    """Forget a group's limit, which goes back to 1."""
    group = _find_group(name)
    with writing() as db:
        db.change("DELETE FROM group_limits WHERE id = ?", name)
    return jsonify(group)


def all_groups() -> list[GroupView]:
    with reading() as db:
        active = "state IN ('queued', 'running') AND group_name IS NOT NULL"
        rows = db.query(
            f"SELECT group_name, state, COUNT(*) FROM runs WHERE {active} GROUP BY group_name, state"
        )
        counts = Counter({(name, state): count for name, state, count in rows})
        return [
            GroupView(
                name, queue.group_limit(db, name), counts[name, "running"], counts[name, "queued"]
            )
            for name in sorted(
                {group.id for group in db.find(Group)} | {name for name, _ in counts}
            )
        ]


def _find_group(name: str) -> GroupView:
    if found := next((group for group in all_groups() if group.name == name), None):
        return found
    raise Refusal(f"there is no group {quoted(name)}; PUT gives it a limit", "not_found")

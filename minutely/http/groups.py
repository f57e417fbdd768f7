"""/groups: how many runs of a kind may run at once."""

from typing import Annotated

from flask import Blueprint, Response, jsonify
from msgspec import Meta, Struct

from minutely.core import checks, queue
from minutely.errors import Refusal, quoted
from minutely.http import queries
from minutely.http.inputs import read_body
from minutely.http.web import documented, reading, writing
from minutely.store.events import STEERED, Steering
from minutely.store.rows import Group

routes = Blueprint("groups", __name__)


class GroupView(Struct):
    name: str
    limit: int
    has_limit: bool
    jobs: int
    running: int
    queued: int


class GroupChange(Struct, forbid_unknown_fields=True):
    limit: Annotated[int, Meta(ge=0, le=1_000_000)]


@routes.get("/groups")
@documented(returns=list[GroupView])
def list_groups() -> Response:
    """List the groups that have a limit set, jobs that name them, or runs under way."""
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
        # A job's group has no spaces at its ends. A limit that was stored with them can be edited.
        if not db.get(Group, name):
            name = name.strip()
        limits = (queue.group_limit(db, name), body.limit)
        db.emit(STEERED, Steering("group_limited", name, {"limit": limits}))
        db.save(Group(name, body.limit))
    return jsonify(_find_group(name))


@routes.delete("/groups/<path:name>")
@documented(returns=GroupView)
def forget_group(name: str) -> Response:
    """Forget a group's limit, which goes back to 1."""
    group = _find_group(name)
    with writing() as db:
        queries.delete_group_limit(db, name)
        limits = (group.limit, queue.DEFAULT_GROUP_LIMIT)
        db.emit(STEERED, Steering("group_forgotten", name, {"limit": limits}))
    return jsonify(group)


def all_groups() -> list[GroupView]:
    with reading() as db:
        counts = queries.count_runs_in_groups(db)
        jobs = queries.count_jobs_in_groups(db)
        with_limit = {group.id for group in db.find(Group)}
        with_runs = {name for name, _ in counts}
        return [
            GroupView(
                name=name,
                limit=queue.group_limit(db, name),
                has_limit=name in with_limit,
                jobs=jobs[name],
                running=counts[name, "running"],
                queued=counts[name, "queued"],
            )
            for name in sorted(with_limit | with_runs | jobs.keys())
        ]


def _find_group(name: str) -> GroupView:
    for group in all_groups():
        if group.name == name:
            return group
    raise Refusal(f"there is no group {quoted(name)}; PUT gives it a limit", "not_found")

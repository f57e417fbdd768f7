"""What a route needs: the service, the database, and ways to say who may call it and with what."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeVar

from flask import current_app, g, request

from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.store.rows import Job, Run
from minutely.store.session import Session

View = TypeVar("View", bound=Callable[..., object])
Role = Literal["nobody", "read", "run", "admin", "app"]
# Each may do what those before may. The app's role stands apart: see open_to_app.
ROLES: tuple[Role, ...] = ("nobody", "read", "run", "admin")
SOON_SECONDS = 2


def service() -> Service:
    """The daemon that serves the current request."""
    found: Service = current_app.extensions["minutely"]
    return found


def requires(role: Role) -> Callable[[View], View]:
    """Say who may call a route. Without this, a GET needs "read" and any other call "admin"."""

    def decorate(view: View) -> View:
        vars(view)["role"] = role
        return view

    return decorate


def role_for(endpoint: str | None, method: str) -> Role:
    """The role that a call needs. A URL that has no route has no endpoint."""
    if endpoint is None:
        return "read"
    if endpoint == "page.static":  # Flask makes this route, so it cannot carry @requires.
        return "nobody"
    default: Role = "read" if method in ("GET", "HEAD", "OPTIONS") else "admin"
    return getattr(current_app.view_functions[endpoint], "role", default)


def open_to_app(view: View) -> View:
    """Let the app's token call a route, which must then find jobs and runs through scope.py."""
    vars(view)["is_open_to_app"] = True
    return view


def is_open_to_app(endpoint: str | None) -> bool:
    return hasattr(current_app.view_functions.get(endpoint or ""), "is_open_to_app")


def is_app() -> bool:
    """Whether the current request has the app's token."""
    return bool(g.get("role") == "app")


def check_role(role: Role) -> None:
    """Refuse the current request unless its caller has at least this role.

    The app's token has every right in a route that is open to it, and none in any other.
    """
    if is_app():
        if not is_open_to_app(request.endpoint):
            message = "this is an app token, which has only the calls for its own jobs and runs"
            raise Refusal(message, "forbidden")
        return
    if ROLES.index(g.role) < ROLES.index(role):
        needed = "the full one" if role == "admin" else "more"
        raise Refusal(f"this is a {g.role} token, and the call needs {needed}", "forbidden")


class Documentation(NamedTuple):
    """Each of these is a type, or else a media type such as "text/plain"."""

    query: Any
    body: Any
    returns: Any


def documented(returns: Any, query: Any = None, body: Any = None) -> Callable[[View], View]:
    """Describe a route in /openapi.json. A query or a body that is not listed here is refused."""

    def decorate(view: View) -> View:
        vars(view)["documentation"] = Documentation(query, body, returns)
        return view

    return decorate


def documentation_of(endpoint: str | None) -> Documentation | None:
    view = current_app.view_functions.get(endpoint or "")
    return getattr(view, "documentation", None)


@contextmanager
def reading() -> Iterator[Session]:
    """A session that only reads, and takes no lock."""
    with service().store.read() as db:
        yield db


@contextmanager
def writing(items: int = 1) -> Iterator[Session]:
    """A transaction. The block ends, and so the response leaves, only when all is on disk.

    A write of many `items` first waits for a gap between firings, so that it makes no job late.
    """
    daemon = service()
    daemon.store.wait_for_quiet(items)
    with daemon.store.write() as db:
        yield db
    if not _concerns_only_later_jobs(db):
        daemon.wake()


def _concerns_only_later_jobs(db: Session) -> bool:
    """The scheduler polls each second anyway, so a job that is due later need not disturb it."""
    jobs = db.loaded(Job)
    if not jobs or db.loaded(Run):
        return False
    return all(job.next is None or job.next >= db.now + SOON_SECONDS for job in jobs)

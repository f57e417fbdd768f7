"""What a route needs: the service, the database, and a way to say who may call it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeVar

from flask import current_app, g

from minutely.core import firing
from minutely.core.jobs import lookup_jobs
from minutely.core.service import Service
from minutely.errors import Refusal
from minutely.store.rows import Job, Run
from minutely.store.session import Session

View = TypeVar("View", bound=Callable[..., object])
Role = Literal["nobody", "read", "run", "admin"]
ROLES: tuple[Role, ...] = ("nobody", "read", "run", "admin")


def service() -> Service:
    found: Service = current_app.extensions["minutely"]
    return found


def requires(role: Role) -> Callable[[View], View]:
    """Without it, a GET needs "read" and any other call "admin"."""

    def mark(view: View) -> View:
        vars(view)["role"] = role
        return view

    return mark


class Documentation(NamedTuple):
    """Each of these is a type, or else a media type such as "text/plain"."""

    query: Any
    body: Any
    returns: Any


def documented(returns: Any, query: Any = None, body: Any = None) -> Callable[[View], View]:
    """Put a route in /openapi.json. If it lists no query or no body, a call with one is refused."""

    def decorate(view: View) -> View:
        vars(view)["documentation"] = Documentation(query, body, returns)
        return view

    return decorate


def check_role(role: Role) -> None:
    if ROLES.index(g.role) < ROLES.index(role):
        raise Refusal(
            f"this is a {g.role} token, and the call needs {'more' if role == 'run' else 'the full one'}",
            "forbidden",
        )


@contextmanager
def reading() -> Iterator[Session]:
    with service().store.read() as db:
        yield db


def backlog(*references: str) -> int:
    """How many runs of these jobs wait their turn. A delete has to cancel each."""
    with reading() as db:
        jobs = lookup_jobs(db, references).values()
        return firing.count_waiting(db, [job.id for job in jobs]).total()


@contextmanager
def writing(items: int = 1) -> Iterator[Session]:
    """The block ends, and so the answer leaves, only when all is on disk."""
    daemon = service()
    daemon.store.wait_for_quiet(items)
    with daemon.store.write() as db:
        yield db
    # The scheduler looks each second anyway, so jobs that are due later than that need not disturb it.
    jobs = db.loaded(Job)
    if not jobs or db.loaded(Run) or any(job.next and job.next < db.now + 2 for job in jobs):
        daemon.wake()

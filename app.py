"""minutely, a minimal HTTP cron daemon. This file wires it together: `python app.py` serves.

A job comes in through api.py, which stores it in the database. cron.py finds it there when it is
due. exec.py, a separate process called the keeper, runs its command. docs/tour.md follows one job
all the way.
"""

import sys
from functools import partial
from pathlib import Path

from flask import Flask

import api
from cron import Scheduler
from minutely import cluster, executors, flows, monitor, page, server, settings, sources, why
from minutely.core import clock_steps, history, recovery, scheduler_lock
from minutely.core.service import Service
from minutely.http import (
    application,
    batches,
    grid,
    groups,
    masking,
    output,
    repeats,
    runs,
    scope,
    status,
)
from minutely.http import flows as flow_routes
from minutely.settings import Settings
from minutely.store import folder
from minutely.store.database import Store
from minutely.store.sqlite import SqliteStore

KEEPER = Path(__file__).with_name("exec.py")


def build(chosen: Settings) -> Flask:
    """Make the app, with nothing running yet."""
    folder.make_private(chosen.data)
    service = Service(chosen, open_store(chosen))
    service.blueprints += [api.routes, batches.routes, runs.routes, flow_routes.routes]
    service.blueprints += [grid.routes, groups.routes, masking.routes, output.routes, status.routes]
    plug_in(service)
    with folder.locked(chosen.data):
        service.store.prepare()  # This creates the tables, or brings them up to date.
        app = application.create(service)
    service.store.close()  # gunicorn forks next, and a connection must not cross a fork.
    return app


def open_store(chosen: Settings) -> Store:
    if chosen.database:
        return cluster.postgres_store(chosen.database)
    return SqliteStore(chosen.data)


def plug_in(service: Service) -> None:
    """Let each package add its routes, its receivers of events and its start steps.

    The start steps are taken in this order, and all of them before the first job fires.
    """
    scheduler_lock.plug(service)
    why.plug(service)
    service.every(1, service.health.announce_changes)
    service.input_rules.checks.append(monitor.checks.check_job)  # Job files need this check too.
    executors.plug(service, KEEPER)
    sources.plug(service)
    service.start_steps.append(partial(recovery.recover, service))
    clock_steps.plug(service)
    history.plug(service)
    flows.plug(service)
    cluster.plug(service)
    monitor.plug(service)
    repeats.plug(service)
    scope.plug(service)
    page.plug(service)


def start(app: Flask) -> Flask:
    """Start the scheduler, in the process that serves. Its threads would not survive a fork."""
    service: Service = app.extensions["minutely"]
    server.prepare_worker(service)
    Scheduler(service).start()
    return app


def create_app() -> Flask:
    """For `flask run` and `gunicorn app:app`. The settings come from the environment."""
    return start(build(settings.load([])))


def __getattr__(name: str) -> Flask:
    """`app` is made when it is first asked for, so that importing this file starts nothing."""
    if name != "app":
        raise AttributeError(name)
    app = globals()["app"] = create_app()
    return app


def main(arguments: list[str]) -> None:
    server.serve(arguments, build, start)


if __name__ == "__main__":
    main(sys.argv[1:])

"""minutely, a minimal HTTP cron daemon. This file wires it together: `python app.py` serves.

HTTP -> api.py -> store -> cron.py -> exec.py -> store
"""

import sys
from functools import partial
from pathlib import Path

from flask import Flask

import api
from cron import Scheduler
from minutely import cluster, executors, flows, monitor, page, server, settings, sources
from minutely.core import history, recovery
from minutely.core.service import Service
from minutely.http import application, batches, groups, runs, status
from minutely.settings import Settings
from minutely.store import folder
from minutely.store.sqlite import SqliteStore

KEEPER = Path(__file__).with_name("exec.py")


def build(chosen: Settings) -> Flask:
    """The app, with nothing running yet."""
    folder.make_private(chosen.data)
    store = cluster.postgres_store(chosen.database) if chosen.database else SqliteStore(chosen.data)
    service = Service(chosen, store)
    service.input_rules.checks.append(monitor.checks.check_job)
    service.blueprints += [api.routes, batches.routes, runs.routes, groups.routes, status.routes]
    recovery.plug(service)
    executors.plug(service, KEEPER)
    sources.plug(service)  # Files are loaded before anything can fire.
    service.start_steps.append(partial(recovery.recover, service))  # The runs of the daemon before.
    service.every(1, service.health.announce_changes)
    history.plug(service)
    for feature in (flows, cluster, monitor, page):
        feature.plug(service)
    with folder.locked(chosen.data):
        store.prepare()
        app = application.create(service)
    store.close()  # A connection must not cross a fork.
    return app


def start(app: Flask) -> Flask:
    """Call it in the process that serves: the scheduler's threads would not survive a fork."""
    service: Service = app.extensions["minutely"]
    server.stop_on_signals(service)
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

"""Sources: crontabs and job files, each of which owns its jobs. The way through is a reader, matching.py, plan.py."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minutely.core.service import Service


def plug(service: "Service") -> None:
    from minutely.sources import (
        routes,
        watcher,
    )  # Not at the top, since the command line imports this package.

    service.blueprints.append(routes.routes)
    watcher.watch(service, service.settings.crontab, "--crontab", "crontab")
    watcher.watch(service, service.settings.jobs, "--jobs", "yaml")

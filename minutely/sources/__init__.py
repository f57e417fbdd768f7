"""Sources: crontabs and job files, each of which owns its jobs.

A file goes through these modules in order:

1. `entries` has `crontab` or `jobfile` read it, and checks each entry.
2. `matching` finds the job that each entry stands for.
3. `plan` decides what to do with each entry.
4. `apply` carries the plan out, or `preview` shows it.

Files come from `routes`, which `commands` calls, and from `watcher`. `export` writes one.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from minutely.core.service import Service


def plug(service: "Service") -> None:
    # The command line imports this package too, and should not have to load the daemon's code.
    from minutely.sources import routes, watcher

    service.blueprints.append(routes.routes)
    watcher.watch(service, service.settings.crontab, "--crontab")
    watcher.watch(service, service.settings.jobs, "--jobs")

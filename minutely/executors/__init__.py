"""Running what a job asks for: a command through the keeper, or a call to a URL.

The supervisor stands between the database and two executors, which have one interface (base.py):

    supervisor.py -> commands.py -> link.py -> the keeper (exec.py)
                  -> calls.py    -> http/outgoing.py
"""

from pathlib import Path

from minutely.core import recovery
from minutely.core.service import Service
from minutely.executors import results
from minutely.executors.base import Inbox, Lease
from minutely.executors.calls import CallExecutor
from minutely.executors.commands import CommandExecutor
from minutely.executors.supervisor import Supervisor
from minutely.store import events


def plug(service: Service, keeper_program: Path) -> None:
    inbox = Inbox(service.wake)
    lease = Lease()
    path_prefix = recovery.keeper_files(service).absolute()
    commands = CommandExecutor(service, inbox, lease, keeper_program, path_prefix)
    calls = CallExecutor(service, inbox, lease)
    service.supervisor = Supervisor(service, inbox, lease, [commands, calls])
    service.start_steps += [commands.open, calls.open]
    service.store.subscribe(events.ATTEMPT_ENDED, results.log_ended_attempts)
    service.store.subscribe(events.RUN_STOPPING, service.supervisor.reconciler.pass_on_stops)

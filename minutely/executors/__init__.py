"""Running what a job asks for: a command through the keeper, or a call to a URL.

The supervisor stands between the database and two executors, which have one interface (base.py):

    supervisor.py -> commands.py -> link.py -> the keeper (exec.py)
                  -> calls.py    -> http/outgoing.py

Both write the middle of a long output to the spool, which mover.py empties into the database.
"""

from pathlib import Path

from minutely.core import scheduler_lock
from minutely.core.service import Service
from minutely.executors import results
from minutely.executors.base import Inbox, Lease
from minutely.executors.calls import CallExecutor
from minutely.executors.commands import CommandExecutor
from minutely.executors.mover import Mover
from minutely.executors.supervisor import Supervisor
from minutely.keeper.spool import Spool
from minutely.output import storing
from minutely.store import events


def plug(service: Service, keeper_program: Path) -> None:
    inbox = Inbox(service.wake)
    lease = Lease()
    path_prefix = scheduler_lock.path_prefix(service).absolute()
    commands = CommandExecutor(service, inbox, lease, keeper_program, path_prefix)
    spool = Spool(str(path_prefix))
    calls = CallExecutor(service, inbox, lease, spool)
    mover = Mover(service, inbox, spool)
    service.supervisor = Supervisor(service, inbox, lease, [commands, calls])
    service.start_steps += [commands.open, calls.open, mover.open]
    service.store.subscribe(storing.BACKLOG_SAVED, mover.note_backlogs)
    service.store.subscribe(events.JOB_PURGED, mover.remove_purged)
    service.store.subscribe(events.ATTEMPT_ENDED, results.log_ended_attempts)
    service.store.subscribe(events.RUN_STOPPING, service.supervisor.reconciler.pass_on_stops)

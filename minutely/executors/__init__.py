"""Running what a job asks for: a command through the keeper, or a call to a URL."""

from pathlib import Path

from minutely.core import recovery
from minutely.core.service import Service
from minutely.executors.calls import Runner
from minutely.executors.supervisor import Supervisor, log_results
from minutely.store import events


def plug(service: Service, keeper_program: Path) -> None:
    files = recovery.keeper_files(service)
    service.supervisor = Supervisor(service.process, keeper_program, files, service.wake)
    service.supervisor.history_size = service.settings.history_size
    service.supervisor.caller = runner = Runner(service)
    service.start_steps.append(runner.read_database_id)
    service.store.subscribe(events.ATTEMPT_ENDED, log_results)
    service.store.subscribe(events.RUN_STOPPING, service.supervisor.pass_on_stops)

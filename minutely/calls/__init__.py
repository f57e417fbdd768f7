"""Jobs that call a URL instead of running a command."""

from minutely.calls.runner import Runner
from minutely.core.service import Service


def plug(service: Service) -> None:
    service.supervisor.caller = runner = Runner(service)
    service.start_steps.append(runner.read_database_id)

"""minutely, a minimal HTTP cron daemon. This file wires it together: `python app.py` serves.

HTTP -> api.py -> database -> cron.py -> exec.py -> database
"""

import atexit
import os
import signal
import sys
import threading
from types import FrameType

from flask import Flask

import api  # noqa: F401  Importing these two declares the routes.
from cron import Scheduler
from minutely import crontabfile, datafolder, routes, server, settings, web  # noqa: F401
from minutely.errors import Refusal
from minutely.settings import Settings


def create_app(chosen: Settings | None = None) -> Flask:
    """Call it in the process that serves: the scheduler's threads would not survive a fork."""
    chosen = chosen or settings.load([])
    server.allow_open_files(2 * chosen.max_running + 512)
    if chosen.crontab:
        crontabfile.check(chosen.crontab, chosen.timezone)
    store = datafolder.open_store(chosen)
    scheduler = Scheduler(chosen, store)
    app = Flask("minutely")
    web.install(app, web.Service(chosen, store, scheduler.wake, scheduler.check_health))
    drain_before_exit(scheduler, chosen.grace)
    scheduler.start()
    return app


def drain_before_exit(scheduler: Scheduler, grace_seconds: float) -> None:
    """A signal goes to the scheduler first, and to gunicorn once the commands are over. The API stays up."""
    stop_serving = signal.getsignal(signal.SIGTERM)

    def on_signal(number: int, frame: FrameType | None) -> None:
        if not scheduler.stopped.is_set():
            is_first = not scheduler.is_draining
            scheduler.drain(grace_seconds if number == signal.SIGTERM else 0)
            if is_first:
                threading.Thread(target=signal_again, daemon=True).start()
        elif callable(stop_serving):
            stop_serving(number, frame)
        else:
            sys.exit()

    def signal_again() -> None:
        scheduler.stopped.wait()
        os.kill(os.getpid(), signal.SIGTERM)

    @atexit.register
    def on_exit() -> None:
        """gunicorn also ends a worker without a signal, as when its master is gone."""
        scheduler.drain(grace_seconds)
        scheduler.stopped.wait()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT):
        signal.signal(number, on_signal)


def main(arguments: list[str]) -> None:
    try:
        server.serve(settings.load(arguments), create_app)
    except Refusal as refusal:
        sys.exit(f"minutely: {refusal}")


if __name__ == "__main__":
    main(sys.argv[1:])

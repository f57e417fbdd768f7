"""Pings tell a service such as healthchecks.io that a run has started, and how it has ended."""

from collections.abc import Callable

from minutely.monitor import messages
from minutely.monitor.outbox import Outbox
from minutely.monitor.rows import subject_of_job
from minutely.store.rows import Run
from minutely.store.session import Session


class Pings:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox

    def on_runs_started(self, db: Session, runs: list[Run]) -> None:
        first_starts = [run for run in runs if not run.shard and not run.retried]
        self._ping(db, first_starts, lambda run: "start")

    def on_runs_ended(self, db: Session, runs: list[Run]) -> None:
        self._ping(db, [run for run in runs if _has_ended_badly(run)], _failure_signal)

    def on_firings_succeeded(self, db: Session, runs: list[Run]) -> None:
        # A job is still failing if a later firing has failed, and a success would hide that.
        self._ping(db, [run for run in runs if not db.job_of(run).failing], lambda run: "0")

    def _ping(self, db: Session, runs: list[Run], signal_of: Callable[[Run], str]) -> None:
        runs = [run for run in runs if db.job_of(run).spec.ping]
        for run, output in zip(runs, messages.last_lines(db, runs), strict=True):
            body = {
                "event": "ping",
                "signal": signal_of(run),
                "job": run.job,
                "text": run.reason,
                "output": output,
            }
            url = db.job_of(run).spec.ping
            assert url
            self._outbox.add(db, [url], subject_of_job(run.job), body)


def _has_ended_badly(run: Run) -> bool:
    """A run that was skipped, or called off before it started, has not ended badly."""
    if not run.ended or run.state == "succeeded" or run.was_moved:
        return False
    return run.first_started is not None or run.state == "failed"


def _failure_signal(run: Run) -> str:
    return str(run.exit_code) if run.cause == "exit" else "fail"

"""Turns what happens to runs, nodes and job files into alerts. decisions.py has the rules."""

from collections.abc import Sequence
from typing import NamedTuple

from minutely.core.service import Service
from minutely.http import views
from minutely.monitor import decisions, messages, queries
from minutely.monitor.outbox import Outbox
from minutely.monitor.rows import AlertState
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.store.spec import Secret

EVENT_OF_INTERRUPTION = {"crash": "lost", "lease": "lost", "shutdown": "shutdown"}


class RunEvent(NamedTuple):
    event: str
    run: Run


class Alerts:
    def __init__(self, service: Service, outbox: Outbox) -> None:
        self._settings = service.settings
        self._store = service.store
        self._outbox = outbox

    def on_attempts_ended(self, db: Session, attempts: list[Run]) -> None:
        """An attempt that was cut off alerts even if it fails over, but not if it is retried."""
        interrupted = [attempt for attempt in attempts if attempt.cause in EVENT_OF_INTERRUPTION]
        runs = db.get_many(Run, (attempt.id for attempt in interrupted))
        troubles = [
            RunEvent(EVENT_OF_INTERRUPTION[attempt.cause or ""], attempt)
            for attempt in interrupted
            if runs[attempt.id].ended or db.job_of(attempt).spec.failover
        ]
        self.consider(db, troubles)

    def on_runs_ended(self, db: Session, runs: list[Run]) -> None:
        troubles = []
        for run in runs:
            # Another receiver of the event may have opened the run again.
            event = decisions.event_of_end(run) if run.ended else None
            if event:
                troubles.append(RunEvent(event, run))
        self.consider(db, troubles)

    def on_firings_succeeded(self, db: Session, runs: list[Run]) -> None:
        self.consider(db, [RunEvent("recovery", run) for run in runs if self.is_heard(db, run)])

    def on_notices(self, db: Session, notices: list[events.Notice]) -> None:
        """Alert about a node or a job file. Whoever emits a notice does so only once."""
        for notice in notices:
            event = "recovery" if notice.is_over else notice.kind
            if notice.kind == "node_down":
                subject = f"node {notice.subject}"
                body = messages.about_daemon(self._settings, event, notice.text, page="nodes")
                body["node"] = notice.subject
            else:
                subject = notice.kind
                text = messages.without_quoted_lines(notice.text)
                body = messages.about_daemon(self._settings, event, text, page="jobs")
            self._outbox.add(db, self._settings.notify, subject, body)

    def on_jobs_saved(self, db: Session, edits: list[events.JobEdit]) -> None:
        """A new receiver has not heard of the job's troubles, so each may alert again at once."""
        changed = [
            edit.job.id
            for edit in edits
            if edit.before and edit.before.notify != edit.job.spec.notify
        ]
        for state in db.get_many(AlertState, changed).values():
            state.troubles = dict.fromkeys(state.troubles, 0)
            db.save(state)

    def consider(self, db: Session, candidates: list[RunEvent]) -> None:
        """Store an alert for each of these events that is worth one."""
        db.get_many(Job, (run.job for _, run in candidates))
        heard = [each for each in candidates if self.is_heard(db, each.run)]
        chosen = _worth_an_alert(db, heard)
        if not chosen:
            return
        runs = [run for _, run in chosen]
        shown = views.runs(db, runs)
        outputs = messages.last_lines(db, runs)
        for (event, run), view, output in zip(chosen, shown, outputs, strict=True):
            job = db.job_of(run)
            body = messages.about_run(self._settings, event, job, view, output)
            self._outbox.add(db, self._receivers(job), f"job {job.id}", body)

    def is_heard(self, db: Session, run: Run) -> bool:
        """Tell whether anybody receives the alerts of this run's job."""
        return bool(self._receivers(db.job_of(run)))

    def forget_removed_jobs(self) -> None:
        with self._store.read() as db:
            ids = queries.orphaned_alert_states(db)
        if ids:
            with self._store.write() as db:
                queries.delete_alert_states(db, ids)

    def _receivers(self, job: Job) -> Sequence[Secret]:
        if job.spec.notify is None:
            return self._settings.notify
        return job.spec.notify


def _worth_an_alert(db: Session, candidates: list[RunEvent]) -> list[RunEvent]:
    """Choose the events that alert, and store what each job's receivers will then know."""
    states = queries.alert_states(db, (run.job for _, run in candidates))
    chosen = []
    for event, run in candidates:
        state = states[run.job]
        if event != "recovery":
            decision = decisions.decide_trouble(state, event, run.flow, db.now)
        elif decisions.ends_trouble(run, db.job_of(run), state):
            decision = decisions.decide_recovery(state, db.now)
        else:
            continue
        if decision.state != state:
            states[run.job] = decision.state
            db.save(decision.state)
        if decision.should_alert:
            chosen.append(RunEvent(event, run))
    return chosen

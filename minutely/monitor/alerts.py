"""Turns what happens to runs, nodes and job files into alerts. decisions.py has the rules."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

from minutely import log
from minutely.core.service import Service
from minutely.errors import Outage
from minutely.http import views
from minutely.monitor import decisions, messages, queries
from minutely.monitor.outbox import Outbox
from minutely.monitor.rows import AlertState, Body, subject_of_job
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session
from minutely.store.spec import Secret

EVENT_OF_INTERRUPTION = {"crash": "lost", "lease": "lost", "shutdown": "shutdown"}


class RunEvent(NamedTuple):
    event: str
    run: Run


class Lateness(NamedTuple):
    """A firing that has not ended by its job's deadline."""

    job: Job
    ends_at: float
    why: str
    run: Run | None  # A join, or a step whose flow still waits, may have no run yet.

    @property
    def text(self) -> str:
        return messages.late_text(self.job, self.ends_at, self.why)


def explained(explain: Callable[[], str]) -> str:
    """A bug in the explanation must not hold back this alert, and all that are due after it."""
    try:
        return explain()
    except Outage:
        raise
    except Exception as bug:
        log.exception(bug)
        return "The cause could not be worked out; the daemon's log has the error."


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
        chosen = _worth_an_alert(db, _without_early_recoveries(db, heard))
        shown = _shown(db, [run for _, run in chosen])
        for (event, run), (view, output) in zip(chosen, shown, strict=True):
            job = db.job_of(run)
            text = messages.what_happened(event, job, view)
            self._add(db, job, messages.about_run(self._settings, event, job, text, view, output))

    def report_late(self, db: Session, late: list[Lateness]) -> None:
        """Log each of these, and store an alert for those that are worth one."""
        for each in late:
            db.after_commit.append(partial(log.info, each.text, "late", job=each.job.id))
        chosen = _late_worth_an_alert(db, [each for each in late if self._receivers(each.job)])
        shown = _shown(db, [each.run for each in chosen if each.run])
        for each in chosen:
            if each.run:
                view, output = shown.pop(0)
                body = messages.about_run(self._settings, "late", each.job, each.text, view, output)
            else:
                body = messages.about_job(self._settings, "late", each.job, each.text)
            self._add(db, each.job, body)

    def report_skipped_without_run(self, db: Session, texts: dict[int, str]) -> None:
        """Log each of these texts, given by job, and alert unless the job has just done so."""
        states = queries.alert_states(db, texts)
        for id, job in db.get_many(Job, texts).items():
            db.after_commit.append(partial(log.info, texts[id], "skipped", job=id))
            decision = decisions.decide_trouble(states[id], "skipped", firing=0, now=db.now)
            if decision.should_alert and self._receivers(job):
                db.save(decision.state)
                self._add(db, job, messages.about_job(self._settings, "skipped", job, texts[id]))

    def is_heard(self, db: Session, run: Run) -> bool:
        """Tell whether anybody receives the alerts of this run's job."""
        return bool(self._receivers(db.job_of(run)))

    def on_jobs_purged(self, db: Session, jobs: list[Job]) -> None:
        """An alert or a ping that is still to be sent holds the job's name and output."""
        queries.delete_alerts_about(db, [subject_of_job(job.id) for job in jobs])
        queries.delete_state_of_jobs(db, [job.id for job in jobs])

    def tidy(self) -> None:
        """Delete what is still stored about jobs and flows that are gone."""
        with self._store.read() as db:
            if not queries.removed_jobs_with_state(db) and not queries.abandoned_deadlines(db):
                return
        with self._store.write() as db:
            queries.delete_state_of_jobs(db, queries.removed_jobs_with_state(db))
            queries.delete_deadlines(db, queries.abandoned_deadlines(db))

    def _add(self, db: Session, job: Job, body: Body) -> None:
        self._outbox.add(db, self._receivers(job), subject_of_job(job.id), body)

    def _receivers(self, job: Job) -> Sequence[Secret]:
        if job.spec.notify is None:
            return self._settings.notify
        return job.spec.notify


def _shown(db: Session, runs: list[Run]) -> list[tuple[views.RunView, str]]:
    """Return each run as the API shows it, with the end of its output."""
    if not runs:
        return []
    return list(zip(views.runs(db, runs), messages.last_lines(db, runs), strict=True))


def _without_early_recoveries(db: Session, candidates: list[RunEvent]) -> list[RunEvent]:
    """A job has not recovered while one of its firings is past its deadline and has not ended."""
    recovering = {
        run.job for event, run in candidates if event == "recovery" and db.job_of(run).spec.deadline
    }
    still_late = queries.jobs_past_their_deadline(db, list(recovering))
    return [
        each for each in candidates if each.event != "recovery" or each.run.job not in still_late
    ]


def _late_worth_an_alert(db: Session, late: list[Lateness]) -> list[Lateness]:
    states = queries.alert_states(db, (each.job.id for each in late))
    chosen = []
    for each in late:
        firing = each.run.flow if each.run else 0
        decision = decisions.decide_trouble(states[each.job.id], "late", firing, db.now)
        states[each.job.id] = decision.state
        db.save(decision.state)
        if decision.should_alert:
            chosen.append(each)
    return chosen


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

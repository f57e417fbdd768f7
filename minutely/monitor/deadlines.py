"""A job's `deadline`: the alert `late` for a run that has not ended in time.

Each firing of a job with a deadline gets a row, which goes when the firing ends. The row says when
to alert, and afterwards that the alert was stored. So the alert is sent once, whichever node finds
the row, and however often the daemon restarts. joins.py covers the firings that have no run yet.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from minutely.core.service import Service
from minutely.flows import links, records
from minutely.monitor import decisions, queries
from minutely.monitor.alerts import Alerts, Lateness, RunEvent, explained
from minutely.monitor.rows import FOLLOWER_DEADLINES, Deadline, JoinWatch, deadline_id
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session

ALERTS_AT_ONCE = 100  # Each needs an explanation, and the write lock is held meanwhile.


class Deadlines:
    def __init__(self, service: Service, alerts: Alerts) -> None:
        self._service = service
        self._alerts = alerts

    def on_firings_created(self, db: Session, firsts: list[Run]) -> None:
        runs = firsts
        opened = {first.flow for first in firsts if first.followers}
        if opened and _any_follower_has_a_deadline(db):
            # This transaction has made the steps, so they take no query.
            runs = firsts + [run for run in db.loaded(Run) if run.flow in opened]
        _store(db, _deadlines_of(db, runs))

    def on_runs_reopened(self, db: Session, runs: list[Run]) -> None:
        """A run that goes on after its end is watched again, if its deadline is still ahead."""
        current = db.get_many(Run, [run.id for run in runs]).values()
        _store(db, [row for row in _deadlines_of(db, current) if row.ends_at > db.now])

    def on_jobs_saved(self, db: Session, edits: list[events.JobEdit]) -> None:
        """A new deadline holds for the runs that have not ended, too."""
        changed = {edit.job.id: edit.job for edit in edits if decisions.changes_deadline(edit)}
        if changed:
            _watch_anew(db, changed)

    def on_runs_ended(self, db: Session, runs: list[Run]) -> None:
        """Stop watching the firings that are over. One that was late and has succeeded recovers."""
        ids = {deadline_id(job.id, run.flow) for job, run in _jobs_with_deadlines(db, runs)}
        finished = queries.finished_deadlines(db, list(ids))
        queries.delete_deadlines(db, [row.id for row in finished])
        overdue = [row for row in finished if row.ends_at <= db.now]
        if overdue:
            self._conclude(db, overdue)

    def on_clock_set_back(self, db: Session, steps: list[float]) -> None:
        """A firing that was due already keeps the time that it had left."""
        step = steps[0]
        for row in queries.all_deadlines(db):
            if row.due - row.set_back <= db.now + step:
                row.set_back += step
                row.ends_at -= step
                if row.alert_at is not None:
                    row.alert_at = row.ends_at
                db.save(row)

    def _conclude(self, db: Session, overdue: list[Deadline]) -> None:
        """A firing that has ended badly has an alert of its own, so only successes count here."""
        runs_of = _runs_of_flows(db, overdue)
        unnoticed = []
        successes = []
        for row in overdue:
            watched = decisions.watched_runs(row.job, runs_of[row.flow])
            if not watched or records.state_of(watched) != "succeeded":
                continue
            successes.append(RunEvent("recovery", watched[0]))
            seconds_late = (records.end_of(watched) or 0) - row.ends_at
            if row.alert_at is not None and seconds_late > 0:  # It ended before `check` came to it.
                why = f"It ended {seconds_late:.1f} s after that."
                unnoticed.append(Lateness(db.job_of(watched[0]), row.ends_at, why, watched[0]))
        self._alerts.report_late(db, unnoticed)
        self._alerts.consider(db, successes)

    def check(self) -> None:
        """Alert about the deadlines that have passed. With none, nothing is written."""
        store = self._service.store
        while True:
            with store.read() as db:
                if not queries.passed_deadlines(db, limit=1):
                    return
            with store.write() as db:
                self._alert(db, queries.passed_deadlines(db, ALERTS_AT_ONCE))
            store.wait_for_quiet(rows=ALERTS_AT_ONCE)

    def _alert(self, db: Session, passed: list[Deadline]) -> None:
        jobs = db.get_many(Job, [row.job for row in passed])
        runs_of = _runs_of_flows(db, passed)
        late = []
        obsolete = []
        for row in passed:
            job = jobs.get(row.job)
            watched = decisions.watched_runs(row.job, runs_of[row.flow])
            holder = decisions.furthest_unended(watched)
            if not job or job.deleted or not job.spec.deadline or not holder:
                obsolete.append(row.id)
                continue
            # An edit of a job that a join follows can have moved the join's due time.
            row.ends_at = holder.due + job.spec.deadline - row.set_back
            if row.ends_at > db.now:
                row.alert_at = row.ends_at
            else:
                row.alert_at = None
                late.append(self._lateness(db, job, row, holder, watched))
            db.save(row)
        queries.delete_deadlines(db, obsolete)
        self._alerts.report_late(db, late)

    def _lateness(
        self, db: Session, job: Job, row: Deadline, holder: Run, watched: list[Run]
    ) -> Lateness:
        own = [run for run in (holder, *watched) if run.job == job.id]
        why = explained(partial(self._service.explain_run, db, holder))
        return Lateness(job, row.ends_at, why, run=own[0] if own else None)


def _watch_anew(db: Session, jobs: dict[int, Job]) -> None:
    """Replace the rows of these jobs. Those that have alerted stay, so that none alerts twice."""
    queries.delete_pending_deadlines(db, list(jobs))
    alerted = queries.alerted_deadlines(db, list(jobs))
    runs = queries.unended_runs_of(db, list(jobs))
    if any(job.spec.after for job in jobs.values()):
        runs += queries.runs_of_unopened_flows(db)
    rows = _deadlines_of(db, runs)
    _store(db, [row for row in rows if row.job in jobs and row.id not in alerted])


def _deadlines_of(db: Session, runs: Iterable[Run]) -> list[Deadline]:
    """A row for each job with a deadline whose firing waits for one of these runs."""
    going = [run for run in runs if not run.ended and not decisions.is_asked_for_the_past(run)]
    rows = {}
    for job, run in _jobs_with_deadlines(db, going) + _steps_to_come(db, going):
        ends_at = run.due + (job.spec.deadline or 0)
        row = Deadline(deadline_id(job.id, run.flow), job.id, run.flow, run.due, ends_at, ends_at)
        rows[row.id] = row
    return list(rows.values())


def _jobs_with_deadlines(db: Session, runs: list[Run]) -> list[tuple[Job, Run]]:
    """A run counts for its own job's deadline, and for that of the first job of its flow."""
    jobs = db.get_many(Job, {run.job for run in runs} | {run.root for run in runs})
    watched = {id: job for id, job in jobs.items() if job.spec.deadline}
    if not watched:
        return []
    return [(watched[id], run) for run in runs for id in {run.job, run.root} if id in watched]


def _steps_to_come(db: Session, runs: list[Run]) -> list[tuple[Job, Run]]:
    """While a flow waits for its turn or its period, its first run stands in for its steps."""
    if not _any_follower_has_a_deadline(db):
        return []
    unopened = [run for run in runs if not run.is_open and db.job_of(run).is_followed]
    shapes = links.shared(db).shapes_below(db, {run.job for run in unopened})
    pairs = []
    for run in unopened:
        below = db.get_many(Job, shapes[run.job].parents)
        pairs += [(job, run) for job in below.values() if job.spec.deadline]
    return pairs


def _any_follower_has_a_deadline(db: Session) -> bool:
    return FOLLOWER_DEADLINES in db.meta.counters


def _store(db: Session, rows: list[Deadline]) -> None:
    """A join can get its run after joins.py has alerted about that firing."""
    jobs = db.get_many(Job, [row.job for row in rows])
    watches = db.get_many(JoinWatch, [id for id, job in jobs.items() if job.spec.after])
    for row in rows:
        if row.job in watches and row.due <= watches[row.job].alerted_due:
            row.alert_at = None
        db.save(row)


def _runs_of_flows(db: Session, rows: list[Deadline]) -> dict[int, list[Run]]:
    found = defaultdict(list)
    for run in queries.runs_of_flows(db, list({row.flow for row in rows})):
        found[run.flow].append(run)
    return found

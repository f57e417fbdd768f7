"""Reads the runs and the timetables of some workflows, and fills the cells from them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import date, timedelta

from minutely.flows import dates, ledger
from minutely.flows.links import Links
from minutely.flows.timetable import Timetable
from minutely.grid import cells, queries
from minutely.grid.cells import Cell, CellState, Outcome
from minutely.grid.workflows import Workflow
from minutely.schedule.times import iso
from minutely.store.rows import Job, Run
from minutely.store.session import Session

# A firing that has only just become due is not yet said to have no run.
GRACE_SECONDS = 60


def recent_dates(last: date, count: int) -> list[date]:
    """So many dates in order, up to and including the last."""
    return [last - timedelta(days=back) for back in reversed(range(count))]


def today_of(db: Session, workflows: Sequence[Workflow]) -> date:
    """The latest date that it is now on the clock of any of the first jobs."""
    firsts = db.get_many(Job, [id for workflow in workflows for id in workflow.firsts])
    zones = {job.zone for job in firsts.values()} or {"UTC"}
    return max(dates.date_of(db.now, zone) for zone in zones)


class Table:
    """The cells of some workflows on some dates. It takes a few queries, whatever its size."""

    def __init__(
        self, db: Session, workflows: Sequence[Workflow], days: list[date], history: int
    ) -> None:
        self._now = db.now
        self._days = {day.isoformat(): day for day in days}
        self._first_of = {id: first for each in workflows for id, first in each.first_of.items()}
        self.jobs = db.get_many(Job, self._first_of)
        firsts = [self.jobs[id] for each in workflows for id in each.firsts]
        self._links = Links()
        self._links.load(db, [job.id for job in firsts])
        full = [job.id for job in firsts if job.flows_kept >= history]
        self._kept_since = {run.job: run.due for run in queries.oldest_runs(db, full)}
        # By job and date, what came of each firing. A run by hand is a firing of its own.
        self._outcomes: dict[tuple[int, str], dict[str, Outcome]] = defaultdict(dict)
        self._searches: dict[object, str | None] = {}
        self._read_runs(db, days[0], days[-1])

    def row(self, job_id: int) -> list[Cell | None]:
        """The job's cell for each date."""
        first = self.jobs[self._first_of[job_id]]
        since = self._expected_since(self.jobs[job_id], first)
        row = []
        for text, day in self._days.items():
            outcomes = self._outcomes.get((job_id, text), {})
            # A flow that has no run of this job began before the job was one of its steps.
            fired = self._outcomes.get((first.id, text), {}) | outcomes
            no_run_at = self._first_due_without_run(first, day, since, fired)
            row.append(cells.cell_of(list(outcomes.values()), no_run_at))
        return row

    def _read_runs(self, db: Session, first_day: date, last_day: date) -> None:
        rows = queries.runs_on_dates(db, list(self.jobs), first_day, last_day)
        # The first run of a flow tells which firing the flow stands for.
        firsts = db.get_many(Run, {flow for _, _, flow, _, _ in rows})
        keys = {id: _key_of(run) for id, run in firsts.items()}
        not_needed = _switched_off(db, [id for id, _, _, _, state in rows if state == "skipped"])
        for id, job_id, flow, day, state in rows:
            if flow in keys:  # The history may have pruned the flow between the queries.
                shown: CellState = "not_needed" if id in not_needed else state
                self._note(job_id, day, keys[flow], Outcome(shown, id, flow))
        self._note_steps_without_runs([run for run in firsts.values() if not run.is_open])

    def _note_steps_without_runs(self, unopened: list[Run]) -> None:
        """Steps get runs when their flow has its turn. Until then its first run stands for them."""
        steps = defaultdict(list)
        for id, first in self._first_of.items():
            if id != first:
                steps[first].append(id)
        for run in unopened:
            outcome = Outcome("skipped" if run.ended else "waiting", run.id, run.flow)
            day = run.date
            key = _key_of(run)
            for id in steps[run.job]:
                self._note(id, day, key, outcome)

    def _note(self, job_id: int, day: str, key: str, outcome: Outcome) -> None:
        outcomes = self._outcomes[job_id, day]
        known = outcomes.get(key)
        outcomes[key] = cells.counting_outcome(known, outcome) if known else outcome

    def _expected_since(self, job: Job, first: Job) -> float:
        """A firing lacks no run if it is older than its job, its schedule or the history."""
        timed = max(first.periods.join_since or 0, first.periods.scheduled_since or 0)
        return max(job.created, first.created, timed, self._kept_since.get(first.id, 0))

    def _first_due_without_run(
        self, first: Job, day: date, since: float, keys: Collection[str]
    ) -> str | None:
        timetable = self._links.timetables[first.id]
        if not timetable:
            return None
        # The jobs of a flow nearly always ask the same, so each answer is kept.
        search = (first.id, day, since, *keys)
        if search not in self._searches:
            until = self._now - first.jitter_seconds - GRACE_SECONDS
            self._searches[search] = _first_due_not_among(keys, timetable, day, since, until)
        return self._searches[search]


def _switched_off(db: Session, skipped_ids: list[int]) -> set[int]:
    skipped = db.get_many(Run, skipped_ids)
    return {id for id, run in skipped.items() if ledger.counts_as_done(run)}


def _key_of(first_run: Run) -> str:
    return ledger.key_of(first_run) or f"flow {first_run.flow}"


def _first_due_not_among(
    keys: Collection[str], timetable: Timetable, day: date, since: float, until: float
) -> str | None:
    """The due time of the date's first firing between two times that has none of these keys."""
    if day < dates.date_of(since - timetable.reach, timetable.zone):
        return None  # This spares a walk through all the firings of an earlier date.
    for firing in timetable.on_dates(day, day):
        if firing.due > until:
            break
        if firing.due > since and firing.key not in keys:
            return iso(firing.due, timetable.zone)
    return None

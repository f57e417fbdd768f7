"""After the clock was set back, some due times come again. Their results then count no more."""

from minutely.flows import links, queries, standing
from minutely.flows.links import Links
from minutely.flows.rows import FiringRow
from minutely.flows.timetable import Firing
from minutely.store.rows import Job
from minutely.store.session import Session


def forget_results(db: Session, steps: list[float]) -> None:
    """This must come after the core has decided which jobs go on from the new time."""
    rows = queries.firings_due_after(db, db.now)
    if not rows:
        return
    repeats = Repeats(db, list({row.job for row in rows}))
    for row in rows:
        if repeats.comes_again(row.job, Firing(row.key, int(row.due or 0), row.date)):
            _forget(db, row)


class Repeats:
    """Tells which firings of some jobs will happen a second time."""

    def __init__(self, db: Session, job_ids: list[int]) -> None:
        self._now = db.now
        self._firsts = links.firsts_of_flows(db, job_ids)
        self._jobs = db.get_many(Job, self._firsts)
        self._links = Links()
        self._links.load(db, job_ids)

    def comes_again(self, job_id: int, own: Firing) -> bool:
        """A step's firing comes with its flow, and a join's with any firing that it needs."""
        first = self._links.followers[self._firsts[job_id]]
        if own.due <= self._now or not first.timetable:
            return False
        if not first.is_join:
            # A job goes on after its last firing, unless the core has made it forget that.
            return (self._jobs[first.job].last_due or 0) < own.due
        if not first.has_key(own.key):
            return False
        needs = first.needs(standing.current_firing(first, own))
        needed = [(need.job, each) for need in needs for each in need.firings or ()]
        return any(self.comes_again(id, each) for id, each in needed)


def _forget(db: Session, row: FiringRow) -> None:
    row.success = None
    row.run = None
    row.state = None
    row.last_seen = 0  # A join runs again even if only some of what it needs comes again.
    if not row.open_runs:  # A run that was skipped gives way to the one that is to come.
        row.waiter = None
        row.awaits = None
    db.save(row)

"""How a run stands with its period: which of the firings that it needs are done. Only reads."""

from collections.abc import Iterable, Sequence
from datetime import date
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from minutely.flows import dates, ledger, needs, timetable
from minutely.flows.links import Links
from minutely.flows.needs import Decision, Follower, Need, Progress
from minutely.flows.rows import FiringRow, Success
from minutely.flows.timetable import Firing, JoinTimetable
from minutely.schedule.times import iso
from minutely.store.rows import Job, Run, State
from minutely.store.session import Session

MAX_MISSING_SHOWN = 100
MAX_JOBS_NAMED = 10


class Part(NamedTuple):
    """How a run stands with one of the jobs that it follows."""

    need: Need
    missing: list[Firing | None]  # None stands for a spare success.
    successes: list[Success]
    progress: Progress


class Standing(NamedTuple):
    follower: Follower
    own: Firing
    parts: list[Part]

    @property
    def decision(self) -> Decision:
        return needs.decide([part.progress for part in self.parts])

    @property
    def lacking(self) -> list[Part]:
        return [part for part in self.parts if part.missing]

    @property
    def last_missing_row(self) -> str:
        """The id of the row that is likely to be done last, and so is the best one to wait for."""
        last = [(part.missing[-1], part.need.job) for part in self.lacking]
        firing, job_id = max(last, key=lambda pair: pair[0].due if pair[0] else 0)
        return ledger.row_id(job_id, firing.key if firing else ledger.SPARE)


class Reader:
    """Loads in one query all that a batch of firings needs. Equal needs share the work."""

    def __init__(self, db: Session, firings: Iterable[tuple[Follower, Firing]]) -> None:
        self.db = db
        self._parts: dict[object, Part] = {}
        self._needs = {(each.job, own): each.needs(own) for each, own in firings}
        distinct = {_identity(need): need for found in self._needs.values() for need in found}
        db.get_many(FiringRow, [id for need in distinct.values() for id in _row_ids(need)])
        followers = [job_id for job_id, _ in self._needs]
        db.get_many(Job, followers + [need.job for need in distinct.values()])

    def standing(self, follower: Follower, own: Firing) -> Standing:
        parts = [self._part(follower, need) for need in self._needs[follower.job, own]]
        return Standing(follower, own, parts)

    def _part(self, follower: Follower, need: Need) -> Part:
        if need.firings is None:
            spare = untaken_spare(self.db, follower.job, need.job)
            if spare and spare.success:
                return _new_part(need, [], [spare.success])
            return _new_part(need, [None], [])
        identity = _identity(need)
        if identity not in self._parts:
            self._parts[identity] = self._read_part(need, need.firings)
        return self._parts[identity]

    def _read_part(self, need: Need, firings: Sequence[Firing]) -> Part:
        missing: list[Firing | None] = []
        successes = []
        for firing in firings:
            row = self.db.get(FiringRow, ledger.row_id(need.job, firing.key))
            if row and row.success and row.is_done:
                successes.append(row.success)
            else:
                missing.append(firing)
        return _new_part(need, missing, successes)


def untaken_spare(db: Session, follower_id: int, followed_id: int) -> FiringRow | None:
    """The followed job's spare success, unless an earlier run of the follower has taken it."""
    row = db.get(FiringRow, ledger.row_id(followed_id, ledger.SPARE))
    taken = db.get_many(Job, [follower_id])[follower_id].periods.taken.get(followed_id, 0)
    return row if row and row.success and row.success.serial > taken else None


def stored_firing(run: Run) -> Firing:
    key = ledger.key_of(run) or needs.NO_PERIOD
    return Firing(key, int(run.due), date.fromisoformat(run.date))


def firing_of(run: Run, follower: Follower) -> Firing:
    return current_firing(follower, stored_firing(run))


def current_firing(follower: Follower, stored: Firing) -> Firing:
    """The same firing, with a join's due time taken from the schedules as they are now."""
    period = dates.period_of_key(stored.key)
    if period and isinstance(follower.timetable, JoinTimetable) and follower.has_key(stored.key):
        return timetable.firing_for(follower.timetable, period) or stored
    return stored


def in_words(db: Session, standing: Standing) -> str:
    """What is missing, as in "a success of eu (due 2030-01-02T01:00:00+01:00), us"."""
    lacking = standing.lacking
    jobs = db.get_many(Job, [part.need.job for part in lacking])
    zones = _zones(standing.follower)
    named = []
    for part in lacking[:MAX_JOBS_NAMED]:
        title = jobs[part.need.job].title
        first = part.missing[0]
        if first is None:
            named.append(title)
        elif len(part.missing) == 1:
            named.append(f"{title} (due {iso(first.due, zones[part.need.job])})")
        else:
            named.append(f"{title} ({len(part.missing)} of {sum(part.progress)} firings)")
    if len(lacking) > MAX_JOBS_NAMED:
        named.append(f"and {len(lacking) - MAX_JOBS_NAMED} more")
    return f"a success of {', '.join(named)}"


class Missing(Struct, gc=False):
    """A firing that is not done. It has no `due` if any one success of its job will do."""

    job: int
    due: str | None
    run: int | None
    state: State | None


class Lack(NamedTuple):
    """What the API shows of a run that lacks its period."""

    jobs: tuple[int, ...]
    reason: str
    missing: list[Missing]


def lacks(db: Session, runs: Sequence[Run]) -> dict[int, Lack]:
    """By run id, what each run that waits for its period, or was skipped for it, lacks now."""
    waiters = [run for run in runs if run.cause in ledger.LACKS_PERIOD]
    if not waiters:
        return {}
    standings = _standings_as_read(db, waiters)
    found = {id: _lack(db, stands) for id, stands in standings.items() if stands.lacking}
    _add_states_of_open_runs(db, [each for lack in found.values() for each in lack.missing])
    return found


def _standings_as_read(db: Session, runs: list[Run]) -> dict[int, Standing]:
    """By run id. A run whose job no longer has such a period is left out."""
    known = Links()
    known.load(db, db.get_many(Job, [run.job for run in runs]))
    firings = {}
    for run in runs:
        follower = known.followers.get(run.job)
        if follower and follower.has_key(ledger.key_of(run) or ""):
            firings[run.id] = (follower, firing_of(run, follower))
    reader = Reader(db, firings.values())
    return {id: reader.standing(*firing) for id, firing in firings.items()}


def _lack(db: Session, standing: Standing) -> Lack:
    zones = _zones(standing.follower)
    pairs = ((part.need.job, firing) for part in standing.lacking for firing in part.missing)
    missing = [
        _missing(db, job_id, firing, zones[job_id])
        for job_id, firing in islice(pairs, MAX_MISSING_SHOWN)
    ]
    jobs = tuple(part.need.job for part in standing.lacking)
    return Lack(jobs, f"waits for {in_words(db, standing)}", missing)


def _missing(db: Session, job_id: int, firing: Firing | None, zone: str) -> Missing:
    if firing is None:
        return Missing(job_id, None, None, None)
    due = iso(firing.due, zone)
    row = db.get(FiringRow, ledger.row_id(job_id, firing.key))
    if row is None:
        return Missing(job_id, due, None, None)
    if row.open_runs:
        return Missing(job_id, due, min(row.open_runs.values()), None)
    return Missing(job_id, due, row.run, row.state)


def _add_states_of_open_runs(db: Session, missing: list[Missing]) -> None:
    """A row has a state only once its run has ended, since the earlier ones change too often."""
    still_open = [each for each in missing if each.run and not each.state]
    runs = db.get_many(Run, [each.run for each in still_open])
    for each in still_open:
        if each.run in runs:
            each.state = runs[each.run].state


def _zones(follower: Follower) -> dict[int, str]:
    return {each.job: each.timetable.zone if each.timetable else "" for each in follower.followed}


def _new_part(need: Need, missing: list[Firing | None], successes: list[Success]) -> Part:
    switched_off = sum(success.is_switched_off for success in successes)
    progress = Progress(len(missing), len(successes) - switched_off, switched_off)
    return Part(need, missing, successes, progress)


def _row_ids(need: Need) -> list[str]:
    if need.firings is None:
        return [ledger.row_id(need.job, ledger.SPARE)]
    return [ledger.row_id(need.job, firing.key) for firing in need.firings]


def _identity(need: Need) -> object:
    """A need's firings follow on each other, so the first and the last tell it from any other."""
    if need.firings is None:
        return need.job
    return need.job, need.firings[:1], need.firings[-1:]

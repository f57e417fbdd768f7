"""Statistics. They are counted as each run ends, so reading them never depends on the size of the history."""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import datetime, time, timedelta
from typing import get_args
from zoneinfo import ZoneInfo

from msgspec import Struct

from minutely.rows import Job, Run, State
from minutely.store import Session

ALL_TIME = 0
SLOT_SECONDS = 900  # Every zone's midnight falls on a quarter of an hour.
RECENT_RESULTS = 12
ACTIVE_STATES = ("waiting", "queued", "running")
END_STATES = tuple(state for state in get_args(State) if state not in ACTIVE_STATES)
BUCKETS = (0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 3600, 21600)
BUCKET_LABELS = (*map(str, map(float, BUCKETS)), "+Inf")


class Day(Struct):
    date: str
    total: int
    states: dict[str, int]
    projects: dict[str, dict[str, int]]


class LongJob(Struct):
    job: int
    name: str | None
    mean_seconds: float


class Stats(Struct):
    jobs: int
    states: dict[str, int]
    today: Day
    yesterday: Day
    longest: list[LongJob]


def count(db: Session, run: Run) -> bool:
    """Count a run that ended. True if that makes a success of its job, with all its shards."""
    job = db.job_of(run)
    job.recent = (*job.recent[1 - RECENT_RESULTS :], run.state)
    db.save(job)
    db.tallies[ALL_TIME, "state", run.state] += 1
    db.tallies[int(db.now // SLOT_SECONDS), run.state, job.project or ""] += 1
    if run.started is None or run.ended is None or run.state == "lost":
        return False
    seconds = max(run.ended - run.started, 0)
    _observe(db, "duration", seconds)
    if run.trigger == "schedule" and run.attempt == 1:
        _observe(db, "lateness", max(run.started - run.due - job.jitter_seconds, 0))
    if run.state != "succeeded":
        return False
    job.successes += 1
    mean = job.mean_seconds or 0
    job.mean_seconds = mean + (seconds - mean) / min(job.successes, 20)
    job.peak_seconds = max(seconds, 0.95 * job.peak_seconds)
    other_shards = "SELECT 1 FROM runs WHERE flow = ? AND job = ? AND state <> 'succeeded' LIMIT 1"
    if run.shards > 1 and db.query(other_shards, run.flow, run.job):
        return False
    job.succeeded_at, job.succeeded_due = run.ended, max(job.succeeded_due, min(run.due, db.now))
    db.save(job)
    if job.troubles:
        db.news.append(("recovery", run))
    return True


def totals(db: Session, kind: str) -> dict[str, float]:
    return dict(db.query("SELECT label, count FROM tallies WHERE slot = ? AND kind = ?", ALL_TIME, kind))


def active(db: Session) -> dict[str, int]:
    return {state: db.value("SELECT COUNT(*) FROM runs WHERE state = ?", state) for state in ACTIVE_STATES}


def ended(db: Session) -> dict[str, int]:
    counts = totals(db, "state")
    return {state: int(counts.get(state, 0)) for state in END_STATES}


def summary(db: Session, zone: ZoneInfo) -> Stats:
    midnight = datetime.combine(datetime.fromtimestamp(db.now, zone), time(), zone)
    longest = db.find(Job, "WHERE mean_seconds IS NOT NULL AND deleted IS NULL ORDER BY mean_seconds DESC LIMIT 10")
    return Stats(
        db.value("SELECT COUNT(*) FROM jobs WHERE deleted IS NULL"),
        active(db) | ended(db),
        _day(db, midnight),
        _day(db, midnight - timedelta(days=1)),
        [LongJob(job.id, job.name, round(job.mean_seconds or 0, 3)) for job in longest],
    )


def _day(db: Session, midnight: datetime) -> Day:
    slots = [int(moment.timestamp() // SLOT_SECONDS) for moment in (midnight, midnight + timedelta(days=1))]
    states: Counter[str] = Counter()
    projects: dict[str, dict[str, int]] = defaultdict(dict)
    sums = "SELECT kind, label, SUM(count) FROM tallies WHERE slot >= ? AND slot < ? GROUP BY kind, label"
    for state, project, count in db.query(sums, *slots):
        states[state] += int(count)
        projects[project][state] = int(count)
    return Day(midnight.date().isoformat(), states.total(), dict(states), dict(projects))


def _observe(db: Session, kind: str, seconds: float) -> None:
    db.tallies[ALL_TIME, kind, BUCKET_LABELS[bisect_left(BUCKETS, seconds)]] += 1
    db.tallies[ALL_TIME, kind, "sum"] += seconds

"""Statistics. They are counted as each run ends, so reading them never depends on the size of the history."""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from minutely.core import search
from minutely.core.lifecycle import ENDINGS
from minutely.store import events
from minutely.store.rows import Job, Run
from minutely.store.session import Session

ALL_TIME = 0
SLOT_SECONDS = 900  # Every zone's midnight falls on a quarter of an hour.
KEEP_SLOTS = 4 * 86400 // SLOT_SECONDS
BUCKETS = (0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 3600, 21600)
BUCKET_LABELS = (*map(str, map(float, BUCKETS)), "+Inf")
Tallies = dict[tuple[int, str, str], float]  # By slot, kind and label.


class Day(Struct):
    date: str
    since: str
    until: str
    total: int
    states: dict[str, int]
    projects: dict[str, dict[str, int]]
    flows: dict[str, int]


class LongJob(Struct):
    job: int
    name: str | None
    mean_seconds: float


class Stats(Struct):
    jobs: int
    states: dict[str, int]
    flows: dict[str, int]
    today: Day
    yesterday: Day
    longest: list[LongJob]


def name_of(job: Job) -> str:
    """A crontab's line has no name, so it is known by the start of its command."""
    return (
        str(job.spec.exec)[:60] if job.source and job.spec.exec and not job.spec.name else job.title
    )


def count_runs(db: Session, runs: list[Run]) -> None:
    tallies: Tallies = defaultdict(float)
    for run in runs:
        if run.ended is None:
            continue
        tallies[ALL_TIME, "state", run.state] += 1
        tallies[int(run.ended // SLOT_SECONDS), run.state, run.project or ""] += 1
        if run.started is None or run.state == "lost":
            continue
        job, seconds = db.job_of(run), max(run.ended - run.started, 0)
        _observe(tallies, "duration", seconds)
        if run.trigger == "schedule" and run.attempt == 1:
            _observe(tallies, "lateness", max(run.started - run.due - job.jitter_seconds, 0))
        if run.state == "succeeded":
            job.successes += 1
            mean = job.mean_seconds or 0
            job.mean_seconds = mean + (seconds - mean) / min(job.successes, 20)
            job.peak_seconds = max(seconds, 0.95 * job.peak_seconds)
            db.save(job)
    _add(db, tallies)


def take_back_runs(db: Session, runs: list[Run]) -> None:
    """A run that is retried by hand counts only with its last end. Prometheus's counters must not go down, though."""
    tallies: Tallies = defaultdict(float)
    for run in runs:
        project = db.job_of(run).project if run.project is None else run.project
        tallies[ALL_TIME, "taken back", run.state] += 1
        tallies[int((run.ended or db.now) // SLOT_SECONDS), run.state, project or ""] -= 1
    _add(db, tallies)


def count_flows(db: Session, flows: list[events.FlowResult]) -> None:
    tallies: Tallies = defaultdict(float)
    for state, ended, step in flows:
        tallies[ALL_TIME, "flow", state] += step
        tallies[int(ended // SLOT_SECONDS), "flow", state] += step
    _add(db, tallies)


def totals(db: Session) -> dict[str, Counter[str]]:
    """Of all time, by kind and label."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, label, count in db.query(
        "SELECT kind, label, count FROM tallies WHERE slot = ?", ALL_TIME
    ):
        found[kind][label] = count if label == "sum" else int(count)
    return found


def active(db: Session) -> dict[str, int]:
    states = ("waiting", "queued", "running")
    return {state: db.value("SELECT COUNT(*) FROM runs WHERE state = ?", state) for state in states}


def summary(db: Session, zone: ZoneInfo) -> Stats:
    midnight = datetime.combine(datetime.fromtimestamp(db.now, zone), time(), zone)
    counts = totals(db)
    open_flows = db.query(
        "SELECT state, COUNT(*) FROM flows WHERE state IN ('running', 'paused') GROUP BY state"
    )
    return Stats(
        search.count_jobs(db),
        active(db)
        | {state: counts["state"][state] - counts["taken back"][state] for state in ENDINGS},
        dict(open_flows) | {state: count for state, count in counts["flow"].items() if count},
        _day(db, midnight),
        _day(db, midnight - timedelta(days=1)),
        [LongJob(job.id, job.name, round(job.mean_seconds or 0, 3)) for job in _longest(db)],
    )


def _longest(db: Session) -> list[Job]:
    """One-off jobs that are still to fire may be a million, and are not read. Those that have fired have `expires`."""
    top = "mean_seconds IS NOT NULL AND deleted IS NULL ORDER BY mean_seconds DESC LIMIT 10"
    found = db.find(Job, f"WHERE is_once = 0 AND {top}") + db.find(
        Job, f"WHERE expires IS NOT NULL AND {top}"
    )
    return sorted(found, key=lambda job: job.mean_seconds or 0, reverse=True)[:10]


def _day(db: Session, since: datetime) -> Day:
    until = since + timedelta(days=1)
    day = Day(since.date().isoformat(), since.isoformat(), until.isoformat(), 0, {}, {}, {})
    sums = "SELECT kind, label, SUM(count) FROM tallies WHERE slot >= ? AND slot < ? GROUP BY kind, label"
    slots = [int(moment.timestamp() // SLOT_SECONDS) for moment in (since, until)]
    for kind, label, count in db.query(f"{sums} HAVING SUM(count) > 0", *slots):
        if kind == "flow":
            day.flows[label] = int(count)
        else:
            day.total += int(count)
            day.states[kind] = day.states.get(kind, 0) + int(count)
            day.projects.setdefault(label, {})[kind] = int(count)
    return day


def _observe(tallies: Tallies, kind: str, seconds: float) -> None:
    tallies[ALL_TIME, kind, BUCKET_LABELS[bisect_left(BUCKETS, seconds)]] += 1
    tallies[ALL_TIME, kind, "sum"] += seconds


def _add(db: Session, tallies: Tallies) -> None:
    clause = "ON CONFLICT (slot, kind, label) DO UPDATE SET count = tallies.count + excluded.count"
    db.insert(
        "tallies",
        ("slot", "kind", "label", "count"),
        [(*key, n) for key, n in tallies.items()],
        clause,
    )
    old = "DELETE FROM tallies WHERE slot > ? AND slot < ?"
    db.connection.change(
        old, [ALL_TIME, int(db.now // SLOT_SECONDS) - KEEP_SLOTS]
    )  # With no flush of the rows.

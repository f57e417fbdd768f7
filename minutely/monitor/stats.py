"""Statistics. Runs are counted as they end, so a long history makes reading them no slower.

A tally is a number with a kind and a label. It belongs to all time, or to a slot of 15 minutes.

| Slot     | Kind                     | Label                         |
|----------|--------------------------|-------------------------------|
| all time | "state", "taken back"    | a run's state                 |
| all time | "duration", "lateness"   | a histogram's bucket or "sum" |
| a slot   | a run's state            | its project                   |
| both     | "flow"                   | a flow's state                |
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from minutely.core.lifecycle import ENDINGS
from minutely.monitor import queries
from minutely.monitor.queries import ALL_TIME, TallyKey
from minutely.store import events, search
from minutely.store.rows import Job, Run
from minutely.store.session import Session

DAY_SECONDS = 86400
SLOT_SECONDS = 900  # Every zone's midnight falls on a quarter of an hour.
KEEP_SECONDS = 4 * DAY_SECONDS
BUCKETS = (0.005, 0.025, 0.1, 0.5, 1, 5, 15, 60, 300, 1800, 3600, 21600)
BUCKET_LABELS = (*(str(float(bound)) for bound in BUCKETS), "+Inf")
LONGEST_JOBS = 10
MEAN_OVER_SUCCESSES = 20
PEAK_DECAY = 0.95  # With each success, a job's longest duration is forgotten a little.

Tallies = dict[TallyKey, float]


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
    mean_cpu_seconds: float | None
    peak_memory: int | None


class Stats(Struct):
    jobs: int
    states: dict[str, int]
    flows: dict[str, int]
    today: Day
    yesterday: Day
    longest: list[LongJob]


def count_runs(db: Session, runs: list[Run]) -> None:
    tallies: Tallies = defaultdict(float)
    for run in runs:
        if run.ended is None:  # Another receiver of the event has opened it again.
            continue
        tallies[ALL_TIME, "state", run.state] += 1
        tallies[_slot(run.ended), run.state, run.project or ""] += 1
        _note_peak_memory(db, run)
        if run.started is None or run.state == "lost":
            continue
        job = db.job_of(run)
        seconds = max(run.ended - run.started, 0)
        _observe(tallies, "duration", seconds)
        if run.trigger == "schedule" and run.attempt == 1:
            _observe(tallies, "lateness", max(run.started - run.due - job.jitter_seconds, 0))
        if run.state == "succeeded":
            _note_success(job, seconds, run.cpu_seconds)
            db.save(job)
    _store(db, tallies)


def take_back_runs(db: Session, runs: list[Run]) -> None:
    """A run that is retried by hand counts only with its last end.

    Prometheus's counters must never go down, so the totals keep what was taken back apart.
    """
    tallies: Tallies = defaultdict(float)
    for run in runs:
        project = db.job_of(run).project if run.project is None else run.project
        tallies[ALL_TIME, "taken back", run.state] += 1
        tallies[_slot(run.ended or db.now), run.state, project or ""] -= 1
    _store(db, tallies)


def count_flows(db: Session, flows: list[events.FlowResult]) -> None:
    tallies: Tallies = defaultdict(float)
    for flow in flows:
        tallies[ALL_TIME, "flow", flow.state] += flow.change
        tallies[_slot(flow.ended), "flow", flow.state] += flow.change
    _store(db, tallies)


def forget_projects(db: Session, purges: list[events.ProjectPurge]) -> None:
    """A purged project's name may be a customer's, so its runs count for no project from now on.

    The app's token may purge a project in which others' jobs stay, and then their counts stay too.
    """
    tallies: Tallies = defaultdict(float)
    for purge in purges:
        found = queries.tallies_of_project(db, purge.project)
        if not found or queries.has_job_in_project(db, purge.project):
            continue
        queries.delete_tallies_of_project(db, purge.project)
        for slot, state, count in found:
            tallies[slot, state, ""] += count
    queries.add_to_tallies(db, tallies)


def forget_the_future(db: Session) -> None:
    """The clock has been set back. The days to come must not start with counts."""
    queries.delete_tallies_after(db, _slot(db.now + DAY_SECONDS))


def totals(db: Session) -> dict[str, Counter[str]]:
    """Return the tallies of all time, by kind and label."""
    found: dict[str, Counter[str]] = defaultdict(Counter)
    for kind, label, count in queries.sum_tallies(db, ALL_TIME, ALL_TIME + 1):
        found[kind][label] = count if label == "sum" else int(count)
    return found


def summary(db: Session, zone: ZoneInfo) -> Stats:
    counts = totals(db)
    ended_runs = {state: counts["state"][state] - counts["taken back"][state] for state in ENDINGS}
    ended_flows = {state: count for state, count in counts["flow"].items() if count}
    midnight = datetime.combine(datetime.fromtimestamp(db.now, zone), time(), zone)
    return Stats(
        jobs=search.count_jobs(db),
        states=queries.count_active_runs(db) | ended_runs,
        flows=queries.count_open_flows(db) | ended_flows,
        today=_day(db, midnight),
        yesterday=_day(db, midnight - timedelta(days=1)),
        longest=[_long_job(job) for job in queries.longest_jobs(db, LONGEST_JOBS)],
    )


def _long_job(job: Job) -> LongJob:
    cpu_seconds = job.mean_cpu_seconds
    return LongJob(
        job=job.id,
        name=job.name,
        mean_seconds=round(job.mean_seconds or 0, 3),
        mean_cpu_seconds=None if cpu_seconds is None else round(cpu_seconds, 3),
        peak_memory=job.peak_memory,
    )


def _day(db: Session, since: datetime) -> Day:
    until = since + timedelta(days=1)
    day = Day(
        date=since.date().isoformat(),
        since=since.isoformat(),
        until=until.isoformat(),
        total=0,
        states={},
        projects={},
        flows={},
    )
    sums = queries.sum_tallies(db, _slot(since.timestamp()), _slot(until.timestamp()))
    for kind, label, amount in sums:
        count = int(amount)
        if count <= 0:
            continue
        if kind == "flow":
            day.flows[label] = count
        else:
            day.total += count
            day.states[kind] = day.states.get(kind, 0) + count
            day.projects.setdefault(label, {})[kind] = count
    return day


def _note_success(job: Job, seconds: float, cpu_seconds: float | None) -> None:
    """Keep moving means of the job's successes, and their recent peak. A call has no CPU time."""
    job.successes += 1
    job.mean_seconds = _moving_mean(job.mean_seconds, seconds, job.successes)
    job.peak_seconds = max(seconds, PEAK_DECAY * job.peak_seconds)
    if cpu_seconds is not None:
        job.mean_cpu_seconds = _moving_mean(job.mean_cpu_seconds, cpu_seconds, job.successes)


def _moving_mean(mean: float | None, value: float, count: int) -> float:
    if mean is None:
        return value
    return mean + (value - mean) / min(count, MEAN_OVER_SUCCESSES)


def _note_peak_memory(db: Session, run: Run) -> None:
    """Failed attempts count too, since the one that ran out of memory matters most."""
    peak = run.peak_memory or 0
    for attempt in run.attempts:
        peak = max(peak, attempt.peak_memory or 0)
    job = db.job_of(run)
    if peak > (job.peak_memory or 0):
        job.peak_memory = peak
        db.save(job)


def _observe(tallies: Tallies, histogram: str, seconds: float) -> None:
    bucket = BUCKET_LABELS[bisect_left(BUCKETS, seconds)]
    tallies[ALL_TIME, histogram, bucket] += 1
    tallies[ALL_TIME, histogram, "sum"] += seconds


def _slot(moment: float) -> int:
    return int(moment // SLOT_SECONDS)


def _store(db: Session, tallies: Tallies) -> None:
    queries.add_to_tallies(db, tallies)
    queries.delete_tallies_before(db, _slot(db.now - KEEP_SECONDS))

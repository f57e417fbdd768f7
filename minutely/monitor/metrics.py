"""The statistics in Prometheus's text format.

They come from the database, so they outlast a restart, and every node gives the same.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from minutely.core.lifecycle import ENDINGS
from minutely.errors import Refusal
from minutely.monitor import messages, queries, stats
from minutely.store.rows import Job
from minutely.store.session import Session

# Each key is what follows the metric's name in a line, such as '{state="failed"}'.
Samples = Mapping[str, float]


def render(db: Session) -> str:
    return "".join([*_run_metrics(db), *_trouble_metrics(db), *_job_metrics(db)])


def unmet_due(job: Job) -> int | None:
    """Return the first due time since the job's last success, if that time has come.

    The schedule counts from its last change, or from the end of a pause, if that is later.
    """
    since = max(job.succeeded_at or 0, job.schedule_changed_at, job.created)
    if job.next is None or job.last_due is None or job.last_due <= since:
        return None
    try:
        first = job.spec.schedule.after(since)
    except Refusal:  # A schedule that cannot be read must not take the other jobs' metrics away.
        first = None
    # `@every` counts from the moment that it is given, which may lead past the last firing.
    return min(first or job.last_due, job.last_due)


JOB_GAUGES: dict[str, tuple[str, Callable[[Job], float | None]]] = {
    "last_success_timestamp_seconds": (
        "0 if it never succeeded",
        lambda job: job.succeeded_at or 0,
    ),
    "last_failure_timestamp_seconds": ("0 if it never failed", lambda job: job.failed_at or 0),
    "unmet_due_timestamp_seconds": ("Its first due time that no success has followed", unmet_due),
    "created_timestamp_seconds": ("When the job was made", lambda job: job.created),
    "next_timestamp_seconds": ("Absent if it has no next time", lambda job: job.next),
    "paused": ("1 or 0", lambda job: job.paused),
    "mean_cpu_seconds": ("The CPU time of its recent successes", lambda job: job.mean_cpu_seconds),
    "peak_memory_bytes": ("The most memory that an attempt has used", lambda job: job.peak_memory),
}


def _run_metrics(db: Session) -> Iterator[str]:
    totals = stats.totals(db)
    active = queries.count_active_runs(db)
    ended = {_labels(state=state): totals["state"][state] for state in ENDINGS}
    yield _family("runs_total", "counter", "Runs that have ended", ended)
    yield _gauge("queue_length", "Runs that wait for a slot", active["queued"])
    yield _gauge("running", "Runs whose command is running", active["running"])
    yield _gauge("waiting", "Runs that wait for something else", active["waiting"])
    yield _histogram("lateness_seconds", "From the due time to the start", totals["lateness"])
    yield _histogram("duration_seconds", "From the start to the end", totals["duration"])


def _trouble_metrics(db: Session) -> Iterator[str]:
    undelivered = queries.count_undelivered(db)
    yield _gauge("alerts_undelivered", "Alerts and pings that are still to be sent", undelivered)
    errors = {_labels(source=row.id): 1 if row.error else 0 for row in queries.sources(db)}
    yield _family("source_error", "gauge", "1 if the job file does not load", errors)


def _job_metrics(db: Session) -> Iterator[str]:
    jobs = {_job_labels(job): job for job in queries.repeating_jobs(db)}
    for name, (meaning, value_of) in JOB_GAUGES.items():
        values = {labels: value_of(job) for labels, job in jobs.items()}
        present = {labels: value for labels, value in values.items() if value is not None}
        yield _family(f"job_{name}", "gauge", meaning, present)


def _gauge(name: str, meaning: str, value: float) -> str:
    return _family(name, "gauge", meaning, {"": value})


def _histogram(name: str, meaning: str, tallies: Counter[str]) -> str:
    """Each of Prometheus's buckets also counts all that fell into the smaller ones."""
    samples = {}
    count = 0
    for bound in stats.BUCKET_LABELS:
        count += tallies[bound]
        samples["_bucket" + _labels(le=bound)] = count
    samples["_count"] = count
    samples["_sum"] = tallies["sum"]
    return _family(name, "histogram", meaning, samples)


def _family(name: str, kind: str, meaning: str, samples: Samples) -> str:
    lines = [f"# HELP minutely_{name} {meaning}\n", f"# TYPE minutely_{name} {kind}\n"]
    lines += [f"minutely_{name}{rest} {value}\n" for rest, value in samples.items()]
    return "".join(lines)


def _job_labels(job: Job) -> str:
    # The label "job" is not used, since Prometheus sets that one itself.
    return _labels(job_id=str(job.id), name=messages.public_name(job), project=job.project or "")


def _labels(**labels: str) -> str:
    pairs = [f'{name}="{_escape(text)}"' for name, text in labels.items()]
    return "{" + ",".join(pairs) + "}"


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

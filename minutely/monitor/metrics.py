"""The statistics in Prometheus's text format. They come from the database, so every node tells the same."""

from collections.abc import Iterable, Iterator
from itertools import accumulate
from operator import attrgetter

from minutely.core.lifecycle import ENDINGS
from minutely.monitor import stats
from minutely.store.rows import Job, Source
from minutely.store.session import Session

HISTOGRAMS = {"lateness": "From the due time to the start", "duration": "From the start to the end"}
JOB_GAUGES = {
    "last_success_timestamp_seconds": ("succeeded_at", "0 if it never succeeded"),
    "last_failure_timestamp_seconds": ("failed_at", "0 if it never failed"),
    "created_timestamp_seconds": ("created", "When the job was made"),
    "next_timestamp_seconds": ("next", "Absent if it has no next time"),
    "paused": ("paused", "1 or 0"),
}


def families(db: Session) -> Iterator[str]:
    totals, active = stats.totals(db), stats.active(db)
    ended = [(f'{{state="{state}"}}', totals["state"][state]) for state in ENDINGS]
    yield _family("runs_total", "counter", "Runs that have ended", ended)
    yield _family("queue_length", "gauge", "Runs that wait for a slot", [("", active["queued"])])
    yield _family("running", "gauge", "Runs whose command is running", [("", active["running"])])
    yield _family(
        "waiting", "gauge", "Runs that wait for something else", [("", active["waiting"])]
    )
    undelivered = db.value("SELECT COUNT(*) FROM alerts")
    yield _family(
        "alerts_undelivered",
        "gauge",
        "Alerts and pings that are still to be sent",
        [("", undelivered)],
    )
    sources = [
        (f'{{source="{_escape(source.id)}"}}', int(bool(source.error)))
        for source in db.find(Source)
    ]
    yield _family("source_error", "gauge", "1 if the job file does not load", sources)
    for kind, meaning in HISTOGRAMS.items():
        counts = list(accumulate(totals[kind][label] for label in stats.BUCKET_LABELS))
        buckets = zip(
            (f'_bucket{{le="{label}"}}' for label in stats.BUCKET_LABELS), counts, strict=True
        )
        samples = [*buckets, ("_count", counts[-1]), ("_sum", totals[kind]["sum"])]
        yield _family(f"{kind}_seconds", "histogram", meaning, samples)
    jobs = [(_labels(job), job) for job in db.find(Job, "WHERE is_once = 0 AND deleted IS NULL")]
    for name, (field, meaning) in JOB_GAUGES.items():
        read = attrgetter(field)
        samples = [(labels, read(job) or 0) for labels, job in jobs if field != "next" or job.next]
        yield _family(f"job_{name}", "gauge", meaning, samples)


def _family(name: str, kind: str, meaning: str, samples: Iterable[tuple[str, float]]) -> str:
    lines = [f"minutely_{name}{rest} {value}\n" for rest, value in samples]
    return f"# HELP minutely_{name} {meaning}\n# TYPE minutely_{name} {kind}\n" + "".join(lines)


def _labels(job: Job) -> str:
    """Not "job", a label that Prometheus sets itself."""
    return f'{{job_id="{job.id}",name="{_escape(stats.name_of(job))}",project="{_escape(job.project or "")}"}}'


def _escape(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")

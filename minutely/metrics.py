"""The statistics in Prometheus's format. They come from the database, so every node tells the same."""

from collections.abc import Iterator
from itertools import accumulate

from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from minutely import stats
from minutely.store import Session

HISTOGRAMS = {"lateness": "From the due time to the start", "duration": "From the start to the end"}


class Metrics(Collector):
    def __init__(self, db: Session) -> None:
        self.db = db

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        ended = CounterMetricFamily("minutely_runs", "Runs that have ended", labels=["state"])
        for state, count in stats.ended(self.db).items():
            ended.add_metric([state], count)
        yield ended
        active = stats.active(self.db)
        yield GaugeMetricFamily("minutely_queue_length", "Runs that wait for a slot", active["queued"])
        yield GaugeMetricFamily("minutely_running", "Runs whose command is running", active["running"])
        yield GaugeMetricFamily("minutely_waiting", "Runs that wait for something else", active["waiting"])
        for kind, meaning in HISTOGRAMS.items():
            totals = stats.totals(self.db, kind)
            counts = accumulate(totals.get(label, 0) for label in stats.BUCKET_LABELS)
            buckets = list(zip(stats.BUCKET_LABELS, counts, strict=True))
            yield HistogramMetricFamily(f"minutely_{kind}_seconds", meaning, buckets, totals.get("sum", 0))
        # Not "job", a label that Prometheus sets itself.
        last = GaugeMetricFamily(
            "minutely_job_last_success_timestamp_seconds", "0 if it never succeeded", labels=["job_id", "name"]
        )
        for id, name, succeeded_at in self.db.query("SELECT id, name, succeeded_at FROM jobs WHERE deleted IS NULL"):
            last.add_metric([str(id), name or ""], succeeded_at or 0)
        yield last

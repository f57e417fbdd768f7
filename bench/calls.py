"""`http` jobs and one-off jobs. Lateness is measured where the calls arrive."""

import os
import subprocess
import sys
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

import urllib3
from harness import soon, until

from bench.tools import (
    megabytes,
    percentile,
    post_all,
    report,
    running,
    scratch,
    sleep_until,
    timed,
)

BURST, ROUNDS, POOL_THREADS = 1000, 5, 16
PENDING = int(os.environ.get("PENDING", 1_000_000))


@contextmanager
def receiver():
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("receiver.py")], stdout=subprocess.PIPE
    ) as process:
        try:
            yield f"http://127.0.0.1:{int(process.stdout.readline())}"
        finally:
            process.terminate()


def arrivals(url, count):
    found = []
    until(
        lambda: (
            found.extend(urllib3.request("GET", f"{url}/arrivals").json()) or len(found) >= count
        )
    )
    assert len(found) == count
    return found


def bare_pool(url, method):
    with (
        urllib3.PoolManager(maxsize=POOL_THREADS) as pool,
        ThreadPoolExecutor(POOL_THREADS) as threads,
    ):
        due = time.time()
        list(threads.map(lambda number: pool.request(method, f"{url}/{number}"), range(BURST)))
    return percentile(arrivals(url, BURST), 0.99) - due


def burst(url, method, env=None):
    with scratch() as folder, running(folder, env=env) as daemon:
        cron, due = soon(3)
        post_all(
            daemon,
            [{"cron": cron, "http": {"url": f"{url}/{n}", "method": method}} for n in range(BURST)],
        )
        sleep_until(due + 1)
        return percentile(arrivals(url, BURST), 0.99) - due


def calls():
    """1,000 calls due together: the 99th percentile of their lateness; the median of five"""
    with receiver() as url:
        for method in ("GET", "POST"):
            rounds = [(bare_pool(url, method), burst(url, method)) for _ in range(ROUNDS)]
            floor, ours = map(median, zip(*rounds, strict=True))
            report(f"{method}, a bare urllib3 pool", f"{floor:.3f} s")
            report(f"{method}, minutely", f"{ours:.3f} s, {ours / floor:.2f} times the pool")


def signed_calls():
    """1,000 POSTs due together, unsigned and signed: the 99th percentile; the median of five"""
    signing = {"MINUTELY_SIGNING_KEY": "whsec_" + b64encode(os.urandom(32)).decode()}
    with receiver() as url:
        rounds = [(burst(url, "POST"), burst(url, "POST", signing)) for _ in range(ROUNDS)]
    unsigned, signed = map(median, zip(*rounds, strict=True))
    report("unsigned", f"{unsigned:.3f} s")
    report("signed", f"{signed:.3f} s, {signed / unsigned:.2f} times unsigned")


def one_off_jobs():
    """with many pending: the start, the memory, and the lateness of 20 more, a second apart"""

    def job(moment):
        return {"cron": f"@at {datetime.fromtimestamp(moment, UTC).isoformat()}", "http": url}

    for count in (10, PENDING):
        with receiver() as url, scratch() as folder, running(folder) as daemon:
            tomorrow, began = int(time.time()) + 86400, time.monotonic()
            for first in range(0, count, 10_000):
                post_all(
                    daemon, [job(tomorrow + n) for n in range(first, min(first + 10_000, count))]
                )
            report(f"{count:,} pending: creating them", f"{time.monotonic() - began:.1f} s")
            daemon.stop()
            report(f"{count:,} pending: a start", f"{timed(daemon.start):.2f} s")
            dues = range(int(time.time()) + 3, int(time.time()) + 23)
            post_all(daemon, [job(due) for due in dues])
            sleep_until(dues[-1] + 0.5)
            late = [
                1000 * (arrival - due)
                for arrival, due in zip(arrivals(url, len(dues)), dues, strict=True)
            ]
            report(
                f"{count:,} pending: lateness",
                f"median {median(late):.1f} ms, worst {max(late):.1f} ms",
            )
            report(f"{count:,} pending: memory", f"{megabytes(daemon):.1f} MB")
            for path in ("/metrics", "/overview", "/stats"):
                report(
                    f"{count:,} pending: {path}",
                    f"{1000 * timed(lambda: daemon.request('GET', path), 3):.0f} ms",
                )

"""Workflows: from one step to the next, and a large installation's day."""

import time
from itertools import pairwise
from statistics import median

from bench.tools import megabytes, percentile, post_all, report, running, scratch


def chain(name, length, command, **first):
    steps = [
        {"name": f"{name}-{n}", "exec": command, "after": [f"{name}-{n - 1}"]}
        for n in range(1, length)
    ]
    return [{"name": f"{name}-0", "exec": command, "cron": "0 0 1 1,7 *"} | first, *steps]


def hand_over():
    """from the clock that one step reads to the clock that the next reads, with one spawn"""
    with scratch() as folder, running(folder) as daemon:
        post_all(daemon, chain("step", 500, "date +%s.%N"))
        first = daemon.fire("step-0")
        time.sleep(3)
        clocks = sorted(float(daemon.output(step)) for step in daemon.steps(first).values())
    gaps = [1000 * (later - earlier) for earlier, later in pairwise(clocks)]
    report("a chain of 500", f"median {median(gaps):.1f} ms  p99 {percentile(gaps, 0.99):.1f} ms")


def day():
    """50,000 flows of 10 steps: 500 workflows, each backfilled 100 times, all at once"""
    with scratch() as folder, running(folder) as daemon:
        post_all(daemon, [job for n in range(500) for job in chain(f"w{n}", 10, "true")])
        began, weights = time.monotonic(), []
        for n in range(500):
            daemon.ok("POST", f"/jobs/w{n}-0/backfill", {"from": "1971-01-01", "to": "2020-07-01"})
        while (
            (states := daemon.get("/stats")["states"])["waiting"]
            + states["queued"]
            + states["running"]
        ):
            weights.append(megabytes(daemon))
            time.sleep(2)
        seconds = time.monotonic() - began
        report(
            f"{states['succeeded']:,} runs succeeded",
            f"{seconds / 60:.1f} min, {states['succeeded'] / seconds:.0f}/s",
        )
        quarters = [weights[(len(weights) - 1) * quarter // 4] for quarter in (1, 2, 3, 4)]
        report("PSS at each quarter", "  ".join(f"{weight:.0f} MB" for weight in quarters))

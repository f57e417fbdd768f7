"""Jobs that wait for a period of other jobs' firings."""

import time
from datetime import date, timedelta

from bench.databases import each_database
from bench.tools import post_all, report, running, scratch

FIRST_DAY = date(2025, 1, 1)
FEEDS = [
    {"name": "ingest", "cron": "0 * * * *", "timezone": "UTC"},
    {"name": "eu", "cron": "0 1 * * *", "timezone": "Europe/Berlin"},
    {"name": "us", "cron": "30 2 * * *", "timezone": "America/New_York"},
]
FOLLOWERS = [
    {
        "name": "load",
        "after": ["ingest", "eu", "us"],
        "period": {"ingest": "yesterday", "eu": "today", "us": "today"},
    },
    {"name": "report", "after": ["load"], "period": "this_month"},
]


def periods(months=12, followers=10_000):
    """a year's backfill of a pipeline, and 10,000 jobs that follow one; each beside plain runs"""
    for name, new_flags in each_database():
        counts, seconds = pipeline(new_flags(), months)
        plain = plain_backfill(new_flags(), counts)
        compare(f"{name}, a backfill of {sum(counts.values()):,} runs", seconds, plain)
        seconds = fan_out(new_flags(), followers)
        plain = plain_burst(new_flags(), followers)
        compare(f"{name}, {followers:,} follow one parent", seconds, plain)


def compare(label, seconds, plain):
    report(label, f"{seconds:.1f} s, plain {plain:.1f} s: {seconds / plain:.2f} x")


def pipeline(flags, months):
    """Backfill only the feeds. Return the number of each job's runs, and the seconds taken."""
    years, month = divmod(months, 12)
    end = FIRST_DAY.replace(year=FIRST_DAY.year + years, month=month + 1)
    days = (end - FIRST_DAY).days
    counts = {"ingest": 24 * days, "eu": days, "us": days, "load": days, "report": months}
    with scratch() as folder, running(folder, "--history", 100_000, *flags) as daemon:
        # A paused feed can be backfilled, and does not fire by itself meanwhile.
        post_all(daemon, [job | {"exec": "true", "paused": True} for job in FEEDS])
        post_all(daemon, [job | {"exec": "true"} for job in FOLLOWERS])
        began = time.monotonic()
        backfill(daemon, "ingest", FIRST_DAY - timedelta(1), days)
        backfill(daemon, "eu", FIRST_DAY, days)
        backfill(daemon, "us", FIRST_DAY, days)
        return counts, when_succeeded(daemon, sum(counts.values())) - began


def plain_backfill(flags, counts):
    """As many jobs with as many runs each, none of which follows another."""
    with scratch() as folder, running(folder, "--history", 100_000, *flags) as daemon:
        for name in counts:
            daemon.add(name=name, cron="@daily", paused=True)
        began = time.monotonic()
        for name, count in counts.items():
            backfill(daemon, name, FIRST_DAY - timedelta(count), count)
        return when_succeeded(daemon, sum(counts.values())) - began


def fan_out(flags, count):
    """From the request for one firing of the parent until each follower has run for that day."""
    with scratch() as folder, running(folder, *flags) as daemon:
        daemon.add(name="parent", cron="@daily", paused=True)
        post_all(daemon, [{"exec": "true", "after": ["parent"], "period": "today"}] * count)
        began = time.monotonic()
        backfill(daemon, "parent", FIRST_DAY, 1)
        return when_succeeded(daemon, count + 1) - began


def plain_burst(flags, count):
    with scratch() as folder, running(folder, *flags) as daemon:
        due = int(time.time() + 2 + count / 2000)
        cron = time.strftime("@at %Y-%m-%dT%H:%M:%SZ", time.gmtime(due))
        post_all(daemon, [{"exec": "true", "cron": cron}] * (count + 1))
        time.sleep(due - time.time())  # This fails if the jobs were not ready in time.
        began = time.monotonic()
        return when_succeeded(daemon, count + 1) - began


def backfill(daemon, name, first, days):
    span = {"from": str(first), "to": str(first + timedelta(days - 1))}
    daemon.ok("POST", f"/jobs/{name}/backfill", span)


def when_succeeded(daemon, count):
    """Wait until exactly so many runs have succeeded. Fail if none does for a minute."""
    succeeded = 0
    deadline = time.monotonic() + 60
    while succeeded < count:
        time.sleep(0.1)
        states = daemon.get("/stats")["states"]
        if states["succeeded"] > succeeded:
            deadline = time.monotonic() + 60
        succeeded = states["succeeded"]
        assert time.monotonic() < deadline, f"{count} runs should succeed, but there are {states}"
    assert succeeded == count, f"{succeeded} runs succeeded, and not {count}"
    return time.monotonic()

"""The daemon as a service: its API, its weight, and how both grow."""

import http.client
import json
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from bench.punctuality import PLAIN_SERVICE
from bench.tools import (
    add_history,
    cpu_seconds,
    megabytes,
    own_processes,
    post_all,
    report,
    running,
    scratch,
    timed,
)


def distant_jobs(count):
    """With 1,440 different schedules, none due this month."""
    month = (time.gmtime().tm_mon + 5) % 12 + 1
    return [
        {"cron": f"{n % 60} {n // 60 % 24} 1 {month} *", "exec": f"echo {n}"} for n in range(count)
    ]


def posts_per_second(daemon, clients):
    def post(jobs):
        connection = http.client.HTTPConnection("127.0.0.1", daemon.port)
        for job in jobs:
            connection.request("POST", "/jobs", json.dumps(job).encode())
            response = connection.getresponse()
            assert response.status == 201 and response.read()

    jobs = distant_jobs(800)
    with ThreadPoolExecutor(clients) as pool:
        return len(jobs) / timed(
            lambda: list(pool.map(post, (jobs[n::clients] for n in range(clients))))
        )


def api():
    """beside the plain service, the median of five turns"""
    with (
        scratch() as folder,
        running(folder) as ours,
        running(folder, name="plain", program=PLAIN_SERVICE) as plain,
    ):

        def compare(label, rate):
            turns = [(rate(ours), rate(plain)) for _ in range(5)]
            mine, theirs = map(median, zip(*turns, strict=True))
            report(
                label,
                f"{mine:.1f}/s, plain {theirs:.1f}/s: {median(a / b for a, b in turns):.2f} x",
            )

        compare("POST /jobs, one client", lambda daemon: posts_per_second(daemon, 1))
        compare("POST /jobs, 16 clients", lambda daemon: posts_per_second(daemon, 16))
        for daemon in (ours, plain):
            post_all(daemon, distant_jobs(2000))
        compare(
            "GET /jobs, 10,000 jobs",
            lambda daemon: 1 / timed(lambda: daemon.request("GET", "/jobs")),
        )


def idle():
    """over a minute, with 1,000 jobs"""
    with (
        scratch() as folder,
        running(folder, program=[*PLAIN_SERVICE[:-1], "bench.empty:app"]) as empty,
    ):
        report("floor: an empty service, with no keeper", f"{megabytes(empty):.1f} MB PSS")
    with scratch() as folder, running(folder) as daemon:
        report("no jobs", f"{megabytes(daemon):.1f} MB PSS")
        post_all(daemon, distant_jobs(1000))
        time.sleep(7)

        def used():
            return cpu_seconds(daemon), sum(
                process.io_counters().write_bytes for process in own_processes(daemon)
            )

        before = used()
        time.sleep(60)
        cpu, written = (after - earlier for after, earlier in zip(used(), before, strict=True))
        report(
            "1,000 jobs",
            f"{megabytes(daemon):.1f} MB PSS  {cpu / 60:.3%} of a core  {written} bytes written",
        )
        keeper = daemon.keeper()
        weight = f"{keeper.memory_full_info().pss / 1e6:.1f} MB PSS" if keeper else "not running"
        report("of that, the keeper", weight)


def many_jobs():
    """creating them, and a restart until /healthz answers"""
    for count in (1000, 10_000, 100_000):
        with scratch() as folder, running(folder) as daemon:
            created = timed(lambda: post_all(daemon, distant_jobs(count)))
            daemon.stop()
            ready, weight = timed(daemon.start), megabytes(daemon)
            listed = timed(lambda: daemon.request("GET", "/jobs"))
            figures = f"ready in {ready:.2f} s with {weight:.1f} MB  listed in {listed:.2f} s"
            report(f"{count:,} jobs", f"created in {created:.2f} s  {figures}")


def dated_jobs():
    """100,000 customers' jobs with dates and holidays: creating them, and a restart"""
    countries = ("DE", "US-CA", "FR", "JP", "BR")
    jobs = distant_jobs(100_000)
    for number, job in enumerate(jobs):
        vacation = f"2090-07-{1 + number % 14:02}/2090-07-{15 + number % 13}"
        job["starts"] = f"2026-{1 + number % 12:02}-{1 + number % 28:02}"
        job["ends"] = f"{2091 + number % 7}-12-31"
        job["except"] = [f"holidays:{countries[number % len(countries)]}", vacation]
    with scratch() as folder, running(folder) as daemon:
        created = timed(lambda: post_all(daemon, jobs))
        daemon.stop()
        ready = timed(daemon.start)
        figures = f"ready in {ready:.2f} s with {megabytes(daemon):.1f} MB"
        report("100,000 jobs with dates", f"created in {created:.2f} s  {figures}")


def history():
    """10,000 jobs with 10,000 runs and with a million"""
    with (
        scratch() as folder,
        running(folder, name="few") as few,
        running(folder, name="many") as many,
    ):
        for daemon, rounds in ((few, 1), (many, 100)):
            post_all(daemon, distant_jobs(10_000))
            daemon.stop()
            add_history(daemon, rounds)
            daemon.start()
        paths = ["/runs", "/runs?state=failed", "/runs?job=77&limit=1", "/stats", "/metrics"]
        for path in [*paths, "/jobs/77/why", "/changes"]:
            turns = [
                [timed(lambda: each.request("GET", path)) for each in (few, many)]
                for _ in range(21)
            ]
            small, large = map(median, zip(*turns, strict=True))
            report(path, f"{1000 * small:.1f} ms and {1000 * large:.1f} ms: {large / small:.2f} x")


def command_line():
    """the median of 15"""
    with scratch() as folder, running(folder) as daemon:
        report(
            "minutely next",
            f"{1000 * timed(lambda: daemon.cli('next', '0 9 * * 1-5', check=True), 15):.0f} ms",
        )
        for count in (10, 990):
            post_all(daemon, distant_jobs(count))
            seconds = timed(lambda: daemon.cli("ls", check=True), 15)
            report(
                f"minutely ls, {daemon.get('/stats')['jobs']:,} jobs", f"{1000 * seconds:.0f} ms"
            )

"""Large job files and crontabs, and what they and a backup do to the jobs that fire meanwhile."""

import json
import threading
import time
from contextlib import closing, contextmanager

from harness import Postgres, at, soon

from bench.tools import report, running, scratch, sleep_until, timed

SECONDS = 10


def definitions(count, word="run"):
    """As people schedule them: 288 different times, and none of them soon."""
    crons = (f"{n % 12 * 5} {n // 12 % 24} 29 2 *" for n in range(count))
    return [
        {"name": f"job-{n}", "cron": cron, "exec": f"echo {word} {n}", "retries": 2}
        for n, cron in enumerate(crons)
    ]


def as_yaml(jobs):
    return "".join(
        "- " + "  ".join(f"{name}: {value}\n" for name, value in job.items()) for job in jobs
    )


def as_crontab(jobs):
    return "".join(f"{job['cron']} {job['exec']}\n" for job in jobs)


def command(daemon, *arguments):
    daemon.cli(*arguments, check=True)


def plans():
    """`minutely apply --dry-run` for 10,000 jobs, the command's own start included"""
    for suffix, write in (("json", json.dumps), ("yaml", as_yaml), ("cron", as_crontab)):
        with scratch() as folder, running(folder) as daemon:
            path = folder / f"jobs.{suffix}"
            path.write_text(write(definitions(10_000)))
            new = timed(lambda: command(daemon, "apply", path, "--dry-run"), 3)
            applying = timed(lambda: command(daemon, "apply", path))
            same = timed(lambda: command(daemon, "apply", path, "--dry-run"), 3)
            report(
                suffix,
                f"all new {new:.2f} s  unchanged {same:.2f} s  plan and apply {applying:.2f} s",
            )


@contextmanager
def again_and_again(work):
    is_over, count = threading.Event(), [0]

    def loop():
        while not is_over.is_set():
            work(count[0])
            count[0] += 1

    (thread := threading.Thread(target=loop)).start()
    yield count
    is_over.set()
    thread.join()


def lateness_during(work, *flags):
    with scratch() as folder, running(folder, *flags) as daemon:
        daemon.ok("PUT", "/crontab", as_crontab(definitions(20_000)).encode())
        daemon.ok("PUT", "/groups/held", {"limit": 0})
        times = [soon(2 + n) for n in range(SECONDS)]
        jobs = daemon.ok(
            "POST", "/jobs", [{"cron": cron, "exec": f"touch {due}"} for cron, due in times]
        )
        with again_and_again(lambda n: work(daemon, n)) as count:
            sleep_until(at(jobs[-1]["next"]) + 1)
        late = sorted((folder / str(due)).stat().st_mtime - due for _, due in times)
    middle, worst = 1000 * late[SECONDS // 2], 1000 * late[-1]
    return f"median {middle:.0f} ms  worst {worst:.0f} ms  calls {count[0]}"


def backfill_and_delete(daemon, number):
    job = daemon.add(cron="@daily", group="held")
    daemon.ok("POST", f"/jobs/{job['id']}/backfill", {"from": "2001-01-01", "to": "2026-01-01"})
    daemon.ok("DELETE", f"/jobs/{job['id']}")


def pause_or_resume(daemon, number):
    daemon.ok("PATCH", "/jobs", [{"id": id, "paused": number % 2 == 0} for id in range(1, 10_001)])


def firing_meanwhile():
    """the lateness of a job each second, with 20,000 other jobs, while one call is repeated"""
    texts = [as_crontab(definitions(20_000, word)).encode() for word in ("run", "again")]
    edits = [texts[0], texts[0].replace(b"run 7\n", b"run 7 -v\n")]
    files = [as_yaml(definitions(10_000, word)).encode() for word in ("run", "again")]
    calls = {
        "nothing": lambda daemon, n: time.sleep(1),
        "20,000 lines, one changed": lambda daemon, n: daemon.ok(
            "PUT", "/crontab", edits[1 - n % 2]
        ),
        "20,000 lines, all changed": lambda daemon, n: daemon.ok(
            "PUT", "/crontab", texts[1 - n % 2]
        ),
        "10,000 in YAML, all changed": lambda daemon, n: daemon.ok(
            "PUT", "/apply?source=f", files[n % 2]
        ),
        "pausing 10,000": pause_or_resume,
        "backfilling 9,000 days": backfill_and_delete,
    }
    report(
        "SQLite: a backup",
        lateness_during(lambda daemon, n: command(daemon, "backup", daemon.folder / "copy.db")),
    )
    for label, work in calls.items():
        report(f"SQLite: {label}", lateness_during(work))
    with closing(Postgres()) as postgres:
        for label, work in calls.items():
            report(
                f"PostgreSQL: {label}", lateness_during(work, "--database", postgres.new_database())
            )

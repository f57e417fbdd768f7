"""Large job files and crontabs, and what they and a backup do to the jobs that fire meanwhile."""

import json
import threading
import time
from contextlib import contextmanager

from harness import at, soon

from bench.tools import report, running, scratch, sleep_until, timed

SECONDS = 10


def definitions(count, word="run"):
    """As people schedule them: 288 different times, and none of them soon."""
    crons = (f"{n % 12 * 5} {n // 12 % 24} 29 2 *" for n in range(count))
    return [
        {"name": f"job-{n}", "cron": cron, "exec": f"echo {word} {n}", "retries": 2} for n, cron in enumerate(crons)
    ]


def as_yaml(jobs):
    return "".join("- " + "  ".join(f"{name}: {value}\n" for name, value in job.items()) for job in jobs)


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
            report(suffix, f"all new {new:.2f} s  unchanged {same:.2f} s  plan and apply {applying:.2f} s")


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


def firing_meanwhile():
    """the lateness of a job that is due each second, with 20,000 other jobs, while one call is repeated"""
    texts = [as_crontab(definitions(20_000, word)).encode() for word in ("run", "again")]
    edits = [texts[0], texts[0].replace(b"run 7\n", b"run 7 -v\n")]
    files = [as_yaml(definitions(10_000, word)).encode() for word in ("run", "again")]
    for label, work in (
        ("nothing", lambda daemon, n: time.sleep(1)),
        ("a backup", lambda daemon, n: command(daemon, "backup", daemon.folder / "copy.db")),
        ("20,000 lines, one changed", lambda daemon, n: daemon.ok("PUT", "/crontab", edits[1 - n % 2])),
        ("20,000 lines, all changed", lambda daemon, n: daemon.ok("PUT", "/crontab", texts[1 - n % 2])),
        ("10,000 in YAML, all changed", lambda daemon, n: daemon.ok("PUT", "/apply?source=f", files[n % 2])),
    ):
        with scratch() as folder, running(folder) as daemon:
            daemon.ok("PUT", "/crontab", texts[0])
            times = [soon(2 + n) for n in range(SECONDS)]
            jobs = daemon.ok("POST", "/jobs", [{"cron": cron, "exec": f"touch {due}"} for cron, due in times])
            with again_and_again(lambda n: work(daemon, n)) as count:
                sleep_until(at(jobs[-1]["next"]) + 1)
            late = sorted((folder / str(due)).stat().st_mtime - due for _, due in times)
            report(
                label, f"median {late[SECONDS // 2] * 1000:.0f} ms  worst {late[-1] * 1000:.0f} ms  calls {count[0]}"
            )

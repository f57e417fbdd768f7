"""What the benchmarks share."""

import os
import shutil
import subprocess
import tempfile
import time
from collections import deque
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from harness import QUIET_CHROMIUM, Daemon


@contextmanager
def scratch():
    with tempfile.TemporaryDirectory(prefix="minutely-bench-") as folder:
        yield Path(folder)


@contextmanager
def running(folder, *flags, **options):
    daemon = Daemon(folder, *flags, **options)
    try:
        yield daemon.start()
    finally:
        daemon.close()


@contextmanager
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=QUIET_CHROMIUM
        )


def post_all(daemon, jobs):
    for start in range(0, len(jobs), 10_000):
        daemon.ok("POST", "/jobs", jobs[start : start + 10_000])


def percentile(values, share):
    return sorted(values)[min(int(len(values) * share), len(values) - 1)]


def timed(work, rounds=1):
    """The median, in seconds."""
    seconds = []
    for _ in range(rounds):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return median(seconds)


def sleep_until(moment):
    time.sleep(max(moment - time.time(), 0))


def spawn_all(argvs):
    """The floor: only posix_spawn, with the path and the environment worked out beforehand."""
    program, env = shutil.which(argvs[0][0]), dict(os.environb)
    for pid in [os.posix_spawn(program, argv, env) for argv in argvs]:
        os.waitpid(pid, 0)


def popen_all(argvs):
    """The least that a keeper must do: a session and a pipe for each command, and a wait."""
    program, env, started = shutil.which(argvs[0][0]), dict(os.environb), deque()

    def reap():
        process, pipe = started.popleft()
        process.wait()
        os.close(pipe)

    for argv in argvs:
        pipe, writer = os.pipe()
        options = {
            "env": env,
            "stdout": writer,
            "stderr": writer,
            "close_fds": False,
            "start_new_session": True,
        }
        started.append((subprocess.Popen(argv, executable=program, **options), pipe))
        os.close(writer)
        if len(started) > 256:
            reap()
    while started:
        reap()


def own_processes(daemon):
    return [process for process in (*daemon.processes(), daemon.keeper()) if process]


def add_history(daemon, rounds):
    """Give each job of a stopped daemon so many ended runs, ten minutes apart.

    The daemon's own code writes them, and no process is started. This is the only place where the
    benchmarks use the daemon's internals.
    """
    import app
    from minutely import settings
    from minutely.core import firing, lifecycle
    from minutely.store.rows import Job

    store = app.build(settings.load(["--data", str(daemon.data)])).extensions["minutely"].store
    for number in range(rounds):
        with store.write() as db:
            now, db.now = db.now, db.now - 600 * (rounds - number)
            for job in db.find(Job):
                run = firing.new_run(db, job, int(db.now), "schedule")
                run.first_started = run.started = db.now
                run.is_open = True
                cause = None if run.id % 97 else "exit"
                lifecycle.transition(db, run, "end", cause, at=db.now + run.id % 13)
            db.dispatch_events()
            db.now = now
    store.finish()


def megabytes(daemon):
    return sum(process.memory_full_info().pss for process in own_processes(daemon)) / 1e6


def cpu_seconds(daemon):
    """Of the daemon's own threads, to the nanosecond."""
    tasks = [
        task
        for process in own_processes(daemon)
        for task in Path(f"/proc/{process.pid}/task").iterdir()
    ]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def report(label, text):
    print(f"{label:<44} {text}", flush=True)

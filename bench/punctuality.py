"""Lateness, taken from outside: the modification time of the file that each job touches."""

import math
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from statistics import median

from harness import ROOT, clean_environment, soon

from bench.tools import (
    browser,
    percentile,
    popen_all,
    post_all,
    report,
    running,
    scratch,
    sleep_until,
    spawn_all,
    timed,
)

PLAIN_SERVICE = [
    sys.executable,
    "-m",
    "gunicorn",
    "--no-control-socket",
    "--threads",
    "16",
    "-b",
    "127.0.0.1:{port}",
]
PLAIN_SERVICE += ["--pythonpath", str(ROOT), "bench.plain:app"]


def commands(folder, count, shell=False):
    (folder / "out").mkdir()
    return [f"touch {folder}/out/{n}" + " 2>/dev/null" * shell for n in range(count)]


def lateness(folder, count, due):
    """The first, the median, the 99th percentile, and how many never ran."""
    sleep_until(due + count / 1000)
    while len(os.listdir(folder / "out")) < count and time.time() < due + 55:
        time.sleep(1)  # Looking more often would take the processor from the burst.
    late = [path.stat().st_mtime - due for path in (folder / "out").iterdir()] or [math.nan]
    return min(late), median(late), percentile(late, 0.99), count - len(late)


def floor(count, shell=False, start_all=spawn_all, **_):
    with scratch() as folder:
        argvs = [
            ["sh", "-c", text] if shell else text.split() for text in commands(folder, count, shell)
        ]
        due = time.time()
        start_all(argvs)
        return lateness(folder, count, due)


def minutely(count, shell=False, distinct=False, meanwhile=lambda daemon, due: nullcontext()):
    with scratch() as folder, running(folder) as daemon:
        cron, due = soon(4)
        zone, second, minute, rest = cron.split(maxsplit=3)
        # Distinct schedules share this minute, and each has two others.
        minutes = [
            f"{minute},{n % 60},{n // 60 % 60}" if distinct else minute for n in range(count)
        ]
        jobs = zip(minutes, commands(folder, count, shell), strict=True)
        post_all(
            daemon,
            [{"cron": f"{zone} {second} {each} {rest}", "exec": text} for each, text in jobs],
        )
        with meanwhile(daemon, due):
            return lateness(folder, count, due)


def show(label, results, base):
    first, middle, worst, _ = map(median, zip(*results, strict=True))
    ratio = median(result[2] / other[2] for result, other in zip(results, base, strict=True))
    lost = sum(result[3] for result in results)
    figures = f"first {first:.3f} s  median {middle:.3f} s  p99 {worst:.3f} s"
    report(label, f"{figures}  {ratio:5.2f} x floor  lost {lost}")


def bursts():
    """jobs due together, the median of five turns"""
    for label, count, options in (
        ("1,000 jobs", 1000, {}),
        ("5,000 jobs", 5000, {}),
        ("1,000 that need a shell", 1000, {"shell": True}),
        ("5,000 that need a shell", 5000, {"shell": True}),
        ("1,000 different schedules", 1000, {"distinct": True}),
    ):
        sides = (floor, partial(floor, start_all=popen_all), minutely)
        base, popen, ours = zip(
            *[[side(count, **options) for side in sides] for _ in range(5)], strict=True
        )
        show(f"{label}: floor", base, base)
        show(f"{label}: bare subprocess", popen, base)
        show(f"{label}: minutely", ours, base)


def profile():
    """where the processor's time goes in a burst of 5,000, in microseconds for each job"""

    def spent(daemon):
        keeper, worker = daemon.keeper(), daemon.processes()[-1]
        loop, *starters = (
            thread.user_time + thread.system_time for thread in sorted(keeper.threads())
        )
        commands = sum(keeper.cpu_times()[2:4])
        return {
            "commands": commands,
            "starting": sum(starters),
            "watching": loop,
            "daemon": sum(worker.cpu_times()[:2]),
        }

    @contextmanager
    def counting(daemon, due):
        daemon.fire(daemon.add("sleep 600"))  # This keeps one keeper there from before to after.
        sleep_until(due - 1)
        before = spent(daemon)
        yield
        report(
            "minutely",
            "  ".join(
                f"{name} {200 * (now - before[name]):.0f}" for name, now in spent(daemon).items()
            ),
        )

    before = os.times()
    floor(5000)
    used = [200 * (new - old) for new, old in zip(os.times(), before, strict=True)]
    report(
        "floor", f"loop and counting the files {sum(used[:2]):.0f}  commands {sum(used[2:4]):.0f}"
    )
    minutely(5000, meanwhile=counting)


@contextmanager
def program(*argv):
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(argv, env=clean_environment(), **quiet) as process:
        try:
            yield
        finally:
            process.kill()


def cronstable(folder, cron, texts):
    # Lists, so that it needs no shell either.
    jobs = [
        f'  - name: j{n}\n    schedule: "{cron}"\n'
        f"    command:\n      - touch\n      - {text.split()[1]}\n"
        for n, text in enumerate(texts)
    ]
    (folder / "jobs.yaml").write_text(f"state:\n  path: {folder}/state\njobs:\n{''.join(jobs)}")
    return program(Path(sys.executable).with_name("cronstable"), "-c", folder / "jobs.yaml")


def supercronic(folder, cron, texts):
    (folder / "tab").write_text("".join(f"{cron} {text}\n" for text in texts))
    return program("supercronic", folder / "tab")


def debian_cron(folder, cron, texts):
    """In a mount namespace of its own, where it sees these jobs and none of the machine's."""
    (folder / "tab").write_text("".join(f"{cron} root {text}\n" for text in texts))
    hidden = ("/run", "/etc/cron.d", "/var/spool/cron/crontabs")
    hide = "; ".join(f"mount -t tmpfs -o mode=755 none {each}" for each in hidden)
    return program(
        "unshare",
        "-m",
        "sh",
        "-ec",
        f"{hide}; mount --bind {folder}/tab /etc/crontab; exec cron -f",
    )


@contextmanager
def plain_service(folder, cron, texts):
    with running(folder, program=PLAIN_SERVICE) as service:
        post_all(service, [{"cron": cron, "exec": text} for text in texts])
        yield


def peers():
    """each peer in turn at a real minute, with the floor and minutely before it"""
    is_there = {
        cronstable: Path(sys.executable).with_name("cronstable").exists(),
        supercronic: shutil.which("supercronic"),
        debian_cron: shutil.which("cron") and os.geteuid() == 0,
        plain_service: True,
    }
    for count in (1000, 5000):
        for peer in is_there:
            if not is_there[peer]:
                report(peer.__name__, "not installed, or it needs root")
                continue
            base, ours = floor(count), minutely(count)
            due = math.ceil((time.time() + 10 + count / 200) / 60) * 60
            with (
                scratch() as folder,
                peer(folder, f"{due // 60 % 60} * * * *", commands(folder, count)),
            ):
                theirs = lateness(folder, count, due)
            show(f"{count:,} jobs: {peer.__name__}", [theirs], [base])
            report("", f"minutely: p99 {ours[2]:.3f} s, {ours[2] / theirs[2]:.2f} x this peer")


def one_job():
    """by the clock that `date` reads, since a file's time is too coarse for this"""
    with scratch() as folder, running(folder) as daemon:
        due = {
            daemon.add("date +%s.%N", cron=cron)["id"]: time
            for cron, time in map(soon, range(3, 23))
        }
        sleep_until(max(due.values()) + 1)
        late = [1000 * (float(daemon.output(run)) - due[run["job"]]) for run in daemon.runs()]
    report("20 jobs, a second apart", f"median {median(late):.1f} ms  worst {max(late):.1f} ms")


def during_a_burst():
    """the API while 5,000 jobs start, and 1,000 jobs with the page open"""
    seconds = {"GET": [], "POST": []}

    @contextmanager
    def calling(daemon, due):
        sleep_until(due)
        while not (daemon.folder / "out/4999").exists():
            seconds["GET"].append(timed(lambda: daemon.get("/jobs/1")))
            seconds["POST"].append(timed(daemon.add))
            time.sleep(0.01)
        yield

    for _ in range(3):
        minutely(5000, meanwhile=calling)
    for method, values in seconds.items():
        report(f"{method}, {len(values)} calls", f"p99 {1000 * percentile(values, 0.99):.0f} ms")
    if not shutil.which("chromium"):
        return report("the page", "Chromium is not installed")
    with browser() as chromium:

        @contextmanager
        def looking(daemon, due):
            with chromium.new_page() as page:
                page.goto(daemon.url)
                yield

        turns = [(floor(1000), minutely(1000), minutely(1000, meanwhile=looking)) for _ in range(5)]
    base, closed, opened = zip(*turns, strict=True)
    show("page closed", closed, base)
    show("page open", opened, base)

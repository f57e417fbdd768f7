"""Commands that print a lot."""

import fcntl
import time
from statistics import median

from harness import soon, until

from bench.databases import each_database
from bench.tools import post_all, report, running, scratch, sleep_until

COMMANDS = 256
TEXT = "".join(f"{number:079}\n" for number in range(2125))  # 170 KB.
TURNS = 3


def printing():
    """256 commands that print 170 KB each, until all results are stored; the median of three"""
    for name, new_flags in each_database():
        for label, measure in (("from their due time", burst), ("from their end", end_together)):
            seconds = [one_turn(measure, new_flags()) for _ in range(TURNS)]
            report(f"{name}, {label}", f"{median(seconds):.2f} s  worst {max(seconds):.2f} s")


def one_turn(measure, flags):
    with scratch() as folder, running(folder, "--max-running", COMMANDS, *flags) as daemon:
        (folder / "text").write_text(TEXT)
        seconds = measure(daemon)
        runs = daemon.runs()
        assert [run["state"] for run in runs] == ["succeeded"] * COMMANDS
        assert daemon.output(runs[-1]).endswith(TEXT[-1000:].encode())
        return seconds


def burst(daemon):
    """The commands are due together, and each ends as soon as it has printed."""
    cron, due = soon(3)
    post_all(daemon, [{"cron": cron, "exec": "cat text"}] * COMMANDS)
    sleep_until(due)
    return when_all_are_stored(daemon) - due


def end_together(daemon):
    """The commands wait for a lock, and then print and end, so their starts are not counted."""
    with (daemon.folder / "gate").open("w") as gate:
        fcntl.flock(gate, fcntl.LOCK_EX)
        command = "touch began.$MINUTELY_RUN; exec flock --shared --no-fork gate cat text"
        post_all(daemon, [{"cron": soon(2)[0], "exec": command}] * COMMANDS)
        until(lambda: len(list(daemon.folder.glob("began.*"))) == COMMANDS)
        time.sleep(1)
        opened = time.time()
    return when_all_are_stored(daemon) - opened


def when_all_are_stored(daemon):
    def is_stored():
        # A run is queued before it runs, so in this order no run slips between the questions.
        if not daemon.get("/runs?limit=1"):
            return False
        return not any(daemon.get(f"/runs?state={each}&limit=1") for each in ("queued", "running"))

    until(is_stored, 300)
    return time.time()

"""One command that prints 100 MB."""

import random
import subprocess
from statistics import median

from harness import until

from bench.databases import each_database
from bench.tools import megabytes, report, running, scratch, timed

SIZE = 100_000_000
TURNS = 3


def write_log(path):
    """Lines like those of a web server's log, which compress about as well as real ones."""
    chance = random.Random(1)
    with path.open("w") as file:
        for _ in range(SIZE // 100):
            line = f"10.0.{chance.randrange(256)}.7 GET /orders/{chance.getrandbits(48):x} "
            line += f"status={chance.choice([200, 200, 404])} took={chance.random():.4f}"
            file.write(line.ljust(99) + "\n")


def large_output():
    """100 MB printed, beside the same through gzip -1; then read back; the median of three"""
    for name, new_flags in each_database():
        with scratch() as folder, running(folder, *new_flags()) as daemon:
            write_log(folder / "log")
            job = daemon.add("cat log", name="talker")
            turns = [one_turn(daemon, job) for _ in range(TURNS)]
            gzip, ended, stored, read, piped = map(median, zip(*turns, strict=True))
            report(f"{name}, gzip -1", f"{gzip:.2f} s")
            report(f"{name}, until the run has ended", f"{ended:.2f} s, {ended / gzip:.2f} x gzip")
            report(f"{name}, until all of it has been read once", f"{stored:.2f} s")
            report(f"{name}, reading it again", f"{read:.2f} s; minutely logs {piped:.2f} s")
            report(f"{name}, memory afterwards", f"{megabytes(daemon):.1f} MB")


def one_turn(daemon, job):
    def is_whole():
        return len(daemon.output(daemon.get("/jobs/talker")["last"])) == SIZE

    compress = "cat log | gzip -1 > log.gz"
    gzip = timed(lambda: subprocess.run(compress, shell=True, cwd=daemon.folder, check=True))
    ended = timed(lambda: daemon.wait(daemon.fire(job), seconds=120))
    stored = ended + timed(lambda: until(is_whole, 120))
    read = timed(is_whole)
    piped = timed(
        lambda: daemon.cli("logs", "talker", capture_output=False, stdout=subprocess.DEVNULL)
    )
    return gzip, ended, stored, read, piped

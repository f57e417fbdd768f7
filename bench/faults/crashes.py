"""One daemon is killed in burst after burst, each time after a random number of starts."""

import random
import time
from collections import Counter
from contextlib import suppress

from harness import Daemon, lines, until

from bench.faults.jobs import all_runs, once_at
from bench.tools import sleep_until

BURST_SIZE = 200


class StartCounter:
    """Counts the ledger's lines, and reads each of them only once."""

    def __init__(self, file):
        self.file = file
        self.count = 0

    def wait_for(self, wanted, deadline):
        while True:
            self.count += self.file.read().count("\n")
            if self.count >= wanted or time.time() > deadline:
                return
            time.sleep(0.0005)


def crashes(folder, count, seed=1, flags=()):
    """Return the breaches of each promise."""
    chance = random.Random(seed)
    daemon = Daemon(folder, *flags)
    ledger = folder / "ledger"
    ledger.touch()
    ids = []
    in_mid_burst = 0
    try:
        with ledger.open() as file:
            started = StartCounter(file)
            for _ in range(count):
                ids += kill_in_a_burst(daemon.start(), chance, started, len(ids))
                in_mid_burst += started.count < len(ids)
        daemon.start()
        with suppress(AssertionError):  # What is left is judged.
            until(lambda: daemon.get("/stats")["states"]["succeeded"] >= len(ids))
        starts = Counter(map(int, lines(ledger)))
        runs = all_runs(daemon)
    finally:
        daemon.close()
    print(f"{count} kills, {in_mid_burst} before the burst's last start; {len(ids)} firings")
    return verdicts(ids, starts, runs)


def kill_in_a_burst(daemon, chance, started, earlier_jobs):
    """Post a burst, kill the daemon's process group with signal 9, and return the jobs' ids."""
    due = int(time.time() + 1.1)
    job = {"cron": once_at(due), "exec": "echo $MINUTELY_JOB >> ledger"}
    jobs = daemon.ok("POST", "/jobs", [job] * BURST_SIZE)
    # One kill in five does not wait for any start of this burst.
    wanted = max(chance.randrange(-BURST_SIZE // 4, BURST_SIZE), 0)
    sleep_until(due + chance.uniform(0, 0.02))
    started.wait_for(earlier_jobs + wanted, deadline=due + 10)
    daemon.kill()
    return [each["id"] for each in jobs]


def verdicts(ids, starts, runs):
    recorded = Counter(run["job"] for run in runs)
    return {
        "each command starts exactly once": [
            f"job {id} started {starts[id]} times" for id in ids if starts[id] != 1
        ],
        "each firing is recorded once": [
            f"job {id} has {recorded[id]} runs" for id in ids if recorded[id] != 1
        ],
        "no run is lost": [
            f"run {run['id']} is {run['state']}" for run in runs if run["state"] != "succeeded"
        ],
    }

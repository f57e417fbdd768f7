"""Random faults under load, judged by what the commands wrote.

    python -m bench.faults SEED COUNT        three nodes on PostgreSQL: COUNT faults of every kind,
                                             and then each way of being stuck, once
    python -m bench.faults crashes [COUNT]   one daemon on SQLite, killed in COUNT bursts (200)

A seed fixes which faults come, where, when and for how long; what they interrupt varies. For a
thousand faults in parts, run the seeds 1 to 4 with 250 each. The exit status is 1 if a promise was
broken, and the logs are then kept.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import Postgres
from troubles import FAKETIME, HAS_NAMESPACES

from bench.faults import health, promises
from bench.faults.crashes import crashes
from bench.faults.machines import mount_disk
from bench.faults.plan import plan
from bench.faults.trial import Trial


def many_faults(folder, seed, count):
    """Call this only in namespaces of its own, which take its disks and processes with them."""
    # libfaketime leaves files in /dev/shm for each process that is killed.
    mount_disk(Path("/dev/shm"), 256, "mode=1777")
    strikes = plan(seed, count)
    began = time.monotonic()
    trial = Trial(folder, seed)
    with trial.under_load():
        trial.strike_all(strikes)
    trial.wait_until_healthy()
    observations = health.watch_all(trial)
    trial.settle()
    print(f"seed {seed}: {count} faults in {time.monotonic() - began:.0f} s")
    print(dict(Counter(strike.fault.name for strike in strikes).most_common()))
    for observation in observations:
        print(observation)
    evidence = promises.Evidence.gather(trial, observations)
    (folder / "runs").write_text("\n".join(map(str, evidence.runs)))
    print_summary(evidence)
    return {promise: list(check(evidence)) for promise, check in promises.PROMISES.items()}


def print_summary(evidence):
    runs = evidence.runs
    flows = sum(run["name"] == "extract" for run in runs)
    states = Counter(run["state"] for run in runs)
    moved = sum(any(past["node"] != run["node"] for past in run["attempts"]) for run in runs)
    print(f"{len(evidence.jobs)} jobs, {flows} flows, {len(runs)} runs: {dict(states)}")
    print(f"{moved} moved to another node")
    print("lost:", dict(Counter(run["reason"] for run in runs if run["state"] == "lost")))


def report(verdicts):
    """Print the verdicts, and say whether a promise was broken."""
    for promise, breaches in verdicts.items():
        verdict = f"BROKEN {len(breaches)} times" if breaches else "kept"
        print(f"{promise}: {verdict}", *breaches[:8], sep="\n    ", flush=True)
    return any(verdicts.values())


def in_namespaces(folder, seed, count):
    """Run `many_faults` in new namespaces, and say whether a promise was broken."""
    if not (HAS_NAMESPACES and FAKETIME and Postgres.programs()):
        sys.exit("this needs root for mount and PID namespaces, libfaketime and PostgreSQL")
    # The shell stays as PID 1, to reap the processes whose parents were killed.
    wrapper = ["unshare", "-pfm", "--mount-proc", "--kill-child", "sh", "-c", '"$@"; exit $?', "sh"]
    inside = [sys.executable, "-m", "bench.faults", "inside", folder, seed, count]
    return subprocess.call([*wrapper, *inside]) != 0


def in_new_folder(run):
    """Return the exit status, or the message that stands for 1."""
    folder = Path(tempfile.mkdtemp(prefix="minutely-faults-"))
    is_broken = run(folder)
    if is_broken:
        return f"the logs are in {folder}"
    shutil.rmtree(folder)
    return 0


def main(arguments):
    match arguments:
        case ["inside", folder, seed, count] if os.getppid() == 1:
            return report(many_faults(Path(folder), int(seed), int(count)))
        case ["crashes"]:
            return main(["crashes", "200"])
        case ["crashes", count] if count.isdigit():
            return in_new_folder(lambda folder: report(crashes(folder, int(count))))
        case [seed, count] if seed.isdigit() and count.isdigit():
            return in_new_folder(lambda folder: in_namespaces(folder, seed, count))
    return __doc__


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

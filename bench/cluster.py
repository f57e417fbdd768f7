"""Three real daemons on one PostgreSQL. What ran is counted by what the commands wrote."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, closing, contextmanager
from statistics import median

from harness import Postgres, at, lines, soon, until

from bench.tools import post_all, report, running, scratch, sleep_until, spawn_all, timed
from minutely.times import iso


@contextmanager
def cluster(size):
    with closing(Postgres()) as postgres, scratch() as folder, ExitStack() as stack:
        url = postgres.new_database()
        yield postgres, [stack.enter_context(running(folder, "--database", url, name=name)) for name in "abc"[:size]]


def throughput():
    """10,000 runs of `true`, from their due time until the last result is stored"""
    if not Postgres.programs():
        return report("", "PostgreSQL is not installed")
    limit = 10_000 / timed(lambda: spawn_all([["true"]] * 10_000))
    report("the spawn limit", f"{limit:.0f}/s")
    for size in (1, 3):
        with cluster(size) as (_, nodes):
            cron, due = soon(6)
            post_all(nodes[0], [{"cron": cron, "exec": "true"}] * 10_000)
            while nodes[0].get("/stats")["states"]["succeeded"] < 10_000:
                time.sleep(0.25)
            rate = 10_000 / (time.time() - due)
            report(f"{size} of 3 nodes", f"{rate:.0f}/s, {rate / limit:.2f} x the limit")


def faults():
    """50 random faults, while 600 jobs fire each minute; half of them ask for failover"""
    if not Postgres.programs():
        return report("", "PostgreSQL is not installed")
    report("failover after kill -9", failover_seconds())
    chance, kinds = random.Random(7), Counter()
    with cluster(3) as (postgres, nodes):
        command = 'echo "$MINUTELY_JOB $MINUTELY_DUE" >> ticks; sleep 0.2'
        jobs = [
            {"cron": f"{n % 60} * * * * ?", "exec": command, "catchup": "all", "overlap": "allow", "failover": n >= 300}
            for n in range(600)
        ]
        jobs = nodes[0].ok("POST", "/jobs", jobs)
        for _ in range(50):
            time.sleep(chance.uniform(0.5, 2))
            kinds[inflict(chance, postgres, nodes)] += 1
        end = int(time.time())
        sleep_until(end + 25)
        ticks = Counter(lines(nodes[0].folder / "ticks"))
        records = nodes[0].runs()
    report("faults", ", ".join(f"{count} {kind}" for kind, count in kinds.items()))
    recorded = Counter(f"{run['job']} {run['due']}" for run in records)
    repeated = {f"{run['job']} {run['due']}" for run in records if run["attempt"] > 1}
    for failover in (False, True):
        own = [job for job in jobs if job["failover"] == failover]
        due = [f"{job['id']} {iso(time)}" for job in own for time in range(int(at(job["next"])), end, 60)]
        twice = [firing for firing in due if ticks[firing] > 1]
        report(
            f"{len(due):,} firings {'with' if failover else 'without'} failover",
            f"not recorded once {sum(recorded[firing] != 1 for firing in due)}  "
            f"never started {sum(not ticks[firing] for firing in due)}  "
            f"started again {len(twice)}, of which not as a failover {len(set(twice) - repeated)}",
        )


def inflict(chance, postgres, nodes):
    kind, node = chance.choice(["kill -9", "kill -9", "SIGSTOP", "SIGTERM", "database crash"]), chance.choice(nodes)
    seconds = chance.choice([0.2, 1, 2, 6, 13])  # The last is long enough to be taken for dead.
    if kind == "SIGSTOP":
        node.signal_all(signal.SIGSTOP)
        time.sleep(seconds)
        node.signal_all(signal.SIGCONT)
    else:
        subject = postgres if kind == "database crash" else node
        {"kill -9": node.kill, "SIGTERM": node.stop, "database crash": lambda: postgres.stop("immediate")}[kind]()
        time.sleep(seconds)
        subject.start()
    return kind


def failover_seconds():
    """From the kill until the command starts again elsewhere."""
    seconds = []
    with cluster(3) as (_, nodes):
        for victim in nodes:
            other, starts = nodes[nodes.index(victim) - 1], victim.folder / f"starts-{victim.port}"
            job = other.add(f"echo >> {starts}; sleep 3", failover=True, nodes=[victim.env["MINUTELY_NODE"]])
            other.fire(job)
            until(starts.exists)
            other.ok("PATCH", f"/jobs/{job['id']}", {"nodes": None})
            victim.kill()
            seconds.append(timed(lambda: until(lambda: len(lines(starts)) == 2)))
            victim.start()
    return f"median {median(seconds):.1f} s  worst {max(seconds):.1f} s"

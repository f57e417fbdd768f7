"""Real daemons on one PostgreSQL."""

import time
from contextlib import ExitStack, closing, contextmanager
from statistics import median

from harness import Postgres, lines, soon, until
from relay import Relay

from bench.service import distant_jobs
from bench.tools import post_all, report, running, scratch, sleep_until, spawn_all, timed


@contextmanager
def cluster(size, delay=0):
    with closing(Postgres()) as postgres, scratch() as folder, ExitStack() as stack:
        url = postgres.new_database()
        url = stack.enter_context(Relay(postgres.port, delay=delay)).url(url) if delay else url
        yield (
            postgres,
            [
                stack.enter_context(running(folder, "--database", url, name=f"n{n}"))
                for n in range(size)
            ],
        )


def end_of_burst(node, count, state="succeeded"):
    """When the last result is seen to be stored. Asking for one run leaves the burst its CPU."""
    while (reply := node.request("GET", f"/runs/{count}")).status != 200 or not reply.json["ended"]:
        time.sleep(0.1)
    until(
        lambda: (
            not node.get("/runs?state=running&limit=1")
            and not node.get("/runs?state=queued&limit=1")
        )
    )
    ended = time.time()
    assert node.get("/stats")["states"][state] == count
    return ended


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
            rate = 10_000 / (end_of_burst(nodes[0], 10_000) - due)
            deaths = sum(node.log.count("taken for dead") for node in nodes)
            report(
                f"{size} of 3 nodes",
                f"{rate:.0f}/s, {rate / limit:.2f} x the limit, {deaths} false deaths",
            )


def database_limit():
    """10,000 runs that are fired, claimed and recorded; a missing secret stops each start"""
    for size, delay in ((1, 0), (3, 0), (6, 0), (3, 0.002), (3, 0.02)):
        with cluster(size, delay) as (_, nodes):
            cron, due = soon(6)
            post_all(
                nodes[0],
                [{"cron": cron, "exec": "true", "env": {"KEY": {"file": "/missing"}}}] * 10_000,
            )
            rate = 10_000 / (end_of_burst(nodes[0], 10_000, "failed") - due)
        report(f"{size} nodes, {delay * 1000:.0f} ms away", f"{rate:.0f}/s")


def far_database():
    """three nodes, with a relay that delays each round trip"""
    with cluster(3, delay=0.002) as (_, nodes):
        jobs = [job | {"name": f"job-{n}"} for n, job in enumerate(distant_jobs(10_000))]
        post = timed(lambda: nodes[0].request("POST", "/jobs", jobs))
        put = timed(lambda: nodes[0].ok("PUT", "/jobs", [job | {"retries": 1} for job in jobs]))
        report(
            "2 ms: 10,000 jobs",
            f"POST {post:.2f} s  PUT that changes each {put:.2f} s: {put / post:.2f} x",
        )
    for delay in (0, 0.02):
        with cluster(3, delay=delay) as (_, nodes):
            children = [
                {"name": f"child-{n}", "exec": "true", "after": ["root"]} for n in range(600)
            ]
            followers = [{"exec": "true", "after": [child["name"]]} for child in children]
            post_all(
                nodes[0],
                [{"name": "root", "cron": "@manual", "exec": "true"}, *children, *followers],
            )
            began = time.time()
            nodes[0].fire("root")
            while not nodes[0].get("/flows")[0]["ended"]:
                time.sleep(0.2)
            report(f"{delay * 1000:.0f} ms: a flow of 1,201 steps", f"{time.time() - began:.1f} s")


def many_nodes():
    """the lateness of a job each second, by the clock that it reads, while the other nodes idle"""
    for size, delay in ((1, 0), (20, 0), (20, 0.002), (20, 0.02)):
        with cluster(size, delay) as (_, nodes):
            due = {
                nodes[0].add("date +%s.%N", cron=cron)["id"]: time
                for cron, time in map(soon, range(8, 23))
            }
            sleep_until(max(due.values()) + 2)
            until(lambda: nodes[0].get("/stats")["states"]["succeeded"] == len(due))
            late = [
                1000 * (float(nodes[0].output(run)) - due[run["job"]]) for run in nodes[0].runs()
            ]
        report(
            f"{size} nodes, {delay * 1000:.0f} ms away",
            f"median {median(late):.0f} ms  worst {max(late):.0f} ms",
        )


def failover():
    """from kill -9 of a node until its command starts again elsewhere"""
    seconds = []
    with cluster(3) as (_, nodes):
        for victim in nodes:
            other, starts = nodes[nodes.index(victim) - 1], victim.folder / f"starts-{victim.port}"
            job = other.add(
                f"echo >> {starts}; sleep 3", failover=True, nodes=[victim.env["MINUTELY_NODE"]]
            )
            other.fire(job)
            until(starts.exists)
            other.ok("PATCH", f"/jobs/{job['id']}", {"nodes": None})
            victim.kill()
            seconds.append(timed(lambda: until(lambda: len(lines(starts)) == 2)))
            victim.start()
    report("three kills", f"median {median(seconds):.1f} s  worst {max(seconds):.1f} s")

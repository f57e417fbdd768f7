"""Every call and command, on a small daemon and on a large one. page.py has the page's views."""

import json
from collections import defaultdict
from contextlib import closing
from datetime import date, timedelta
from statistics import median
from typing import NamedTuple

from harness import Postgres

from bench.service import distant_jobs
from bench.tools import add_history, post_all, report, running, scratch, timed

TURNS = 3


class Size(NamedTuple):
    jobs: int
    runs_of_each: int
    steps: int
    days: int  # Of a backfill.


SMALL, LARGE = Size(17, 3, 6, 4), Size(17_000, 23, 1300, 7000)


class Use(NamedTuple):
    """One thing that a user does, as a call and as a command. Some have only one of the two."""

    label: str
    call: tuple | None
    command: tuple | None = None


def fill(daemon, size):
    jobs = [
        job | {"name": f"job-{n}", "project": f"p{n % 13}"}
        for n, job in enumerate(distant_jobs(size.jobs))
    ]
    post_all(daemon, jobs)
    daemon.stop()
    add_history(daemon, size.runs_of_each)
    daemon.start()
    steps = [
        {"name": f"step-{n}", "exec": "true", "after": [f"step-{(n - 1) // 7}"]}
        for n in range(1, size.steps)
    ]
    post_all(daemon, [{"name": "step-0", "exec": "true", "cron": "@manual"}, *steps])
    daemon.execute(f"seq {size.jobs * 10}", name="talker")
    daemon.ok("PUT", "/groups/held", {"limit": 0})


def reading(daemon, size):
    talk = daemon.get("/jobs/talker")["last"]["id"]
    yield Use("list jobs", ("GET", "/jobs"), ("ls",))
    yield Use("search jobs", ("GET", "/jobs?search=job-11"), ("ls", "job-11"))
    yield Use("failing jobs", ("GET", "/jobs?failing=true"), ("ls", "--failing"))
    yield Use("a workflow's jobs", ("GET", "/jobs?workflow=step-3"))
    yield Use("show a job", ("GET", "/jobs/job-11"))
    yield Use("list runs", ("GET", "/runs?limit=20"), ("runs",))
    yield Use("a job's runs", ("GET", "/runs?job=job-11"), ("runs", "job-11"))
    yield Use("lost runs", ("GET", "/runs?state=lost"), ("runs", "--state", "lost"))
    yield Use("runs by end", ("GET", "/runs?until=2099-01-01"), ("runs", "--until", "2099-01-01"))
    for filter in (
        "project=p3",
        "project=none",
        "group=held",
        "node=daemon",
        "to=2001-01-01",
        "from=2001-01-01",
    ):
        yield Use(f"runs with {filter}", ("GET", f"/runs?{filter}"))
    yield Use("output", ("GET", f"/runs/{talk}/output"), ("logs", "talker"))
    yield Use("why", ("GET", "/jobs/job-11/why"), ("why", "job-11"))
    yield Use("why a step", ("GET", "/jobs/step-5/why"), ("why", "step-5"))
    yield Use("changes", ("GET", "/changes"), ("changes",))
    yield Use("a job's changes", ("GET", "/changes?job=job-11"), ("changes", "job-11"))
    yield Use("a date's runs", ("GET", "/runs?date=2001-01-01"), ("runs", "--date", "2001-01-01"))
    yield Use("workflows", ("GET", "/workflows"))
    yield Use("a workflow's grid", ("GET", "/jobs/step-3/grid"))
    yield Use("a schedule", ("GET", "/schedule?cron=0+9+*+*+1-5"), ("next", "0 9 * * 1-5"))
    yield Use("a condition", ("GET", "/condition?when=rows>3"))
    for name in ("flows", "groups", "nodes", "stats", "export"):
        yield Use(name, ("GET", f"/{name}"), (name,))
    for name in ("healthz", "overview", "metrics", "dump", "openapi.json"):
        yield Use(name, ("GET", f"/{name}"))
    yield Use("backup", None, ("backup", daemon.folder / "copy.db"))


def editing(daemon, size):
    job = {"name": "new", "cron": "@daily", "exec": "true"}
    yield Use("add a job", ("POST", "/jobs", job), ("add", "@daily", "true", "--name", "new"))
    yield Use("replace it", ("PUT", "/jobs/new", job | {"retries": 1}))
    yield Use("change it", ("PATCH", "/jobs/new", {"retries": 2}), ("set", "new", "retries=2"))
    yield Use("delete it", ("DELETE", "/jobs/new"), ("rm", "new"))
    for retries in (1, 0):
        yield Use(
            "change a step",
            ("PATCH", "/jobs/step-3", {"retries": retries}),
            ("set", "step-3", f"retries={retries}"),
        )
    names = [f"job-{n}" for n in range(size.jobs // 4)]
    for action in ("pause", "resume"):
        changes = [{"id": name, "paused": action == "pause"} for name in names]
        yield Use(f"{action} a quarter of the jobs", ("PATCH", "/jobs", changes), (action, *names))
    yield Use("limit a group", ("PUT", "/groups/g", {"limit": 2}), ("groups", "--limit", "g", 2))
    yield Use("forget it", ("DELETE", "/groups/g"), ("groups", "--forget", "g"))
    yield Use(
        "enable a node",
        ("PATCH", "/nodes/daemon", {"enabled": True}),
        ("nodes", "--enable", "daemon"),
    )


def files(daemon, size):
    jobs = [job | {"name": f"filed-{n}"} for n, job in enumerate(distant_jobs(size.jobs // 4))]
    file = daemon.folder / "jobs.json"
    file.write_text(json.dumps(jobs))
    yield Use(
        "check a file", ("PUT", "/apply?source=jobs.json&dry_run=true", jobs), ("check", file)
    )
    yield Use("apply it", ("PUT", "/apply?source=jobs.json", jobs), ("apply", file))
    names = [job["name"] for job in jobs]
    yield Use("delete its jobs", ("DELETE", "/jobs", {"id": names}), ("rm", *names))


def steering(daemon, size):
    """The group holds each run in the queue."""
    daemon.ok("PATCH", "/jobs/step-0", {"group": "held"})
    yield Use("run a workflow", ("POST", "/jobs/step-0/run"), ("run", "step-0"))
    flow = daemon.get("/flows?limit=1")[0]["id"]
    yield Use("show its flow", ("GET", f"/flows/{flow}"), ("flow", "show", flow))
    yield Use("set a priority", ("PATCH", f"/runs/{flow}", {"priority": 3}), ("priority", flow, 3))
    for action in ("cancel", "retry"):
        yield Use(f"{action} its first run", ("POST", f"/runs/{flow}/{action}"), (action, flow))
    for action in ("pause", "resume", "cancel", "retry", "cancel"):
        yield Use(f"{action} the flow", ("POST", f"/flows/{flow}/{action}"), ("flow", action, flow))
    daemon.ok("PATCH", "/jobs/step-0", {"group": None})
    yield Use("run it to its end", None, ("run", "step-0", "--wait"))
    daemon.add(name="nightly", cron="@daily", group="held")
    first, last = date(2001, 1, 1), date(2001, 1, 1) + timedelta(size.days)
    period = {"from": str(first), "to": str(last)}
    yield Use(
        "backfill",
        ("POST", "/jobs/nightly/backfill", period),
        ("backfill", "nightly", "--from", first, "--to", last),
    )
    yield Use("delete a job with that backlog", ("DELETE", "/jobs/nightly"), ("rm", "nightly"))


def call(daemon, use):
    reply = daemon.request(*use.call)
    assert reply.status < 300, (use.label, reply)


def time_all(daemon, size, through):
    """The median milliseconds, by label."""
    seconds = defaultdict(list)
    for uses in (reading, editing, files, steering) * TURNS:
        for use in uses(daemon, size):
            if through == "HTTP" and use.call:
                seconds[use.label].append(timed(lambda: call(daemon, use)))
            elif through == "command" and use.command:
                seconds[use.label].append(timed(lambda: daemon.cli(*use.command, check=True)))
    return {label: 1000 * median(values) for label, values in seconds.items()}


def features():
    """milliseconds: small by HTTP and by command; large likewise; large by HTTP on PostgreSQL"""
    columns = []
    for size in (SMALL, LARGE):
        with scratch() as folder, running(folder) as daemon:
            fill(daemon, size)
            columns += [time_all(daemon, size, through) for through in ("HTTP", "command")]
            if size is LARGE:
                columns.append(on_postgres(daemon, size))
    for label in columns[0] | columns[1]:
        report(
            label,
            "".join(f"{column[label]:9.1f}" if label in column else " " * 9 for column in columns),
        )


def on_postgres(daemon, size):
    with closing(Postgres()) as postgres:
        daemon.stop()
        daemon.env["MINUTELY_DATABASE"] = postgres.new_database()
        daemon.cli("migrate", check=True)
        return time_all(daemon.start(), size, "HTTP")

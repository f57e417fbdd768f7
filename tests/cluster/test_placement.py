"""Keeping a job off a server, load, and news of nodes."""

import os
import sys
from pathlib import Path

import pytest
from harness import ROOT, until

from minutely.core import queue
from minutely.store.rows import Run


def test_a_job_is_kept_off_a_node_or_a_label(daemons, postgres):
    url = postgres.new_database()
    a, _, _ = (
        daemons("--database", url, "--labels", f"in-{name}", name=name).start() for name in "abc"
    )
    for nodes, expected in (
        (["!a"], {"b", "c"}),
        (["!in-b", "!c"], {"a"}),
        (["a", "b", "!in-a"], {"b"}),
    ):
        first = a.fire(a.add(shards=6, nodes=nodes))
        a.steps(first)
        assert {run["node"] for run in a.get(f"/flows/{first['flow']}")["runs"]} == expected
    stuck = a.fire(a.add(nodes=["a", "!a", "!b"]))
    assert (stuck["cause"], stuck["reason"].endswith("enabled and is a and is not a or b")) == (
        "node",
        True,
    )


@pytest.mark.parametrize("entry", ["! a", "!!a", "!", "gpu,eu"])
def test_an_entry_that_no_node_could_match_is_refused(lite, entry):
    reply = lite.request("POST", "/jobs", {"cron": "@manual", "exec": "true", "nodes": [entry]})
    assert (reply.status, reply.json["field"]) == (400, "nodes")


@pytest.mark.parametrize(
    ("flags", "env", "says"),
    [
        (["--node", "!a"], {}, "is no name of a node"),
        (["--labels", "eu,!gpu"], {}, "is no name of a node"),
        (["--database", ""], {}, "--database is empty"),
        ([], {"MINUTELY_DATABSE": "postgresql://db/x"}, "the nearest is MINUTELY_DATABASE"),
        ([], {"MINUTELY_TOKN": "canary"}, "the nearest is MINUTELY_TOKEN"),
    ],
)
def test_a_mistyped_setting_ends_the_start(daemons, flags, env, says):
    daemon = daemons(*flags, env=env).launch()
    assert (daemon.process.wait(30), says in daemon.log) == (1, True)


def test_the_variables_of_kubernetes_and_of_a_command_are_no_typos(daemons):
    names = [
        "PORT",
        "PORT_9092_TCP",
        "SERVICE_HOST",
        "URL",
        "JOB",
        "RUN",
        "DUE",
        "SHARD",
        "SHARDS",
        "MARK",
        "VAR_node",
    ]
    assert daemons(env={f"MINUTELY_{name}": "1" for name in names}).start().is_healthy()


def test_under_load_low_priorities_wait_and_do_not_starve(embed, database):
    app = embed(database, "--max-load", 0)
    until(lambda: app.get("/nodes")[0]["overloaded"])
    low = app.fire(app.add(priority=-2))
    assert app.execute("true")["state"] == "succeeded"
    app.settle(app.now + 100)
    assert [app.get("/runs/1")[field] for field in ("state", "cause")] == ["queued", "load"]
    app.tick(app.now + 21)
    assert app.wait(low)["state"] == "succeeded"


def test_a_node_that_ran_nothing_is_reported_down_and_back(daemons, postgres, receivers):
    url, hook = postgres.new_database(), receivers()
    a, b, c = (
        daemons("--database", url, "--notify", hook.url, name=name).start() for name in "abc"
    )
    c.stop()
    b.kill()
    until(lambda: hook.got)
    assert a.get("/overview")["nodes_down"][:1] == ["b"]
    b.start()
    until(lambda: len(hook.got) == 2)
    assert [(alert["event"], "node b" in alert["text"]) for alert in hook.got] == [
        ("node_down", True),
        ("recovery", True),
    ]


@pytest.fixture
def half_a_core():
    """The files that a process writes its id to, to be held to half a core and 400 MB."""
    top, name = Path("/sys/fs/cgroup"), f"minutely-test-{os.getpid()}"
    is_version_2 = (top / "cgroup.controllers").exists()
    groups = (
        [top / name]
        if is_version_2
        else [top / kind / name for kind in ("cpu", "cpuacct", "memory")]
    )
    limits = {"cpu.max": "50000", "memory.max": "400000000"}
    limits = (
        limits
        if is_version_2
        else {"cpu.cfs_quota_us": "50000", "memory.limit_in_bytes": "400000000"}
    )
    try:
        for group in groups:
            group.mkdir(exist_ok=True)
        for group, (file, value) in zip((groups[0], groups[-1]), limits.items(), strict=True):
            (group / file).write_text(value)
        # With the usual weight, tests that run beside this one could take the half core away.
        (groups[0] / ("cpu.weight" if is_version_2 else "cpu.shares")).write_text("10000")
    except OSError:
        pytest.skip("making a cgroup needs root")
    yield [group / "cgroup.procs" for group in groups]
    for group in {group.resolve() for group in groups}:
        until(lambda: not (group / "cgroup.procs").read_text())
        group.rmdir()


def test_load_follows_the_containers_limits(half_a_core, daemons):
    enter = "".join(f"echo $$ > {file}; " for file in half_a_core) + 'exec "$@"'
    daemon = daemons(
        program=["sh", "-c", enter, "sh", sys.executable, str(ROOT / "app.py")]
    ).start()
    assert until(lambda: daemon.get("/nodes")[0]["cpu"] < 30)
    daemon.fire(daemon.add([sys.executable, "-c", "held = b'x' * 200_000_000\nwhile True: pass"]))
    assert until(lambda: (node := daemon.get("/nodes")[0])["cpu"] > 50 and 50 < node["memory"] < 90)


def test_a_node_that_stopped_for_an_upgrade_keeps_its_commands_but_not_those_that_fail_over(
    daemons, postgres
):
    url = postgres.new_database()
    a, b = (daemons("--database", url, "--grace", 0, name=name).start() for name in "ab")
    command = "until [ -e go ]; do sleep 0.1; done; echo whole"
    kept, moved = (
        b.fire(b.add(command, nodes=["b"], failover=failover)) for failover in (False, True)
    )
    b.wait(moved, "running")
    a.ok("PATCH", "/jobs/2", {"nodes": None})
    b.stop()
    until(lambda: a.get("/runs/2")["node"] == "a")
    assert (a.get("/runs/1")["state"], a.fire(1)["state"]) == ("running", "skipped")
    (a.folder / "go").touch()
    b.start()
    assert (a.wait(kept)["state"], a.output(kept)) == ("succeeded", b"whole\n")


def test_a_run_that_has_room_does_not_say_that_it_waits_for_some(embed):
    app = embed(None, "--max-running", 1)
    first = app.fire(app.add("sleep 300"))
    assert first["reason"] == "is about to start"
    app.wait(first, "running")
    assert app.fire(app.add())["reason"] == "waits for a free slot"


def test_a_run_that_starts_while_it_is_explained_does_not_wait_for_itself(embed, database):
    app = embed(database, "--max-running", 1)
    app.ok("PUT", "/groups/one", {"limit": 0})
    run = app.fire(app.add("sleep 300", group="one"))
    with app.store.read() as db:
        queued = db.get(Run, run["id"])
        assert queue.obstacles(db, [queued])[queued.id][0] == "group"
        app.ok("PUT", "/groups/one", {"limit": 1})
        app.wait(run, "running")
        assert queue.obstacles(db, [queued]) == {queued.id: ("slot", "is about to start")}


@pytest.mark.skipif(
    not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) < 2,
    reason="it needs two processors, and a way to pin a process to one",
)
def test_a_daemon_that_is_pinned_to_a_busy_processor_is_overloaded(daemons):
    processor = str(max(os.sched_getaffinity(0)))
    daemon = daemons(program=["taskset", "-c", processor, sys.executable, str(ROOT / "app.py")])
    daemon.start().fire(daemon.add("while :; do :; done"))
    assert until(lambda: daemon.get("/nodes")[0]["cpu"] > 90)

"""Real daemons on one real PostgreSQL. What ran is counted by what the commands wrote."""

import glob
import signal
import threading
import time
from collections import Counter

import pytest
from harness import at, is_alive, lines, soon, until

from minutely.cluster.membership import DEAD_SECONDS

psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")

WHERE = "echo $HERE >> where"
LINGER = "echo $HERE $$ >> starts; until [ -e go ]; do sleep 0.1; done; echo $HERE"


@pytest.fixture
def cluster(daemons, postgres):
    def start(*flags, url=None, each=None):
        url, nodes = url or postgres.new_database(), []
        for name in "abc":
            env = {"HERE": name, "MINUTELY_MAX_LOAD": "100"} | (each or {}).get(name, {})
            nodes.append(daemons("--database", url, *flags, name=name, env=env).launch())
        for node in nodes:
            node.ready()
        return nodes

    return start


def named(nodes, name):
    return next(node for node in nodes if node.env["HERE"] == name)


def leader(nodes, through):
    return named(nodes, next(node["name"] for node in through.get("/nodes") if node["leader"]))


def spread(node, job, count=1):
    (node.folder / "where").unlink(missing_ok=True)
    for run in [node.fire(job) for _ in range(count)]:
        node.steps(run)
    return Counter(lines(node.folder / "where"))


def test_nodes_that_start_together_share_one_token_and_fire_once(cluster):
    a, b, c = nodes = cluster("--require-token")
    (token,) = {(node.data / "token").read_text().strip() for node in nodes}
    for node in nodes:
        node.headers = {"Authorization": f"Bearer {token}"}
    assert [(node["name"], node["alive"]) for node in a.get("/nodes")] == [
        ("a", True),
        ("b", True),
        ("c", True),
    ]
    assert sum(node["leader"] for node in b.get("/nodes")) == 1
    cron, _ = soon(5)
    b.ok(
        "POST", "/jobs", [{"cron": cron, "exec": f"echo {n} >> ticks; {WHERE}"} for n in range(300)]
    )
    until(lambda: c.get("/stats")["states"]["succeeded"] == 300)
    assert Counter(lines(a.folder / "ticks")) == Counter(map(str, range(300)))
    assert set(lines(a.folder / "where")) == set("abc")
    assert b"canary" not in a.request("GET", "/dump").body + a.output(a.execute("env"))


def test_output_cancel_limits_and_overlap_work_through_any_node(cluster):
    a, b, c = cluster(each={"c": {"MINUTELY_LABELS": "gpu,big"}})
    job = a.add("echo $HERE; sleep 300", nodes=["gpu"])
    run = a.fire(job)
    assert until(lambda: b.output(run)) == b"c\n"
    assert b.fire(job)["state"] == "skipped"
    b.ok("POST", f"/runs/{run['id']}/cancel")
    assert a.wait(run)["state"] == "cancelled"
    c.ok("PUT", "/groups/g", {"limit": 2})
    a.steps(a.fire(a.add("echo 1 >> load; sleep 0.3; echo -1 >> load", group="g", shards=12)))
    changes = list(map(int, lines(a.folder / "load")))
    assert max(sum(changes[:n]) for n in range(24)) == 2


def test_shards_follow_the_nodes_and_disabling_outlasts_a_restart(cluster):
    a, b, c = cluster()
    job = a.add(WHERE, shards=6)
    assert spread(a, job) == {"a": 2, "b": 2, "c": 2}
    a.ok("PATCH", "/nodes/c", {"enabled": False})
    assert c.stop() == 0
    assert [node["alive"] for node in a.get("/nodes")] == [True, True, False]
    c.start()
    assert spread(a, job) == {"a": 3, "b": 3}
    c.ok("PATCH", "/nodes/c", {"enabled": True})
    b.stop()
    assert spread(a, job) == {"a": 3, "c": 3}
    a.ok("DELETE", "/nodes/b")
    assert [line.split()[0] for line in a.cli("nodes").stdout.splitlines()] == ["NAME", "a", "c"]


@pytest.mark.parametrize("placement", ["least-loaded", "round-robin", "random"])
def test_placement_avoids_an_overloaded_node_and_keeps_a_flow_together(cluster, placement):
    a, _, _ = cluster("--placement", placement, each={"c": {"MINUTELY_MAX_LOAD": "0"}})
    until(lambda: a.get("/nodes")[2]["overloaded"])
    job = a.add(f"{WHERE}; until [ $(wc -l < where) = 30 ]; do sleep 0.2; done", overlap="allow")
    counts = spread(a, job, 30)
    assert counts == {"a": 15, "b": 15} or (placement == "random" and set(counts) == {"a", "b"})
    assert spread(a, a.add(WHERE, nodes=["c"])) == {"c": 1}
    first = a.add(WHERE)
    for _ in range(8):
        a.add(WHERE, after=[first["id"]])
    assert list(spread(a, first).values()) == [9]


def test_kill_9_of_the_leader_in_a_burst(cluster):
    nodes = cluster()
    victim = leader(nodes, nodes[0])
    other = next(node for node in nodes if node is not victim)
    cron, _ = soon(5)
    command = "echo $MINUTELY_JOB >> ticks; sleep 0.2"
    jobs = other.ok(
        "POST",
        "/jobs",
        [{"cron": cron, "exec": command, "failover": n % 2 == 0} for n in range(1500)],
    )
    until(lambda: len(lines(other.folder / "ticks")) > 300)
    victim.kill()
    until(lambda: sum(other.get("/stats")["today"]["states"].values()) == 1500, 90)
    ticks, runs = (
        Counter(map(int, lines(other.folder / "ticks"))),
        {run["job"]: run for run in other.runs()},
    )
    assert len(other.runs()) == len(runs) == 1500
    for job in jobs:
        run, count = runs[job["id"]], ticks[job["id"]]
        assert count <= run["attempt"] <= 1 + job["failover"]
        assert (run["state"] == "succeeded" and count >= 1) or (
            run["state"] == "lost" and not job["failover"]
        )
    assert leader(nodes, other) is not victim


def test_a_frozen_node_is_replaced_and_cannot_overwrite_the_result(cluster):
    a, b, c = cluster()
    a.ok("PATCH", "/nodes/b", {"enabled": False})
    moved, left = (
        c.fire(c.add(LINGER, failover=True, nodes=["b", "c"])),
        c.fire(c.add(LINGER, nodes=["c"])),
    )
    until(lambda: len(lines(a.folder / "starts")) == 2)
    pids = [line.split()[1] for line in lines(a.folder / "starts")]
    a.ok("PATCH", "/nodes/b", {"enabled": True})
    c.signal_all(signal.SIGSTOP)
    until(lambda: len(lines(a.folder / "starts")) == 3, 40)
    c.signal_all(signal.SIGCONT)
    until(lambda: sum(map(is_alive, pids)) == 1)
    (a.folder / "go").touch()
    until(lambda: not any(map(is_alive, pids)))
    moved = a.wait(moved)
    assert (moved["state"], moved["node"], moved["attempts"][0]["state"], b.output(moved)) == (
        "succeeded",
        "b",
        "lost",
        b"b\n",
    )
    assert spread(a, a.add(WHERE, nodes=["c"])) == {"c": 1}
    assert a.wait(left, "succeeded")["attempt"] == 1


def test_a_node_frozen_inside_a_transaction_loses_the_lock(cluster, postgres):
    url = postgres.new_database()
    a, b, c = cluster(url=url, each={"c": {"MINUTELY_LABELS": "frozen"}})
    with psycopg.connect(url) as holder:
        holder.execute("SELECT 1 FROM meta FOR UPDATE")
        for node in (a, b, c):
            threading.Thread(target=node.request, args=["PUT", "/groups/g", {"limit": 1}]).start()
        # All three now wait for the lock inside a transaction; the frozen one gets it in its turn.
        until(
            lambda: (
                holder.execute("SELECT COUNT(*) FROM pg_locks WHERE NOT granted").fetchone()[0] >= 3
            )
        )
        c.signal_all(signal.SIGSTOP)
    assert spread(a, b.add(WHERE, nodes=["a"])) == {"a": 1}
    c.signal_all(signal.SIGCONT)
    assert spread(a, a.add(WHERE, nodes=["frozen"])) == {"c": 1}
    assert "idle-in-transaction timeout" in (postgres.folder / "log").read_text()


def test_through_a_database_outage(cluster, own_postgres):
    a, b, _ = nodes = cluster(url=own_postgres.new_database())
    plain = a.fire(a.add("touch began; until [ -e finish ]; do sleep 0.1; done; echo ok"))
    fenced = a.fire(a.add(LINGER, failover=True))
    (start,) = until(lambda: (a.folder / "began").exists() and lines(a.folder / "starts"))
    cron, _ = soon(5)
    a.add("echo due >> ticks", cron=cron)
    own_postgres.stop("immediate")
    stopped = time.time()
    reply = b.request("GET", "/jobs")
    assert (reply.status, reply.json["code"]) == (503, "unavailable")
    (a.folder / "finish").touch()
    until(lambda: not is_alive(start.split()[1]))
    (a.folder / "go").touch()
    until(lambda: time.time() > stopped + DEAD_SECONDS + 2)
    own_postgres.start()
    until(lambda: all(node.is_healthy() for node in nodes))
    assert (a.wait(plain)["state"], a.output(plain)) == ("succeeded", b"ok\n")
    assert (a.wait(fenced)["state"], a.wait(fenced)["attempt"]) == ("succeeded", 2)
    assert until(lambda: lines(a.folder / "ticks")) == ["due"]
    assert not [node for node in nodes if "taken for dead" in node.log or "canary" in node.log]


def test_a_node_that_drains_keeps_its_run_and_takes_no_other(cluster):
    a, _, c = cluster("--grace", "1m")
    run = a.wait(a.fire(a.add(LINGER, nodes=["c"], failover=True)), "running")
    c.process.terminate()
    until(lambda: a.get("/nodes")[2]["draining"])
    assert spread(a, a.add(WHERE, shards=4)) == {"a": 2, "b": 2}
    (a.folder / "go").touch()
    assert (a.wait(run)["state"], a.wait(run)["attempt"], c.process.wait(20)) == ("succeeded", 1, 0)


def test_a_node_with_a_wrong_clock_keeps_the_databases_time(cluster, tmp_path):
    library = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    if not library:
        pytest.skip("libfaketime is not installed")
    wrong = {"LD_PRELOAD": library[0], "FAKETIME": "+2h", "FAKETIME_DONT_FAKE_MONOTONIC": "1"}
    # libfaketime breaks the absolute clock_nanosleep behind time.sleep.
    (tmp_path / "sitecustomize.py").write_text(
        "import select, time; time.sleep = lambda s: select.select([], [], [], s)"
    )
    a, _, c = cluster(each={"c": wrong | {"PYTHONPATH": str(tmp_path)}})
    later, (cron, due) = c.add("touch early", cron=soon(3600)[0]), soon(5)
    job = c.add("date +%s", cron=cron, nodes=["c"])
    run = a.wait(until(lambda: a.runs(job))[0])
    assert int(a.output(run)) - due > 7000
    assert due <= at(run["started"]) <= time.time()
    assert (a.runs(later), [node["alive"] for node in c.get("/nodes")]) == ([], [True] * 3)


def test_one_command_moves_sqlite_to_postgres(daemon, postgres):
    url = postgres.new_database()
    daemon.add(
        r"printf 'a\000b'; echo $WORD",
        name="first",
        cron="0 0 1 1 *",
        env={"WORD": "kept"},
        group="g",
    )
    daemon.add(name="second", after=["first"])
    daemon.ok("PUT", "/groups/g", {"limit": 4})
    first = daemon.fire("first")
    daemon.steps(first)
    paths = ["/jobs", "/runs", "/runs/1/output", "/groups", "/stats", "/metrics"]
    before, token = (
        [daemon.request("GET", path).body for path in paths],
        (daemon.data / "token").read_text(),
    )
    assert "stop it first" in daemon.cli("migrate", "--database", url).stderr
    daemon.stop()
    assert "moved 2 jobs and 2 runs" in daemon.cli("migrate", "--database", url).stdout
    assert "in use" in daemon.cli("migrate", "--database", url).stderr
    daemon.flags = ["--database", url]
    daemon.start()
    assert [daemon.request("GET", path).body for path in paths] == before
    steps = daemon.steps(daemon.fire("first"))
    assert (steps["second"]["id"], daemon.output(steps["first"])) == (4, b"a\0bkept\n")
    assert (daemon.data / "token").read_text() == token


def test_a_node_that_is_cut_off_ends_its_command_before_it_starts_elsewhere(
    daemons, postgres, pgbouncer
):
    url = postgres.new_database()
    a, c = (
        daemons("--database", url, name="a").start(),
        daemons("--database", pgbouncer.url(url), name="c").start(),
    )
    command = (
        "trap '' TERM; flock -n only-one sh -c 'echo $$ >> starts; exec sleep 300' || touch doubled"
    )
    job = c.add(command, failover=True, nodes=["c"])
    run = c.fire(job)
    until(lambda: lines(a.folder / "starts"))
    a.ok("PATCH", f"/jobs/{job['id']}", {"nodes": None})
    pgbouncer.process.send_signal(signal.SIGSTOP)
    until(lambda: len(lines(a.folder / "starts")) == 2 or (a.folder / "doubled").exists(), 40)
    assert not (a.folder / "doubled").exists()
    pgbouncer.process.send_signal(signal.SIGCONT)
    assert c.execute("true", nodes=["c"])["state"] == "succeeded"
    assert [c.get(f"/runs/{run['id']}")[field] for field in ("state", "node", "attempt")] == [
        "running",
        "a",
        2,
    ]


def test_a_database_that_never_answers_gives_503(embed, postgres, pgbouncer, monkeypatch):
    app = embed(pgbouncer.url(postgres.new_database()))
    with monkeypatch.context() as patch:
        patch.setattr("minutely.store.postgres.ANSWER_SECONDS", 0.5)
        pgbouncer.process.send_signal(signal.SIGSTOP)
        assert "no answer within" in app.request("GET", "/jobs").json["error"]
    pgbouncer.process.send_signal(signal.SIGCONT)
    assert app.get("/jobs") == []

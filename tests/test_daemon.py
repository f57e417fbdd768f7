"""The life of a real daemon: start, signals, crashes and a full disk."""

import os
import signal
import socket
import sqlite3
import subprocess
import sys
import time
from collections import Counter

import psutil
import pytest
from harness import ROOT, is_alive, lines, soon, until

needs_namespaces = pytest.mark.skipif(
    os.geteuid() != 0
    or subprocess.run("unshare -pfm true", shell=True, capture_output=True).returncode != 0,
    reason="PID and mount namespaces need root",
)
GUNICORN = [
    sys.executable,
    "-m",
    "gunicorn",
    "--no-control-socket",
    "--pythonpath",
    str(ROOT),
    "-b",
    "127.0.0.1:{port}",
]


def test_five_thousand_jobs_due_together_each_run_once(daemon):
    cron, _ = soon(10)
    daemon.ok("POST", "/jobs", [{"cron": cron, "exec": f"echo {n} >> ticks"} for n in range(5000)])
    until(lambda: daemon.get("/stats")["states"]["succeeded"] == 5000, 120)
    assert Counter(lines(daemon.folder / "ticks")) == Counter(map(str, range(5000)))


def holders(daemon, lock):
    processes = daemon.processes()
    return [each for each in processes if str(lock) in [file.path for file in each.open_files()]]


def test_four_workers_fire_once_and_take_over_from_each_other(daemons):
    daemon = daemons("-w", 4, "app:create_app()", program=GUNICORN).start()
    until(lambda: len(daemon.processes()) == 5)
    for round_ in (1, 2):
        cron, due = soon(4)
        jobs = [daemon.add("echo >> ticks", cron=cron) for _ in range(10)]
        until(
            lambda: (
                time.time() > due + 1
                and all(daemon.get(f"/jobs/{job['id']}")["recent"] for job in jobs)
            )
        )
        assert len(lines(daemon.folder / "ticks")) == len(daemon.runs()) == 10 * round_
        (scheduler,) = holders(daemon, daemon.data / "minutely.lock")
        scheduler.kill()
        until(daemon.is_healthy)
    assert daemon.stop() == 0


def test_one_worker_schedules_after_the_lock_file_is_deleted(daemons):
    daemon = daemons("-w", 2, "app:create_app()", program=GUNICORN).start()
    lock = daemon.data / "minutely.lock"
    run = daemon.wait(daemon.fire(daemon.add("until [ -e go ]; do sleep 0.1; done")), "running")
    (first,) = until(lambda: holders(daemon, lock))
    first.suspend()  # The other worker then gets to the new file first.
    lock.unlink()
    until(lambda: holders(daemon, lock))
    first.resume()
    until(lambda: not is_alive(first.pid))
    assert "another worker schedules now" in daemon.log
    (daemon.folder / "go").touch()
    assert daemon.wait(run, "succeeded")["attempt"] == 1


def test_after_kill_9_the_jobs_are_there(daemon):
    last = daemon.add(cron="@daily")
    daemon.kill()
    assert daemon.start().get("/jobs") == [last]


def test_sigterm_lets_a_short_job_finish_and_starts_nothing(daemon):
    run = daemon.wait(
        daemon.fire(daemon.add("until [ -e go ]; do sleep 0.05; done; echo ok")), "running"
    )
    cron, due = soon(4)
    daemon.add("touch late", cron=cron)
    daemon.process.terminate()
    until(lambda: time.time() > due + 0.5)
    assert daemon.request("GET", "/healthz").status == 503
    (daemon.folder / "go").touch()
    assert daemon.process.wait(20) == 0
    assert not (daemon.folder / "late").exists()
    daemon.start()
    assert (daemon.wait(run)["state"], daemon.output(run)) == ("succeeded", b"ok\n")
    until((daemon.folder / "late").exists)


@pytest.mark.parametrize(("number", "grace"), [(signal.SIGTERM, "1s"), (signal.SIGINT, "5m")])
def test_a_long_job_is_cut_off_and_the_queue_is_kept(daemons, receivers, number, grace):
    hook = receivers()
    daemon = daemons(
        "--at-stop", "end", "--grace", grace, "--max-running", 1, "--notify", hook.url
    ).start()
    long, queued = (
        daemon.fire(daemon.add("sleep 600 & echo $! > pid; wait")),
        daemon.fire(daemon.add()),
    )
    (pid,) = until(lambda: lines(daemon.folder / "pid"))
    daemon.signal_all(number)
    assert daemon.process.wait(30) == 0
    assert not is_alive(pid)
    assert hook.events() == ["shutdown"]
    daemon.start()
    assert [daemon.wait(run)["state"] for run in (long, queued)] == ["cancelled", "succeeded"]
    assert "shutdown" in daemon.wait(long)["reason"]


def test_reload_signals_cut_nothing_off(daemon):
    run = daemon.fire(daemon.add("sleep 1"))
    daemon.process.send_signal(signal.SIGHUP)
    daemon.process.send_signal(signal.SIGUSR2)
    assert daemon.wait(run)["state"] == "succeeded"
    assert daemon.is_healthy()


@needs_namespaces
def test_as_pid_1_it_leaves_no_zombies(daemons):
    daemon = daemons(
        program=["unshare", "-pf", "--mount-proc", sys.executable, str(ROOT / "app.py")]
    ).start()
    job = daemon.add("sleep 1 & exit 7", overlap="allow")
    assert {daemon.wait(run)["exit_code"] for run in [daemon.fire(job) for _ in range(100)]} == {7}
    assert daemon.execute("sleep 300", timeout=0.5)["state"] == "timed_out"
    until(
        lambda: len(psutil.Process(daemon.process.pid).children(recursive=True)) == 3
    )  # Master, worker, keeper.


@needs_namespaces
def test_a_full_disk_gives_503_and_loses_nothing(daemons, tmp_path):
    (tmp_path / "small").mkdir()
    mount = 'mount -t tmpfs -o size=2m tmpfs small && exec "$@"'
    program = ["unshare", "-m", "sh", "-c", mount, "sh", sys.executable, str(ROOT / "app.py")]
    daemon = daemons("--data", "small/data", program=program).start()
    filler = f"/proc/{daemon.process.pid}/root{tmp_path}/small/filler"
    run = daemon.wait(
        daemon.fire(daemon.add("until [ -e go ]; do sleep 0.05; done; seq 20000")), "running"
    )
    subprocess.run(["dd", "if=/dev/zero", f"of={filler}"], capture_output=True)
    job = {"cron": "@daily", "exec": "true", "env": {"TOKEN": "canary-4711"}}
    replies = [daemon.request("POST", "/jobs", job) for _ in range(50)]
    assert (replies[-1].status, "full" in replies[-1].json["error"]) == (503, True)
    (tmp_path / "go").touch()
    until(lambda: not daemon.is_healthy())
    os.unlink(filler)
    assert daemon.wait(run)["state"] == "succeeded"
    assert len(daemon.get("/jobs")) == 1 + sum(reply.status == 201 for reply in replies)
    assert "canary" not in daemon.log + replies[-1].json["error"]


def test_healthz_fails_while_the_scheduler_is_stuck(daemon):
    daemon.fire(daemon.add("sleep 300"))
    with sqlite3.connect(daemon.data / "minutely.db", isolation_level=None) as blocker:
        blocker.execute("BEGIN IMMEDIATE")
        until(lambda: daemon.request("GET", "/healthz").status == 503)
    blocker.close()
    assert until(daemon.is_healthy)


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        ([], "Address already in use"),
        (["--bind", "nonsense"], "HOST:PORT"),
        (["--data", "/proc/nothing"], "data folder"),
        (["--data", "/tmp"], "another user"),
        (["--data", "garbage"], "not a database"),
        (["--data", "/".join(["x" * 200] * 3)], "SQLite allows 504; set --data"),
        (["--max-running", "many"], "--max-running"),
        (["--grace", "long"], "duration"),
        (["--crontab", "missing"], "missing"),
        (["--database", "postgresql://user:a@canary@localhost/db"], "percent-encoded"),
        (["--database", "postgresql://user:canary/a@localhost/db"], "percent-encoded"),
        (["--database", "mysql://user:canary@localhost/db"], "PostgreSQL"),
        (["--database", "postgresql://user:canary@/db?host=/no/such/folder"], "unavailable"),
    ],
)
def test_a_start_that_fails_says_why_in_one_line(daemons, tmp_path, flags, says):
    if "--database" in flags:
        pytest.importorskip("psycopg", reason="psycopg is not installed")
    (tmp_path / "garbage").mkdir()
    (tmp_path / "garbage/minutely.db").write_text(
        "not a database, but long enough to be taken for one" * 9
    )
    daemon = daemons(*flags)
    with socket.create_server(("127.0.0.1", 0 if flags else daemon.port)):
        assert daemon.launch().process.wait(30) == 1
    (line,) = daemon.log.splitlines()
    assert says in line
    assert "canary" not in line


def test_a_program_that_only_creates_the_app_exits_cleanly(daemons):
    code = "import app; print(app.create_app().test_client().get('/healthz').status_code)"
    assert (
        subprocess.check_output(
            [sys.executable, "-c", code], cwd=ROOT, env=daemons().env, timeout=30
        )
        == b"200\n"
    )


def test_a_stop_in_the_middle_of_a_burst_drops_no_run_that_had_not_started(daemons):
    daemon = daemons("--grace", 0, "--at-stop", "end").start()
    daemon.fire(daemon.add("true", shards=1000))
    assert daemon.stop() == 0
    daemon.start()
    assert until(lambda: daemon.log.count(" started ") == 1000)
    assert all(run["started"] for run in daemon.steps({"flow": 1}).values())


def test_a_new_worker_waits_for_a_database_that_is_down(daemons, own_postgres):
    config = ["-c", ROOT / "gunicorn.conf.py", "app:app"]
    env = {"MINUTELY_DATABASE": own_postgres.new_database()}
    daemon = daemons(*config, program=GUNICORN, env=env).start()
    own_postgres.stop()
    daemon.processes()[1].kill()
    until(lambda: "cannot start a new worker: the database is unavailable" in daemon.log)
    own_postgres.start()
    assert daemon.ready().execute("true")["state"] == "succeeded"

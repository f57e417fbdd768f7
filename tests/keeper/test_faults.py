"""When the keeper or a command is in trouble, the other jobs go on, or the daemon says why not."""

import os
import shutil
import signal
import sys
import time

import pytest
from harness import ROOT, is_alive, lines, until

WAIT = "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done"


def begin(daemon, command=WAIT, **fields):
    """Return a run whose command is under way, and its process id."""
    count = len(lines(daemon.folder / "pids"))
    run = daemon.fire(daemon.add(command, **fields))
    return run, int(until(lambda: lines(daemon.folder / "pids")[count:])[0])


def health(daemon):
    """Return the text of /healthz if it reports a problem."""
    reply = daemon.request("GET", "/healthz")
    return reply.body.decode() if reply.status == 503 else None


def copy_of_the_source(folder):
    shutil.copytree(ROOT / "minutely", folder / "minutely")
    for name in ("app.py", "api.py", "cron.py", "exec.py"):
        shutil.copy(ROOT / name, folder)
    return [sys.executable, str(folder / "app.py")]


def test_a_result_does_not_wait_behind_the_output_of_others(daemons):
    daemon = daemons(stdout=open(os.devnull, "wb")).start()  # noqa: SIM115
    talk = "head -c 170000 /dev/zero; echo >> pids; while :; do echo more; sleep 0.1; done"
    daemon.fire(daemon.add(talk, shards=50))
    until(lambda: len(lines(daemon.folder / "pids")) == 50)
    assert daemon.wait(daemon.fire(daemon.add("true")), seconds=10)["state"] == "succeeded"
    for run in daemon.runs()[:50]:
        until(lambda: daemon.output(run).endswith(b"more\n"))


def test_each_of_many_large_results_is_stored_with_its_output(lite, monkeypatch):
    monkeypatch.setattr("minutely.log.write", lambda event, fields: None)
    lite.steps(lite.fire(lite.add("head -c 170000 /dev/zero; echo $MINUTELY_RUN", shards=80)))
    runs = lite.runs()
    assert [run["state"] for run in runs] == ["succeeded"] * 80
    assert all(lite.output(run).endswith(b"\0%d\n" % run["id"]) for run in runs)


def test_a_flood_of_output_costs_other_jobs_no_line_while_no_daemon_runs(daemons):
    daemon = daemons().start()
    flood, _ = begin(daemon, f"{WAIT}; yes | head -c 20000000; touch flooded")
    quiet, _ = begin(daemon, "echo $$ >> pids; until [ -e flooded ]; do sleep 0.05; done; echo hi")
    keeper = daemon.keeper()
    daemon.kill()
    (daemon.folder / "go").touch()
    until(lambda: not is_alive(keeper.pid))
    daemon.start()
    until(lambda: f"run={quiet['id']} | hi" in daemon.log)
    assert f"dropped lines of run {flood['id']} " in daemon.log


def test_a_frozen_keeper_is_reported_and_its_unstarted_runs_wait_in_the_queue(daemons, receivers):
    hook = receivers()
    daemon = daemons("--notify", hook.url).start()
    going, _ = begin(daemon)
    limited, limited_pid = begin(daemon, timeout=3, notify=[])
    keeper = daemon.keeper()
    keeper.suspend()
    # Together, these requests are more than the socket holds.
    job = daemon.add("echo $MINUTELY_RUN >> ran", shards=40, env={"PADDING": "x" * 20_000})
    first = daemon.fire(job)

    assert "keeper" in until(lambda: health(daemon), 15)
    until(lambda: {run["state"] for run in daemon.runs(job)} == {"queued"})
    assert "keeper" in daemon.get(f"/runs/{first['id']}")["reason"]
    assert (daemon.wait(limited)["state"], is_alive(limited_pid)) == ("timed_out", False)
    call = daemon.execute(None, http={"url": f"{daemon.url}/healthz"}, notify=[])
    assert call["http_status"] == 503
    until(lambda: any("keeper does not answer" in str(alert) for alert in hook.got), 15)
    assert "keeper does not answer" in daemon.log

    keeper.resume()
    (daemon.folder / "go").touch()
    daemon.steps(first)
    assert {(run["state"], run["attempt"]) for run in daemon.runs(job)} == {("succeeded", 1)}
    assert sorted(map(int, lines(daemon.folder / "ran"))) == [r["id"] for r in daemon.runs(job)]
    assert (daemon.wait(going)["state"], health(daemon)) == ("succeeded", None)


def test_a_failover_command_ends_although_its_keeper_and_daemon_are_frozen(daemons, postgres):
    daemon = daemons("--database", postgres.new_database()).start()
    run, pid = begin(daemon, failover=True)
    keeper = daemon.keeper()
    keeper.suspend()
    daemon.signal_all(signal.SIGSTOP)
    until(lambda: not is_alive(pid), 10)
    (daemon.folder / "go").touch()
    keeper.resume()
    daemon.signal_all(signal.SIGCONT)
    run = daemon.wait(run)
    assert (run["state"], run["attempt"], run["attempts"][0]["state"]) == ("succeeded", 2, "lost")


def test_a_timeout_holds_again_when_a_node_returns_without_its_keeper(daemons, postgres):
    url = postgres.new_database()
    a, b = (daemons("--database", url, "--max-load", 100, name=name).launch() for name in "ab")
    b.ready()
    run, pid = begin(a.ready(), nodes=["a"], timeout=9)
    keeper = a.keeper()
    a.kill()
    keeper.kill()
    assert b.wait(run)["state"] == "lost"
    assert is_alive(pid)
    a.start()
    until(lambda: not is_alive(pid))


@pytest.mark.parametrize("pattern", ["minutely.sock", "minutely.[sk]*"])
@pytest.mark.parametrize("is_daemon_up", [True, False])
def test_the_keeper_mends_its_files(daemons, pattern, is_daemon_up):
    daemon = daemons("--grace", 0).start()
    run, _ = begin(daemon, f"{WAIT}; exit 7")
    keeper = daemon.keeper()
    if not is_daemon_up:
        daemon.stop()
    for path in daemon.data.glob(pattern):
        path.unlink()
    daemon.stop()
    assert daemon.start().execute("true")["state"] == "succeeded"
    assert daemon.keeper() == keeper
    (daemon.folder / "go").touch()
    assert daemon.wait(run)["exit_code"] == 7


def test_a_keeper_that_was_replaced_leaves_the_new_ones_socket_alone(daemons):
    daemon = daemons().start()
    begin(daemon)
    old = daemon.keeper()
    old.suspend()
    daemon.kill()
    for path in daemon.data.glob("minutely.[sk]*"):
        path.unlink()
    begin(daemon.start(), "echo $$ >> pids; exec sleep 300")
    socket_file = (daemon.data / "minutely.sock").stat()
    (daemon.folder / "go").touch()
    old.resume()
    until(lambda: not is_alive(old.pid))
    assert os.path.samestat((daemon.data / "minutely.sock").stat(), socket_file)


def test_what_a_keeper_prints_when_it_cannot_start_is_logged_and_masked(daemons, tmp_path):
    program = copy_of_the_source(tmp_path / "broken")
    fault = "import os\nraise ImportError('no module for ' + os.environ['API_TOKEN'])\n"
    (tmp_path / "broken/exec.py").write_text(fault)
    daemon = daemons(program=program, env={"API_TOKEN": "canary-4711"}).start()
    run = daemon.fire(daemon.add())
    assert "ImportError: no module for ***" in until(lambda: health(daemon))
    until(lambda: "Traceback" in daemon.log)
    assert "canary" not in daemon.log
    assert daemon.get(f"/runs/{run['id']}")["state"] == "queued"
    shutil.copy(ROOT / "exec.py", tmp_path / "broken")
    assert (daemon.wait(run)["state"], health(daemon)) == ("succeeded", None)


def test_the_crash_of_a_keeper_that_an_earlier_daemon_started_is_logged(daemons, tmp_path):
    program = copy_of_the_source(tmp_path / "broken")
    source = (ROOT / "exec.py").read_text()
    faulty = source.replace("command.stop(request.cause", "command.no_such_method(request.cause")
    (tmp_path / "broken/exec.py").write_text(faulty)
    daemon = daemons("--grace", 0, program=program).start()
    run, _ = begin(daemon)
    daemon.stop()
    shutil.copy(ROOT / "exec.py", tmp_path / "broken")
    daemon.start().ok("POST", f"/runs/{run['id']}/cancel")
    until(lambda: "has no attribute 'no_such_method'" in daemon.log)
    assert daemon.wait(run)["state"] in ("cancelled", "lost")


def test_a_command_that_signals_its_parent_harms_no_other(daemon):
    other, _ = begin(daemon)
    keeper = daemon.keeper()
    for name in ("TERM", "HUP", "INT", "QUIT", "USR1", "USR2", "ALRM", "TSTP"):
        assert daemon.execute(f"kill -{name} $PPID; sleep 0.05")["state"] == "succeeded"
    (daemon.folder / "go").touch()
    assert (daemon.wait(other)["state"], daemon.keeper()) == ("succeeded", keeper)


def test_a_command_does_not_inherit_the_keepers_deafness_to_signals(lite):
    assert lite.execute("kill -USR1 $$; sleep 5")["exit_code"] == 128 + signal.SIGUSR1


def test_a_shutdown_of_the_machine_is_no_failure_of_the_command(daemon):
    run, pid = begin(daemon, "echo $$ >> pids; exec sleep 300")
    daemon.keeper().terminate()
    os.kill(pid, signal.SIGTERM)
    run = daemon.wait(run)
    assert (run["state"], run["cause"]) == ("cancelled", "shutdown")


def test_a_result_that_cannot_be_stored_stops_no_other(lite, monkeypatch):
    from minutely.core import lifecycle

    finish_attempt = lifecycle.finish_attempt

    def finish_twice(db, run, *result):
        finish_attempt(db, run, *result)
        if run.name == "cursed":
            finish_attempt(db, run, *result)

    monkeypatch.setattr(lifecycle, "finish_attempt", finish_twice)
    cursed = lite.fire(lite.add(WAIT, name="cursed"))
    other = lite.fire(lite.add(WAIT))
    (lite.folder / "go").touch()
    assert lite.wait(cursed)["cause"] == "internal"
    assert lite.wait(other)["state"] == "succeeded"
    assert lite.execute("true")["state"] == "succeeded"


def test_a_status_for_an_attempt_that_is_over_changes_nothing(lite):
    from minutely.keeper.messages import Status

    run = lite.execute("echo $MINUTELY_MARK")
    _, _, attempt_id = lite.output(run).decode().strip().partition(".")
    now = time.monotonic()
    lite.service.supervisor.inbox.add([Status(attempt_id, now, now, "exit", "too late", 1)])
    assert lite.execute("true")["state"] == "succeeded"
    assert lite.get(f"/runs/{run['id']}") == run

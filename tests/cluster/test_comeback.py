"""A node comes back after it was taken for dead, and its commands have gone on."""

import os
import shutil
import signal
import time

import pytest
from harness import is_alive, lines, until

from minutely.cluster.membership import DEAD_SECONDS

BACKUP = (
    "echo $$ >> starts; echo before; until [ -e go ]; do sleep 0.1; done; echo after; touch done"
)


@pytest.fixture
def pair(daemons, postgres):
    url = postgres.new_database()
    a, b = (daemons("--database", url, "--max-load", 100, name=name).launch() for name in "ab")
    a.ready().add(BACKUP, name="backup", nodes=["a"])
    b.ready().add("echo >> uploads", name="upload", after=["backup"])
    return a, b


def begin(node):
    run = node.fire("backup")
    until(lambda: node.output(run))
    return run


def finish(node):
    (node.folder / "go").touch()
    until((node.folder / "done").exists)


@pytest.mark.parametrize("has_ended", [False, True])
@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_lost_run_gets_its_true_result_and_its_flow_goes_on(pair, fault, has_ended):
    a, b = pair
    run = begin(b)
    a.kill() if fault == signal.SIGKILL else a.signal_all(fault)
    assert b.states(run) == {"backup": "lost", "upload": "skipped"}
    if has_ended:
        finish(a)
    a.start() if fault == signal.SIGKILL else a.signal_all(signal.SIGCONT)
    if not has_ended:
        b.wait(run, "running")
        finish(a)
    assert b.wait(run, "succeeded")["attempt"] == 1
    assert b.states(run) == {"backup": "succeeded", "upload": "succeeded"}
    assert (b.output(run), len(lines(a.folder / "starts"))) == (b"before\nafter\n", 1)
    stats = b.get("/stats")
    assert (stats["states"]["lost"], stats["flows"], b.get("/jobs/backup")["failing"]) == (
        0,
        {"succeeded": 1},
        False,
    )


def test_a_cancel_that_came_while_the_node_was_away_is_carried_out(pair):
    a, b = pair
    run = begin(b)
    a.kill()
    b.ok("POST", f"/runs/{run['id']}/cancel")
    b.wait(run, "lost")
    a.start()
    b.wait(run, "cancelled")
    assert not is_alive(lines(a.folder / "starts")[0])


def test_once_a_handler_has_dealt_with_the_loss_the_flow_goes_on_only_by_a_retry(pair):
    a, b = pair
    b.add("echo >> reports", name="report", after=["backup"], on="failure")
    run = begin(b)
    a.kill()
    b.steps(run)
    finish(a)
    a.start()
    b.wait(run, "succeeded")
    assert b.states(run) == {"backup": "succeeded", "upload": "skipped", "report": "succeeded"}
    assert b.get("/flows")[0]["state"] == "failed"
    b.ok("POST", f"/flows/{run['flow']}/retry")
    assert set(b.states(run).values()) == {"succeeded"}
    assert [len(lines(a.folder / name)) for name in ("starts", "uploads", "reports")] == [1, 1, 1]


def test_a_run_that_was_retried_elsewhere_keeps_that_result(pair):
    a, b = pair
    run = begin(b)
    a.kill()
    b.wait(run, "lost")
    b.ok("PATCH", "/jobs/backup", {"exec": "exit 3", "nodes": None})
    b.ok("POST", f"/runs/{run['id']}/retry")
    b.wait(run, "failed")
    finish(a)
    assert a.start().execute("true", nodes=["a"])["state"] == "succeeded"
    assert [b.wait(run)[field] for field in ("state", "attempt", "node")] == ["failed", 2, "b"]


def test_a_flow_that_was_cancelled_meanwhile_does_not_go_on(pair):
    a, b = pair
    b.add(name="start")
    b.add("sleep 300", name="side", after=["start"], nodes=["b"])
    b.ok("PATCH", "/jobs/backup", {"cron": None, "after": ["start"]})
    first = b.fire("start")
    run = b.get("/jobs/backup")["last"]
    until(lambda: b.output(run))
    a.kill()
    b.wait(run, "lost")
    b.ok("POST", f"/flows/{first['flow']}/cancel")
    finish(a)
    a.start()
    b.wait(run, "succeeded")
    assert b.states(first)["upload"] == "skipped"


def test_a_paused_flow_stays_so_and_a_skipped_firing_does_not_stop_it(pair):
    a, b = pair
    run = begin(b)
    assert b.fire("backup")["state"] == "skipped"
    b.ok("POST", f"/flows/{run['flow']}/pause")
    a.kill()
    b.wait(run, "lost")
    finish(a)
    a.start()
    b.wait(run, "succeeded")
    assert [flow["id"] for flow in b.get("/flows?state=paused")] == [run["flow"]]
    b.ok("POST", f"/flows/{run['flow']}/resume")
    assert set(b.states(run).values()) == {"succeeded"}


def test_a_run_that_is_taken_back_is_not_tried_again_beside_a_later_one(pair):
    a, b = pair
    b.ok("PATCH", "/jobs/backup", {"exec": f"{BACKUP}; false", "retries": 1, "retry_delay": 0})
    run = begin(b)
    a.kill()
    b.wait(run, "lost")
    b.ok("PATCH", "/jobs/backup", {"exec": "sleep 300", "nodes": None})
    b.wait(b.fire("backup"), "running")
    finish(a)
    a.start()
    assert b.wait(run, "failed")["attempt"] == 1


@pytest.mark.parametrize("was_taken_for_dead", [False, True])
def test_a_node_that_is_renamed_takes_up_its_commands(pair, was_taken_for_dead):
    a, b = pair
    run = begin(b)
    a.kill()
    if was_taken_for_dead:
        b.wait(run, "lost")
    a.env["MINUTELY_NODE"] = "renamed"
    a.start()
    finish(a)
    assert b.wait(run, "succeeded")["attempt"] == 1
    assert (b.output(run), len(lines(a.folder / "starts"))) == (b"before\nafter\n", 1)


def test_nodes_that_share_a_data_folder_each_keep_their_own_commands(daemons, postgres, tmp_path):
    flags = ["--database", postgres.new_database(), "--data", tmp_path / "shared"]
    a, b = (daemons(*flags, name=name).start() for name in "ab")
    runs = [b.fire(b.add(BACKUP, nodes=[name])) for name in "ab"]
    until(lambda: len(lines(a.folder / "starts")) == 2)
    a.kill()
    b.kill()
    b.start()
    a.start()
    finish(a)
    assert [a.wait(run, "succeeded")["node"] for run in runs] == ["a", "b"]


def delete_files(node):
    for path in node.data.glob("minutely.*"):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


@pytest.mark.parametrize("has_ended", [False, True])
def test_a_daemon_without_its_lock_file_takes_over_what_its_keeper_has(pair, has_ended):
    a, b = pair
    b.add("echo >> reports", name="report", after=["backup"], on="failure")
    b.add("until [ -e end ]; do sleep 0.1; done", name="anchor", nodes=["a"])
    anchor = b.wait(b.fire("anchor"), "running")  # It keeps the keeper from leaving.
    run = begin(b)
    a.stop()
    delete_files(a)
    if has_ended:
        finish(a)
    until(lambda: list(a.data.glob("*.sock")))
    a.start()
    finish(a)
    assert b.states(run) == {"backup": "succeeded", "upload": "succeeded", "report": "skipped"}
    until(lambda: "taken for dead" in a.log + b.log)
    (a.folder / "end").touch()
    assert b.wait(anchor, "succeeded")["attempts"] == []
    assert " lost " not in a.log + b.log


def test_runs_do_not_wait_for_a_node_that_is_back_with_an_empty_folder(pair):
    a, b = pair
    b.add("sleep 60", name="guarded", nodes=["a"], failover=True)
    guarded = b.wait(b.fire("guarded"), "running")
    run = begin(b)
    keeper = a.keeper()
    a.stop()
    b.wait(guarded, "queued")  # The other node has now noted that this one is away.
    keeper.kill()
    os.kill(int(lines(a.folder / "starts")[0]), signal.SIGKILL)
    delete_files(a)
    a.start()
    assert b.states(run) == {"backup": "lost", "upload": "skipped"}
    assert [node["alive"] for node in b.get("/nodes")] == [True, True]


def test_a_lock_file_that_is_deleted_comes_back_with_its_id(pair):
    a, _ = pair
    (lock,) = a.data.glob("*.lock")
    instance_id = lock.read_text()
    lock.unlink()
    until(lambda: lock.exists() and lock.read_text())
    assert lock.read_text() == instance_id


def test_a_run_that_is_taken_over_keeps_its_whole_output(pair):
    a, b = pair
    b.add("seq 50000; until [ -e go ]; do sleep 0.1; done; seq 50000", name="talk", nodes=["a"])
    run = b.fire("talk")
    until(lambda: b.output(run))
    a.kill()
    next(a.data.glob("*.lock")).unlink()
    (a.folder / "go").touch()
    a.start()
    b.wait(run, "succeeded")
    numbers = "".join(f"{number}\n" for number in range(1, 50001))
    assert b.output(run) == 2 * numbers.encode()


def test_a_new_lock_file_is_no_new_boot(pair):
    a, _ = pair
    job = a.add(cron="@reboot", nodes=["a"])
    (worker,) = a.processes()[1:]
    worker.suspend()
    next(a.data.glob("*.lock")).unlink()
    worker.kill()
    until(lambda: "taken for dead" in pair[0].log + pair[1].log)
    assert a.runs(job) == []


def test_the_restart_of_a_namesake_does_not_end_the_wait_for_a_daemon(pair, daemons):
    a, b = pair
    namesake = daemons("--database", a.flags[a.flags.index("--database") + 1], "--node", "a")
    run = begin(b)
    namesake.start().stop()
    a.stop()
    namesake.start()
    time.sleep(DEAD_SECONDS + 2)
    assert b.get(f"/runs/{run['id']}")["state"] == "running"

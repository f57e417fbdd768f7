"""A crash, restart or upgrade of the daemon costs no run."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest
from harness import at, is_alive, lines, soon, until
from troubles import APP, HAS_NAMESPACES, filled, small_disk

TALK = (
    "echo $$ >> pids; n=0;"
    " until [ -e go ]; do echo $((n += 1)); echo $n > count; sleep 0.02; done; echo end"
)
HANG = "echo $$ >> pids; exec sleep 300"
WAYS_DOWN = {"kill -9": lambda daemon: daemon.kill(), "TERM": lambda daemon: daemon.stop()}


@pytest.fixture
def node(daemons, database):
    return daemons("--grace", 0, *(["--database", database] if database else [])).start()


def begin(daemon, command, **fields):
    """A run whose command is under way, and its process id."""
    count = len(lines(daemon.folder / "pids"))
    run = daemon.fire(daemon.add(command, **fields))
    return run, int(until(lambda: lines(daemon.folder / "pids")[count:])[0])


def goes_on_talking(folder):
    counts = set()

    def has_counted_on():
        counts.update(lines(folder / "count"))
        return len(counts) > 5

    until(has_counted_on)


def all_that_was_said(folder):
    return (
        "".join(f"{n}\n" for n in range(1, int((folder / "count").read_text()) + 1)).encode()
        + b"end\n"
    )


@pytest.mark.parametrize("way", WAYS_DOWN)
def test_a_talkative_command_goes_on_and_ends_with_its_true_result(node, way):
    run, _ = begin(node, f"{TALK}; exit 7")
    for _ in range(2):
        WAYS_DOWN[way](node)
        goes_on_talking(node.folder)
        node.start()
        assert node.get("/runs/1")["state"] == "running"
        assert node.ok("POST", "/jobs/1/run")["state"] == "skipped"
    so_far = node.output(run)
    until(lambda: len(node.output(run)) > len(so_far))
    (node.folder / "go").touch()
    run = node.wait(run)
    assert (run["state"], run["exit_code"], run["attempt"]) == ("failed", 7, 1)
    assert node.output(run) == all_that_was_said(node.folder)
    assert len(lines(node.folder / "pids")) == 1


@pytest.mark.parametrize("way", WAYS_DOWN)
def test_a_command_that_ends_with_no_daemon_keeps_its_result_and_its_flow_goes_on(node, way):
    node.add(
        f"{TALK}; echo '${{setValue(rows=3)}}' $KEY >&2; echo '${{setValue(rows=4)}}'",
        env={"KEY": "canary-4711"},
    )
    node.add("echo $MINUTELY_VAR_rows", name="next", after=[1])
    run, keeper = node.fire(1), until(lambda: lines(node.folder / "pids") and node.keeper())
    WAYS_DOWN[way](node)
    goes_on_talking(node.folder)
    (node.folder / "go").touch()
    until(lambda: not is_alive(keeper.pid))
    gone = time.time()
    steps = node.start().steps(run)
    assert (steps[None]["state"], at(steps[None]["ended"]) <= gone) == ("succeeded", True)
    assert node.output(run).startswith(all_that_was_said(node.folder))
    assert (b"canary" in node.output(run), node.output(steps["next"])) == (False, b"4\n")


def test_results_that_wait_in_the_data_folder_outlast_a_start_that_crashes(daemons):
    daemon = daemons().start()
    run, _ = begin(daemon, TALK)
    keeper = daemon.keeper()
    daemon.kill()
    (daemon.folder / "go").touch()
    until(lambda: not is_alive(keeper.pid))
    daemon.launch()
    keeper = until(daemon.keeper)
    daemon.kill()
    keeper.kill()
    assert daemon.start().wait(run)["state"] == "succeeded"


def test_a_timeout_holds_while_no_daemon_runs(node):
    run, pid = begin(node, HANG, timeout=1.5)
    node.kill()
    until(lambda: not is_alive(pid), 10)
    run = node.start().wait(run)
    assert (run["state"], run["exit_code"]) == ("timed_out", 143)


def test_the_next_daemon_can_cancel_a_command_and_counts_its_slot(daemons):
    daemon = daemons("--max-running", 1).start()
    run, pid = begin(daemon, HANG)
    daemon.kill()
    queued = daemon.start().fire(daemon.add())
    daemon.ok("POST", "/runs/1/cancel")
    run, queued = daemon.wait(run), daemon.wait(queued)
    assert (run["state"], is_alive(pid), at(run["ended"]) <= at(queued["started"])) == (
        "cancelled",
        False,
        True,
    )


def test_a_flow_loses_no_step_to_kill_9(node):
    node.add("echo $MINUTELY_RUN >> ran", name="s0", overlap="allow")
    for n in range(1, 30):
        node.add("echo $MINUTELY_RUN >> ran", name=f"s{n}", after=[f"s{n - 1}"], overlap="allow")
    firsts = []
    for steps in (1, 7, 19):
        count = len(lines(node.folder / "ran"))
        firsts.append(node.fire("s0"))
        until(lambda: len(lines(node.folder / "ran")) >= count + steps)
        node.kill()
        node.start()
    assert {state for first in firsts for state in node.states(first).values()} == {"succeeded"}
    assert Counter(map(int, lines(node.folder / "ran"))) == Counter(range(1, 91))


def test_a_keeper_that_is_killed_loses_its_runs_and_doubles_none(node):
    run, _ = begin(node, HANG)
    keeper = node.keeper()
    keeper.kill()
    until(lambda: node.get("/runs/1")["state"] == "lost")
    assert node.execute("true")["state"] == "succeeded"
    assert node.keeper().pid != keeper.pid
    again = node.ok("POST", "/jobs/1/run")
    until(
        lambda: (
            node.get(f"/runs/{again['id']}")["state"] == "skipped"
            or len(lines(node.folder / "pids")) == 2
        )
    )
    alive = [pid for pid in lines(node.folder / "pids") if is_alive(pid)]
    for each in alive:
        os.kill(int(each), signal.SIGKILL)
    assert len(alive) == 1, "a lost command runs beside the job's next run"
    assert node.wait(run)["attempt"] == 1


def test_after_a_restart_of_the_machine_runs_are_lost_and_the_queue_goes_on(node):
    run, pid = begin(node, HANG, group="g")
    queued, keeper = node.fire(node.add(group="g")), node.keeper()
    node.kill()
    keeper.kill()
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)
    node.start()
    assert [node.wait(each)["state"] for each in (run, queued)] == ["lost", "succeeded"]
    assert lines(node.folder / "pids") == [str(pid)]


@pytest.mark.parametrize(
    ("number", "flags"),
    [(signal.SIGTERM, ["--at-stop", "end"]), (signal.SIGINT, []), (signal.SIGQUIT, [])],
)
def test_a_run_that_a_stop_cut_off_uses_its_retries(daemons, number, flags):
    daemon = daemons("--grace", "0.2s" if flags else "5m", *flags).start()
    command = "echo $$ >> pids; [ -e go ] || sleep 300"
    (retried, first), (single, second) = (
        begin(daemon, command, retries=1, retry_delay=0),
        begin(daemon, command),
    )
    own = [*daemon.processes(), daemon.keeper()]
    daemon.process.send_signal(number)
    assert daemon.process.wait(30) == 0
    until(lambda: not any(map(is_alive, [first, second, *(process.pid for process in own)])), 5)
    (daemon.folder / "go").touch()
    retried, single = daemon.start().wait(retried), daemon.wait(single)
    assert (retried["state"], retried["attempt"]) == ("succeeded", 2)
    assert (single["state"], single["cause"], single["attempt"]) == ("cancelled", "shutdown", 1)


def test_a_copy_of_the_database_cannot_touch_the_originals_command(daemons):
    original, copy = daemons().start(), daemons("--at-stop", "end", "--grace", 0, name="copy")
    run, pid = begin(original, TALK, timeout=600)
    shutil.copytree(original.data, copy.data, ignore=shutil.ignore_patterns("*.sock", "*-shm"))
    copy.start().request("POST", "/runs/1/cancel")
    copy.wait(run)
    assert copy.stop() == 0
    goes_on_talking(original.folder)
    (original.folder / "go").touch()
    assert (original.wait(run)["state"], lines(original.folder / "pids")) == (
        "succeeded",
        [str(pid)],
    )


def test_a_new_database_in_the_same_folder_gets_no_result_of_the_old_one(daemon):
    _, pid = begin(daemon, f"{TALK}; exit 7")
    daemon.kill()
    for path in daemon.data.glob("minutely.db*"):
        path.unlink()
    run = daemon.start().fire(daemon.add("echo new"))
    (daemon.folder / "go").touch()
    assert (daemon.wait(run)["exit_code"], daemon.output(run)) == (0, b"new\n")
    until(lambda: not is_alive(pid))


def test_a_data_folder_with_a_long_path_works(daemons, tmp_path):
    daemon = daemons("--data", tmp_path / ("long" * 40)).start()
    assert daemon.execute("true")["state"] == "succeeded"
    assert daemon.stop() == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_only_the_daemons_user_can_talk_to_the_keeper(daemon):
    daemon.execute("true")
    daemon.data.chmod(0o755)
    connect = (
        "import os, socket; os.setuid(65534);"
        " socket.socket(socket.AF_UNIX).connect('minutely.sock')"
    )
    result = subprocess.run(
        [sys.executable, "-c", connect], cwd=daemon.data, capture_output=True, text=True
    )
    assert "PermissionError" in result.stderr


@pytest.mark.parametrize("way", WAYS_DOWN)
def test_nothing_is_left_of_an_idle_daemon(daemon, way):
    daemon.execute("true")
    own = [*daemon.processes(), daemon.keeper()]
    WAYS_DOWN[way](daemon)
    assert until(lambda: not any(is_alive(process.pid) for process in own), 10)


def test_a_command_that_is_left_holds_neither_the_port_nor_the_log(daemons):
    daemon = daemons("--grace", 0, stdout=subprocess.PIPE).start()
    _, pid = begin(daemon, HANG)
    daemon.process.terminate()
    daemon.process.communicate(timeout=20)
    assert (daemon.is_healthy(), is_alive(pid)) == (None, True)
    assert len(os.listdir(f"/proc/{pid}/fd")) == 3


def test_the_log_says_what_a_stop_waits_for_and_what_it_leaves(daemons):
    daemon = daemons("--grace", 1).start()
    begin(daemon, HANG, name="backup")
    assert daemon.stop() == 0
    said = daemon.log.partition(" started ")[2]
    assert 0 <= said.find("wait") < said.rfind("leav") or 0 <= said.find("wait") < said.rfind(
        "left"
    ), said
    assert "backup" in said


@pytest.mark.skipif(not HAS_NAMESPACES, reason="PID namespaces need root")
def test_as_pid_1_it_reaps_orphans_and_a_stop_ends_its_commands(daemons):
    daemon = daemons("--grace", "0.2s", program=["unshare", "-pf", "--mount-proc", *APP]).start()
    (init,) = psutil.Process(daemon.process.pid).children()
    daemon.execute("true")
    count = len(init.children(recursive=True))
    daemon.steps(daemon.fire(daemon.add("sleep 0.2 & exit 7", shards=20)))
    until(lambda: len(init.children(recursive=True)) == count)
    run, _ = begin(daemon, "trap 'echo told; exit 1' TERM; echo $$ >> pids; sleep 300 & wait")
    init.terminate()
    assert daemon.process.wait(20) == 0
    run = daemon.start().wait(run)
    assert (run["state"], daemon.output(run)) == ("cancelled", b"told\n")


def test_a_worker_that_crashes_is_replaced_and_that_is_no_reboot(node):
    boot = node.add("echo up >> boots", cron="@reboot")
    node.stop()
    node.start()
    node.wait(until(lambda: node.runs(boot))[0])
    run, _ = begin(node, TALK)
    for _ in range(2):
        _, worker = (process for process in node.processes() if process.pid != node.keeper().pid)
        worker.kill()
        until(lambda: not is_alive(worker.pid) and node.is_healthy())
    node.add("touch go", cron=soon(2)[0])
    assert (node.wait(run)["state"], node.output(run)) == (
        "succeeded",
        all_that_was_said(node.folder),
    )
    assert lines(node.folder / "boots") == ["up"]
    node.kill()
    node.start()
    assert until(lambda: len(lines(node.folder / "boots")) == 2)


@pytest.mark.skipif(not HAS_NAMESPACES, reason="mount namespaces need root")
def test_on_a_full_disk_the_keeper_holds_its_results_until_there_is_room(daemons, tmp_path):
    with small_disk(tmp_path / "small", 12) as (program, disk):
        daemon = daemons("--data", tmp_path / "small", program=program).start()
        run, pid = begin(daemon, f"seq 20000; {TALK}; exit 7")
        keeper = daemon.keeper()
        daemon.kill()
        with filled(disk):
            (daemon.folder / "go").touch()
            until(lambda: not is_alive(pid))
            time.sleep(1.5)  # With room, it would have left by now.
            assert is_alive(keeper.pid)
        until(lambda: not is_alive(keeper.pid))
        assert daemon.start().wait(run)["exit_code"] == 7
        assert daemon.output(run).endswith(all_that_was_said(daemon.folder))

"""A `failover` command never runs beside its copy, and a short absence costs nothing."""

import signal
import sys
from pathlib import Path

import pytest
from harness import ROOT, lines, until

# The lock is held until the last process of an attempt is gone.
ALONE = (
    "trap '' TERM; exec 9> lock; flock -n 9 || touch doubled; "
    "echo $$ >> starts; until [ -e go ]; do sleep 0.1; done"
)
STUCK_WHILE_A_FILE_EXISTS = f"""
import os, sys, time
sys.path.insert(0, {str(ROOT)!r})
import app
from minutely.cluster import membership
from minutely.core.service import Service

def run_round(self, poll, real=Service.run_round):
    while os.path.exists("stuck"):
        time.sleep(0.05)
    real(self, poll)

Service.run_round = run_round
membership.STUCK_SECONDS = 2
app.main(sys.argv[1:])
"""


@pytest.fixture
def pair(daemons, postgres):
    """Nodes a and b, and a failover run that has started on a."""

    def start(**options_of_a):
        flags = ["--database", postgres.new_database(), "--grace", 0, "--max-load", 100]
        a = daemons(*flags, name="a", **options_of_a).launch()
        b = daemons(*flags, name="b").launch()
        b.ready()
        run = a.ready().fire(a.add(ALONE, failover=True, nodes=["a"]))
        until(lambda: lines(a.folder / "starts"))
        b.ok("PATCH", "/jobs/1", {"nodes": None})
        return a, b, run

    return start


@pytest.mark.parametrize(
    "fault", ["killed", "stopped", "frozen", "without its keeper", "killed with its keeper"]
)
def test_a_failover_command_is_gone_before_it_starts_again(pair, fault):
    a, b, run = pair()
    {
        "killed": a.kill,
        "stopped": a.stop,
        "frozen": lambda: a.signal_all(signal.SIGSTOP),
        "without its keeper": lambda: a.keeper().kill(),
        "killed with its keeper": lambda: (a.kill(), a.keeper().kill()),
    }[fault]()
    until(lambda: len(lines(a.folder / "starts")) == 2)
    (a.folder / "go").touch()
    assert not (a.folder / "doubled").exists()
    assert (b.wait(run)["state"], b.wait(run)["attempt"]) == ("succeeded", 2)


@pytest.mark.parametrize("way", ["kill", "stop"])
def test_a_node_that_is_back_in_time_loses_nothing(pair, way):
    a, b, run = pair()
    plain = b.wait(b.fire(b.add("until [ -e go ]; do sleep 0.1; done", nodes=["a"])), "running")
    getattr(a, way)()
    a.start()
    assert b.execute("true", nodes=["a"])["state"] == "succeeded"
    (a.folder / "go").touch()
    assert [(b.wait(each)["state"], b.wait(each)["attempt"]) for each in (run, plain)] == [
        ("succeeded", 1)
    ] * 2


def test_an_order_that_reaches_the_keeper_after_the_failover_starts_nothing(pair):
    a, b, first = pair()
    (a.folder / "go").touch()
    b.wait(first)
    (a.folder / "go").unlink()
    keeper = a.keeper()
    keeper.suspend()
    b.ok("PATCH", "/jobs/1", {"nodes": ["a"]})
    run = b.wait(b.fire(1), "running")
    b.ok("PATCH", "/jobs/1", {"nodes": None})
    a.signal_all(signal.SIGSTOP)
    until(lambda: len(lines(a.folder / "starts")) == 2)
    keeper.resume()
    a.signal_all(signal.SIGCONT)
    assert b.execute("true", nodes=["a"])["state"] == "succeeded"
    (a.folder / "go").touch()
    assert b.wait(run)["state"] == "succeeded"
    assert (len(lines(a.folder / "starts")), (a.folder / "doubled").exists()) == (2, False)


def test_a_stop_before_the_daemon_has_met_its_keeper_gives_up_no_run(daemons, postgres):
    node = daemons("--database", postgres.new_database(), "--grace", 0).start()
    run = node.fire(node.add("echo up >> starts; until [ -e go ]; do sleep 0.1; done"))
    until(lambda: lines(node.folder / "starts"))
    keeper = node.keeper()
    node.kill()
    keeper.suspend()
    address = next(each.laddr for each in keeper.net_connections("unix") if each.laddr)
    calls = Path("/proc/net/unix").read_text().count(address)
    node.launch()
    until(
        lambda: Path("/proc/net/unix").read_text().count(address) > calls
    )  # It calls, and has no answer.
    node.stop()
    keeper.resume()
    (node.folder / "go").touch()
    assert node.start().wait(run)["state"] == "succeeded"


def test_a_node_whose_keeper_is_frozen_takes_no_work_and_its_failover_run_moves(pair):
    a, b, run = pair()
    a.keeper().suspend()
    until(lambda: a.request("GET", "/healthz").status == 503, 15)
    until(lambda: len(lines(a.folder / "starts")) == 2)
    job = a.add(overlap="allow")
    assert {b.wait(each)["node"] for each in [a.fire(job) for _ in range(6)]} == {"b"}
    (a.folder / "go").touch()
    assert [b.wait(run)[field] for field in ("state", "node", "attempt")] == ["succeeded", "b", 2]
    assert not (a.folder / "doubled").exists()
    a.keeper().resume()
    assert a.ready().execute("true", nodes=["a"])["state"] == "succeeded"


def test_a_node_whose_scheduler_is_stuck_lets_its_failover_run_go(pair, tmp_path):
    (tmp_path / "stuck.py").write_text(STUCK_WHILE_A_FILE_EXISTS)
    a, b, run = pair(program=[sys.executable, str(tmp_path / "stuck.py")])
    (a.folder / "stuck").touch()
    until(lambda: len(lines(a.folder / "starts")) == 2)
    (a.folder / "go").touch()
    assert [b.wait(run)[field] for field in ("state", "node", "attempt")] == ["succeeded", "b", 2]
    assert not (a.folder / "doubled").exists()
    (a.folder / "stuck").unlink()
    assert b.execute("true", nodes=["a"])["state"] == "succeeded"

"""A `failover` command never runs beside its copy, and a short absence costs nothing."""

import signal
from pathlib import Path

import pytest
from harness import lines, until

# The lock is held until the last process of an attempt is gone.
ALONE = (
    "trap '' TERM; exec 9> lock; flock -n 9 || touch doubled; "
    "echo $$ >> starts; until [ -e go ]; do sleep 0.1; done"
)


@pytest.fixture
def pair(daemons, postgres):
    """Nodes a and b, and a failover run that has started on a."""

    def start():
        url = postgres.new_database()
        a, b = (
            daemons("--database", url, "--grace", 0, "--max-load", 100, name=name).launch()
            for name in "ab"
        )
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

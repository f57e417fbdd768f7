"""A `failover` command never runs beside its copy, and a short absence costs nothing."""

import signal

import pytest
from harness import lines, until

# The lock is held until the last process of an attempt is gone.
ALONE = (
    "trap '' TERM; exec 9> lock; flock -n 9 || touch doubled; echo $$ >> starts; until [ -e go ]; do sleep 0.1; done"
)


@pytest.fixture
def pair(daemons, postgres):
    """Nodes a and b, and a failover run that has started on a."""

    def start(url=None):
        url = url or postgres.new_database()
        a, b = (daemons("--database", url, "--grace", 0, "--max-load", 100, name=name).launch() for name in "ab")
        b.ready()
        run = a.ready().fire(a.add(ALONE, failover=True, nodes=["a"]))
        until(lambda: lines(a.folder / "starts"))
        b.ok("PATCH", "/jobs/1", {"nodes": None})
        return a, b, run

    return start


@pytest.mark.parametrize("fault", ["killed", "stopped", "frozen", "without its keeper"])
def test_a_failover_command_is_gone_before_it_starts_again(pair, fault):
    a, b, run = pair()
    {
        "killed": a.kill,
        "stopped": a.stop,
        "frozen": lambda: a.signal_all(signal.SIGSTOP),
        "without its keeper": lambda: a.keeper().kill(),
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
    assert [(b.wait(each)["state"], b.wait(each)["attempt"]) for each in (run, plain)] == [("succeeded", 1)] * 2

"""A start that hangs, and a keeper of another release."""

import fcntl
import shutil
import signal
import sys

import pytest
from harness import ROOT, until


@pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="file leases need Linux")
def test_starts_that_hang_hold_up_no_timeout_and_no_other_start(daemon):
    program = daemon.folder / "far-away"
    shutil.copy("/bin/true", program)
    running = daemon.wait(daemon.fire(daemon.add("sleep 300", timeout=2)), "running")
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with program.open() as file:
        fcntl.fcntl(
            file, fcntl.F_SETLEASE, fcntl.F_WRLCK
        )  # Whoever opens it now waits, as on a dead network.
        hung = [daemon.fire(daemon.add([str(program)], timeout=1)) for _ in range(3)]
        assert daemon.execute("true")["state"] == "succeeded"
        assert {daemon.wait(run, seconds=15)["state"] for run in (running, *hung)} == {"timed_out"}
    signal.signal(signal.SIGIO, before)
    assert daemon.execute([str(program)])["state"] == "succeeded"


def test_a_daemon_waits_for_the_keeper_of_another_release_and_takes_its_results(daemons, tmp_path):
    other = tmp_path / "other"
    shutil.copytree(ROOT / "minutely", other / "minutely")
    for name in ("app.py", "api.py", "cron.py", "exec.py"):
        shutil.copy(ROOT / name, other)
    with (other / "minutely/keeper/messages.py").open("a") as file:
        file.write("VERSION = 0\n")
    old = daemons("--grace", 0, program=[sys.executable, str(other / "app.py")]).start()
    run = old.wait(old.fire(old.add("until [ -e go ]; do sleep 0.05; done; echo whole")), "running")
    old.stop()
    new = daemons().launch()
    until(lambda: "another release's keeper" in new.log)
    (new.folder / "go").touch()
    assert (new.ready().wait(run)["state"], new.output(run)) == ("succeeded", b"whole\n")

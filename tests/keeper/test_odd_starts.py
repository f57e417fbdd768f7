"""A start that hangs, and a keeper of another release."""

import fcntl
import shutil
import signal
import subprocess
import sys

import pytest
from harness import ROOT, is_alive, lines, until

RELEASE_BEFORE = "f82829f"


@pytest.mark.skipif(not hasattr(fcntl, "F_SETLEASE"), reason="file leases need Linux")
def test_starts_that_hang_hold_up_no_timeout_and_no_other_start(daemon):
    program = daemon.folder / "far-away"
    shutil.copy("/bin/true", program)
    running = daemon.wait(daemon.fire(daemon.add("sleep 300", timeout=2)), "running")
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with program.open() as file:
        # Whoever opens the file now waits, as on a dead network.
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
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


def test_the_keeper_of_the_release_before_is_taken_up_and_then_replaced(daemons, tmp_path):
    archive = subprocess.run(["git", "archive", RELEASE_BEFORE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the git history is not there")
    (tmp_path / "old").mkdir()
    subprocess.run(["tar", "x"], cwd=tmp_path / "old", input=archive.stdout, check=True)
    old = daemons("--grace", 0, program=[sys.executable, str(tmp_path / "old/app.py")]).start()
    command = "echo $$ >> pids; until [ -e go ]; do sleep 0.05; done; echo whole"
    spared, cancelled = old.fire(old.add(command)), old.fire(old.add(command))
    until(lambda: len(lines(tmp_path / "pids")) == 2)
    keeper = old.keeper()
    old.stop()

    new = daemons().start()
    assert new.output(new.execute("echo $PPID")) == b"%d\n" % keeper.pid
    new.ok("POST", f"/runs/{cancelled['id']}/cancel")
    assert new.wait(cancelled)["state"] == "cancelled"
    (tmp_path / "go").touch()
    assert (new.wait(spared)["state"], new.output(spared)) == ("succeeded", b"whole\n")
    until(lambda: not is_alive(keeper.pid), 8)
    assert new.execute("true")["state"] == "succeeded"

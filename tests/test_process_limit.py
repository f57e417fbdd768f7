"""The daemon lives while its user may start no thread and no process, as under `ulimit -u`."""

import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from harness import ROOT, until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has prlimit")


@pytest.fixture
def limited(daemons):
    """A daemon for which the limit holds. It does not hold for root, so root takes another id."""
    program = [sys.executable, str(ROOT / "app.py")]
    if os.geteuid() == 0:
        if not shutil.which("setpriv"):
            pytest.skip("setpriv is not installed")
        may_use_all_files = ["--inh-caps=+dac_override", "--ambient-caps=+dac_override"]
        program = ["setpriv", "--reuid=nobody", *may_use_all_files, *program]
    daemon = daemons(program=program, env={"MINUTELY_TOKEN": "a-token-for-this-test"})
    daemon.headers = {"Authorization": "Bearer a-token-for-this-test"}
    return daemon.start()


def set_limit(process, limit):
    """Set the soft limit as the process's own user, who needs no privilege for that."""
    user = process.uids().real if os.geteuid() == 0 else None
    subprocess.run(["prlimit", f"--pid={process.pid}", f"--nproc={limit}:"], user=user, check=True)


def test_requests_the_log_and_a_stop_need_no_new_thread(limited):
    worker = limited.processes()[1]
    set_limit(worker, 1)
    threads = worker.num_threads()
    with (
        closing(socket.create_connection(("127.0.0.1", limited.port))),
        ThreadPoolExecutor(12) as pool,
    ):
        jobs = list(pool.map(lambda _: limited.add(), range(48)))
    assert len({job["id"] for job in jobs}) == 48
    assert worker.num_threads() == threads
    (limited.data / "minutely.db").unlink()  # This gives the daemon something to log.
    until(lambda: "was deleted" in limited.log)
    assert limited.processes()[1] == worker
    assert limited.stop() == 0
    assert "thread" not in limited.log


def test_a_worker_that_cannot_be_replaced_at_once_is_replaced_later(limited):
    master, worker = limited.processes()
    set_limit(master, 1)
    worker.kill()
    until(lambda: "cannot start a new worker" in limited.log)
    set_limit(master, 4000)
    assert limited.ready().execute("true")["state"] == "succeeded"

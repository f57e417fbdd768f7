"""A start for which the machine has no room waits in the queue."""

import errno
import os
import resource
import shutil
import threading
from types import SimpleNamespace

import pytest
from harness import lines, until
from troubles import APP

from minutely.core.health import Health
from minutely.executors import availability
from minutely.http.outgoing import Client

needs_prlimit = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="prlimit needs Linux")


@needs_prlimit
def test_a_command_that_lacks_descriptors_waits_and_health_says_so_if_that_lasts(daemon):
    daemon.fire(daemon.add("sleep 300"))
    keeper = until(lambda: " started " in daemon.log and daemon.keeper())
    limits = keeper.rlimit(resource.RLIMIT_NOFILE)
    keeper.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
    run = daemon.fire(daemon.add("echo once >> ran"))
    until(lambda: b"lack of file descriptors" in daemon.request("GET", "/healthz").body, 15)
    assert "lack of file descriptors" in daemon.wait(run, "queued")["reason"]
    keeper.rlimit(resource.RLIMIT_NOFILE, limits)
    run = daemon.wait(run)
    assert (run["state"], run["attempt"], lines(daemon.folder / "ran")) == (
        "succeeded",
        1,
        ["once"],
    )
    until(daemon.is_healthy)


@pytest.mark.skipif(
    os.geteuid() != 0 or not shutil.which("setpriv"),
    reason="a process limit needs an account with no other processes, and so root",
)
def test_a_wide_job_under_a_process_limit_fails_no_run(daemons, tmp_path):
    account = str(200_000 + os.getpid())
    os.chown(tmp_path, int(account), int(account))
    # The account may read every file, so that the source and Python can be anywhere.
    reader = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    as_account = ["setpriv", "--reuid", account, "--regid", account, "--clear-groups", *reader]
    daemon = daemons(
        program=["prlimit", "--nproc=60", *as_account, *APP], env={"MINUTELY_TOKEN": "t" * 32}
    )
    daemon.headers = {"Authorization": "Bearer " + "t" * 32}
    daemon.start()
    commands = daemon.fire(daemon.add("sleep 0.7", shards=120))
    until(lambda: " started " in daemon.log)
    calls = daemon.fire(daemon.add(None, http={"url": f"{daemon.url}/"}, shards=6))
    daemon.steps(commands)
    daemon.steps(calls)
    assert [(run["state"], run["attempt"]) for run in daemon.runs()] == [("succeeded", 1)] * 126
    assert daemon.process.poll() is None


@pytest.mark.parametrize("lacking", ["processes", "file descriptors"])
def test_a_call_that_lacks_a_thread_or_a_socket_waits(lite, receivers, monkeypatch, lacking):
    site = receivers()
    start_thread = threading.Thread.start

    def start_no_call_thread(thread):
        if thread.name == "call":
            raise RuntimeError("can't start new thread")
        start_thread(thread)

    def open_no_socket(*arguments):
        raise OSError(errno.EMFILE, "Too many open files")

    with monkeypatch.context() as patch:
        if lacking == "processes":
            patch.setattr(threading.Thread, "start", start_no_call_thread)
        else:
            patch.setattr(Client, "fetch", open_no_socket)
        run = lite.fire(lite.add(None, http={"url": site.url, "body": {}}))
        lite.until(lambda: f"lack of {lacking}" in str(lite.get("/runs/1")["reason"]))
        assert lite.execute("true")["state"] == "succeeded"
    run = lite.wait(run)
    assert (run["state"], run["attempt"], len(site.got)) == ("succeeded", 1, 1)


def test_calls_that_hang_in_every_slot_stop_no_command(embed, receivers):
    app = embed(None, "--max-running", 2)
    site = receivers()
    site.is_open.clear()
    app.fire(app.add(None, http={"url": site.url, "body": {}}, shards=3))
    app.until(lambda: [run["state"] for run in app.runs()] == ["running", "running", "queued"])
    assert app.execute("true")["state"] == "succeeded"


@pytest.mark.parametrize("seconds_between_rounds", [1, 7])
def test_a_shortage_lasts_until_a_try_does_not_fail(monkeypatch, seconds_between_rounds):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(availability, "time", SimpleNamespace(monotonic=lambda: clock.now))
    service = SimpleNamespace(process=SimpleNamespace(blocked={}), health=Health())
    commands = availability.Availability(service, "command")

    def next_round():
        clock.now += seconds_between_rounds
        commands.publish()
        commands.note_try()

    commands.note_shortage("memory")
    assert service.health.problem() is None
    while clock.now < 5:
        next_round()
        commands.note_shortage("memory")
    next_round()
    assert service.health.problem() == "commands cannot start for lack of memory"
    clock.now += 3
    assert service.health.problem() is None

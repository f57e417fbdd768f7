"""The database's files go away under a running daemon, or the disk is short of room."""

import shutil
import sys
import time
from pathlib import Path

import pytest
from harness import ROOT, until
from troubles import HAS_NAMESPACES, filled, small_disk

JOB = {"cron": "@daily", "exec": "true"}
GUNICORN = [sys.executable, "-m", "gunicorn", "-c", f"{ROOT}/gunicorn.conf.py"]


def replace_with_copy(data):
    shutil.copy(data / "minutely.db", data / "copy")
    (data / "copy").replace(data / "minutely.db")


LOSSES = {
    "folder deleted": shutil.rmtree,
    "file deleted": lambda data: (data / "minutely.db").unlink(),
    "file replaced": replace_with_copy,
    "log deleted": lambda data: (data / "minutely.db-wal").unlink(),
    "index deleted": lambda data: (data / "minutely.db-shm").unlink(),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_nothing_is_accepted_that_a_restart_would_not_find(daemon, loss):
    daemon.add()
    LOSSES[loss](daemon.data)
    health = daemon.request("GET", "/healthz")
    assert (health.status, "was deleted or replaced" in health.json["error"]) == (503, True)
    for _ in range(3):
        reply = daemon.request("POST", "/jobs", JOB)
        assert (reply.status, "minutely.db" in reply.json["error"]) == (503, True)
    until(lambda: "was deleted or replaced" in daemon.log, 15)
    assert (daemon.data / "minutely.db").exists() == (
        loss not in ("folder deleted", "file deleted")
    )
    assert daemon.stop() == 0


def test_what_was_only_in_a_deleted_log_is_saved(daemon):
    job = daemon.add()
    (daemon.data / "minutely.db-wal").unlink()
    assert daemon.request("POST", "/jobs", JOB).status == 503
    daemon.kill()
    assert daemon.start().get("/jobs") == [job]


def test_the_jobs_of_a_deleted_database_can_still_be_exported(daemon):
    daemon.add("echo rescued")
    shutil.rmtree(daemon.data)
    assert daemon.request("POST", "/jobs", JOB).status == 503
    assert b"echo rescued" in daemon.request("GET", "/export").body


def test_a_folder_that_is_moved_back_works_again(daemon):
    first = daemon.add()
    away = daemon.data.rename(daemon.folder / "away")
    assert daemon.request("POST", "/jobs", JOB).status == 503
    away.rename(daemon.data)
    second = daemon.add()
    until(daemon.is_healthy)
    daemon.kill()
    assert daemon.start().get("/jobs") == [first, second]


def test_a_new_worker_does_not_make_a_new_database(daemon):
    (daemon.data / "minutely.db").unlink()
    worker = daemon.processes()[1]
    worker.kill()
    until(lambda: daemon.processes()[1:] not in ([], [worker]))
    assert daemon.request("POST", "/jobs", JOB).status == 503
    assert "was deleted or replaced" in daemon.request("GET", "/healthz").json["error"]
    assert not (daemon.data / "minutely.db").exists()


def test_nor_does_one_that_builds_its_own_app(daemons):
    daemon = daemons("--pythonpath", ROOT, "app:app", program=GUNICORN).start()
    job = daemon.add()
    away = daemon.data.rename(daemon.folder / "away")
    daemon.processes()[1].kill()
    until(lambda: "minutely.db was deleted" in daemon.log)
    assert not daemon.data.exists()
    away.rename(daemon.data)
    assert daemon.ready().get("/jobs") == [job]


@pytest.mark.skipif(not HAS_NAMESPACES, reason="a mount namespace needs root")
def test_on_a_disk_that_is_nearly_full_old_output_goes_before_new(daemons, tmp_path, receivers):
    hook = receivers()
    with small_disk(tmp_path / "small", 40) as (program, disk):
        daemon = daemons("--data", tmp_path / "small/data", program=program).start()
        talkative = daemon.add("head -c 100000 /dev/zero")
        old = [daemon.wait(daemon.fire(talkative)) for _ in range(40)]
        with open(f"{disk}/filler", "wb") as filler:
            filler.write(bytes(shutil.disk_usage(disk).free - (10 << 20)))
        new = daemon.execute("echo the cause; false", notify=hook.url)
        until(lambda: not daemon.output(old[0]).startswith(b"\0"))
        until(lambda: hook.got)
        assert "the cause" in str(hook.got[0])
        assert daemon.output(new) == b"the cause\n"
        assert daemon.output(old[-1]) == bytes(100000)
        daemon.close()


def wear_in(daemon, disk):
    """Write until SQLite's log begins again. It keeps its size, so commits fit on a full disk."""
    log = Path(disk, "data/minutely.db-wal")
    size_before = 0
    while log.stat().st_size > size_before:
        size_before = log.stat().st_size
        daemon.add()


@pytest.mark.skipif(not HAS_NAMESPACES, reason="a mount namespace needs root")
@pytest.mark.parametrize("old_count", [1, 15])
def test_on_a_disk_with_no_room_at_all_the_newest_output_stays(daemons, tmp_path, old_count):
    with small_disk(tmp_path / "small", 40) as (program, disk):
        daemon = daemons("--data", tmp_path / "small/data", program=program).start()
        talkative = daemon.add("head -c 100000 /dev/zero")
        old = [daemon.wait(daemon.fire(talkative)) for _ in range(old_count)]
        backup = daemon.add("seq 15000; echo no space left; false")
        wear_in(daemon, disk)
        with filled(disk):
            new = daemon.wait(daemon.fire(backup), "failed")
            time.sleep(1.5)  # Pruning has its turn once a second.
            assert daemon.output(new).endswith(b"15000\nno space left\n")
            assert daemon.output(old[-1]) == bytes(100000)
            assert (daemon.output(old[0]) == bytes(100000)) == (old_count == 1)
        daemon.close()


@pytest.mark.skipif(not HAS_NAMESPACES, reason="a mount namespace needs root")
def test_an_alert_has_its_output_even_if_that_must_go_next(daemons, tmp_path, receivers):
    hook = receivers()
    with small_disk(tmp_path / "small", 40) as (program, disk):
        daemon = daemons("--data", tmp_path / "small/data", program=program).start()
        for _ in range(20):
            daemon.execute("head -c 50000 /dev/zero")
        backup = daemon.add("seq 20000; echo no space left; false", notify=hook.url)
        wear_in(daemon, disk)
        with filled(disk):
            daemon.fire(backup)
            until(lambda: hook.got)
        assert hook.got[0]["output"].endswith("20000\nno space left\n")
        daemon.close()

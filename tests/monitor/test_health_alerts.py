"""A daemon that is stuck says so to --notify, although the stuck part is what alerts need."""

import shutil
import signal
import sys
import time

import pytest
from harness import ROOT, until
from troubles import HAS_NAMESPACES, filled, small_disk

from minutely import settings
from minutely.http.signing import Signer
from minutely.monitor.health import HealthAlerts

JOB = {"cron": "@manual", "exec": "true"}


def assert_told_once(hook, cause):
    until(lambda: "recovery" in hook.events())
    assert hook.events() == ["unhealthy", "recovery"]
    assert (cause in hook.got[0]["text"], hook.got[0]["node"]) == (True, "daemon"), hook.got[0]


def test_a_database_that_is_down(daemons, own_postgres, receivers):
    hook = receivers()
    daemon = daemons("--notify", hook.url, "--database", own_postgres.new_database()).start()
    own_postgres.stop()
    until(lambda: hook.got)
    assert not daemon.is_healthy()
    own_postgres.start()
    assert_told_once(hook, "database")
    assert "canary" not in hook.got[0]["text"]


@pytest.mark.skipif(not HAS_NAMESPACES, reason="it needs a mount namespace")
def test_a_full_disk(daemons, receivers, tmp_path):
    hook = receivers()
    with small_disk(tmp_path / "disk", 20) as (program, disk):
        daemon = daemons("--notify", hook.url, "--data", tmp_path / "disk", program=program).start()
        with filled(disk):
            until(lambda: daemon.request("POST", "/jobs", JOB | {"note": "x" * 9999}).status == 503)
            until(lambda: hook.got)
        assert_told_once(hook, "full")


def test_a_frozen_keeper(daemons, receivers):
    hook = receivers()
    daemon = daemons("--notify", hook.url).start()
    daemon.fire(daemon.add("touch up; exec sleep 300"))
    until((daemon.folder / "up").exists)
    keeper = daemon.keeper()
    keeper.send_signal(signal.SIGSTOP)
    daemon.fire(daemon.add())
    until(lambda: hook.got)
    keeper.send_signal(signal.SIGCONT)
    assert_told_once(hook, "keeper")


def test_a_deleted_data_folder(daemons, receivers):
    hook = receivers()
    daemon = daemons("--notify", hook.url).start()
    shutil.rmtree(daemon.data)
    (alert,) = until(lambda: hook.got)
    assert (alert["event"], str(daemon.data) in alert["text"]) == ("unhealthy", True)


def test_four_gunicorn_workers_send_one_alert(daemons, receivers):
    hook = receivers()
    gunicorn = [sys.executable, "-m", "gunicorn", "-w", "4", "-b", "127.0.0.1:{port}"]
    program = [*gunicorn, "--pythonpath", str(ROOT), "app:app"]
    daemon = daemons(program=program, env={"MINUTELY_NOTIFY": hook.url}).start()
    until(lambda: len(daemon.processes()) == 5 and all(map(has_threads, daemon.processes()[1:])))
    hidden = daemon.data.rename(daemon.folder / "hidden")  # Every worker can see this trouble.
    until(lambda: hook.got)
    time.sleep(2)  # Any other worker would have sent its alert by now.
    hidden.rename(daemon.data)
    assert_told_once(hook, str(daemon.data))


def has_threads(worker):
    """A worker has a scheduler's thread once it has started."""
    return worker.num_threads() > 2


@pytest.fixture
def inform(tmp_path):
    """Makes the sender of health alerts for a receiver, without a daemon."""
    made = []

    def make(hook):
        made.append(HealthAlerts(settings.load(["--data", str(tmp_path)]), hook.url, Signer()))
        made[-1].start()
        return made[-1]

    yield make
    for sender in made:
        sender.finish()


def test_a_receiver_that_was_down_gets_the_problem_and_then_its_end(inform, receivers):
    hook = receivers(503)
    sender = inform(hook)
    sender.on_change("the disk is full")
    sender.on_change(None)
    until(lambda: hook.events() == ["unhealthy", "recovery"])
    assert "the disk is full" in hook.got[0]["text"]


def test_health_that_flaps_does_not_flood_or_end_on_a_false_all_clear(inform, receivers):
    hook = receivers()
    sender = inform(hook)
    for count, problem in enumerate(["stuck", None] * 3 + ["stuck"], 1):
        sender.on_change(problem)
        until(lambda: len(hook.got) == count)
    for problem in [None, "stuck"] * 5 + [None]:
        sender.on_change(problem)
        time.sleep(0.02)
    assert hook.events() == ["unhealthy", "recovery"] * 3 + ["unhealthy"]

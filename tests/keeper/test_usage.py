"""The CPU time and the memory of commands, and kills for lack of memory."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from harness import ROOT, until

from minutely.keeper import memory
from minutely.keeper.command import OUT_OF_MEMORY

HUNGRY = f"{sys.executable} -c 'b\"x\" * 300_000_000'"
BUSY = f"{sys.executable} -c 'import time\nwhile time.process_time() < 0.2: pass'"


def test_each_attempt_has_its_cpu_time_and_peak_memory(app):
    run = app.execute(f"[ -e again ] && exit; touch again; {HUNGRY}; {BUSY}; false")
    assert run["cpu_seconds"] >= 0.2
    assert 300e6 < run["peak_memory"] < 400e6
    app.ok("POST", "/runs/1/retry")
    second = app.wait(run, "succeeded")
    assert second["attempts"][0]["peak_memory"] == run["peak_memory"]
    assert second["cpu_seconds"] < 0.2
    assert 0 < second["peak_memory"] < 40e6


def test_a_command_that_timed_out_has_them_and_one_that_never_started_has_not(lite):
    assert lite.execute("exec sleep 300", timeout=0.1)["peak_memory"] > 0
    assert lite.execute(["/no/such/program"])["peak_memory"] is None


@pytest.mark.parametrize(
    ("cgroup", "path"),
    [
        ("0::/a/b", "a/b/memory.events"),
        ("0::/outside/the/container", "memory.events"),
        ("4:memory:/a\n1:cpu:/\n0::/", "memory/a/memory.oom_control"),
    ],
)
def test_a_kill_explains_only_an_end_soon_after_it(tmp_path, monkeypatch, cgroup, path):
    counter = tmp_path / "sys/fs/cgroup" / path
    counter.parent.mkdir(parents=True)
    (tmp_path / "proc/self").mkdir(parents=True)
    (tmp_path / "proc/self/cgroup").write_text(cgroup + "\n")
    counter.write_text("oom_kill_disable 0\noom_kill 3\n")
    kills = memory.MemoryKills(str(tmp_path))
    started = time.monotonic()
    assert not kills.has_just_killed(started)
    counter.write_text("oom_kill_disable 0\noom_kill 4\n")
    assert kills.has_just_killed(started)
    assert not kills.has_just_killed(command_started=time.monotonic())
    monkeypatch.setattr(memory, "RECENT_SECONDS", 0)
    assert not kills.has_just_killed(started)


def test_without_cgroups_no_kill_is_known(tmp_path):
    assert not memory.MemoryKills(str(tmp_path)).has_just_killed(0)


@pytest.fixture
def small_cgroup():
    """A cgroup of 200 MB, inside the one that the tests run in."""
    counters = memory._counter_files("/")
    if not counters:
        pytest.skip("there is no memory cgroup")
    folder = Path(counters[0]).with_name(f"minutely-test-{os.getpid()}")
    try:
        folder.mkdir()
        limit = "memory.max" if counters[0].endswith("events") else "memory.limit_in_bytes"
        (folder / limit).write_text("200000000")
    except OSError as error:
        with suppress(OSError):
            folder.rmdir()
        pytest.skip(f"cannot make a memory cgroup: {error}")
    for name, value in [("memory.swap.max", "0"), ("memory.swappiness", "0")]:
        if (folder / name).exists():
            (folder / name).write_text(value)
    yield folder
    until(lambda: not (folder / "cgroup.procs").read_text())
    folder.rmdir()


def test_a_kill_for_lack_of_memory_is_named(small_cgroup, daemons):
    enter = f'echo $$ > {small_cgroup}/cgroup.procs && exec "$@"'
    daemon = daemons(program=["sh", "-c", enter, "sh", sys.executable, str(ROOT / "app.py")])
    daemon.start()
    for command in (f"exec {HUNGRY}", f"{HUNGRY}; exit $?"):
        run = daemon.execute(command)
        assert (run["state"], run["exit_code"], run["reason"]) == ("failed", 137, OUT_OF_MEMORY)
    assert daemon.execute("kill -9 $$")["reason"] == "killed by signal 9"

"""A command finds what it would find under the shell, however many came before it."""

import subprocess

import pytest
from harness import until
from troubles import APP


@pytest.mark.parametrize("command", ["printenv PWD", ["printenv", "PWD"], "printenv PWD; true"])
@pytest.mark.parametrize("cwd", ["work", "./work/", "work/../work", "{}/work/", "{}/work/../work"])
def test_pwd_names_the_working_folder(lite, command, cwd):
    (lite.folder / "work").mkdir()
    run = lite.execute(command, cwd=cwd.format(lite.folder))
    assert lite.output(run).decode() == f"{lite.folder}/work\n"


def test_pwd_is_true_when_the_daemon_was_given_a_stale_one(daemons, tmp_path):
    daemon = daemons(env={"PWD": "/usr"}).start()
    assert daemon.output(daemon.execute("printenv PWD")) == subprocess.check_output(
        "pwd", cwd=tmp_path
    )


def test_background_children_do_not_use_up_the_descriptors(daemons, tmp_path):
    daemon = daemons(program=["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *APP]).start()
    with subprocess.Popen(["flock", "gate", "cat"], cwd=tmp_path, stdin=subprocess.PIPE):
        until((tmp_path / "gate").exists)
        job = daemon.add("flock -s gate true &", shards=550, overlap="allow")
        for run in (daemon.fire(job), daemon.fire(job)):
            daemon.steps(run)
        assert {(run["state"], run["reason"]) for run in daemon.runs()} == {("succeeded", None)}
        assert len(daemon.runs()) == 1100


def test_more_slots_than_descriptors_fail_no_run(daemons):
    daemon = daemons(
        "--max-running", 1000, program=["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", *APP]
    ).start()
    daemon.steps(daemon.fire(daemon.add("sleep 0.7", shards=300)))
    assert {(run["state"], run["reason"]) for run in daemon.runs()} == {("succeeded", None)}

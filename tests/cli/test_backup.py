"""docs/backup.md: a backup of a live daemon, restored."""

import re
import shutil
import subprocess
import sys

from harness import ROOT, Postgres, is_alive, lines, until


def fill(daemon):
    done = daemon.execute("echo $WORD", name="done", env={"WORD": "kept"})
    busy = daemon.fire(daemon.add("echo $$ >> starts; exec sleep 60", name="busy"))
    until(lambda: lines(daemon.folder / "starts"))
    return done, busy


def assert_restored(restored, done, busy):
    assert restored.output(done) == b"kept\n"
    assert restored.output(restored.wait(restored.fire("done"))) == b"kept\n"
    assert restored.wait(busy, "lost")
    (pid,) = lines(restored.folder / "starts")
    # The copy neither starts the command again nor touches the first daemon's.
    assert is_alive(pid)


def test_sqlite(daemon, daemons, tmp_path):
    runs, copy = fill(daemon), tmp_path / "copy.db"
    copy.write_text("last night's")
    assert daemon.cli("backup", copy).returncode == 0
    assert copy.stat().st_mode & 0o777 == 0o600
    restored = daemons(name="restored")
    restored.data.mkdir()
    shutil.copy(copy, restored.data / "minutely.db")
    assert_restored(restored.start(), *runs)


def test_postgres_by_the_manuals_commands(daemons, postgres, tmp_path):
    first, second = postgres.new_database(), postgres.new_database()
    runs = fill(daemons("--database", first).start())
    dump, restore = re.findall(r"^    (pg_.*)", (ROOT / "docs/backup.md").read_text(), re.MULTILINE)
    for command, url in ((dump, first), (restore, second)):
        env = {"MINUTELY_DATABASE": url, "PATH": str(Postgres.programs())}
        subprocess.run(command, shell=True, check=True, cwd=tmp_path, env=env)
    assert_restored(daemons("--database", second, name="restored").start(), *runs)


def test_a_backup_that_cannot_be_made_replaces_nothing(daemon, tmp_path):
    copy = tmp_path / "copy.db"
    copy.write_text("last night's")
    (tmp_path / "damaged").mkdir()
    (tmp_path / "damaged/minutely.db").write_text("no database" * 100)
    for arguments, env, says in (
        ([copy, "--data", tmp_path / "typo"], {}, "--data"),
        ([copy, "--data", tmp_path / "damaged"], {}, "not a database"),
        ([copy], {"MINUTELY_DATABASE": "postgresql://db/minutely"}, "pg_dump"),
        ([daemon.data / "minutely.db"], {}, "another file"),
        ([tmp_path / "no/folder"], {}, "No such file"),
    ):
        result = daemon.cli("backup", *arguments, env=daemon.env | env)
        assert (result.returncode, says in result.stderr) == (1, True), result.stderr
    assert copy.read_text() == "last night's"
    assert daemon.execute("true")["state"] == "succeeded"


def test_it_never_copies_another_database_than_the_one_that_was_meant(daemon, daemons, tmp_path):
    usual = daemons("--data", tmp_path / "state/minutely", name="usual").start()
    env = {"XDG_STATE_HOME": str(tmp_path / "state"), "PYTHONPATH": str(ROOT)}
    command = [sys.executable, "-m", "minutely", "backup", "copy.db"]
    assert b"give its --data" in daemon.output(daemon.execute(command, env=env))
    assert "--data" in daemon.cli("--url", usual.url, "backup", tmp_path / "copy.db").stderr
    assert not (tmp_path / "copy.db").exists()
    assert usual.execute(command, env=env)["state"] == "succeeded"


def test_a_trial_restore_sends_no_alerts(daemon, daemons, receivers):
    hook, restored = receivers(), daemons("--max-running", 0, name="restored")
    run = daemon.wait(daemon.fire(daemon.add("sleep 60", notify=hook.url)), "running")
    restored.data.mkdir()
    daemon.cli("backup", restored.data / "minutely.db")
    restored.start().wait(run)
    restored.stop()  # Which would give the last alerts time to leave.
    assert hook.got == []
    restored.flags = []
    restored.start()
    assert until(hook.events) == ["lost"]


def test_a_backup_does_not_replace_a_file_of_the_daemon(daemon):
    fill(daemon)  # The keeper has its file only while a command runs.
    for name in ("token", "minutely.lock", "minutely.keeper"):
        before = (daemon.data / name).read_bytes()
        assert daemon.cli("backup", daemon.data / name).returncode == 1
        assert (daemon.data / name).read_bytes() == before

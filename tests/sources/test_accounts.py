"""Commands that run as another account, and where a crontab's commands start."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest
from harness import Daemon

needs_root = pytest.mark.skipif(
    os.geteuid() != 0, reason="only root can run a command as another account"
)
SHOW = 'echo "$(id -un) $(id -G) $HOME $LOGNAME $USER $(pwd)"'


def printed(daemon, job):
    return daemon.output(daemon.wait(daemon.fire(job))).decode().strip()


@pytest.fixture
def in_the_open():
    """A daemon in a folder that every account may enter, as /var/lib is and pytest's are not."""
    with tempfile.TemporaryDirectory(prefix="minutely-") as folder:
        Path(folder).chmod(0o755)
        daemon = Daemon(folder, env={"DAEMONS_PASSWORD": "canary"})
        yield daemon.start()
        daemon.close()


@needs_root
@pytest.mark.parametrize("name", ["root", "daemon", "nobody"])
def test_each_line_of_a_system_crontab_runs_as_its_user_in_its_home(daemon, name):
    account = pwd.getpwnam(name)
    groups = " ".join(map(str, os.getgrouplist(name, account.pw_gid)))
    folder = os.path.realpath(account.pw_dir) if os.path.isdir(account.pw_dir) else "/"
    (job,) = daemon.ok("PUT", "/crontab?format=system", f"@daily {name} {SHOW}\n".encode())
    assert printed(daemon, job) == f"{name} {groups} {account.pw_dir} {name} {name} {folder}"


def test_a_users_crontab_has_home_and_logname_though_the_daemon_has_none(daemons):
    daemon, me = daemons(), pwd.getpwuid(os.geteuid())
    daemon.env = {
        name: value for name, value in daemon.env.items() if name not in ("HOME", "LOGNAME")
    }
    (job,) = daemon.start().ok("PUT", "/crontab", b'@daily echo "$HOME $LOGNAME $(pwd)"\n')
    assert printed(daemon, job) == f"{me.pw_dir} {me.pw_name} {me.pw_dir}"


@needs_root
def test_another_account_gets_nothing_of_the_daemons(in_the_open):
    daemon = in_the_open

    def as_nobody(command):
        return printed(daemon, daemon.add(command, user="nobody"))

    assert "daemon-data" in as_nobody(f"ls {daemon.folder}")
    for name in ("", "token", "minutely.db", "minutely.sock"):
        assert (daemon.data / name).exists()
        assert "Permission denied" in as_nobody(f"ls {daemon.data}/{name}")
    assert "canary" not in as_nobody("env")
    assert as_nobody("ls /proc/self/fd").split() == [
        "0",
        "1",
        "2",
        "3",
    ]  # The last is that of ls itself.
    if shutil.which("curl"):
        assert as_nobody(f"curl -s -o /dev/null -w '%{{http_code}}' {daemon.url}/jobs") == "401"


@needs_root
def test_a_data_folder_that_others_may_enter_gives_nothing_away(in_the_open):
    in_the_open.stop()
    (in_the_open.data / "somebody-elses").touch()
    in_the_open.data.chmod(0o755)
    in_the_open.start()
    open_files = (
        f"cd {in_the_open.data} && find . -name 'minutely*' -o -name token | while read f; do "
    )
    open_files += '[ -r "$f" -a -s "$f" -o -w "$f" ] && echo "$f"; done; echo end'
    assert printed(in_the_open, in_the_open.add(open_files, user="nobody")) == "end"


def test_a_daemon_that_is_not_root_refuses_other_accounts(lite, monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: pwd.getpwnam("nobody").pw_uid)
    error = lite.request(
        "PUT", "/crontab?dry_run=true&format=system", b"@daily nobody true\n@daily root true\n"
    ).json
    assert error["error"] == 'line 2: only a daemon that is root can run commands as "root"'

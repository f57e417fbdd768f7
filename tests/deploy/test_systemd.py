"""deploy/minutely.service under a real systemd."""

import pytest
from deploy.sandbox import booted, what_is_missing
from harness import lines, until

if reason := what_is_missing():
    pytest.skip(reason, allow_module_level=True)

LONG_COMMAND = "echo $$ >> pids; until [ -e go ]; do echo busy; sleep 0.05; done; echo done; exit 7"


def test_a_restart_and_a_crash_spare_a_command(tmp_path):
    with booted(tmp_path, "RestartSec=10ms") as systemd:
        until(systemd.is_healthy)
        units = systemd.systemctl("list-units", "--type=service", "--plain", "--no-legend")
        assert [line.split()[0] for line in units.splitlines()] == ["minutely.service"]
        assert systemd.output(systemd.execute("id -un")) == b"minutely\n"
        run = systemd.fire(systemd.add(LONG_COMMAND))
        until(lambda: lines(systemd.home / "pids"))

        for action in (["restart"], ["kill", "--kill-who=main", "--signal=KILL"]):
            before = systemd.show("MainPID")
            systemd.systemctl(*action, "minutely")
            until(lambda: systemd.show("MainPID") not in ("0", before))
            until(lambda: systemd.log.count("listening on") > int(systemd.show("NRestarts")) + 1)
            until(systemd.is_healthy)
            assert systemd.get(f"/runs/{run['id']}")["state"] == "running"

        (systemd.home / "go").touch()
        assert systemd.wait(run)["exit_code"] == 7
        assert systemd.output(run).endswith(b"busy\ndone\n")
        assert len(lines(systemd.home / "pids")) == 1


def test_the_manuals_way_to_end_the_commands_too(tmp_path):
    with booted(tmp_path, "RestartSec=10ms") as systemd:
        until(systemd.is_healthy)
        systemd.fire(systemd.add(LONG_COMMAND))
        (pid,) = until(lambda: lines(systemd.home / "pids"))
        systemd.systemctl("kill", "--kill-who=main", "--signal=INT", "minutely")
        systemd.systemctl("stop", "minutely")
        assert not (systemd.root / "proc" / pid).exists()
        assert systemd.show("ActiveState") == "inactive"


def test_the_daemon_starts_when_a_database_that_was_down_at_boot_does(tmp_path, own_postgres):
    own_postgres.stop()
    # The sandbox has a network of its own, so the way to the database is its socket file.
    url = f"postgresql://minutely@/postgres?host={own_postgres.folder}&port={own_postgres.port}"
    with booted(tmp_path, f"Environment=MINUTELY_DATABASE={url}", "RestartSec=10ms") as systemd:

        def is_past_the_usual_limit():
            assert systemd.show("ActiveState") != "failed", "systemd gave up"
            return int(systemd.show("NRestarts")) > 5

        until(is_past_the_usual_limit, 120)
        assert "database" in systemd.log
        own_postgres.start()
        until(systemd.is_healthy, 60)
        assert systemd.execute("true")["state"] == "succeeded"

"""apply, check and export."""

import json
import os
import pwd


def test_apply_prints_the_plan_and_carries_it_out(daemon):
    path = daemon.folder / "jobs.yaml"
    path.write_text(
        "- {name: a, cron: '* 3 * * *', exec: date}\n- {name: b, after: a, exec: date}\n"
    )
    create, step, total = daemon.cli("apply", path, "--dry-run").stdout.splitlines()
    assert create.startswith("create a: * 3 * * *, 60 a day, next 20")
    assert (step, total) == ("create b: a step", "2 to create, 0 to change, 0 to delete")
    assert daemon.get("/jobs") == []
    daemon.cli("apply", path)
    path.write_text("- {name: a, cron: '0 3 * * *', exec: date}\n")
    printed = daemon.cli("apply", path, "--prune").stdout
    assert '  cron: "* 3 * * *" -> "0 3 * * *"\ndelete b' in printed
    assert [(job["name"], job["source"]) for job in daemon.get("/jobs")] == [("a", "jobs.yaml")]
    exported = daemon.cli("export").stdout
    assert exported == "- name: a\n  cron: 0 3 * * *\n  exec: date\n  timezone: UTC\n"
    again = daemon.cli("apply", "-", "--source", "jobs.yaml", "--json", input=exported)
    assert not any(json.loads(again.stdout).values())


def test_an_export_says_when_it_leaves_values_out(daemon):
    daemon.add("echo '***'", name="plain")
    assert daemon.cli("export").stderr == ""
    daemon.add(name="with-variable", env={"COLOUR": "blue"})
    exported = daemon.cli("export")
    assert "*** are not in the file" in exported.stderr
    assert "note" not in exported.stdout


def test_a_crontab_comes_through_a_pipe(daemon):
    assert (
        "note: line 1: MAILTO"
        in daemon.cli("apply", "-", input="MAILTO=me\n@daily date\n@hourly id\n").stdout
    )
    daemon.cli("apply", "-", input="@daily date\n")
    failed = daemon.cli("apply", "-", "--prune", input="")  # As when `crontab -l` has failed.
    assert (failed.returncode, "empty" in failed.stderr) == (1, True)
    assert [(job["exec"], job["source"]) for job in daemon.get("/jobs")] == [
        ("date", "stdin"),
        ("id", "stdin"),
    ]


def test_check_needs_no_daemon(daemons, tmp_path):
    absent, path = daemons(), tmp_path / "jobs.yml"
    path.write_text(
        "- name: a\n  cron: 0 9 1 1 *\n  exec: date\n"
        "  env: {KEY: '***', PIN: {secret: '***'}}\n  notify: ['***1']\n"
    )
    good = absent.cli("check", path)
    assert (good.returncode, "-01-01T09:00:00+00:00" in good.stdout) == (0, True)
    assert "note: the values written as *** are not in the file" in good.stdout
    for text, says in (
        ("- {cron: nine, exec: a}\n- {cron: '@daily'}\n", ["line 1", "line 2"]),
        ("- {name: a, after: b, exec: a}\n- {name: b, after: a, exec: a}\n", ["cycle"]),
        ("# all gone\n", ["list"]),
    ):
        path.write_text(text)
        bad = absent.cli("check", path)
        assert (bad.returncode, [each for each in says if each in bad.stderr]) == (1, says)
    path.write_bytes("- a\n".encode("utf-16"))
    assert "not UTF-8" in absent.cli("check", path).stderr
    assert "No such file" in absent.cli("check", "typo").stderr
    assert not absent.data.exists()


def test_a_file_in_cron_d_has_a_user_column(daemon):
    me = pwd.getpwuid(os.geteuid()).pw_name
    path = daemon.folder / "cron.d" / "certbot"
    path.parent.mkdir()
    path.write_text(f"0 */12 * * * {me} test -x /usr/bin/certbot\n")
    assert "# format: system" in daemon.cli("apply", "-", input=path.read_text()).stderr
    daemon.cli("apply", path, check=True)
    assert [(job["user"], job["exec"][:4]) for job in daemon.get("/jobs")] == [(me, "test")]


def test_a_letter_that_is_not_utf_8_gives_its_line(daemons, tmp_path, lite):
    data = b"\xef\xbb\xbf@daily true\r\n\r\n# caf\xe9\r\n"
    (tmp_path / "tab").write_bytes(data)
    assert "line 3: this is not UTF-8" in daemons().cli("check", tmp_path / "tab").stderr
    assert lite.request("PUT", "/crontab", data).json["line"] == 3


def test_check_and_the_plan_say_what_a_job_will_wait_for(daemon):
    path = daemon.folder / "jobs.yaml"
    path.write_text(
        "- {name: ingest, cron: '@hourly', exec: date}\n"
        "- {name: load, after: ingest, period: {ingest: yesterday}, exec: date}\n"
    )
    ingest, load = daemon.ok("PUT", "/apply?source=f&dry_run=true", path.read_bytes())["create"]
    assert ingest["waits"] == []
    assert "ingest" in " ".join(load["waits"])
    for printed in (daemon.cli("check", path), daemon.cli("apply", path)):
        assert f"create load: a join\n  {load['waits'][0][:20]}" in printed.stdout

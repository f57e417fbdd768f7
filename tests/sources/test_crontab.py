import time

import pytest
from harness import lines, until

from minutely import crontab
from minutely.crontabfile import SETTLE_SECONDS

CLEAN = 'MSG=" a b "\n0 9 * * 1-5 echo "[$MSG]" k=v\n@daily touch made\n'


def parse(text):
    return crontab.parse(text, "UTC", time.time())


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\ufeff" + CLEAN,
        CLEAN.rstrip(),
        "# m h dom mon dow command\n\n  # more\n" + CLEAN,
        CLEAN.replace("0 9 * * 1-5 ", "  0\t9  *\t* 1-5\t").replace("made", "made  "),
        CLEAN.replace('MSG=" a b "', "MSG = ' a b '"),
    ],
)
def test_a_crontab_as_people_save_it(lite, text):
    jobs = lite.ok("PUT", "/crontab", text.encode())
    assert [job["cron"] for job in jobs] == ["0 9 * * 1-5", "@daily"]
    assert [lite.output(lite.wait(lite.fire(job))) for job in jobs] == [b"[ a b ] k=v\n", b""]
    assert (lite.folder / "made").exists()


def test_variables_apply_to_the_lines_below():
    first, second, third = parse(
        "@hourly a\nSHELL=/bin/bash\nCRON_TZ=Asia/Tokyo\nMAILTO=\n@every 5m b\nCRON_TZ=UTC 30 0 9 * * ? 2099 c\n"
    )
    assert (first.shell, first.timezone, first.env) == ("/bin/sh", "UTC", {})
    assert (second.shell, second.timezone, second.cron, second.env["MAILTO"]) == (
        "/bin/bash",
        "Asia/Tokyo",
        "@every 5m",
        "",
    )
    assert (third.schedule.zone, third.exec) == ("UTC", "c")


@pytest.mark.parametrize(
    "command",
    [
        "date +%F",
        r"date +\%F",
        "date +%Y-%m-%d",
        "tar cf a-$(date +%F).tar .",
        "echo '5%' \"6%\"",
        "true # 50% done",
        "7z a b",
        "w",
        "sync && true",
        "timeout 5 true",
        "notinstalled --flag",
        "/usr/bin/mail root",
        "cd /tmp && ls",
    ],
)
def test_commands_that_are_taken_as_written(command):
    assert parse(f"* * * * * {command}")[0].exec == command.replace("\\%", "%")


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("* * * * * mail -s hi root%body", "ambiguous"),
        ("* * * * * root echo hi", "ambiguous"),
        ("* * * * * root /opt/not/here.sh", "ambiguous"),
        ("@daily someuser /usr/local/bin/not-here", "ambiguous"),
        ("@daily someuser cd / && ls", "ambiguous"),
        ("*/5 * * * * * echo hi", "too_frequent"),
        ("0 5 * * * * echo hi", "ambiguous"),
        ("0 0 9 * * 1 echo hi", "ambiguous"),
        ("* * * * echo hi", "invalid"),
        ("* * * * *", "invalid"),
        ("0 0 31 2 * true", "never_fires"),
        ("CRON_TZ=Nowhere", "invalid"),
    ],
)
def test_a_bad_line_is_refused_with_its_number_and_the_old_jobs_stay(lite, line, code):
    before = lite.ok("PUT", "/crontab", b"@daily true")
    error = lite.request("PUT", "/crontab", f"# one\n@hourly false\n{line}\n".encode()).json
    assert (error["code"], error["error"][:7]) == (code, "line 3:")
    assert lite.get("/jobs") == before


def test_only_its_own_jobs_are_replaced_and_unchanged_commands_keep_theirs(app):
    own = app.add("a")
    _, hourly, daily = app.ok("PUT", "/crontab", b"@daily a\n@hourly b\n@daily b\n")
    app.ok("PATCH", f"/jobs/{daily['id']}", {"timeout": 5})
    jobs = app.ok("PUT", "/crontab", b"@weekly b\n@daily b\n@daily c\n")
    assert [(job["id"], job["timeout"]) for job in jobs] == [(hourly["id"], None), (daily["id"], 5), (5, None)]
    app.ok("PUT", "/crontab", b"")
    assert app.get("/jobs") == [own]


def test_the_file_is_followed_and_half_of_it_deletes_nothing(daemons, tmp_path):
    path, whole = tmp_path / "tab", "@reboot echo up >> boots\n@daily rm -r cache/old\n"
    path.write_text(whole)
    daemon = daemons("--crontab", path).start()
    assert until(lambda: lines(tmp_path / "boots")) == ["up"]

    def jobs():
        return [(job["id"], job["exec"]) for job in daemon.get("/jobs")]

    before = jobs()
    for text, complaint in (("", "is empty"), (whole[:-5], "middle of a line"), (whole + "oops\n", "line 3")):
        path.write_text(text)
        until(lambda: complaint in daemon.log)
        assert jobs() == before
    with path.open("w") as slow_writer:
        print(whole.splitlines()[0], file=slow_writer, flush=True)
        time.sleep(SETTLE_SECONDS + 2)
        assert jobs() == before
        print(whole.splitlines()[1], "@hourly new", sep="\n", file=slow_writer)
    until(lambda: jobs() == [*before, (3, "new")])
    path.write_text("@hourly new\n")
    until(lambda: jobs() == [(3, "new")])
    daemon.stop()
    daemon.flags = []
    assert daemon.start().get("/jobs/3")["next"] is None
    daemon.stop()
    daemon.flags = ["--crontab", "tab"]
    assert daemon.start().get("/jobs/3")["next"]


@pytest.mark.parametrize("text", [CLEAN, "# jobs\n*/5 * * * * true\n", "0 1 * * * rm -r a\n0 2 * * * rm -r b\n"])
def test_a_crontab_that_lost_its_line_breaks_to_curl_is_refused(lite, text):
    before = lite.ok("PUT", "/crontab", b"0 0 9 * * ? 2099 date")
    assert "--data-binary" in lite.request("PUT", "/crontab", text.replace("\n", "").encode()).json["error"]
    assert lite.get("/jobs") == before

"""Reading a crontab, and PUT /crontab."""

import os
import pwd

import pytest

CLEAN = 'MSG=" a b "\n0 9 * * 1-5 echo "[$MSG]" k=v\n@daily touch made\n'
ME = pwd.getpwuid(os.geteuid()).pw_name


def put(app, text, query=""):
    return app.ok("PUT", f"/crontab?{query}", text.encode())


def refusal(app, text, query=""):
    reply = app.request("PUT", f"/crontab?{query}", text.encode())
    assert reply.status == 400, reply
    return reply.json


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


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
        CLEAN.replace("0 9 ", "0\xa09\xa0"),
    ],
)
def test_a_crontab_as_people_save_it(lite, home, text):
    jobs = put(lite, text)
    assert [job["cron"] for job in jobs] == ["0 9 * * 1-5", "@daily"]
    assert [lite.output(lite.wait(lite.fire(job))) for job in jobs] == [b"[ a b ] k=v\n", b""]
    assert (home / "made").exists()


def test_variables_apply_to_the_lines_below(lite):
    text = "@hourly a\nSHELL=/bin/bash\nCRON_TZ=Asia/Tokyo\nHOME=/srv\n"
    text += "@every 5m b\nCRON_TZ=UTC 30 0 9 * * ? 2099 c\n"
    first, second, third = put(lite, text)
    fields = ("shell", "timezone", "cron", "cwd")
    assert [first[name] for name in (*fields, "env")] == ["/bin/sh", "UTC", "@hourly", "~", {}]
    assert [second[name] for name in fields] == ["/bin/bash", "Asia/Tokyo", "@every 5m", "/srv"]
    assert (third["zone"], third["exec"]) == ("UTC", "c")


def test_cronies_additions(lite):
    quiet, delayed, prompt = put(
        lite, "-0 9 * * * -n date\nRANDOM_DELAY=5\n@daily b\nRANDOM_DELAY=0\n@daily c\n"
    )
    assert (quiet["cron"], quiet["exec"]) == ("0 9 * * *", "date")
    assert (quiet["jitter"], delayed["jitter"], prompt["jitter"]) == (0, 300, 0)
    assert [
        (job["user"], job["exec"]) for job in put(lite, f"# format: system\n@daily {ME} -n date\n")
    ] == [(ME, "date")]


def test_commands_that_are_taken_as_written(lite):
    commands = [
        *(
            "date +%F",
            r"date +\%F",
            "date +%Y-%m-%d",
            "tar cf a-$(date +%F).tar .",
            "echo '5%' \"6%\"",
        ),
        *(
            "true # 50% done",
            "7z a b",
            "w",
            "sync && true",
            "timeout 5 true",
            "notinstalled --flag",
        ),
        *(
            "/usr/bin/mail root",
            "cd /tmp && ls",
            "php8.9 /app/bin/console x",
            "notinstalled data.txt",
        ),
        *("echo 'dix\xa0%' größe", "A=1 date", "backup --full"),
        *(
            "echo 👩\u200d💻 ❤\ufe0f\u200d🔥",
            "echo 🏴\U000e0067\U000e0062\U000e007f",
            "echo می\u200cروم",
        ),
        *("deploy ./run.sh", "monitor --all", "echo a\\\\"),
    ]
    for command in commands:
        (job,) = put(lite, f"* * * * * {command}\n")
        assert (job["exec"], job["user"]) == (command.replace("\\%", "%"), None)


@pytest.mark.parametrize(
    ("line", "code", "says"),
    [
        ("* * * * * mail -s hi root%body", "ambiguous", "bare %"),
        ("* * * * * root echo hi", "ambiguous", "# format: system"),
        ("*/5 * * * * * echo hi", "too_frequent", ""),
        ("0 5 * * * * echo hi", "ambiguous", "sixth field"),
        ("0 0 9 * * 1 echo hi", "ambiguous", ""),
        ("0 9 * * * mon check", "ambiguous", '"0 9 * ? * mon" for seconds first'),
        ("@every 1h 30m true", "ambiguous", "no spaces"),
        ("@at 2090-03-01 09:00 true", "ambiguous", "no spaces"),
        ("@daily rm a\u200d", "ambiguous", "U+200D"),
        ("@daily rm -r a \\", "invalid", "ends after a backslash"),
        ("@daily rm -r a \\\n0 9 * * * b", "ambiguous", "a job of its own"),
        ("* * * * echo hi", "invalid", "weekday"),
        ("* * * * *", "invalid", "command"),
        ("-", "invalid", "command"),
        ("0 0 31 2 * true", "never_fires", ""),
        ("CRON_TZ=Nowhere", "invalid", "Nowhere"),
        ("RANDOM_DELAY=soon", "invalid", "minutes"),
        ("@in 5m true", "invalid", "@at"),
        ("@daily echo\xa0hi", "ambiguous", "U+00A0"),
        ("@daily date +%F\xa0-u", "ambiguous", "U+00A0"),
        ("@daily rm a\u200b", "ambiguous", "U+200B"),
        ("\u200b@daily true", "ambiguous", "U+200B"),
        ("A=\u200b1", "ambiguous", "U+200B"),
    ],
)
def test_a_bad_line_is_refused_with_its_number_and_the_old_jobs_stay(lite, line, code, says):
    before = put(lite, "@daily true")
    error = refusal(lite, f"# one\n@hourly false\n{line}\n")
    assert (error["error"][:7], error["line"]) == ("line 3:", 3)
    assert says in error["error"]
    assert error["code"] == code
    assert lite.get("/jobs") == before


def test_every_bad_line_is_named(lite):
    error = refusal(lite, "61 * * * * a\n@daily b\n@daily c%d\n@often e\n")
    assert [line[:7] for line in error["error"].splitlines()] == ["line 1:", "line 3:", "line 4:"]


def test_a_line_continues_after_a_backslash(lite):
    text = "# C:\\\nDIR=C:\\\n0 9 * \\\n* * echo one \\\r\n  two\\\nthree\n@daily printf %s\n"
    assert refusal(lite, text)["line"] == 7
    job, _ = put(lite, text.replace("%s", "x"))
    assert (job["cron"], job["exec"]) == ("0 9 * * *", "echo one   twothree")


@pytest.mark.parametrize(
    ("cron", "command"),
    [
        ("0 9 * ? * mon", "check"),
        ("0 0 9 * * MON-FRI", "check"),
        ("0 0 9 * * MON *", "check"),
        ("0 9 * * *", "command mon check"),
    ],
)
def test_where_a_schedule_ends(lite, cron, command):
    (job,) = put(lite, f"{cron} {command}\n")
    assert (job["cron"], job["exec"]) == (cron, command)


def test_a_system_crontab_has_a_user_column(lite):
    text = f"17 *\t* * *\t{ME}\tcd / && run-parts /etc/cron.hourly\n@daily {ME} nothere x\n"
    assert [(job["user"], job["exec"], job["cwd"]) for job in put(lite, text, "format=system")] == [
        (ME, "cd / && run-parts /etc/cron.hourly", "~"),
        (ME, "nothere x", "~"),
    ]
    missing = refusal(lite, f"@daily {ME} /bin/true\n@daily nosuchuser ./run.sh\n", "format=system")
    assert missing["error"] == 'line 2: there is no account "nosuchuser" on this machine'


@pytest.mark.parametrize("command", ["./run.sh", "/usr/local/bin/not-here", "cd / && ls", "db now"])
def test_a_command_that_starts_with_an_account_is_refused_until_the_format_is_stated(lite, command):
    text = f"@daily {ME} {command}\n"
    assert (refusal(lite, text)["code"], refusal(lite, text)["line"]) == ("ambiguous", 1)
    assert put(lite, text, "format=user")[0]["exec"] == f"{ME} {command}"
    assert put(lite, "# format: user\n" + text)[0]["exec"] == f"{ME} {command}"
    assert put(lite, "# format: system\r\n" + text)[0]["exec"] == command


def test_the_notes_name_what_has_no_effect_or_will_fail(lite):
    text = 'MAILTO=me\nMAILFROM=""\nTZ=Asia/Tokyo\n'
    text += "@daily php8.9 a\n@daily cd /\n@daily ls\nPATH=$PATH:/opt\n"
    notes = put(lite, text, "dry_run=true")["notes"]
    assert len(notes) == 4
    for note, says in zip(
        notes, ("line 1: MAILTO", "line 3: TZ", "line 7: PATH", 'no program "php8.9"'), strict=True
    ):
        assert says in note
    assert lite.get("/jobs") == []


def test_only_its_own_jobs_are_replaced_and_unchanged_commands_keep_theirs(app):
    own = app.add("a", cron="@daily")
    _, hourly, daily = put(app, "@daily a\n@hourly b\n@daily b\n")
    app.ok("PATCH", f"/jobs/{daily['id']}", {"timeout": 5})
    jobs = put(app, "@weekly b\n@daily b\n@daily c\n")
    assert [(job["id"], job["timeout"]) for job in jobs] == [
        (hourly["id"], None),
        (daily["id"], 5),
        (5, None),
    ]
    (other,) = put(app, "@daily c\n", "source=other")
    put(app, "# nothing\n")
    assert app.get("/jobs") == [own, other]


@pytest.mark.parametrize("body", ["", " \n"])
def test_an_empty_body_deletes_nothing(lite, body):
    before = put(lite, CLEAN)
    assert "empty" in refusal(lite, body)["error"]
    assert lite.get("/jobs") == before


@pytest.mark.parametrize(
    ("after", "ids"),
    [
        ("@daily php b -v\n@hourly sync x y\n", [4, 3]),
        ("@daily php new\n@daily php a -v\n@daily php b\n@hourly sync x y\n", [4, 5, 2, 3]),
        ("@daily php a\n@daily php b\n@weekly sync x y\n", [1, 2, 3]),
        ("@daily php a\n@daily php b\n@weekly other\n", [1, 2, 4]),
        ("@hourly sync x y\n@daily php b\n@daily php a\n", [3, 2, 1]),
    ],
)
def test_which_job_a_line_keeps(lite, after, ids):
    put(lite, "@daily php a\n@daily php b\n@hourly sync x y\n", "format=user")
    assert [job["id"] for job in put(lite, after, "format=user")] == ids


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "# jobs\n*/5 * * * * true\n",
        "# jobs\n0 9 1 JAN * true\n",
        "0 1 * * * rm -r a\n0 2 * * * rm -r b\n",
    ],
)
def test_a_crontab_that_lost_its_line_breaks_to_curl_is_refused(lite, text):
    before = put(lite, "0 0 9 * * ? 2099 date")
    assert "--data-binary" in refusal(lite, text.replace("\n", ""))["error"]
    assert lite.get("/jobs") == before


def test_its_size_is_bounded(lite):
    for text in ("@daily a\n" * 20_001, f"A={'x' * 90_000}\n" + "@daily a\n" * 400):
        assert lite.request("PUT", "/crontab", text.encode()).status == 413


@pytest.mark.parametrize("top", ["PATH=/bin", "PATH=/usr/bin:/bin"])
@pytest.mark.parametrize("cron", ["@daily", "@weekly"])
@pytest.mark.parametrize(
    ("names", "ids"),
    [(["blog"], [2]), (["blog", "shop"], [2, 1]), (["new", "shop", "blog"], [3, 1, 2])],
)
@pytest.mark.parametrize("variable", ["DB", "HOME"])
def test_lines_that_differ_only_in_a_variable_each_keep_their_job(
    lite, top, cron, names, ids, variable
):
    put(
        lite,
        "PATH=/bin\n"
        + "".join(f"{variable}=/{name}\n@daily echo dump\n" for name in ("shop", "blog")),
    )
    lite.ok("PATCH", "/jobs/2", {"env": {"PASSWORD": "through the API"}})
    jobs = put(
        lite, f"{top}\n" + "".join(f"{variable}=/{name}\n{cron} echo dump\n" for name in names)
    )
    assert [job["id"] for job in jobs] == ids


def test_another_crontab_under_the_same_name_overwrites_no_job(lite):
    put(lite, "0 1 * * * echo alice backup\n", "prune=false")
    put(lite, "0 1 * * * echo bob cleans up\n", "prune=false")
    assert [job["exec"] for job in lite.get("/jobs")] == ["echo alice backup", "echo bob cleans up"]


@pytest.mark.parametrize(
    ("after", "ids"),
    [
        ("DB=shop\n0 2 * * * echo dump\nDB=blog\n0 3 * * * echo dump\n", [1, 2]),
        ("DB=shop\n0 2 * * * echo dump\nDB=blog\n0 1 * * * echo dump\n", [1, 2]),
        ("DB=blog\n0 3 * * * echo dump\n", [2]),
        ("DB=blog\n0 2 * * * echo dump all\n", [3]),
    ],
)
def test_twins_keep_their_jobs_when_their_lines_change(lite, after, ids):
    put(lite, "DB=shop\n0 1 * * * echo dump\nDB=blog\n0 2 * * * echo dump\n")
    assert [job["id"] for job in put(lite, after)] == ids

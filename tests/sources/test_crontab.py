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
    text = "@hourly a\nSHELL=/bin/bash\nCRON_TZ=Asia/Tokyo\nHOME=/srv\n@every 5m b\nCRON_TZ=UTC 30 0 9 * * ? 2099 c\n"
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
    assert [(job["user"], job["exec"]) for job in put(lite, f"@daily {ME} -n date\n")] == [
        (ME, "date")
    ]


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
    ]
    for command in commands:
        (job,) = put(lite, f"* * * * * {command}\n")
        assert (job["exec"], job["user"]) == (command.replace("\\%", "%"), None)


@pytest.mark.parametrize(
    ("line", "code", "says"),
    [
        ("* * * * * mail -s hi root%body", "ambiguous", "bare %"),
        ("* * * * * root echo hi", "ambiguous", "line 2 has none"),
        ("*/5 * * * * * echo hi", "too_frequent", ""),
        ("0 5 * * * * echo hi", "ambiguous", "sixth field"),
        ("0 0 9 * * 1 echo hi", "ambiguous", ""),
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


def test_the_user_column_is_decided_once_for_the_file(lite):
    jobs = put(
        lite, f"17 *\t* * *\t{ME}\tcd / && run-parts /etc/cron.hourly\n@daily {ME} nothere x\n"
    )
    assert [(job["user"], job["exec"], job["cwd"]) for job in jobs] == [
        (ME, "cd / && run-parts /etc/cron.hourly", "~"),
        (ME, "nothere x", "~"),
    ]
    assert put(lite, "@daily deploy ./run.sh\n@daily /bin/true\n")[0]["exec"] == "deploy ./run.sh"
    missing = refusal(lite, f"@daily {ME} /bin/true\n@daily nosuchuser ./run.sh\n")
    assert missing["error"] == 'line 2: there is no account "nosuchuser" on this machine'


@pytest.mark.parametrize(
    "command", ["deploy ./run.sh", "someuser /usr/local/bin/not-here", "someuser cd / && ls"]
)
def test_a_doubtful_column_is_refused_until_the_format_is_stated(lite, command):
    text = f"@daily {command}\n"
    assert (refusal(lite, text)["code"], refusal(lite, text)["line"]) == ("ambiguous", 1)
    assert put(lite, text, "format=user")[0]["exec"] == command
    assert put(lite, "# format: user\n" + text)[0]["exec"] == command
    assert "no account" in refusal(lite, text, "format=system")["error"]


def test_the_notes_name_what_has_no_effect_or_will_fail(lite):
    text = 'MAILTO=me\nMAILFROM=""\nTZ=Asia/Tokyo\n@daily php8.9 a\n@daily cd /\n@daily ls\nPATH=$PATH:/opt\n'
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


def test_a_line_that_changes_in_place_keeps_its_job_and_what_the_api_set(app, tmp_path):
    job = put(app, "A=1\nB=2\nRANDOM_DELAY=1\n@daily first\n@daily env\n@daily last\n")[1]
    settings = {"timeout": 5, "paused": True, "cwd": str(tmp_path), "name": "mine"}
    app.ok("PATCH", f"/jobs/{job['id']}", settings | {"env": {"C": "3"}})
    job = put(app, "A=9\n@daily first\n@daily env -u X\n@daily last\n")[1]
    assert job.items() >= (settings | {"id": 2, "exec": "env -u X", "jitter": 0}).items()
    seen = set(app.output(app.wait(app.fire(job))).split())
    assert seen & {b"A=9", b"B=2", b"C=3"} == {b"A=9", b"C=3"}


@pytest.mark.parametrize(
    ("after", "ids"),
    [
        ("@daily php b -v\n@hourly sync x y\n", [2, 3]),  # One goes, and its neighbour changes.
        ("@daily php new\n@daily php a -v\n@daily php b\n@hourly sync x y\n", [4, 1, 2, 3]),
        ("@daily php a\n@daily php b\n@weekly sync x y z\n", [1, 2, 3]),
        ("@daily php a\n@daily php b\n@weekly other\n", [1, 2, 4]),
        ("@hourly sync x y\n@daily php b\n@daily php a\n", [3, 2, 1]),
    ],
)
def test_which_job_a_line_keeps(lite, after, ids):
    put(lite, "@daily php a\n@daily php b\n@hourly sync x y\n", "format=user")
    assert [job["id"] for job in put(lite, after, "format=user")] == ids


@pytest.mark.parametrize(
    "text", [CLEAN, "# jobs\n*/5 * * * * true\n", "0 1 * * * rm -r a\n0 2 * * * rm -r b\n"]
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


def test_an_account_before_a_word_that_is_no_program_is_in_doubt(lite):
    assert refusal(lite, "@daily nobody shopdb now\n")["code"] == "ambiguous"


@pytest.mark.parametrize(
    ("after", "ids"),
    [
        ("DB=shop\n0 2 * * * echo dump\nDB=blog\n0 3 * * * echo dump\n", [1, 2]),
        ("DB=shop\n0 2 * * * echo dump\nDB=blog\n0 1 * * * echo dump\n", [1, 2]),
        ("DB=blog\n0 3 * * * echo dump all\n", [2]),
    ],
)
def test_twins_keep_their_jobs_when_their_lines_change(lite, after, ids):
    put(lite, "DB=shop\n0 1 * * * echo dump\nDB=blog\n0 2 * * * echo dump\n")
    assert [job["id"] for job in put(lite, after)] == ids

"""Which job an entry stands for: the one of its name, or else the one of its exact command."""

import pytest
from harness import until

from minutely.sources.matching import Twin, pair_twins


def put(app, text, query=""):
    return app.ok("PUT", f"/crontab?{query}", text.encode())


def ids(jobs):
    return [job["id"] for job in jobs]


@pytest.mark.parametrize("command", ["echo other", "echo backup --full", "echo  backup"])
def test_a_changed_command_is_a_new_job_and_inherits_nothing(app, command):
    put(app, "@hourly true\n0 3 * * * echo backup\n")
    app.ok("PATCH", "/jobs/2", {"paused": True, "env": {"PASSWORD": "canary"}})
    _, job = put(app, f"@hourly true\n0 3 * * * {command}\n")
    assert (job["id"], job["paused"], job["env"]) == (3, False, {})
    assert ids(app.get("/jobs")) == [1, 3]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"exec": "echo a"}, {"exec": "echo a -v"}),
        ({"exec": ["echo", "a b"]}, {"exec": ["echo", "a", "b"]}),
        ({"http": "http://localhost:9092/a"}, {"http": "http://localhost:9092/a?b"}),
        (
            {"http": "http://localhost:9092/a"},
            {"http": {"url": "http://localhost:9092/a", "method": "DELETE"}},
        ),
    ],
)
def test_so_is_a_changed_entry_of_a_job_file_that_has_no_name(lite, before, after):
    lite.ok("PUT", "/jobs?source=f", [{"cron": "@daily", "paused": True} | before])
    (job,) = lite.ok("PUT", "/jobs?source=f&prune=true", [{"cron": "@daily"} | after])
    assert (job["id"], job["paused"]) == (2, False)


def test_the_plan_and_the_log_name_the_settings_that_go_with_the_old_job(daemons, tmp_path):
    (tmp_path / "tab").write_text("A=1\n0 3 * * * echo backup\n")
    daemon = daemons("--crontab", "tab").start()
    put(daemon, "A=1\n0 3 * * * echo backup\n")
    for job in (1, 2):
        daemon.ok("PATCH", f"/jobs/{job}", {"paused": True, "env": {"PASSWORD": "canary"}})
    note = "is deleted, and takes with it: paused, env.PASSWORD"
    changed = "A=1\n0 3 * * * echo other\n"
    assert put(daemon, changed, "dry_run=true")["notes"] == [f"job 2 {note}"]
    put(daemon, changed)
    (tmp_path / "tab").write_text(changed)
    until(lambda: f"job 1 {note}" in daemon.log and f"job 2 {note}" in daemon.log)
    assert "canary" not in daemon.log


def test_a_named_line_keeps_its_job_and_what_the_api_set(app, tmp_path):
    job = put(app, "A=1\nB=2\nRANDOM_DELAY=1\n@daily first\n# name: mine\n@daily env\n")[1]
    settings = {"timeout": 5, "paused": True, "cwd": str(tmp_path)}
    app.ok("PATCH", "/jobs/mine", settings | {"env": {"C": "3"}})
    job = put(app, "# name: mine\nA=9\n@weekly env -u X\n@daily first\n")[0]
    expected = settings | {"id": 2, "name": "mine", "exec": "env -u X", "jitter": 0}
    assert job.items() >= expected.items()
    seen = set(app.output(app.wait(app.fire(job))).split())
    assert seen & {b"A=9", b"B=2", b"C=3"} == {b"A=9", b"C=3"}


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ("@daily a\n", "# name: x\n@daily a\n", [(1, "x")]),
        ("# name: x\n@daily a\n", "@daily a\n", [(1, None)]),
        ("# name: x\n@daily a\n", "# name: y\n@daily a\n", [(2, "y")]),
        ("# name: x\n@daily a\n", "@daily a\n# name: x\n@daily b\n", [(2, None), (1, "x")]),
        ("# name: x\n@daily a\n", "# name: x\n#@daily a\n@daily b\n", [(2, None)]),
    ],
)
def test_a_name_comes_before_the_command(lite, before, after, expected):
    put(lite, before)
    assert [(job["id"], job["name"]) for job in put(lite, after)] == expected


def test_a_name_that_has_no_line_gets_a_note_and_a_bad_name_is_refused(lite):
    notes = put(lite, "# name: x\n\n@daily true\n# name: y\n", "dry_run=true")["notes"]
    assert [note[:29] for note in notes] == [f"line {n}: this name is not used" for n in (1, 4)]
    for name in ("x", "12", "a/b", ""):
        text = f"# name: x\n@daily true\n# name: {name}\n@daily false\n"
        error = lite.request("PUT", "/crontab", text.encode()).json
        assert (error["line"], error["field"]) == (4, "name")


def twins(text):
    """In "shop@1", the variable DB is shop and the schedule is 1. A ! changes PATH."""
    found = []
    for word in text.split():
        database, schedule = word.rstrip("!").split("@")
        found.append(Twin({"DB": database, "PATH": word.endswith("!")}, schedule))
    return found


@pytest.mark.parametrize(
    ("old", "new", "pairs"),
    [
        ("shop@1 blog@1", "blog@1 shop@1", {0: 1, 1: 0}),
        ("shop@1 blog@2", "shop@2 blog@1", {0: 0, 1: 1}),
        ("shop@1 blog@1", "blog@2!", {0: 1}),
        ("shop@1", "blog@1! shop@1!", {1: 0}),
        ("shop@1 shop@2", "shop@2 shop@3", {0: 1, 1: 0}),
        ("shop@1 shop@1", "shop@1 shop@1 shop@1", {0: 0, 1: 1}),
        ("shop@1 blog@2", "news@2 wiki@1", {0: 1, 1: 0}),
        ("shop@1 blog@1", "wiki@1 blog@1", {1: 1}),
        ("shop@1 shop@2", "shop@3 shop@4", {}),
        ("shop@1 blog@2", "wiki@3", {}),
    ],
)
def test_twins_are_told_apart_by_variables_and_then_by_schedule(old, new, pairs):
    assert pair_twins(twins(new), twins(old)) == pairs


@pytest.mark.parametrize("through", ["a crontab", "a job file"])
def test_twins_keep_their_jobs_when_their_source_changes_its_kind_of_file(lite, through):
    def as_crontab():
        return put(lite, "DB=shop\n@daily dump\nDB=blog\n@daily dump\n", "source=f")

    def as_job_file():
        jobs = [{"cron": "@daily", "exec": "dump", "env": {"DB": db}} for db in ("blog", "shop")]
        return lite.ok("PUT", "/jobs?source=f&prune=true", [job | {"cwd": "~"} for job in jobs])

    first, second = (
        (as_job_file, as_crontab) if through == "a crontab" else (as_crontab, as_job_file)
    )
    assert (ids(first()), ids(second())) == ([1, 2], [2, 1])

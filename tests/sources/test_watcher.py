"""--crontab and --jobs."""

import sys
import time

import pytest
from harness import ROOT, lines, until

from minutely.sources import watcher


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(watcher, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(watcher, "SETTLE_SECONDS", 1)


def jobs(daemon):
    return [(job["id"], job["exec"]) for job in daemon.get("/jobs")]


def error(daemon):
    return daemon.get("/overview")["sources"][0]["error"]


def test_the_file_is_followed_and_half_of_it_deletes_nothing(embed, database, tmp_path, quick):
    path, whole = tmp_path / "tab", "@reboot echo up >> boots\n@daily rm -r cache/old\n"
    path.write_text(whole)
    app = embed(database, "--crontab", path)
    assert app.until(lambda: lines(tmp_path / "boots")) == ["up"]
    before = jobs(app)
    for text, complaint in (
        ("", "is empty"),
        (whole[:-5], "middle of a line"),
        (whole + "oops\n", "line 3"),
        (whole + "\n# café\n", "line 4: this is not UTF-8"),
    ):
        path.write_text(text, "latin-1")
        until(lambda: complaint in (error(app) or ""))
        assert jobs(app) == before
    with path.open("w") as slow_writer:
        print(whole.splitlines()[0], file=slow_writer, flush=True)
        time.sleep(watcher.SETTLE_SECONDS + 0.5)
        assert jobs(app) == before
        print(whole.splitlines()[1], "@hourly new", sep="\n", file=slow_writer)
    until(lambda: jobs(app) == [*before, (3, "new")] and not error(app))
    path.write_text("@hourly new\n")
    until(lambda: jobs(app) == [(3, "new")])


def test_without_its_flag_a_files_jobs_wait(daemons, tmp_path):
    (tmp_path / "tab").write_text("@hourly true\n")
    daemon = daemons("--crontab", "tab").start()
    for flags in ([], ["--crontab", "tab"]):
        daemon.stop()
        daemon.flags = flags
        assert bool(daemon.start().get("/jobs/1")["next"]) == bool(flags)


@pytest.mark.parametrize("left", ["* * * * * echo kept >> ran\n", "# none\n", ""])
def test_nothing_runs_at_a_start_that_the_file_no_longer_holds(
    embed, database, tmp_path, quick, left
):
    path = tmp_path / "tab"
    path.write_text(
        "* * * * * echo kept >> ran\n@reboot echo boot >> ran\n* * * * * echo gone >> ran\n"
    )
    app = embed(database, "--crontab", path)
    app.until(lambda: app.runs() and app.runs()[0]["ended"])
    app.close()
    (tmp_path / "ran").unlink()
    path.write_text(left)
    app.now += 120
    app.restart()
    assert len(jobs(app)) == 3  # It may be half written.
    app.settle()
    until(lambda: len(jobs(app)) == left.count("echo") if left else error(app))
    assert lines(tmp_path / "ran") == ["kept"] * left.count("echo")


@pytest.mark.parametrize(
    ("text", "folder"), [("@daily pwd\n", ""), ("HOME=/usr\n@daily pwd\n", "/usr")]
)
def test_a_watched_crontab_keeps_the_daemons_folder_unless_it_has_a_home(
    embed, tmp_path, text, folder
):
    (tmp_path / "tab").write_text(text)
    app = embed(None, "--crontab", "tab")
    assert app.output(app.wait(app.fire(1))).decode() == f"{folder or tmp_path}\n"


@pytest.mark.parametrize(
    ("flag", "text"), [("--crontab", "\n61 * * * * a\n"), ("--jobs", "- exec: a\n  cron: @daily")]
)
def test_a_bad_file_ends_the_start(daemons, tmp_path, flag, text):
    (tmp_path / "bad").write_text(text)
    daemon = daemons(flag, "bad").launch()
    assert daemon.process.wait(30) == 1
    assert daemon.log.startswith("minutely: bad: line 2: ")


def test_a_job_file_that_does_not_load_keeps_its_jobs_and_raises_the_alarm(
    daemons, tmp_path, receivers
):
    path, receiver = tmp_path / "jobs.yaml", receivers()
    path.write_text("- {name: a, cron: '@daily', exec: one}\n")
    daemon = daemons("--jobs", path, "--notify", receiver.url).start()
    healthy = daemon.request("GET", "/metrics").body
    path.write_text("- name: a\n  cron: @daily\n")
    until(lambda: receiver.events() == ["source"])
    assert "line 2" in error(daemon)
    assert jobs(daemon) == [(1, "one")]
    figures = [
        line for line in daemon.request("GET", "/metrics").body.splitlines() if b'"--jobs"' in line
    ]
    assert figures
    assert figures[0] not in healthy
    path.write_text(
        "- {name: a, cron: '@daily', exec: two, when: true}\n- {after: a, exec: three}\n"
    )
    until(lambda: receiver.events() == ["source", "recovery"])
    assert (jobs(daemon), error(daemon)) == ([(1, "two"), (2, "three")], None)


def test_a_forgotten_flag_is_reported_until_its_jobs_are_gone(embed, tmp_path, receivers, quick):
    (tmp_path / "tab").write_text("@hourly true\n")
    hook = receivers()
    app = embed(None, "--crontab", tmp_path / "tab", "--notify", hook.url)
    app.restart(crontab=None)
    assert until(hook.events) == ["source"]
    assert "without --crontab" in error(app)
    app.ok("DELETE", "/jobs/1")
    until(lambda: hook.events() == ["source", "recovery"])
    assert (error(app), hook.got[1]["text"]) == (
        None,
        "--crontab is not watched, and has no jobs left",
    )


@pytest.mark.parametrize(
    ("flag", "whole"),
    [
        ("--crontab", "* * * * * echo cache/old >> ran\n@daily backup\n"),
        (
            "--jobs",
            "- cron: '* * * * *'\n  exec: echo cache/old >> ran\n"
            "- {cron: '@daily', exec: backup}\n",
        ),
    ],
)
def test_a_file_that_was_cut_off_is_not_believed_after_a_restart(
    embed, tmp_path, quick, flag, whole
):
    (path := tmp_path / "file").write_text(whole)
    app = embed(None, flag, path)
    before = jobs(app)
    app.close()
    path.write_text(whole.partition("/old")[0])
    app.restart()
    time.sleep(watcher.SETTLE_SECONDS + 0.5)
    app.settle(app.now + 60)
    assert (jobs(app), app.runs(), "its jobs do not run" in error(app)) == (before, [], True)
    path.write_text(whole)
    until(lambda: not error(app))
    app.settle(app.now + 60)
    assert (jobs(app), lines(tmp_path / "ran")) == (before, ["cache/old"])


GUNICORN = [sys.executable, "-m", "gunicorn", "--no-control-socket", "--pythonpath", str(ROOT)]
GUNICORN += ["-b", "127.0.0.1:{port}", "-w", "4"]


@pytest.mark.parametrize(
    "program",
    [None, [*GUNICORN, "-c", str(ROOT / "gunicorn.conf.py"), "app:app"], [*GUNICORN, "app:app"]],
    ids=["app.py", "gunicorn", "gunicorn-without-config"],
)
def test_the_jobs_of_a_broken_file_go_on_when_the_workers_are_replaced(daemons, tmp_path, program):
    (tmp_path / "tab").write_text("@hourly true\n")
    daemon = daemons(program=program, env={"MINUTELY_CRONTAB": "tab"}).start()
    until(lambda: "loaded 1 jobs" in daemon.log)
    (tmp_path / "tab").write_text("oops\n")
    until(lambda: "the jobs from before go on" in daemon.log)
    for worker in daemon.processes()[1:]:
        worker.kill()
    until(lambda: daemon.log.count("from before go on") == 2 or daemon.process.poll() is not None)
    assert daemon.ready().get("/jobs/1")["next"]
    assert daemon.wait(daemon.fire(1))["state"] == "succeeded"


@pytest.mark.parametrize("trouble", ["no flag", "open for writing"])
def test_waiting_takes_no_write_lock(embed, tmp_path, quick, monkeypatch, trouble):
    path = tmp_path / "jobs"
    path.write_text("- {cron: '@daily', exec: date}\n")
    app = embed(None, "--jobs", path)
    app.until(lambda: app.get("/jobs"))
    if trouble == "no flag":
        app.restart(jobs=None)
        until(lambda: error(app))
    callers = []

    def write(*arguments, **options):
        callers.append(sys._getframe(1).f_globals["__name__"])
        return real_write(*arguments, **options)

    real_write = app.store.write
    monkeypatch.setattr(app.store, "write", write)
    with path.open("a") as writer:
        print("- {cron: '@daily', exec: id}", file=writer, flush=True)
        time.sleep(0.5)
        assert [name for name in callers if name.startswith("minutely.sources")] == []


def test_a_job_that_is_paused_in_its_file_while_that_is_not_loaded_stays_paused(embed, tmp_path):
    path = tmp_path / "jobs"
    path.write_text("- {name: a, cron: '@daily', exec: date}\n")
    app = embed(None, "--jobs", path)
    app.until(lambda: app.get("/jobs"))
    app.restart(jobs=None)
    until(lambda: error(app))
    path.write_text("- {name: a, cron: '@daily', exec: date, paused: true}\n")
    app.restart(jobs=path)
    until(lambda: not error(app))
    assert app.get("/jobs/a")["paused"]

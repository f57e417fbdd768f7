"""Real commands that misbehave."""

import subprocess
import sys

import pytest
from harness import is_alive, lines, until

from minutely.keeper.output import HEAD_BYTES, TAIL_BYTES


@pytest.mark.parametrize(
    "text",
    [
        "ls -d .",
        "echo -e a",
        "A=1 printenv A",
        "exit 4",
        "cd /",
        "nosuchprogram x",
        "./script",
        "./plain",
        "ls *t",
        "ls ~",
        "true\nfalse",
        "printenv PWD",
        "cat",
        "ls -d . # note",
        "kill -l 9",
        "yes | head -1",
    ],
)
def test_a_string_runs_as_the_shell_would_run_it(lite, text):
    work = lite.folder / "work"
    work.mkdir()
    (work / "plain").write_text("echo not executable\n")
    (work / "script").write_text("echo no first line\n")
    (work / "script").chmod(0o755)
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    expected = subprocess.run(["/bin/sh", "-c", text], cwd=work, **streams)
    run = lite.execute(text, cwd=str(work))
    assert (run["exit_code"], lite.output(run)) == (expected.returncode, expected.stdout)


def test_a_list_is_an_argv_and_shell_takes_flags(lite):
    assert lite.output(lite.execute(["echo", "$HOME; *"])) == b"$HOME; *\n"
    assert lite.execute("false | true", shell="bash -o pipefail")["exit_code"] == 1


def test_a_command_that_cannot_start_says_why(lite):
    missing_program, missing_folder = (
        lite.execute(["nosuchprogram"]),
        lite.execute("true", cwd="/no/such/folder"),
    )
    assert (missing_program["state"], missing_program["exit_code"]) == ("failed", 127)
    assert "nosuchprogram" in missing_program["reason"]
    assert "/no/such/folder" in missing_folder["reason"]


def test_the_reason_names_no_argument_that_was_taken_for_the_program(lite):
    reason = lite.execute(["nosuchprogram --token=canary"])["reason"]
    assert ("nosuchprogram" in reason, "canary" in reason) == (True, False)


@pytest.mark.parametrize("had_a_follower", [False, True])
def test_a_job_that_nobody_follows_sets_no_variables(app, had_a_follower):
    job = app.add("echo '${setValue(my key=1)}'; echo '${setValue(rows=1)}'")
    if had_a_follower:
        follower = app.add(after=[job["id"]])
        assert app.request("DELETE", f"/jobs/{follower['id']}").status < 300
    run = app.wait(app.fire(job))
    assert (run["state"], run["vars"]) == ("succeeded", {})


def test_a_command_is_told_about_its_run(lite):
    lite.add()
    run = lite.execute(
        "echo $MINUTELY_JOB $MINUTELY_RUN $MINUTELY_DUE $MINUTELY_SHARD/$MINUTELY_SHARDS",
        timezone="Asia/Tokyo",
    )
    assert lite.output(run) == b"2 1 2030-01-01T09:00:30+09:00 0/1\n"


def test_a_command_is_told_its_date_on_the_clock_of_its_job(lite):
    command = "echo $MINUTELY_DUE_DATE $MINUTELY_YESTERDAY $MINUTELY_TIMEZONE"
    run = lite.execute(command, timezone="America/New_York")
    assert lite.output(run) == b"2029-12-31 2029-12-30 America/New_York\n"


@pytest.mark.parametrize(
    ("command", "start", "end"),
    [
        ("seq 500000 >&2; echo done", b"1\n2\n", b"500000\ndone\n"),
        (r"printf 'a\377\376b\n'; echo end", b"a\xff\xfeb\n", b"end\n"),
        (r"printf 'a\000b'", b"a\0b", b"a\0b"),
        ([sys.executable, "-c", "print('€' * 2_000_000)"], "€€".encode(), "€\n".encode()),
        ([sys.executable, "-c", "print('a' * 50_000_000, end='z')"], b"aaa", b"aaz"),
    ],
)
def test_the_start_and_the_end_are_kept_as_bytes(app, monkeypatch, command, start, end):
    monkeypatch.setattr("minutely.log.write", lambda event, fields: None)
    run = app.execute(command, output_limit=HEAD_BYTES + TAIL_BYTES)
    output = app.output(run)
    assert (run["state"], output[: len(start)], output[-len(end) :]) == ("succeeded", start, end)
    assert len(output) < HEAD_BYTES + TAIL_BYTES + 100


def test_output_is_read_by_offset_while_the_command_runs(app):
    run = app.fire(
        app.add(
            "echo one; until [ -e go ]; do sleep 0.01; done; head -c 200000 /dev/zero; echo two"
        )
    )
    app.until(lambda: app.output(run) == b"one\n")
    (app.folder / "go").touch()
    app.wait(run)
    reply = app.request("GET", "/runs/1/output?offset=4")
    assert reply.body == bytes(200_000) + b"two\n"
    assert reply.headers["X-Next-Offset"] == "200008"
    assert (app.output(run, "?offset=200004"), app.output(run, "?offset=200008")) == (b"two\n", b"")


def test_a_gigabyte_and_a_stalled_log_reader_neither_grow_nor_stop_the_daemon(daemons):
    daemon = daemons(stdout=subprocess.PIPE).start()
    daemon.execute("seq 100000")
    processes = [*daemon.processes(), daemon.keeper()]
    before = sum(process.memory_info().rss for process in processes)
    assert daemon.execute("head -c 1000000000 /dev/zero")["state"] == "succeeded"
    assert daemon.execute("yes", timeout=1)["state"] == "timed_out"
    assert sum(process.memory_info().rss for process in processes) - before < 60e6
    assert daemon.is_healthy()
    assert daemon.stop() == 0


@pytest.mark.parametrize("ending", ["timeout", "cancel"])
@pytest.mark.parametrize(
    "command",
    [
        "sh -c 'sleep 300 & echo $! > pid; wait' & wait",
        "setsid sleep 300 & echo $! > pid; wait",
        "(setsid sleep 300 & echo $! > pid); sleep 300",
        "env -i setsid sleep 300 & echo $! > pid; wait",
        "(env -i setsid sleep 300 & echo $! > pid); sleep 300",
    ],
)
def test_the_whole_tree_is_ended(lite, ending, command):
    run = lite.fire(lite.add(command, timeout=1 if ending == "timeout" else None))
    (pid,) = lite.until(lambda: lines(lite.folder / "pid"))
    if ending == "cancel":
        lite.ok("POST", "/runs/1/cancel")
    assert lite.wait(run)["state"] == {"timeout": "timed_out", "cancel": "cancelled"}[ending]
    assert not is_alive(pid)


def test_term_comes_first_and_kill_follows(lite):
    commands = [
        "trap 'echo term' TERM; echo $$ >> pids; while :; do sleep 0.1; done 2>/dev/null",
        "(trap '' TERM; exec sleep 300) & echo $! >> pids; wait",
    ]
    stubborn, only_child = (
        lite.wait(run) for run in [lite.fire(lite.add(text, timeout=1)) for text in commands]
    )
    assert (stubborn["state"], stubborn["exit_code"], lite.output(stubborn)) == (
        "timed_out",
        137,
        b"term\n",
    )
    assert only_child["state"] == "timed_out"
    assert [is_alive(pid) for pid in lines(lite.folder / "pids")] == [False, False]


def test_a_job_that_signals_its_group_ends_only_itself(daemon):
    other = daemon.wait(daemon.fire(daemon.add("sleep 300")), "running")
    assert daemon.execute("kill -TERM 0")["exit_code"] == 143
    assert daemon.get(f"/runs/{other['id']}")["state"] == "running"


def test_a_background_child_neither_holds_the_run_nor_dies_with_it(lite):
    run = lite.execute(
        "(until [ -e go ]; do sleep 0.01; done; echo late; touch alive) & echo started"
    )
    assert (run["state"], lite.output(run)) == ("succeeded", b"started\n")
    (lite.folder / "go").touch()
    assert until((lite.folder / "alive").exists)


def test_the_log_marks_each_line_with_its_job_and_cannot_be_forged(daemon):
    daemon.execute(
        r"printf 'one\r\ntwo\rforged\033[2K\nthree'; exit 2", name="a b", env={"KEY": "canary"}
    )
    until(lambda: "exit_code=2" in daemon.log)
    logged = daemon.log.splitlines()
    first = next(number for number, line in enumerate(logged) if " started " in line)
    found = [line.partition(' job=1 name="a b" run=1 ')[2] for line in logged[first:]]
    assert found[1:4] == ["| one", "| two?forged?[2K", "| three"]
    assert [found[0].split()[0], found[4].split()[0]] == ["started", "failed"]
    assert "canary" not in daemon.log


@pytest.mark.parametrize(
    ("command", "state", "reason"),
    [("exit 24", "succeeded", None), ("exit 23", "failed", "exit status 23")],
)
def test_a_status_that_the_job_lists_is_a_success(lite, command, state, reason):
    run = lite.execute(command, success=[24])
    assert (run["state"], run["reason"], run["exit_code"]) == (state, reason, int(command[-2:]))

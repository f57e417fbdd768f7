import json
import shlex
import subprocess
import sys

import pytest
from harness import until


def test_jobs_are_added_listed_paused_and_removed(daemons):
    daemon = daemons("--require-token").start()
    added = daemon.cli(
        "add",
        "0 9 * * *",
        "echo hi",
        "--name",
        "greet",
        "--timeout",
        "1m",
        "--set",
        "priority=3",
        "--json",
    )
    assert [json.loads(added.stdout)[field] for field in ("id", "timeout", "priority")] == [
        1,
        60,
        3,
    ]
    daemon.cli("add", "--after", "greet", "--", "printf", "-x\033[2J")
    assert "paused" in daemon.cli("pause", "greet").stdout
    daemon.cli("resume", "1")
    header, first, second = daemon.cli("ls").stdout.splitlines()
    assert header.split() == ["ID", "NAME", "CRON", "NEXT", "LAST", "EXEC"]
    assert "T09:00:00+00:00" in first
    assert second.endswith(r"printf -x\x1b[2J")
    refused = daemon.cli("rm", "greet")
    assert (refused.returncode, refused.stderr) == (
        1,
        "minutely: other jobs follow it: job 2; change or delete them first\n",
    )
    daemon.cli("rm", 2, 1)
    assert daemon.cli("ls", "--json").stdout == "[]\n"


def test_run_waits_and_passes_on_the_status(daemon):
    daemon.add('echo "$MINUTELY_VAR_who"; exit 7', name="job", retries=1, retry_delay=0)
    result = daemon.cli("run", "job", "--wait", "--var", "who=you")
    assert (result.returncode, result.stdout) == (7, "you\nyou\n")
    assert (
        daemon.cli("logs", "job").stdout
        == daemon.cli("logs", "job", "--attempt", 1).stdout
        == "you\n"
    )
    assert json.loads(daemon.cli("run", "job", "--wait", "--json").stdout)["exit_code"] == 7


def test_the_output_of_a_deleted_job_is_found_by_its_id(daemon):
    daemon.execute("echo last words")
    daemon.add()
    daemon.cli("rm", 1, 2)
    assert daemon.cli("logs", 1).stdout == "last words\n"
    for job in (2, 3, "misspelt"):
        assert "there is no job" in daemon.cli("logs", "-f", job).stderr


def test_logs_follow_a_running_command(daemon):
    daemon.fire(daemon.add("echo one; until [ -e go ]; do sleep 0.05; done; echo two"))
    command = [sys.executable, "-m", "minutely", "logs", "-f", "1"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as follower:
        assert follower.stdout.readline() == b"one\n"
        (daemon.folder / "go").touch()
        assert (follower.stdout.read(), follower.wait()) == (b"two\n", 0)


def test_flows_groups_and_nodes_are_steered(daemon):
    daemon.add(name="a", cron="0 0 1 1 *", group="g")
    assert daemon.cli("groups", "--limit", "g", 0).stdout.splitlines()[1].split() == [
        "g",
        "0",
        "0",
        "0",
    ]
    assert (
        len(
            daemon.cli(
                "backfill", "a", "--from", "2020-01-01", "--to", "2021-01-01"
            ).stdout.splitlines()
        )
        == 3
    )
    assert json.loads(daemon.cli("priority", 1, -5, "--json").stdout)["priority"] == -5
    daemon.cli("priority", 1, 0)  # Or it would wait for as long as the machine is busy.
    assert "cancelled" in daemon.cli("cancel", 2).stdout
    for action, state in (
        ("pause", "paused"),
        ("resume", "queued"),
        ("cancel", "cancelled"),
        ("retry", "queued"),
    ):
        assert daemon.cli("flow", action, 1).stdout.startswith(f"flow 1: {state}\n")
    daemon.cli("groups", "--limit", "g", 1)
    until(lambda: "succeeded" in daemon.cli("runs", "a").stdout)
    daemon.cli("groups", "--limit", "unused", 5)
    assert "unused" not in daemon.cli("groups", "--forget", "unused").stdout
    assert daemon.cli("nodes", "--disable", "daemon").stdout.splitlines()[1].split()[:4] == [
        "daemon",
        "yes",
        "no",
        "yes",
    ]


def test_without_a_daemon(daemons):
    absent = daemons()
    explained = absent.cli(
        "next", "0 9 * * MON", "--after", "2030-01-01", "-n", 1, "--timezone", "Asia/Tokyo"
    )
    assert explained.stdout == "At 09:00 on Monday\n2030-01-07T09:00:00+09:00\n"
    for arguments, says in (
        (["ls"], "no daemon answers"),
        (["next", "* * * * * *"], "more than once a minute"),
    ):
        result = absent.cli(*arguments)
        assert (result.returncode, len(result.stderr.splitlines()), says in result.stderr) == (
            1,
            1,
            True,
        )


def test_it_imports_no_server_code(daemon):
    imported = daemon.cli("ls", env=daemon.env | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert "minutely.http.client" in imported
    assert not [
        name
        for name in ("flask", "gunicorn", "apscheduler", "sqlite3", "msgspec", "yaml")
        if name in imported
    ]


def test_set_changes_fields_and_takes_text_as_text(daemon):
    daemon.cli(
        "add",
        "@manual",
        "false",
        "--name",
        "job",
        "--note",
        "mine",
        "--timeout",
        5,
        "--env",
        "OLD=1",
    )
    changes = [
        "exec=true",
        "note=7",
        "retries=2",
        "timeout=null",
        'nodes=["a"]',
        "env.a.b=80",
        "env.OLD=null",
    ]
    job = json.loads(daemon.cli("set", "job", *changes, "--json").stdout)
    expected = {
        "exec": "true",
        "note": "7",
        "retries": 2,
        "timeout": None,
        "nodes": ["a"],
        "env": {"a.b": "***"},
    }
    assert job.items() >= expected.items()
    assert daemon.cli("set", "job", "exec=[ -f x ] && y").stdout.endswith("[ -f x ] && y\n")
    assert 'the nearest is "retries"' in daemon.cli("set", "job", "retrys=1").stderr


def test_calls_and_one_off_jobs_are_added(daemon):
    url = f"{daemon.url}/healthz"
    added = daemon.cli("add", "@in", "1h", "--http", url, "--set", "http.headers.Accept=*/*").stdout
    assert ("@at 20" in added, added.endswith(f"GET {url}\n")) == (True, True)
    assert daemon.cli("run", 1, "--wait").returncode == 0
    assert daemon.cli("set", 1, "http.method=HEAD").stdout.endswith(f"HEAD {url}\n")
    assert "2040-01-01T09:00:00" in daemon.cli("add", "@at 2040-01-01T09:00", "date").stdout


def test_several_jobs_are_changed_all_or_none_in_any_order(daemon):
    daemon.add(name="a")
    daemon.add(name="b", after=["a"])
    for action in ("pause", "rm"):
        assert daemon.cli(action, "b", "typo").returncode == 1
    assert [job["paused"] for job in daemon.get("/jobs")] == [False, False]
    assert len(daemon.cli("rm", "a", "b").stdout.splitlines()) == 3
    assert daemon.get("/jobs") == []


def test_a_flow_shows_each_step_and_which_one_failed_and_is_listed_and_counted(daemon):
    daemon.add("printf rows", name="extract")
    daemon.add("echo broken; exit 3", name="load", after=["extract"])
    daemon.add("echo never", name="publish", after=["load"])
    result = daemon.cli("run", "extract", "--wait")
    *ran, skipped = result.stdout.splitlines()
    assert ran == ["== extract (run 1)", "rows", "== load (run 2)", "broken"]
    assert skipped.startswith("== publish (run 3) skipped: ")
    assert (result.returncode, result.stderr) == (
        3,
        "minutely: load (run 2) failed: exit status 3\n",
    )
    assert [job["name"] for job in json.loads(daemon.cli("ls", "--failing", "--json").stdout)] == [
        "load"
    ]
    assert daemon.cli("flows", "--state", "failed").stdout.splitlines()[1].split()[:3] == [
        "1",
        "1",
        "extract",
    ]
    assert len(daemon.cli("flows", "--state", "succeeded").stdout.splitlines()) == 1
    counts = [line.split() for line in daemon.cli("stats").stdout.splitlines()[1:]]
    assert {(of, state, int(today) + int(yesterday)) for of, state, today, yesterday in counts} >= {
        ("runs", "succeeded", 1),
        ("flows", "failed", 1),
    }


def test_the_shell_completes_commands(daemons):
    absent = daemons()
    asked = {"_MINUTELY_COMPLETE": "bash_complete", "COMP_WORDS": "minutely ap", "COMP_CWORD": "1"}
    assert absent.cli(env=absent.env | asked).stdout == "plain,apply\n"


@pytest.mark.parametrize(
    ("words", "cron", "command"),
    [
        (["0 6 * * *", "date"], "0 6 * * *", "date"),
        (["TZ=UTC */5 * * * *", "date"], "TZ=UTC */5 * * * *", "date"),
        (["@every", "1h", "date"], "@every 1h", "date"),
        (["TZ=UTC date"], None, "TZ=UTC date"),
        (["7z", "x"], None, ["7z", "x"]),
    ],
)
def test_a_job_that_follows_another_may_have_a_schedule_too(daemon, words, cron, command):
    daemon.add(name="a")
    job = json.loads(daemon.cli("add", *words, "--after", "a", "--json").stdout)
    assert (job["cron"], job["exec"], job["after"]) == (cron, command, ["a"])


@pytest.mark.parametrize(
    "line",
    [
        "logs",
        "logs a --run 3",
        "add date",
        "set a retries",
        "set a id=5",
        "add @daily date --set exec=ls",
        "nodes --enable a --disable a",
        "flow pause 1 --force",
    ],
)
def test_wrong_usage_has_its_own_status(daemons, line):
    assert daemons().cli(*line.split()).returncode == 2


def test_waiting_for_a_run_goes_on_through_a_restart(daemon):
    daemon.add("echo one; until [ -e go ]; do sleep 0.05; done; echo two; exit 7")
    command = [sys.executable, "-m", "minutely", "run", "1", "--wait"]
    with subprocess.Popen(command, env=daemon.env, stdout=subprocess.PIPE) as waiter:
        assert waiter.stdout.readline() == b"one\n"
        daemon.kill()
        (daemon.folder / "go").touch()
        daemon.start()
        assert (waiter.stdout.read(), waiter.wait()) == (b"two\n", 7)


def test_a_value_that_looks_like_json_but_is_not_is_refused(daemon):
    daemon.add(name="job")
    for change in ("nodes=[edge]", "exec=['ls','canary']", "http.body={a:1}", 'exec="$A" "$B"'):
        result = daemon.cli("set", "job", change)
        assert (result.returncode, "not valid JSON" in result.stderr) == (2, True)
        assert "canary" not in result.stderr
    daemon.cli("set", "job", 'exec="[ -f x ]"', "note=[urgent] call me", "paused=true", "shards=2")
    job = daemon.get("/jobs/job")
    expected = {"exec": "[ -f x ]", "note": "[urgent] call me", "paused": True, "shards": 2}
    assert job.items() >= expected.items()


def test_set_cron_says_that_every_word_is_the_command(daemon):
    daemon.add(name="a")
    added = daemon.cli("add", "5 x", "y", "--after", "a", "--set", "cron=null", "--json")
    job = json.loads(added.stdout)
    assert (job["cron"], job["exec"]) == (None, ["5 x", "y"])


def test_an_empty_argument_is_refused_and_never_means_all(daemon):
    daemon.add(name="a")
    lines = [
        "ls ''",
        "ls --project ''",
        "runs ''",
        "flows ''",
        "logs ''",
        "rm ''",
        "set '' note=x",
        "nodes --disable ''",
        "groups --forget ''",
        "add @daily date --cwd ''",
        "next @daily --timezone ''",
        "backup copy.db --data ''",
        "--url '' ls",
        "--data '' ls",
    ]
    for line in lines:
        result = daemon.cli(*shlex.split(line), cwd=daemon.folder)
        assert (line, result.returncode > 0, "empty" in result.stderr) == (line, True, True)
    assert len(daemon.get("/jobs")) == 1


def test_a_period_is_named_run_forced_and_listed_by_date(daemon):
    def cli(*arguments):
        result = daemon.cli(*arguments, "--json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    daemon.add(name="a", cron="0 1 1 1 *")
    daemon.add(name="b", cron="0 2 1 1 *")
    added = cli("add", "0 6 1 1 *", "true", "--after", "a", "--after", "b", "--period", "a=today")
    assert added["period"] == {"a": "today"}
    assert cli("set", 3, "period.b=this_month")["period"] == {"a": "today", "b": "this_month"}
    assert cli("set", 3, "period=today")["period"] == "today"

    waiting = cli("run", 3, "--due", "2020-01-01T06:00Z")
    assert (waiting["state"], waiting["date"]) == ("waiting", "2020-01-01")
    assert [firing["job"] for firing in waiting["missing"]] == [1, 2]
    cli("cancel", waiting["id"])
    assert daemon.wait(cli("retry", waiting["id"], "--force"))["state"] == "succeeded"
    forced = cli("run", 3, "--due", "2021-01-01T06:00Z", "--force", "--wait")
    assert forced["state"] == "succeeded"

    assert [run["id"] for run in cli("runs", "--date", "2020-01-01")] == [waiting["id"]]
    assert [flow["id"] for flow in cli("flows", "--date", "2021-01-01")] == [forced["flow"]]
    assert daemon.request("GET", "/runs?date=2021-02-30").json["field"] == "date"

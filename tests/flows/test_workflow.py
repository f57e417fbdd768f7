import random
import signal
import time
from collections import Counter

import pytest
from harness import lines

from minutely.errors import Refusal
from minutely.flows import condition
from minutely.store.rows import Variable

BLOCK = "until [ -e go ]; do sleep 0.01; done"


def sets(name, value):
    return f"echo '${{setValue({name}={value})}}'"


def build(app, **jobs):
    """Each job is (command, the names that it follows, other fields). The last is posted first."""
    body = []
    for name, (command, after, *fields) in jobs.items():
        trigger = {"after": after.split()} if after else {"cron": "@manual"}
        body.insert(0, {"name": name, "exec": command} | trigger | (fields[0] if fields else {}))
    return app.ok("POST", "/jobs", body)


def test_a_join_waits_for_all_and_the_runs_share_flow_and_due(app):
    note = "echo {} >> order".format
    build(
        app,
        a=(note("a"), ""),
        b=(f"sleep 0.1; {note('b')}", "a"),
        c=(note("c"), "a"),
        d=(note("d"), "b c"),
    )
    steps = app.steps(app.fire("a"))
    assert lines(app.folder / "order") == ["a", "c", "b", "d"]
    assert len({(step["flow"], step["due"]) for step in steps.values()}) == 1
    assert app.states(app.fire("b")) == {"b": "succeeded", "d": "succeeded"}


def test_unsound_graphs_are_refused_with_the_names(app):
    build(app, a=("true", ""), b=("true", "a"), c=("true", "b"), other=("true", ""))
    before = app.get("/jobs")
    for call, status, words in (
        (("PATCH", "/jobs/a", {"after": ["c"]}), 400, ["cycle", "a", "b", "c"]),
        (("PATCH", "/jobs/b", {"after": ["b"]}), 400, ["cycle", "b"]),
        (("POST", "/jobs", {"exec": "true", "after": ["ghost"]}), 400, ['"ghost";']),
        (
            ("POST", "/jobs", {"exec": "true", "after": ["c", "other"], "on": "always"}),
            400,
            ["different flows"],
        ),
        (("DELETE", "/jobs/a"), 409, ["b;"]),
    ):
        reply = app.request(*call)
        assert reply.status == status
        assert all(word in reply.json["error"] for word in words), reply
    assert app.get("/jobs") == before


def test_a_rename_keeps_the_links(app):
    build(app, a=("true", ""), b=("true", "a"))
    app.ok("PATCH", "/jobs/a", {"name": "z"})
    assert app.get("/jobs/b")["after"] == ["z"]
    assert [job["name"] for job in app.get("/jobs?workflow=b")] == ["b", "z"]


def test_variables_reach_later_jobs_as_text_and_the_later_parent_wins(app):
    middle = f"seq 100000; {sets('deep', 'found')}; seq 100000"
    middle += f"; {sets('x', 'first')}; {sets('PATH', '/evil')}"
    build(
        app,
        a=(middle, ""),
        early=(sets("y", "early") + "; " + sets("x", "$(touch pwned); rm x"), "a"),
        late=("sleep 0.2; " + sets("y", "late"), "a"),
        join=(
            'echo "$MINUTELY_VAR_deep|$MINUTELY_VAR_x|$MINUTELY_VAR_y|$MINUTELY_VAR_n"; ls -d .',
            "late early",
        ),
    )
    join = app.steps(app.fire("a", n=5))["join"]
    assert app.output(join) == b"found|$(touch pwned); rm x|late|5\n.\n"
    assert not (app.folder / "pwned").exists()


def test_flows_at_once_keep_their_own_values(app):
    build(
        app,
        a=('echo "\\${setValue(v=$MINUTELY_VAR_n)}"', "", {"overlap": "allow"}),
        b=("echo $MINUTELY_VAR_v", "a"),
    )
    started = [app.fire("a", n=n) for n in range(20)]
    assert [int(app.output(app.steps(run)["b"])) for run in started] == list(range(20))


@pytest.mark.parametrize(
    "command", [sets("bad name", 1), sets("big", "x" * 9000), sets("huge", "x" * 90_000)]
)
def test_a_variable_that_cannot_be_kept_fails_the_run(lite, command):
    build(lite, a=(command, ""), b=("true", "a"))
    run = lite.wait(lite.fire("a"))
    assert (run["state"], "variable" in run["reason"]) == ("failed", True)


@pytest.mark.parametrize(("rows", "taken"), [(0, "none"), (9, "few"), (10, "many")])
def test_branches_with_a_default_and_a_join(app, rows, taken):
    build(
        app,
        a=(sets("rows", rows), ""),
        none=("true", "a", {"when": "rows == 0"}),
        many=("true", "a", {"when": "rows > 9"}),
        few=("true", "a", {"when": "else"}),
        join=("true", "none few many"),
    )
    assert {name for name, state in app.states(app.fire("a")).items() if state == "succeeded"} == {
        "a",
        taken,
        "join",
    }


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ten > 9", True),
        ("ten > nine", True),
        ("ten == 10.0", True),
        ("ten == '10'", True),
        ("code == '7'", False),
        ("code == 7", True),
        ("word == 1", False),
        ("word in ['a', 'full']", True),
        ("ten in (1, 10)", True),
        ("'ul' in word", True),
        ("not off", True),
        ("off == false", True),
        ("zero", False),
        ("ten % 2 == 0", True),
        ("-1 < zero < nine / 2", True),
        ("tenth + 0.2 == 0.3", True),
        ("word != 'full' or ten <= 9", False),
        ("${ten} > 9 && !${off}", True),
        ("${zero} || ${word} != 'full'", False),
        ('"${word}" == "full"', True),
        ("'a && !b' == 'a and not b'", False),
    ],
)
def test_conditions_mean_what_a_person_means(text, expected):
    values = {
        "ten": "10",
        "nine": " 9",
        "code": "007",
        "word": "full",
        "off": "false",
        "zero": 0,
        "tenth": "0.1",
    }
    assert (
        condition.holds(text, {name: Variable(0, 0, value, 0) for name, value in values.items()})
        is expected
    )


@pytest.mark.parametrize(
    "text", ["", "a ==", "a = 1", "a.b", "f(1)", "9 ** 9", "a[0]", "${a b} > 1", "-" * 900 + "1"]
)
def test_a_bad_condition_is_refused_on_saving(text):
    with pytest.raises(Refusal, match="cannot read when"):
        condition.check(text)


@pytest.mark.parametrize(
    ("when", "says"), [("ghost > 1", '"ghost"'), ("word > 1", "not a number"), ("1 / 0", "zero")]
)
def test_a_condition_that_cannot_be_decided_fails_its_run(app, when, says):
    build(app, a=("true", ""), b=("true", "a", {"when": when}))
    step = app.steps(app.fire("a", word="x"))["b"]
    assert (step["state"], says in step["reason"]) == ("failed", True)


def test_a_job_with_a_time_waits_for_other_flows(app):
    build(app, a=("true", ""), b=("true", ""), report=("true", "a b", {"cron": "0 6 * * *"}))
    report = app.get("/jobs/report")
    app.wait(app.fire("a"))
    app.settle("2030-01-01T06:00Z")
    (run,) = app.runs(report)
    assert (run["state"], run["reason"]) == ("waiting", "waits for a success of b")
    app.fire("b")
    assert app.wait(run)["state"] == "succeeded"
    app.settle("2030-01-02T06:00Z")
    app.settle("2030-01-03T06:00Z")
    assert [run["state"] for run in app.runs(report)] == ["succeeded", "skipped", "waiting"]


@pytest.mark.parametrize(
    ("overlap", "states"),
    [
        ("skip", ["running", "skipped"]),
        ("wait", ["running", "waiting"]),
        ("replace", ["cancelled", "running"]),
        ("allow", ["running", "running"]),
    ],
)
def test_the_first_jobs_overlap_covers_the_whole_flow(app, overlap, states):
    build(app, a=("true", "", {"overlap": overlap}), b=(BLOCK, "a"))
    first = app.wait(app.fire("a"))
    flows = [first["flow"], app.fire("a")["flow"]]
    app.until(lambda: [app.get(f"/flows/{id}")["state"] for id in flows] == states)


def test_a_groups_limit_is_never_exceeded(app):
    app.ok("PUT", "/groups/db", {"limit": 3})
    command = "echo 1 >> load; sleep 0.05; echo -1 >> load"
    build(app, a=("true", ""), **{f"s{n}": (command, "a", {"group": "db"}) for n in range(20)})
    app.steps(app.fire("a"))
    changes = list(map(int, lines(app.folder / "load")))
    assert max(sum(changes[:n]) for n in range(len(changes))) == 3


def test_pause_resume_and_cancel(app):
    build(app, a=(BLOCK, ""), b=("sleep 300", "a"), tidy=("true", "b", {"on": "always"}))
    first = app.wait(app.fire("a"), "running")
    app.ok("POST", "/flows/1/pause")
    (app.folder / "go").touch()
    app.wait(first)
    app.settle()
    assert (app.get("/flows/1")["state"], app.get("/jobs/b")["last"]["reason"]) == (
        "paused",
        "its flow is paused",
    )
    app.ok("POST", "/flows/1/resume")
    app.wait(app.get("/jobs/b")["last"], "running")
    app.ok("POST", "/flows/1/cancel")
    assert app.states(first) == {"a": "succeeded", "b": "cancelled", "tidy": "cancelled"}


def test_retry_keeps_what_succeeded_and_runs_the_mended_job(app):
    build(
        app,
        a=("echo a >> ran; " + sets("x", 1), ""),
        b=("false", "a"),
        c=("echo c$MINUTELY_VAR_x >> ran", "b"),
    )
    first = app.fire("a")
    assert app.states(first) == {"a": "succeeded", "b": "failed", "c": "skipped"}
    app.ok("PATCH", "/jobs/b", {"exec": "true"})
    app.ok("POST", "/flows/1/retry")
    assert set(app.states(first).values()) == {"succeeded"}
    assert lines(app.folder / "ran") == ["a", "c1"]
    assert app.request("POST", "/flows/1/retry").status == 409


@pytest.mark.parametrize("overlap", ["skip", "replace", "allow"])
def test_backfill_runs_whole_flows_in_order(app, overlap):
    note = "echo {} $MINUTELY_DUE >> ran".format
    build(app, a=(note("a"), "", {"cron": "0 3 * * *", "overlap": overlap}), b=(note("b"), "a"))
    for _ in range(2):
        firsts = app.ok(
            "POST", "/jobs/a/backfill", {"from": "2029-05-01T03:00:00Z", "to": "2029-05-03"}
        )
        app.steps(firsts[-1])
    expected = [f"{name} 2029-05-0{day}T03:00:00+00:00" for day in "123" for name in "ab"]
    assert lines(app.folder / "ran") == expected * 2
    assert (
        app.request("POST", "/jobs/a/backfill", {"from": "1980-01-01", "to": "2029-01-01"}).status
        == 400
    )


def test_edits_in_mid_flow_change_its_commands_but_not_its_shape(app):
    build(
        app, a=(BLOCK, ""), edited=("false", "a"), deleted=("true", "a"), moved=("true", "deleted")
    )
    first = app.wait(app.fire("a"), "running")
    app.ok("PATCH", "/jobs/edited", {"exec": "true"})
    app.ok("PATCH", "/jobs/moved", {"after": ["a"]})
    app.ok("DELETE", "/jobs/deleted")
    app.add(name="added", after=["a"])
    (app.folder / "go").touch()
    assert app.states(first) == {
        "a": "succeeded",
        "edited": "succeeded",
        "deleted": "cancelled",
        "moved": "skipped",
    }


def test_a_follower_waits_for_every_shard_and_only_failed_shards_are_retried(app):
    shard = "echo $MINUTELY_SHARD/$MINUTELY_SHARDS $MINUTELY_SHARD_TEXT >> ran"
    shard += "; [ -e go -o $MINUTELY_SHARD != 1 ]"
    build(app, a=(shard, "", {"shards": ["x", "y", "z"]}), b=("true", "a"))
    first = app.fire("a")
    assert app.states(first)["b"] == "skipped"
    (app.folder / "go").touch()
    app.ok("POST", "/flows/1/retry")
    assert app.states(first)["b"] == "succeeded"
    assert sorted(lines(app.folder / "ran")) == ["0/3 x", "1/3 y", "1/3 y", "2/3 z"]


def test_random_graphs_follow_the_rules(app):
    for seed in range(25):
        chance = random.Random(seed)
        jobs, outcome = {}, {}
        for name in (f"g{seed}-{n}" for n in range(chance.randint(2, 12))):
            parents = chance.sample(list(jobs), min(len(jobs), chance.randint(1, 3)))
            on = chance.choice(["success"] * 4 + ["failure", "always"]) if parents else "success"
            works, is_wanted = chance.random() < 0.8, chance.random() < 0.8
            seen = {outcome[parent] for parent in parents}
            is_broken = bool(seen & {"failed", "blocked"})
            if on == "success" and is_broken:
                outcome[name] = "blocked"
            elif (
                (on == "success" and seen == {"off"})
                or (on == "failure" and not is_broken)
                or not is_wanted
            ):
                outcome[name] = "off"
            else:
                outcome[name] = "succeeded" if works else "failed"
            command = f"echo {name} >> ran{seed}; exit {int(not works)}"
            jobs[name] = (command, " ".join(parents), {"on": on, "when": str(is_wanted).lower()})
        build(app, **jobs)
        expected = {
            name: "skipped" if state in ("off", "blocked") else state
            for name, state in outcome.items()
        }
        assert app.states(app.fire(f"g{seed}-0")) == expected, seed
        ran = lines(app.folder / f"ran{seed}")
        assert sorted(ran) == sorted(name for name in jobs if expected[name] != "skipped")
        assert all(
            ran.index(parent) < ran.index(name)
            for name in ran
            for parent in jobs[name][1].split()
            if parent in ran
        )


def test_a_flow_survives_kill_9_at_any_point(daemon):
    steps = {
        f"s{n}": (
            f"echo $MINUTELY_RUN >> ran; sleep 0.0{n % 3}",
            f"s{n - 1}" if n else "",
            {"on": "always"},
        )
        for n in range(30)
    }
    steps["s0"] = (*steps["s0"][:2], {"overlap": "allow"})
    build(daemon, **steps)
    chance, firsts = random.Random(1), []
    for _ in range(6):
        firsts.append(daemon.fire("s0"))
        time.sleep(chance.uniform(0, 0.15))
        daemon.signal_all(signal.SIGKILL)
        daemon.process.wait()
        daemon.start()
    ended = [step for first in firsts for step in daemon.steps(first).values()]
    ran = Counter(map(int, lines(daemon.folder / "ran")))
    assert max(ran.values()) == 1
    assert all(step["state"] == "succeeded" and ran[step["id"]] for step in ended)


def test_a_backfill_costs_a_job_none_of_its_regular_firings(app):
    build(app, a=("true", "", {"cron": "0 3 * * *"}), b=(BLOCK, "a"))
    app.wait(app.ok("POST", "/jobs/a/backfill", {"from": "2029-05-01", "to": "2029-05-01"})[0])
    app.tick("2030-01-01T03:00Z")
    (app.folder / "go").touch()
    assert app.states(app.get("/jobs/a")["last"]) == {"a": "succeeded", "b": "succeeded"}


def test_a_job_that_is_followed_cannot_be_deleted_however_its_id_is_spelled(app):
    app.add()
    app.add(cron="@daily", after=["01"])
    assert app.request("DELETE", "/jobs/1").status == 409


def test_a_step_that_waits_for_its_own_job_goes_on_after_an_edit(app):
    build(app, a=("true", ""), b=(BLOCK, "a"))
    app.fire("b")
    first = app.wait(app.fire("a"))
    app.ok("PATCH", "/jobs/b", {"after": None, "cron": "@manual"})
    (app.folder / "go").touch()
    assert app.states(first) == {"a": "succeeded", "b": "succeeded"}


def test_else_looks_only_at_jobs_that_follow_the_same_ones(app):
    build(
        app,
        a=(sets("rows", 0), ""),
        check=(sets("bad", 1), "a"),
        quiet=("true", "a", {"when": "else"}),
        warn=("true", "a check", {"when": "bad > 0"}),
    )
    assert set(app.states(app.fire("a")).values()) == {"succeeded"}


def test_a_secret_inside_a_variable_stays_masked_below(app):
    env = {"env": {"DB_PASS": "canary-canary"}}
    build(
        app,
        a=('echo "\\${setValue(url=pg://u:$DB_PASS@h/db)}"', "", env),
        b=("echo ${MINUTELY_VAR_url%/*}", "a"),
    )
    step = app.steps(app.fire("a"))["b"]
    assert (app.output(step), step["vars"]) == (b"pg://u:***@h\n", {"url": "***"})
    bad_key = 'echo "\\${setValue(x$A_KEY=1)}"'
    build(app, c=(bad_key, "", {"env": {"A_KEY": "canary_canary"}}), d=("true", "c"))
    assert app.wait(app.fire("c"))["state"] == "failed"
    assert b"canary" not in app.request("GET", "/runs").body


def test_a_retry_by_hand_ends_the_delay_before_the_next_attempt(lite):
    run = lite.fire(lite.add("test -e mended", retries=1, retry_delay="1h"))
    lite.wait(run, "waiting")
    (lite.folder / "mended").touch()
    lite.ok("POST", f"/runs/{run['id']}/retry")
    assert [lite.wait(run)[field] for field in ("state", "attempt")] == ["succeeded", 2]


def test_a_listed_flow_shows_the_run_that_held_it_up(app):
    build(
        app,
        a=("true", ""),
        off=("true", "a", {"when": "false"}),
        b=("test $MINUTELY_VAR_works = yes", "a"),
        c=("true", "b"),
    )
    app.steps(app.fire("a", works="yes"))
    app.steps(app.fire("a", works="no"))
    app.ok("PATCH", "/jobs/c", {"paused": True})
    last = app.fire("a", works="yes")
    app.steps(last)
    flows = app.get("/flows")
    shown = [(flow["state"], flow["holdup"] and flow["holdup"]["name"]) for flow in flows]
    assert shown == [("skipped", "c"), ("failed", "b"), ("succeeded", None)]
    assert app.get(f"/flows/{last['flow']}")["holdup"] == flows[0]["holdup"]

"""Plans, owners and exports."""

from concurrent.futures import ThreadPoolExecutor

import pytest


def job(name, **fields):
    return (
        {"name": name, "exec": "true"} | ({} if "after" in fields else {"cron": "@daily"}) | fields
    )


def put(app, jobs, query="source=f"):
    return app.ok("PUT", f"/jobs?{query}", jobs)


def names(app):
    return [each["name"] for each in app.get("/jobs")]


def export(app):
    return app.request("GET", "/export").body


def test_a_plan_changes_nothing_and_says_what_would_change(app):
    before = put(app, [job("same"), job("edited", env={"KEY": "old-secret"}), job("gone")])
    new = [
        job("same"),
        job("edited", cron="* 3 * * *", env={"KEY": "new-secret"}),
        job("new", after=["same"]),
    ]
    reply = app.request("PUT", "/jobs?source=f&prune=true&dry_run=true", new)
    plan = reply.json
    assert {
        action: [each["name"] for each in plan[action]] for action in ("create", "change", "delete")
    } == {
        "create": ["new"],
        "change": ["edited"],
        "delete": ["gone"],
    }
    (change,) = plan["change"]
    assert change["fields"] == {"cron": "* 3 * * *", "env": {"KEY": "***"}}
    assert (change["was"]["cron"], change["firings_per_day"]) == ("@daily", 60)
    assert b"secret" not in reply.body
    assert app.get("/jobs") == before
    applied = put(app, new, "source=f&prune=true")
    assert names(app) == ["same", "edited", "new"]
    assert put(app, new, "source=f&prune=true") == applied == app.get("/jobs")
    assert not any(put(app, new, "source=f&prune=true&dry_run=true").values())


def test_firings_a_day(lite):
    counts = {
        "0 9 * * MON": 1,
        "*/7 9-10 * * *": 18,
        "@every 90s": 960,
        "@manual": 0,
        "@at 2040-01-01T00:00Z": 1,
    }
    plan = put(lite, [job(None, cron=cron) for cron in counts], "dry_run=true")
    assert {each["cron"]: each["firings_per_day"] for each in plan["create"]} == counts


def test_pruning_is_asked_for_and_takes_only_the_sources_own(app):
    app.add(name="mine")
    put(app, [job("other")], "source=g")
    put(app, [job("a"), job("b")])
    assert "--prune" in put(app, [job("a")], "source=f&dry_run=true")["notes"][0]
    put(app, [job("a")])
    for jobs, query in (([], "source=f&prune=true"), ([job("a")], "prune=true")):
        assert app.request("PUT", f"/jobs?{query}", jobs).status == 400
    assert names(app) == ["mine", "other", "a", "b"]
    put(app, [job("c")], "source=f&prune=true")
    assert names(app) == ["mine", "other", "c"]


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_it_is_all_or_none(app, dry_run):
    put(app, [job("a"), job("followed")])
    app.add(name="follower", after=["followed"])
    before = app.get("/jobs")
    for jobs, code in (
        ([job("a", retries=1), job("new")], "conflict"),
        ([job("followed"), job("x", after=["y"]), job("y", after=["x"])], "cycle"),
        ([job("followed"), job("x", after=["a"])], None),
        ([job("followed"), job("a"), job(None, id=1)], "conflict"),
        ([job("followed"), job("a", retries=1, revision="old")], "conflict"),
    ):
        reply = app.request("PUT", f"/jobs?source=f&prune=true&dry_run={dry_run}", jobs)
        assert reply.status in (400, 409), jobs
        assert reply.json["code"] == code or not code
        assert app.get("/jobs") == before


def test_a_workflow_is_pruned_whole(app):
    put(app, [job("keep"), job("a"), job("b", after=["a"])])
    assert len(put(app, [job("keep")], "source=f&prune=true&dry_run=true")["delete"]) == 2
    put(app, [job("keep")], "source=f&prune=true")
    assert names(app) == ["keep"]


def test_an_operators_pause_is_kept_unless_the_file_names_it(app):
    put(app, [job("a")])
    app.ok("PATCH", "/jobs/a", {"paused": True})
    assert put(app, [job("a", retries=1)])[0]["paused"]
    assert put(app, [job("a", paused=False)])[0]["next"]


def test_anothers_job_is_not_taken_without_a_word(app):
    app.add(name="loose", cron="@daily")
    put(app, [job("owned")], "source=g")
    first, second = put(app, [job("loose"), job("owned")], "source=f&dry_run=true")["notes"]
    assert ("taken over" in first, "belongs to g" in second) == (True, True)
    assert [each["source"] for each in put(app, [job("loose"), job("owned")])] == ["f", "g"]
    refused = app.request("PUT", "/jobs?source=f", [job("owned", retries=1)])
    assert (refused.status, refused.json["item"], "belongs to g" in refused.json["error"]) == (
        409,
        0,
        True,
    )
    assert put(app, [job("owned", retries=1)], "source=f&take_over=true")[0]["source"] == "f"
    assert put(app, [job("owned")], "")[0]["source"] == "f"


def test_jobs_without_names_are_not_made_twice(app):
    jobs = [job(None, exec="a"), job(None, exec="a"), job(None, exec="b x")]
    assert put(app, jobs) == put(app, jobs)
    assert [each["id"] for each in put(app, [*jobs[:2], job(None, exec="b x", retries=1)])] == [
        1,
        2,
        3,
    ]
    assert [each["id"] for each in put(app, [job("now-named", exec="a")])] == [1]


def test_applies_at_the_same_time_make_each_job_once(daemon):
    jobs = [job(None, exec=f"true {n}") for n in range(300)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: put(daemon, jobs), range(4)))
        list(pool.map(lambda n: put(daemon, [job("a", retries=n % 100)], ""), range(100)))
    assert len(daemon.get("/jobs")) == 301


def fill(app):
    parent = app.add(
        "echo 'a: b' # 1e3\n\x1b é\u2028😀", note="null", project="no", timeout=1.5, cwd="~"
    )
    named = app.add(
        ["printf", "010"], name="named", cron="0 9 * * *", timezone="Asia/Tokyo", paused=True
    )
    app.add("true", after=[parent["id"]], on="always", when="true")
    app.add("true", name="by-id", after=[named["id"]], shards=["1", "true"])
    app.add("twin", cwd="/a"), app.add("twin", cwd="/b"), app.add("twin", cwd="/b")
    app.add(
        None,
        http={
            "url": "http://localhost:9092/",
            "body": {
                "n": 1,
                "s": "1",
                "e": "",
                "list": [None, 1e-7, 1e30, "1e3", "0o7", "09", "~"],
            },
        },
    )
    app.ok("PUT", "/crontab", b"@daily from a crontab\n")


def test_an_export_changes_nothing_on_its_own_daemon(app):
    fill(app)
    app.add(
        "echo $WORD", name="secret", env={"WORD": "value"}, notify=["http://localhost:9092/hook"]
    )
    before = [each | {"source": None} for each in app.get("/jobs")]
    text = export(app)
    assert not [
        word for word in (b"id:", b"retries", b"value", b"hook", b"GET", b"method") if word in text
    ]
    for _ in range(2):
        plan = app.ok("PUT", "/apply?source=f&prune=true&dry_run=true", text)
        assert plan["create"] == plan["change"] == plan["delete"] == []
        app.ok("PUT", "/apply?source=f&prune=true", text)
        assert [each | {"source": None} for each in app.get("/jobs")] == before
    edited = app.ok(
        "PUT",
        "/apply?source=f",
        text.replace(b"always", b"failure").replace(b"cwd: /a", b"cwd: /c"),
    )
    assert [each["id"] for each in edited] == [each["id"] for each in before]
    assert app.output(app.wait(app.fire("secret"))) == b"value\n"


def test_jobs_whose_file_is_not_loaded_are_exported_as_paused(embed, tmp_path):
    (tmp_path / "jobs").write_text("- {name: a, cron: '@daily', exec: x}\n")
    app = embed(None, "--jobs", "jobs")
    app.until(lambda: app.get("/jobs"))
    app.restart(jobs=None)
    app.tick()
    assert b"paused: true" in export(app)
    assert app.ok("PUT", "/apply?source=f", export(app)) == app.get("/jobs")


def test_an_export_loads_on_another_daemon_which_names_the_secrets_that_it_needs(lite, daemon):
    fill(lite)
    daemon.add(name="its-own")
    daemon.ok("PUT", "/apply?source=f", export(lite))
    daemon.ok("DELETE", "/jobs/its-own")
    assert export(daemon) == export(lite)
    lite.add(name="one", env={"KEY": "a", "OTHER": "b", "FROM_FILE": {"file": "/run/secrets/x"}})
    lite.add(
        name="two",
        ping="http://localhost:9092/ping",
        notify="http://localhost:9092/hook",
        env={"A": "b"},
    )
    first, second = (
        daemon.request("PUT", "/apply?source=f", export(lite)).json["error"].splitlines()
    )
    assert 'env "KEY", env "OTHER" is masked' in first
    assert 'env "A", notify "***1", ping is masked' in second


def test_a_one_off_job_that_ran_does_not_run_again_from_a_file(lite, daemon):
    jobs = [job("once", cron="@at 2020-01-01T00:00:00Z")]
    put(lite, jobs)
    lite.until(lambda: [run for run in lite.runs() if run["ended"]])
    lite.settle(lite.now + 30 * 86400)
    put(lite, jobs)
    lite.settle(lite.now + 1)
    assert len(lite.runs()) == 1
    daemon.ok("PUT", "/apply?source=f", export(lite))
    assert daemon.until(daemon.runs)[0]["state"] == "skipped"


def test_a_stored_secret_stays_masked_in_plans_and_exports_and_keeps_its_value(lite):
    jobs = [job("a", exec='test "$PIN" = can"ary"', env={"PIN": {"secret": "canary"}})]
    assert b"canary" not in lite.request("PUT", "/jobs?source=f&dry_run=true", jobs).body
    put(lite, jobs)
    text = export(lite)
    assert (b"secret: '***'" in text, b"canary" in text) == (True, False)
    edited = text.replace(b"@daily", b"@weekly")
    (change,) = lite.ok("PUT", "/apply?source=f&dry_run=true", edited)["change"]
    assert change["fields"] == {"cron": "@weekly"}
    lite.ok("PUT", "/apply?source=f", edited)
    assert lite.wait(lite.fire("a"))["state"] == "succeeded"


def test_a_period_for_each_job_survives_export_and_renames(lite, daemon):
    nameless, named = lite.add(cron="@hourly"), lite.add(name="load", cron="@daily")
    period = {str(nameless["id"]): "yesterday", "load": "today"}
    lite.add(name="report", cron="0 6 * * *", after=[nameless["id"], "load"], period=period)
    plan = lite.ok("PUT", "/apply?source=f&dry_run=true", export(lite))
    assert plan["create"] == plan["change"] == []
    lite.ok("PUT", "/apply?source=f", export(lite).replace(b"today", b"latest"))
    assert lite.get("/jobs/report")["period"] == period | {"load": "latest"}
    put(lite, [job("fill", id=named["id"])])
    daemon.add(name="takes-the-first-id")
    *_, report = daemon.ok("PUT", "/apply?source=f", export(lite))
    assert report["period"] == {"job 1": "yesterday", "fill": "latest"}


@pytest.mark.parametrize("dry_run", ["true", "false"])
def test_a_dry_run_refuses_a_schedule_that_gives_a_follower_too_many_firings(lite, dry_run):
    follower = job("sum", after=["feed"], period="last_month")
    put(lite, [job("feed"), follower])
    jobs = [job("feed", cron="* * * * *"), follower]
    assert lite.request("PUT", f"/jobs?source=f&dry_run={dry_run}", jobs).status == 400

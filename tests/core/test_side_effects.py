"""What happens to one job or run harms no other."""

from harness import until

BLOCK = "until [ -e go ]; do sleep 0.01; done"


def test_a_group_named_none_is_a_group_like_any_other(lite):
    lite.ok("PUT", "/groups/None", {"limit": 0})
    lite.fire(lite.add(group="None"))
    assert lite.execute("true")["state"] == "succeeded"


def test_replace_leaves_a_backfill_alone(app):
    app.add(BLOCK, cron="* * * * *", overlap="replace")
    app.tick(app.now + 60)
    series = app.ok(
        "POST", "/jobs/1/backfill", {"from": "2029-01-01T00:00", "to": "2029-01-01T00:02"}
    )
    app.tick(app.now + 60)
    (app.folder / "go").touch()
    assert [app.wait(run)["state"] for run in series] == ["succeeded"] * 3


def test_the_skips_behind_a_long_run_do_not_push_out_its_result(embed, database):
    app = embed(database, "--history", 2)
    app.add(f"{BLOCK}; exit 3", cron="* * * * *")
    for _ in range(6):
        app.tick(app.now + 60)
    app.tick(app.now + 10)
    (app.folder / "go").touch()
    app.settle()
    until(lambda: len(app.runs()) == 2)
    assert [run["state"] for run in app.runs()] == ["failed", "skipped"]


def test_a_new_schedule_does_not_fire_for_times_before_it_was_set(app):
    app.add(cron="0 * * * *", jitter=3000)
    app.tick("2030-01-01T01:10Z")
    app.ok("PATCH", "/jobs/1", {"cron": "* * * * *", "catchup": "all", "jitter": 0})
    app.settle()
    assert [(run["due"][11:16], run["state"]) for run in app.runs()] == [("01:00", "succeeded")]


def test_the_open_call_reads_no_body_and_nesting_has_a_limit(lite):
    assert "takes no body" in lite.request("GET", "/healthz", b"{}").json["error"]
    job = b'{"cron": "@manual", "http": {"url": "http://127.0.0.1/", "body": %s}}' % (
        b"[" * 600 + b"]" * 600
    )
    assert "nested" in lite.request("POST", "/jobs", job).json["error"]

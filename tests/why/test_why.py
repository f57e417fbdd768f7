"""What `why` says of each kind of run, and of each kind of due time without one."""

from urllib.parse import urlencode

import pytest
from harness import at

from minutely.store.rows import Job, Run

HOURLY = "0 * * * *"
BY = "the full token at 127.0.0.1"


def why(app, job, **query):
    return app.get(f"/jobs/{job}/why?{urlencode(query)}")


def take_next_step(app, found):
    remedy = found["remedy"]
    app.ok(remedy["method"], remedy["path"], remedy["body"])
    app.settle()


def pause(app, job, is_paused=True, actor="alice"):
    reply = app.request("PATCH", f"/jobs/{job}", {"paused": is_paused}, {"Minutely-Actor": actor})
    assert reply.status == 200


def test_a_success(app):
    app.add(name="report", cron=HOURLY)
    app.settle("2030-01-01T01:00:00Z")
    assert why(app, "report") == {
        "job": 1,
        "name": "report",
        "due": "2030-01-01T01:00:00+00:00",
        "run": 1,
        "state": "succeeded",
        "cause": None,
        "text": why(app, "report", run=1)["text"],
        "next": "2030-01-01T02:00:00+00:00",
        "links": [
            {"kind": "run", "id": 1, "text": "run 1"},
            {"kind": "job", "id": 1, "text": "report"},
        ],
        "remedy": None,
    }
    assert why(app, 1)["text"].startswith("Run 1 of report, due 2030-01-01 01:00 UTC, succeeded at")


def test_it_goes_to_the_root_through_periods_and_steps(app, tmp_path):
    command = "echo start; [ -e up ] || { echo 'connection refused: s3cr3t-value'; exit 3; }"
    app.add(
        command, name="extract", cron="0 1 * * *", env={"KEY": "s3cr3t-value"}, cwd=str(tmp_path)
    )
    app.add(name="clean", after=["extract"])
    app.add(name="load", after=["clean"])
    app.add(name="report", cron="0 7 * * *", after=["load"])
    app.settle("2030-01-01T01:00:00Z")
    app.settle("2030-01-01T07:00:00Z")
    found = why(app, "report")
    assert (found["state"], found["cause"]) == ("waiting", "gate")
    assert found["text"].startswith(
        "Run 4 of report, due 2030-01-01 07:00 UTC, waits for the load of 2030-01-01 01:00 UTC. "
        "Run 3 of load, due 2030-01-01 01:00 UTC, was skipped because of extract, "
        "further up in its flow. Run 1 of extract failed at "
    )
    assert found["text"].endswith('Its last line was "connection refused: ***". Retry run 1.')
    assert all(link["text"] in found["text"].lower() for link in found["links"])
    with app.store.read() as db:
        assert app.service.explain_run(db, db.get(Run, 4)) == found["text"]
    (tmp_path / "up").touch()
    take_next_step(app, found)
    assert why(app, "report")["state"] == "succeeded"


def test_a_pause_names_who_and_when_and_leaves_no_rows(app):
    app.add(name="report", cron=HOURLY)
    app.settle("2030-01-01T01:00:00Z")
    pause(app, "report")
    app.settle("2030-01-01T05:30:00Z")
    found = why(app, "report")
    assert (found["due"], found["run"]) == ("2030-01-01T05:00:00+00:00", None)
    assert found["text"] == (
        "report did not run at 2030-01-01 05:00 UTC, since it was paused. "
        f'It was paused at 2030-01-01 01:00 UTC by {BY} (says "alice"). Resume report.'
    )
    assert why(app, "report", at="2030-01-01T01:59:59")["run"] == 1
    take_next_step(app, found)
    assert len(app.runs()) == 1
    found = why(app, "report", at="2030-01-01T03:10")
    assert found["cause"] == "paused"
    assert f"and resumed at 2030-01-01 05:30 UTC by {BY}." in found["text"]
    take_next_step(app, found)
    assert why(app, "report", at="2030-01-01T03:10")["state"] == "succeeded"


def test_the_schedule_of_that_time_counts(app):
    app.add(name="report", cron="0 7 * * *", timezone="Europe/Berlin", paused=True)
    app.tick("2030-01-03T12:00:00Z")
    app.ok("PATCH", "/jobs/report", {"cron": "0 20 * * *"})
    app.tick("2030-01-04T12:00:00Z")
    found = why(app, "report", at="2030-01-02")
    assert (found["due"], found["cause"]) == ("2030-01-02T07:00:00+01:00", "paused")
    assert "It was created paused at" in found["text"]
    assert '"0 7 * * *" in Europe/Berlin, and was changed at 2030-01-03 13:00 CET' in found["text"]
    assert why(app, "report", at="2030-01-03T19:00")["due"] == "2030-01-03T07:00:00+01:00"
    assert why(app, "report", at="2099-01-01")["due"] == "2030-01-03T20:00:00+01:00"


def test_an_interval_keeps_its_times_through_a_pause(lite):
    lite.add(name="poll", cron="@every 10m")
    lite.tick(lite.now + 1)
    assert why(lite, "poll")["due"] is None
    lite.settle("2030-01-01T00:10:30Z")
    pause(lite, "poll")
    lite.tick("2030-01-01T00:43:00Z")
    pause(lite, "poll", False)
    lite.settle("2030-01-01T00:53:00Z")
    assert why(lite, "poll")["due"] == "2030-01-01T00:53:00+00:00"
    found = why(lite, "poll", at="2030-01-01T00:52:00")
    assert (found["due"], found["cause"]) == ("2030-01-01T00:40:30+00:00", "paused")


def test_missed_times_name_the_span_without_a_daemon(app):
    app.add(name="report", cron=HOURLY)
    app.tick("2030-01-01T00:20:00Z")
    app._stop()
    app.now = at("2030-01-01T04:30:00Z")
    app.restart()
    app.settle()
    span = "No daemon ran from 2030-01-01 00:20 UTC until 2030-01-01 04:30 UTC."
    found = {hour: why(app, "report", at=f"2030-01-01T0{hour}:00") for hour in (1, 2, 3, 4)}
    assert [(each["run"], each["cause"]) for each in found.values()] == [
        (1, "missed"),
        (None, "missed"),
        (None, "missed"),
        (2, None),
    ]
    assert all(span in each["text"] for each in found.values())
    take_next_step(app, found[2])
    assert why(app, "report", at="2030-01-01T02:00")["state"] == "succeeded"


@pytest.mark.parametrize("fields", [{"catchup": "none"}, {"max_delay": "1h"}])
def test_a_one_off_job_that_was_created_after_its_time_gets_no_advice_to_run(app, fields):
    app.tick("2030-01-01T05:00:00Z")
    app.add(name="remind", cron="@at 2030-01-01T01:00:00Z", **fields)
    app.settle()
    found = why(app, "remind")
    assert (found["state"], found["cause"], found["remedy"]) == ("skipped", "missed", None)
    assert found["text"].endswith("The job was created after that time, at 2030-01-01 05:00 UTC.")


def test_a_one_off_job_whose_time_the_daemon_missed_can_be_made_up_for(app):
    app.add(name="remind", cron="@at 2030-01-01T01:00:00Z", catchup="none")
    app._stop()
    app.now = at("2030-01-01T05:00:00Z")
    app.restart()
    app.settle()
    found = why(app, "remind")
    assert "No daemon ran from" in found["text"]
    take_next_step(app, found)
    assert why(app, "remind")["state"] == "succeeded"


def test_a_daemon_that_was_only_stuck_is_not_called_down(lite):
    lite.add(name="report", cron=HOURLY)
    lite.settle("2030-01-01T04:30:00Z")
    assert "was stuck then, or its clock jumped" in why(lite, 1, at="2030-01-01T02:00")["text"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"except": ["2030-01-02/2030-01-03"]}, 'its except has "2030-01-02/2030-01-03"'),
        ({"starts": "2030-02-01"}, 'its starts is "2030-02-01"'),
        ({"ends": "2030-01-01"}, 'its ends is "2030-01-01"'),
    ],
)
def test_excluded_times_name_the_entry_of_that_time(lite, fields, words):
    lite.add(name="report", cron="0 7 * * *", **fields)
    lite.settle("2030-01-01T07:00:00Z")
    lite.settle("2030-01-02T12:00:00Z")
    lite.ok("PATCH", "/jobs/report", dict.fromkeys(fields))
    found = why(lite, "report")
    assert (found["due"], found["cause"]) == ("2030-01-02T07:00:00+00:00", "excluded")
    assert words in found["text"]


def test_a_holiday_is_named(lite):
    pytest.importorskip("holidays")
    lite.add(name="report", cron="0 7 * * *", **{"except": ["holidays:US"]})
    lite.tick("2030-01-01T08:00:00Z")
    assert '"holidays:US" (New Year' in why(lite, "report")["text"]


def test_before_a_job_was_made_or_had_a_time(app):
    app.add(name="report", cron="0 7 * * *")
    app.add(name="step", after=["report"])
    app.add(name="manual")
    app.add(name="once", cron="@in 1h")
    app.tick(app.now + 1)
    found = [why(app, name) for name in ("report", "step", "manual", "once")]
    assert {each["cause"] for each in found} == {"not_created"}
    assert [each["due"] for each in found] == ["2029-12-31T07:00:00+00:00"] * 2 + [None] * 2
    assert all(f"created at 2030-01-01 00:00:30 UTC by {BY}" in each["text"] for each in found)
    run = app.wait(app.fire("manual"))
    assert why(app, "manual")["run"] == run["id"]


def test_a_file_that_is_not_loaded(embed, tmp_path):
    (tmp_path / "tab").write_text("# name: report\n0 * * * * true\n")
    app = embed(None, "--crontab", tmp_path / "tab")
    app.restart(crontab=None)
    app.settle("2030-01-01T02:30:00Z")
    found = why(app, "report")
    assert found["cause"] == "not_loaded"
    assert "unloaded at 2030-01-01 00:00:30 UTC by a start without --crontab" in found["text"]
    assert "give the flag" in found["text"]
    app.restart(crontab=tmp_path / "tab")
    assert [(each["action"], each["by"]) for each in app.get("/changes")] == [
        ("loaded", f"the file {tmp_path / 'tab'}"),
        ("unloaded", "a start without --crontab"),
        ("created", f"the file {tmp_path / 'tab'}"),
    ]
    assert why(app, "report")["cause"] == "not_loaded"


def test_a_pruned_run_is_not_called_missed(embed, database):
    app = embed(database, "--history", 1)
    app.add(name="report", cron=HOURLY)
    app.add(name="step", after=["report"])
    for hour in (1, 2, 3):
        app.settle(f"2030-01-01T0{hour}:00:00Z")
    app.until(lambda: len(app.runs()) == 2)
    for name in ("report", "step"):
        causes = [why(app, name, at=f"2030-01-01T0{hour}:00")["cause"] for hour in (0, 1, 2, 3)]
        assert causes == ["not_created", "pruned", "pruned", None]


def test_a_job_from_before_there_were_changes(embed):
    app = embed(None, "--history", 1)
    app.add(name="report", cron=HOURLY)
    for hour in (1, 2):
        app.settle(f"2030-01-01T0{hour}:00:00Z")
    app.until(lambda: len(app.runs()) == 1)
    pause(app, "report")
    with app.store.write() as db:
        db.change("DELETE FROM changes")
        job = db.get(Job, 1)
        job.pruned_until = 0
        db.save(job)
    app.tick("2030-01-01T03:30:00Z")
    causes = [why(app, 1, at=f"2030-01-01T0{hour}:00")["cause"] for hour in (0, 1, 2, 3)]
    assert causes == ["not_created", "pruned", None, "paused"]


def test_a_one_off_job_whose_time_came_in_a_pause(lite):
    lite.add(name="once", cron="@at 2030-01-01T01:00:00Z", paused=True)
    lite.tick("2030-01-01T02:00:00Z")
    found = why(lite, "once")
    assert (found["due"], found["cause"]) == ("2030-01-01T01:00:00+00:00", "paused")
    take_next_step(lite, found)
    assert why(lite, "once")["state"] == "succeeded"


def test_a_step_that_was_linked_after_its_flow_began(lite):
    lite.add(name="first", cron=HOURLY)
    lite.add(name="step")
    lite.settle("2030-01-01T01:00:00Z")
    lite.tick(lite.now + 60)
    lite.ok("PATCH", "/jobs/step", {"cron": None, "after": ["first"]})
    found = why(lite, "step")
    assert (found["run"], found["cause"]) == (None, "not_created")
    assert "not yet a step when flow 1 of first began" in found["text"]
    take_next_step(lite, found)
    assert why(lite, "step")["state"] == "succeeded"


def test_the_token_of_an_app_may_ask_neither(embed, monkeypatch):
    monkeypatch.setenv("MINUTELY_APP_TOKEN", "token-of-the-app")
    app = embed(None, "--app-url", "http://127.0.0.1:1/app")
    headers = {"Authorization": "Bearer token-of-the-app"}
    job = {"cron": "@yearly", "http": {"url": "http://127.0.0.1:1/app"}}
    assert app.request("POST", "/jobs", job, headers).status == 201
    for path in ("/jobs/1/why", "/changes?job=1"):
        assert app.request("GET", path, None, headers).status == 403
    assert app.get("/changes")[0]["by"] == "the app token at 127.0.0.1"


def test_a_deleted_job_is_explained_by_id_and_by_name(app):
    app.add(name="report", cron=HOURLY)
    app.settle("2030-01-01T01:10:00Z")
    app.ok("DELETE", "/jobs/report")
    app.tick("2030-01-01T05:00:00Z")
    found = why(app, 1)
    assert found == why(app, "report")
    assert (found["due"], found["next"]) == ("2030-01-01T01:00:00+00:00", None)
    assert found["text"].endswith(f"report was deleted at 2030-01-01 01:10 UTC by {BY}.")
    app.tick("2030-01-20T00:00:00Z")
    app.until(lambda: why(app, 1)["cause"] == "pruned" and not app.runs())
    assert f"deleted at 2030-01-01 01:10 UTC by {BY}" in why(app, "report")["text"]


def test_the_runs_that_hold_a_group_or_the_slots(embed, database):
    app = embed(database, "--max-running", 2)
    app.ok("PUT", "/groups/db", {"limit": 1})
    for name, group in (("vacuum", "db"), ("backup", None), ("load", "db"), ("report", None)):
        app.add("sleep 60", name=name, group=group)
        app.fire(name)
        app.tick()
    found = why(app, "load")
    assert found["cause"] == "group"
    assert f"limit is 1, set at 2030-01-01 00:00:30 UTC by {BY}." in found["text"]
    assert found["text"].endswith("The group is held by run 1 of vacuum.")
    found = why(app, "report")
    assert found["cause"] == "slot"
    assert found["text"].endswith("The slots are held by run 1 of vacuum, run 2 of backup.")


def test_a_disabled_node(app):
    app.ok("PATCH", "/nodes/here", {"enabled": False})
    app.fire(app.add(name="report"))
    found = why(app, "report")
    assert found["cause"] == "node"
    assert f"Node here was disabled at 2030-01-01 00:00:30 UTC by {BY}." in found["text"]


def test_a_retry_that_waits_shows_the_last_attempt(app):
    app.add("echo one; echo no route; false", name="sync", retries=1, retry_delay=600)
    app.fire("sync")
    app.settle()
    found = why(app, "sync")
    assert found["cause"] == "retry"
    assert "tries again at 2030-01-01 00:10" in found["text"]
    assert 'Its last line was "no route".' in found["text"]


def test_an_overlap_leads_to_the_run_that_hangs_also_for_a_step(app):
    app.add("sleep 60", name="first", cron=HOURLY)
    app.add(name="step", after=["first"])
    app.tick("2030-01-01T01:00:00Z")
    app.wait({"id": 1}, "running")
    assert "waits for first. Run 1 of first has been running since" in why(app, "step")["text"]
    app.tick("2030-01-01T02:00:00Z")
    for name in ("first", "step"):
        found = why(app, name)
        assert (found["run"], found["cause"]) == (3, "overlap")
        assert "Run 1 of first, due 2030-01-01 01:00 UTC, has been running" in found["text"]


def test_a_paused_step_and_a_paused_flow(app):
    app.add(name="first", cron=HOURLY, group="g")
    app.add(name="middle", after=["first"])
    app.add(name="last", after=["middle"])
    pause(app, "middle")
    app.ok("PUT", "/groups/g", {"limit": 0})
    app.settle("2030-01-01T01:00:00Z")
    app.ok("POST", "/flows/1/pause")
    found = why(app, "last")
    assert f"since flow 1 was paused at 2030-01-01 01:00 UTC by {BY}." in found["text"]
    app.ok("PUT", "/groups/g", {"limit": 1})
    take_next_step(app, found)
    found = why(app, "last")
    assert found["cause"] == "paused"
    assert found["text"].endswith(
        f'middle was paused at 2030-01-01 00:00:30 UTC by {BY} (says "alice"). Resume middle.'
    )


def test_who_cancelled(app):
    app.ok("PUT", "/groups/g", {"limit": 0})
    app.fire(app.add(name="report", group="g"))
    app.ok("POST", "/runs/1/cancel")
    assert f"was cancelled at 2030-01-01 00:00:30 UTC by {BY}. Retry run 1." in why(app, 1)["text"]


def test_a_join_with_and_without_a_run(app):
    app.add(name="eu", cron="0 1 * * *")
    app.add(name="us", cron="0 2 * * *", paused=True)
    app.add(name="merge", after=["eu", "us"])
    app.add(name="mail", after=["merge"])
    app.settle("2030-01-01T01:00:00Z")
    app.settle("2030-01-01T03:00:00Z")
    found = why(app, "mail")
    assert found["cause"] == why(app, "merge")["cause"] == "join"
    assert "waits for the us of 2030-01-01 02:00 UTC. us did not run at" in found["text"]
    take_next_step(app, found)
    assert why(app, "mail")["state"] == "succeeded"
    pause(app, "eu")
    app.settle("2030-01-02T03:00:00Z")
    found = why(app, "merge")
    assert (found["due"], found["run"]) == ("2030-01-02T02:00:00+00:00", None)
    assert found["cause"] == "paused"
    assert "eu did not run at 2030-01-02 01:00 UTC, since it was paused." in found["text"]
    with app.store.read() as db:
        text = app.service.explain_due(db, db.get(Job, found["job"]), at(found["due"]))
    assert text == why(app, "merge", at=found["due"])["text"]
    assert why(app, "merge", at="2029-12-31")["cause"] == "not_created"


@pytest.mark.parametrize("time", ["1970-01-01T00:00:00+14:00", "1999-01-01", "2199-12-31"])
def test_any_time_has_an_answer_for_any_kind_of_job(lite, time):
    lite.add(name="rare", cron="0 0 29 2 *")
    lite.add(name="interval", cron="@every 6h", paused=True)
    lite.add(name="boot", cron="@reboot")
    lite.add(name="never", after=["rare", "interval"], period="last_month")
    lite.add(name="no-periods", after=["boot", "rare"])
    lite.add(name="gate", cron="@daily", after=["boot"])
    lite.add(name="step", after=["boot"])
    lite.settle(lite.now + 86400)
    for job in lite.get("/jobs"):
        found = why(lite, job["id"], at=time)
        assert found["cause"] and job["name"] in found["text"]


def test_the_shard_that_failed_speaks_for_its_firing(lite):
    lite.add('[ "$MINUTELY_SHARD" != 1 ]', name="split", cron=HOURLY, shards=3)
    lite.settle("2030-01-01T01:00:00Z")
    assert why(lite, "split")["text"].startswith("Run 2 of split (shard 1), due")


def test_a_gate_is_led_to_the_shard_that_still_runs(lite):
    lite.add('[ "$MINUTELY_SHARD" = 0 ] || sleep 60', name="split", cron="0 1 * * *", shards=2)
    lite.add(name="report", cron="0 2 * * *", after=["split"])
    lite.tick("2030-01-01T01:00:00Z")
    lite.wait({"id": 1})
    lite.tick("2030-01-01T02:00:00Z")
    assert "Run 2 of split (shard 1), due 2030-01-01 01:00 UTC, has" in why(lite, "report")["text"]


def test_a_jitter_and_a_later_run_by_hand_are_mentioned(lite):
    lite.add(name="report", cron=HOURLY, jitter=600)
    lite.settle("2030-01-01T01:20:00Z")
    lite.wait(lite.fire("report"))
    lite.settle("2030-01-01T02:00:01Z")
    found = why(lite, "report")
    assert found["run"] == 1
    assert "delays its time 2030-01-01 02:00 UTC until 2030-01-01 02:0" in found["text"]
    assert found["text"].endswith("report also has a later run: run 2 (succeeded).")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/jobs/none/why", 404),
        ("/jobs/99/why", 404),
        ("/jobs/1/why?run=1", 404),
        ("/jobs/1/why?at=yesterday", 400),
        ("/jobs/1/why?at=2030-01-01&run=1", 400),
        ("/jobs/1/why?when=2030-01-01", 400),
        ("/jobs/1/why?at=1970-01-01T00:00:00%2B14:00", 200),
        ("/changes?job=none", 404),
        ("/changes?since=soon", 400),
        ("/changes?limit=0", 400),
    ],
)
def test_bad_questions(lite, path, status):
    lite.add(cron=HOURLY)
    lite.fire(lite.add())
    assert lite.request("GET", path).status == status

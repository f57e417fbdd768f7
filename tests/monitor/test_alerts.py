import json
import os
import signal
import sqlite3

import pytest
from harness import ROOT, lines, soon, until
from relay import Relay

from minutely.monitor import decisions


def delivered(app):
    app.until(lambda: not app.get("/dump")["alerts_undelivered"])


def test_a_job_that_fails_every_minute_alerts_hourly_and_once_on_recovery(app, receivers):
    hook = receivers()
    app.add(
        "test -e fixed",
        name="backup",
        cron="* * * * *",
        notify=hook.url.replace("//", "//me:p%40ss@"),
    )
    for _ in range(70):
        app.settle(app.now + 60)
    (app.folder / "fixed").touch()
    for _ in range(2):
        app.settle(app.now + 60)
    delivered(app)
    assert hook.events() == ["failure", "failure", "recovery"]
    first = hook.got[0]
    assert (first["text"], first["run"]["exit_code"]) == ("backup failed (run 1): exit status 1", 1)
    assert first["authorization"] == "Basic bWU6cEBzcw=="


def test_a_job_that_flaps_does_not_flood_or_end_on_a_false_all_clear(app, receivers):
    hook = receivers()
    app.add("rm flag || ! touch flag", cron="* * * * *", notify=[hook.url])
    for _ in range(41):
        app.settle(app.now + 60)
    delivered(app)
    assert hook.events() == ["failure", "recovery"] * 3 + ["failure"]


def test_the_default_receiver_hears_of_timeouts_skips_and_misses(embed, database, receivers):
    hook = receivers()
    app = embed(database, "--notify", hook.url)
    hung = app.add("sleep 300", timeout=1)
    first, _ = app.fire(hung), app.fire(hung)
    app.wait(first)
    app.execute("false", notify=[])
    app.add(cron="0 * * * *", catchup="none")
    app.settle(app.now + 7500)
    delivered(app)
    assert hook.events() == ["skipped", "timeout", "missed"]


def test_only_the_last_of_the_retries_alerts(app, receivers):
    hook = receivers()
    app.fire(app.add("false", retries=2, notify=[hook.url]))
    for _ in range(3):
        app.settle(app.now + 100)
    delivered(app)
    assert [alert["run"]["attempt"] for alert in hook.got] == [3]


def test_a_run_far_longer_than_its_history_alerts_while_it_runs(lite, receivers, monkeypatch):
    hook = receivers()
    job = lite.add("echo stuck; while [ -e hang ]; do sleep 0.05; done", notify=[hook.url])
    for _ in range(3):
        lite.wait(lite.fire(job))
    (lite.folder / "hang").touch()
    run = lite.fire(job)
    lite.until(lambda: lite.output(run))
    monkeypatch.setattr(decisions, "SLOW_MARGIN_SECONDS", 0)
    (alert,) = lite.until(lambda: hook.got)
    assert (alert["event"], alert["run"]["state"], alert["output"]) == (
        "slow",
        "running",
        "stuck\n",
    )
    (lite.folder / "hang").unlink()
    lite.until(lambda: hook.events() == ["slow", "recovery"])


def test_a_hung_or_failing_receiver_delays_nothing_and_is_tried_again(daemon, receivers):
    hung, failing, sound = receivers(), receivers(500, 503), receivers()
    hung.is_open.clear()
    daemon.execute("false", notify=[hung.url, failing.url, sound.url])
    assert daemon.execute("true")["state"] == "succeeded"
    until(lambda: sound.got and failing.got)
    assert not hung.got
    assert "status 500" in daemon.log
    assert "canary" not in daemon.log


def test_a_lost_run_alerts_and_alerts_outlive_a_crash(daemon, receivers):
    hook = receivers(*[500] * 1000)
    fail_then_hang = "mkdir once && exit 1; echo $$ > pid; exec sleep 300"
    daemon.fire(daemon.execute(fail_then_hang, notify=[hook.url])["job"])
    (pid,) = until(lambda: lines(daemon.folder / "pid"))
    keeper = daemon.keeper()
    daemon.kill()
    keeper.kill()
    os.kill(int(pid), signal.SIGKILL)
    hook.statuses.clear()
    daemon.start()
    until(lambda: hook.events() == ["failure", "lost"])


def test_an_alert_has_the_masked_end_of_the_output_the_node_and_a_link(embed, database, receivers):
    hook = receivers()
    app = embed(database, "--public-url", "https://cron.test/prefix/")
    app.execute(
        "seq 100000; printf 'é \\377 %s' $API_TOKEN; false",
        env={"API_TOKEN": "canary-token"},
        notify=hook.url,
    )
    (alert,) = app.until(lambda: hook.got)
    assert alert["output"].splitlines() == [*map(str, range(99982, 100001)), "é \ufffd ***"]
    assert (alert["node"], alert["url"]) == ("here", "https://cron.test/prefix/#/runs/1")


def test_only_a_success_that_was_fired_after_the_trouble_is_a_recovery(app, receivers):
    hook = receivers()
    job = app.add("until [ -e go ]; do sleep 0.02; done; rm go", notify=hook.url)
    for _ in range(2):
        earlier = app.fire(job)
        assert app.wait(app.ok("POST", "/jobs/1/run"))["state"] == "skipped"
        (app.folder / "go").touch()
        app.wait(earlier)
    delivered(app)
    assert hook.events() == ["skipped"]
    (app.folder / "go").touch()
    app.wait(app.fire(job))
    app.until(lambda: hook.events() == ["skipped", "recovery"])


def test_a_retry_by_hand_is_a_recovery(lite, receivers):
    hook = receivers()
    run = lite.execute("rm flag || ! touch flag", notify=hook.url)
    lite.ok("POST", f"/runs/{run['id']}/retry")
    lite.until(lambda: hook.events() == ["failure", "recovery"])


def test_a_clock_that_is_set_back_silences_no_alert(lite, receivers):
    hook, today = receivers(500), lite.now
    job = lite.add("false", notify=hook.url)
    lite.tick(today + 30 * 86400)
    lite.wait(lite.fire(job))
    lite.until(lambda: not hook.statuses)
    lite.tick(today)
    lite.wait(lite.fire(job))
    lite.until(lambda: hook.got or lite.tick(lite.now + 0.1))
    delivered(lite)
    assert hook.events() == ["failure", "failure"]


def test_a_url_too_long_for_an_index_works(app, sites):
    site, path = sites(), "/" + os.urandom(15_000).hex()
    app.execute("false", notify=site.url + path)
    app.until(lambda: site.paths() == [path])


@pytest.mark.parametrize(("status", "tries"), [(403, 5), (302, 5), (429, 8), (500, 8)])
def test_a_rejection_is_given_up_and_an_outage_is_not(lite, sites, status, tries):
    site = sites(lambda handler: handler.reply(status if len(site.calls) < 8 else 200))
    lite.execute("false", notify=site.url)
    for count in range(1, tries + 1):
        lite.until(lambda: len(site.calls) >= count or lite.tick(lite.now + 5))
    delivered(lite)
    assert len(site.calls) == tries


def test_a_job_file_that_does_not_load_is_told_once_and_so_is_its_mending(
    daemons, receivers, tmp_path
):
    hook, file = receivers(), tmp_path / "crontab"
    file.write_text("@daily true\n")
    daemon = daemons("--crontab", file, "--notify", hook.url).start()
    file.write_text("@daily true\n61 * * * * true\n")
    (alert,) = until(lambda: hook.got)
    assert (alert["event"], "line 2" in alert["text"]) == ("source", True)
    assert "line 2" in daemon.get("/overview")["sources"][0]["error"]
    file.write_text("@daily true\n")
    until(lambda: hook.events() == ["source", "recovery"])


def test_a_dead_node_that_ran_nothing_is_told_once_and_so_is_its_return(
    daemons, postgres, receivers
):
    hook, env = receivers(), {"MINUTELY_DATABASE": postgres.new_database()}
    a, _, c = (daemons("--notify", hook.url, env=env, name=name).start() for name in "abc")
    c.kill()
    until(lambda: hook.got)
    assert a.get("/overview")["nodes_down"] == ["c"]
    c.start()
    until(lambda: len(hook.got) > 1)
    assert [(alert["event"], alert["node"]) for alert in hook.got] == [
        ("node_down", "c"),
        ("recovery", "c"),
    ]


def test_in_a_cluster_each_alert_is_sent_once(daemons, postgres, receivers):
    hook, env = receivers(), {"MINUTELY_DATABASE": postgres.new_database()}
    a, _ = (daemons("--notify", hook.url, env=env, name=name).start() for name in "ab")
    for job in a.ok("POST", "/jobs", [{"cron": "@manual", "exec": "false"}] * 40):
        a.fire(job)
    until(lambda: len(hook.got) >= 40)
    delivered(a)
    assert sorted(alert["job"] for alert in hook.got) == list(range(1, 41))


def test_the_alerts_troubles_and_counts_of_format_1_go_on(embed, sites, tmp_path):
    site = sites()
    body = {
        "event": "failure",
        "text": "job 3 failed",
        "job": 3,
        "name": None,
        "project": None,
        "run": {"id": 1},
    }
    alert = {
        "id": 1,
        "url": site.url,
        "turn": 1.0,
        "created": 1893456000.0,
        "body": body,
        "tries": 2,
    }
    (tmp_path / "data").mkdir(mode=0o700)
    database = sqlite3.connect(tmp_path / "data/minutely.db", isolation_level=None)
    database.executescript(next(ROOT.glob("tests/**/format-1.sql")).read_text())
    database.execute("INSERT INTO alerts VALUES (1, ?, 1, ?)", [site.url, json.dumps(alert)])
    database.execute("UPDATE meta SET doc = json_set(doc, '$.counters.alert', 1)")
    database.execute(
        "UPDATE jobs SET doc = json_set(doc, '$.troubles.failure', 1893456000.0) WHERE id = 3"
    )
    database.close()
    app = embed(None, "--notify", site.url)
    app.wait(app.fire(3))
    delivered(app)
    assert [got.json["event"] for got in site.calls] == ["failure", "recovery"]
    assert (site.calls[0].json, app.get("/stats")["today"]["states"]) == (body, {"succeeded": 2})


def test_the_round_trips_of_a_transaction_do_not_grow_with_its_alerts_and_pings(
    daemons, postgres, sites
):
    site = sites()
    with Relay(postgres.port) as relay:
        daemon = daemons("--database", relay.url(postgres.new_database())).start()
        relay.transactions.clear()
        job = {"cron": soon(3)[0], "exec": "ls missing", "notify": site.url}
        daemon.ok(
            "POST", "/jobs", [job | {"ping": f"{site.url}/{number}"} for number in range(100)]
        )
        until(lambda: len(site.calls) == 300, 60)
        assert max(relay.transactions) < 30


def test_a_job_that_is_always_replaced_between_its_retries_is_failing(app, receivers):
    hook = receivers()
    app.add(
        "false", cron="* * * * *", retries=3, retry_delay="5m", overlap="replace", notify=hook.url
    )
    for _ in range(2):
        app.settle(app.now + 60)
    delivered(app)
    assert (hook.events(), app.get("/jobs/1")["failing"]) == (["failure"], True)


def test_a_new_receiver_hears_of_a_failure_that_goes_on(app, receivers):
    hooks = [receivers(), receivers()]
    job = app.add("false")
    for hook in hooks:
        app.ok("PATCH", "/jobs/1", {"notify": hook.url})
        app.wait(app.fire(job))
    delivered(app)
    assert [hook.events() for hook in hooks] == [["failure"], ["failure"]]


def test_a_job_that_hangs_until_it_is_replaced_alerts_unless_it_was_run_by_hand(app, receivers):
    hook = receivers()
    job = app.add("sleep 300", cron="* * * * *", overlap="replace", notify=hook.url)
    app.wait(app.fire(job), "running")
    for run in (2, 3):
        app.tick(app.now + 60)
        app.wait({"id": run}, "running")
    delivered(app)
    assert [alert["text"] for alert in hook.got] == ["job 1 timed out (run 2): replaced by run 3"]


def test_a_command_that_outlives_its_keeper_alerts_while_it_lives(daemons, receivers):
    hook = receivers()
    daemon = daemons("--notify", hook.url).start()
    run = daemon.fire(daemon.add("touch up; exec sleep 300"))
    until((daemon.folder / "up").exists)
    daemon.keeper().kill()
    try:
        assert until(hook.events) == ["lost"]
        assert not hook.got[0]["run"]["ended"]
    finally:
        daemon.wait(daemon.ok("POST", f"/runs/{run['id']}/cancel"))

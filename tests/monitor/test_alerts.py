import os
import signal

from harness import lines, until


def delivered(app):
    def is_done():
        with app.store.read() as db:
            return not db.value("SELECT COUNT(*) FROM alerts")

    app.until(is_done)


def test_a_job_that_fails_every_minute_alerts_hourly_and_once_on_recovery(app, receivers):
    hook = receivers()
    app.add("test -e fixed", name="backup", cron="* * * * *", notify=hook.url.replace("//", "//me:p%40ss@"))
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


def test_a_run_far_longer_than_its_history_alerts_while_it_runs(lite, receivers):
    hook = receivers()
    job = lite.add("if [ -e hang ]; then sleep 300; fi", notify=[hook.url])
    for _ in range(3):
        lite.wait(lite.fire(job))
    (lite.folder / "hang").touch()
    lite.fire(job)
    (alert,) = lite.until(lambda: hook.got)
    assert (alert["event"], alert["run"]["state"]) == ("slow", "running")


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
    daemon.execute("false", notify=[hook.url])
    daemon.fire(daemon.add("echo $$ > pid; exec sleep 300", notify=[hook.url]))
    (pid,) = until(lambda: lines(daemon.folder / "pid"))
    daemon.kill()
    os.kill(int(pid), signal.SIGKILL)
    hook.statuses.clear()
    daemon.start()
    until(lambda: hook.events() == ["failure", "lost"])


def test_other_urls_go_through_apprise(lite, receivers):
    hook = receivers()
    lite.execute("false", name="backup", notify=[hook.url.replace("http", "json")])
    (alert,) = lite.until(lambda: hook.got)
    assert (alert["title"], alert["message"]) == ("minutely: failure", "backup failed (run 1): exit status 1")

"""Alerts when things go wrong: a bad receiver, a queue that stands still, a clock that steps."""

import json
import socketserver
import threading
import time
from contextlib import suppress

import pytest
from harness import at, until

from minutely.monitor import formats


def undelivered(app):
    return app.get("/dump")["alerts_undelivered"]


def until_time_passes(app, check):
    """Move the clock on, so that retries come due, until the check holds."""
    return app.until(lambda: check() or app.tick(app.now + 1))


@pytest.fixture
def picky(sites):
    """A receiver that answers 500 to each alert whose output has the word "poison"."""

    def answer(handler):
        alert = site.calls[-1].json
        if "poison" in alert["output"]:
            return handler.reply(500)
        site.accepted.append((alert["job"], alert["event"]))
        handler.reply()

    site = sites(answer)
    site.accepted = []
    return site


def test_other_jobs_alerts_pass_one_that_the_receiver_fails_on(app, picky):
    app.execute("echo poison; false", notify=picky.url)
    app.until(lambda: picky.calls)
    app.execute("false", notify=picky.url)
    app.until(lambda: picky.accepted == [(2, "failure")] and undelivered(app) == 1)


def test_a_recovery_never_arrives_before_its_failure(app, receivers):
    hook = receivers(500, 500)
    job = app.add("rm flag || ! touch flag", notify=hook.url)
    for _ in range(2):
        app.wait(app.fire(job))
    until_time_passes(app, lambda: not undelivered(app))
    assert hook.events() == ["failure", "recovery"]


def test_an_alert_that_keeps_failing_gives_way_to_its_recovery_for_good(app, picky):
    job = app.add("rm flag || { echo poison; ! touch flag; }", notify=picky.url)
    for _ in range(2):
        app.wait(app.fire(job))
    until_time_passes(app, lambda: not undelivered(app))
    assert [call.json["event"] for call in picky.calls] == ["failure"] * 5 + ["recovery"]


def test_a_long_outage_loses_no_alert(lite, receivers):
    hook = receivers(*[503] * 6)
    job = lite.add("rm flag || ! touch flag", notify=hook.url)
    for _ in range(2):
        lite.wait(lite.fire(job))
    until_time_passes(lite, lambda: not undelivered(lite))
    assert hook.events() == ["failure", "recovery"]


def test_a_receiver_that_is_down_gets_one_retry_a_second_however_many_alerts_wait(lite, sites):
    site = sites(lambda handler: handler.reply(503))
    for _ in range(10):
        lite.execute("false", notify=site.url)
    lite.until(lambda: len(site.calls) == 10)
    lite.tick(lite.now + 100)
    lite.until(lambda: len(site.calls) > 10 or lite.tick(lite.now + 0.02))
    time.sleep(0.3)
    assert len(site.calls) == 11


def test_an_alert_leaves_when_no_thread_can_be_started(lite, receivers, monkeypatch):
    hook, start = receivers(), threading.Thread.start

    def start_only_for_the_receiver(thread):
        if threading.current_thread().name.startswith("alert"):
            raise RuntimeError("can't start new thread")
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_only_for_the_receiver)
    lite.execute("false", notify=hook.url)
    lite.until(lambda: hook.events() == ["failure"])


class MailHandler(socketserver.StreamRequestHandler):
    """Just enough SMTP. `server.codes` has the first replies to each recipient, or to "data"."""

    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        recipient = None
        with suppress(OSError):
            for line in self.rfile:
                code = 250
                if line.upper().startswith(b"RCPT"):
                    recipient = line.decode().partition("<")[2].partition("@")[0]
                    code = self.next_code(recipient)
                elif line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    list(iter(self.rfile.readline, b".\r\n"))
                    code = self.next_code("data")
                    if code == 250:
                        self.server.delivered.append(recipient)
                self.wfile.write(b"%d so be it\r\n" % code)

    def next_code(self, step):
        codes = self.server.codes.get(step)
        return codes.pop(0) if codes else 250


@pytest.mark.parametrize(
    ("codes", "delivered"),
    [
        ({"data": [451, 451]}, ["ann", "bob"]),
        ({"ann": [451]}, ["bob", "ann"]),
        ({"ann": [550]}, ["bob"]),
        ({"data": [554]}, ["bob"]),
    ],
)
def test_a_mail_is_tried_again_for_each_recipient_that_got_a_4xx(lite, codes, delivered):
    pytest.importorskip("apprise")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), MailHandler) as server:
        server.codes, server.delivered = codes, []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            port = server.server_address[1]
            url = f"mailto://127.0.0.1:{port}?from=me@shop.test&to=ann@shop.test,bob@shop.test"
            lite.execute("false", notify=url)
            until_time_passes(lite, lambda: not undelivered(lite))
        finally:
            server.shutdown()
    assert server.delivered == delivered


def test_runs_that_wait_for_a_slot_alert_once_and_recover(embed, database, receivers, capfd):
    hook = receivers()
    app = embed(database, "--notify", hook.url, "--max-running", 1)
    hog = app.wait(app.fire(app.add("sleep 300")), "running")
    for priority in (-100, 0, 100):
        app.fire(app.add(name=f"p{priority}", priority=priority))
        app.tick(app.now + 1)
    app.tick(app.now + 310)
    app.until(lambda: hook.got)
    app.restart()
    app.tick(app.now + 7200)
    app.ok("POST", f"/runs/{hog['id']}/cancel")
    app.until(lambda: len(hook.got) > 1)
    assert hook.events() == ["late", "recovery"]
    assert hook.got[0]["text"] == (
        "runs are late: p-100 (run 2) has been queued for 5 minutes, "
        "and waits for a free slot; 3 queued in all"
    )
    assert capfd.readouterr().out.count("runs are late") == 1


def test_only_a_long_wait_for_a_slot_or_a_node_is_late(embed, receivers):
    hook = receivers()
    app = embed(None, "--notify", hook.url)
    app.ok("PUT", "/groups/closed", {"limit": 0})
    app.fire(app.add(group="closed"))
    app.tick(app.now + 1000)
    app.fire(app.add(nodes=["gpu"], name="train"))
    app.tick(app.now + 400)
    app.fire(app.add(nodes=["gpu"], priority=1000))
    (alert,) = app.until(lambda: hook.got)
    assert "train (run 2) has been queued for 6 minutes, and waits for a node" in alert["text"]


def test_a_cluster_alerts_once_about_late_runs(daemons, postgres, receivers):
    psycopg = pytest.importorskip("psycopg")
    hook, database = receivers(), postgres.new_database()
    a, b = (daemons("--notify", hook.url, "--database", database, name=n).start() for n in "ab")
    run = a.wait(a.fire(a.add(nodes=["gpu"])), "queued")
    with psycopg.connect(database) as connection:  # This spares the test five minutes.
        (doc,) = connection.execute("SELECT doc FROM runs").fetchone()
        older = json.loads(doc) | {"turn": time.time() - 400}
        connection.execute("UPDATE runs SET doc = %s", [json.dumps(older)])
    until(lambda: hook.got)
    time.sleep(2.5)  # The other node has checked too by then.
    b.ok("POST", f"/runs/{run['id']}/cancel")
    until(lambda: "recovery" in hook.events())
    assert hook.events() == ["late", "recovery"]


def test_a_clock_that_steps_forward_makes_no_run_slow(lite, receivers):
    hook = receivers()
    job = lite.add("while [ -e hang ]; do sleep 0.05; done", notify=hook.url)
    for _ in range(3):
        lite.wait(lite.fire(job))
    (lite.folder / "hang").touch()
    time.sleep(1.1)  # The daemon has made its first check by then.
    lite.wait(lite.fire(job), "running")
    for _ in range(2):
        lite.tick(lite.now + 3600)
        time.sleep(1.1)
    assert (hook.got, undelivered(lite)) == ([], 0)


def test_a_command_line_is_in_no_alert_ping_or_metric(embed, sites):
    site = sites()
    app = embed(None, "--notify", site.url)
    crontab = b"@daily false --token=canary\n@daily KEY=canary false https://shop.test/?k=canary\n"
    app.ok("PUT", "/crontab", crontab)
    for job in (1, 2):
        app.ok("PATCH", f"/jobs/{job}", {"ping": f"{site.url}/check"})
        app.wait(app.fire(job))
    app.until(lambda: len(site.calls) == 6)
    metrics = app.request("GET", "/metrics").body
    assert b"canary" not in b"".join(call.body for call in site.calls) + metrics
    texts = [call.json["text"] for call in site.calls if call.path == "/"]
    assert texts == [f"false failed (run {run}): exit status 1" for run in (1, 2)]


def test_the_alert_about_a_broken_crontab_does_not_quote_it(daemons, receivers, tmp_path):
    hook, file = receivers(), tmp_path / "crontab"
    file.write_text("@daily true\n")
    daemons("--crontab", file, "--notify", hook.url).start()
    file.write_text("@daily true\n0 3 * * TOKEN=canary backup\n")
    (alert,) = until(lambda: hook.got)
    assert "line 2" in alert["text"]
    assert "canary" not in json.dumps(alert).lower()


def test_the_log_names_only_the_server_that_a_receiver_redirects_to(daemon, sites):
    site = sites(lambda handler: handler.reply(301, Location="https://shop.test/canary?canary"))
    daemon.execute("false", notify=site.url)
    until(lambda: "301: redirected to https://shop.test;" in daemon.log)
    assert "canary" not in daemon.log


def test_a_one_off_job_that_is_moved_between_its_retries_has_not_failed(app, sites):
    site = sites()
    job = {"exec": "false", "retries": 1, "retry_delay": "1h", "notify": site.url}
    job |= {"ping": f"{site.url}/check"}
    app.ok("PUT", "/jobs/remind", job | {"cron": "@in 1m"})
    app.settle(app.now + 60)
    assert app.get("/runs/1")["cause"] == "retry"
    app.ok("PUT", "/jobs/remind", job | {"cron": "@in 2h"})
    app.until(lambda: not undelivered(app))
    assert app.get("/runs/1")["state"] == "cancelled"
    assert (site.paths(), app.get("/jobs/remind")["failing"]) == (["/check/start"], False)


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("http://127.0.0.1/ping/fqOOd6-F4MMNuCEnzTU01w/backup", "in ping"),
        ("https://checks.test/prefix/ping/KEY/db_backup/fail?create=1", "in ping"),
        ("https://events.pagerduty.com/v2/enqueue", "pagerduty://"),
        ("https://events.eu.pagerduty.com/integration/key/enqueue", "pagerduty://"),
        ("https://shop.test/ping", None),
        ("https://shop.test/hooks/ping/minutely", None),
        ("https://shop.test/hook?next=/ping/a/b", None),
    ],
)
def test_a_receiver_that_would_misread_an_alert_is_refused(lite, url, advice):
    reply = lite.request("POST", "/jobs", {"cron": "@manual", "exec": "true", "notify": url})
    assert reply.status == (400 if advice else 201)
    assert not advice or advice in reply.json["error"]


@pytest.mark.parametrize(
    "start",
    [
        "https://prod-1.westus.logic.azure.com:443",
        "https://x.environment.api.powerplatform.com/powerautomate/automations/direct",
    ],
)
def test_a_teams_workflow_gets_a_card_that_is_not_markdown(start):
    url = f"{start}/workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sig=x"
    alert = {"event": "failure", "text": "backup failed", "output": "[a](b)\n", "node": "db-1"}
    body = json.loads(formats.request_for(url, alert | {"url": "https://cron.test/"}).body)
    (attachment,) = body["attachments"]
    assert (body["type"], body["event"]) == ("message", "failure")
    assert attachment["contentType"] == "application/vnd.microsoft.card.adaptive"
    card = attachment["content"]
    assert [block["inlines"] for block in card["body"]] == [
        [{"type": "TextRun", "text": text}] for text in ("backup failed", "[a](b)", "on db-1")
    ]
    assert card["actions"][0]["url"] == "https://cron.test/"


def test_the_longest_jobs_include_a_one_off_job_that_was_run_by_hand(app):
    app.execute("true", cron="@in 5h")
    assert [job["job"] for job in app.get("/stats")["longest"]] == [1]


def test_a_job_has_an_unmet_due_time_only_while_no_success_follows_it(lite):
    def unmet():
        lines = lite.request("GET", "/metrics").body.decode().splitlines()
        name = "minutely_job_unmet_due_timestamp_seconds"
        return [float(line.split()[-1]) for line in lines if line.startswith(name)]

    lite.tick("2030-01-04T16:30Z")  # This is a Friday.
    lite.add("test ! -e broken", cron="0 9-17 * * MON-FRI")
    assert unmet() == []
    for moment in ("2030-01-04T17:00:30Z", "2030-01-06T23:00Z"):
        lite.settle(moment)
        assert unmet() == []
    (lite.folder / "broken").touch()
    for moment in ("2030-01-07T09:00Z", "2030-01-07T10:00Z"):
        lite.settle(moment)
        assert unmet() == [at("2030-01-07T09:00Z")]
    lite.ok("PATCH", "/jobs/1", {"paused": True})
    assert unmet() == []
    lite.ok("PATCH", "/jobs/1", {"paused": False})
    assert unmet() == []

"""A server that is busy says when to come back. `success` and `no_retry` say what has failed."""

import pytest
from harness import at

from minutely.http.outgoing import seconds_to_wait
from minutely.monitor.rows import Alert


@pytest.mark.parametrize(
    ("status", "header", "seconds"),
    [
        (429, "40", 40),
        (503, " 40 ", 40),
        (503, "86400", 3600),
        (503, "9" * 5000, 3600),
        (429, "Tue, 01 Jan 2030 00:02:00 GMT", 120),
        (429, "Tuesday, 01-Jan-30 00:02:00 GMT", 120),
        (429, "Tue Jan  1 00:02:00 2030", 120),
        (429, "Wed, 02 Jan 2030 00:00:00 GMT", 3600),
        (429, "Mon, 31 Dec 2029 00:00:00 GMT", 0),
        (429, "Tue, 32 Jan 2030 00:02:00 GMT", 0),
        (429, "Tue, 01 Jan 99999999999999999999 00:02:00 GMT", 0),
        (429, None, 0),
        (429, "-5", 0),
        (429, "nan", 0),
        (429, "²", 0),
        (500, "40", 0),
        (301, "40", 0),
    ],
    ids=lambda value: str(value)[:40],
)
def test_how_the_header_is_read(status, header, seconds):
    assert seconds_to_wait(status, header, now=at("2030-01-01T00:00:00Z")) == seconds


def busy_once(sites, header):
    def answer(handler):
        if len(site.calls) == 1:
            handler.reply(429, **{"Retry-After": header})
        else:
            handler.reply()

    site = sites(answer)
    return site


@pytest.mark.parametrize(("header", "seconds"), [("40", 40), ("1", 10), ("99999", 3600)])
def test_a_call_waits_for_the_longer_of_its_own_delay_and_the_servers(lite, sites, header, seconds):
    site = busy_once(sites, header)
    run = lite.fire(lite.add(None, http=site.url, retries=1))
    assert lite.wait(run, "waiting")["reason"] == f"waits {seconds} s to try again"
    lite.settle(lite.now + seconds - 2)
    assert len(site.calls) == 1
    lite.settle(lite.now + 3)
    assert lite.wait(run)["state"] == "succeeded"


def test_the_header_gives_no_attempt_to_a_job_without_retries(lite, sites):
    assert lite.execute(None, http=busy_once(sites, "1").url)["state"] == "failed"


@pytest.mark.parametrize(("field", "requests"), [("notify", 2), ("ping", 3)])
def test_an_alert_or_a_ping_waits_as_it_is_told(app, sites, field, requests):
    def failed_once():
        with app.store.read() as db:
            return db.find(Alert, "WHERE tries = 1")

    site = busy_once(sites, "900")
    app.execute("false", **{field: site.url})
    (alert,) = app.until(failed_once)
    assert (alert.next_try_at, len(site.calls)) == (app.now + 900, 1)
    app.tick(app.now + 900)
    app.until(lambda: not app.get("/dump")["alerts_undelivered"])
    assert len(site.calls) == requests


@pytest.mark.parametrize(
    ("kind", "field", "events", "signal"),
    [
        ("call", "success", [], "0"),
        ("call", "no_retry", ["failure"], "fail"),
        ("command", "success", [], "0"),
        ("command", "no_retry", ["failure"], "24"),
    ],
)
def test_alerts_and_pings_follow_success_and_no_retry(
    lite, sites, receivers, kind, field, events, signal
):
    gone = sites(lambda handler: handler.reply(410))
    check = sites()
    hook = receivers()
    fields = {"retries": 3, "notify": hook.url, "ping": check.url}
    if kind == "call":
        run = lite.execute(None, http=gone.url, **{field: [410]}, **fields)
    else:
        run = lite.execute("exit 24", **{field: [24]}, **fields)
    lite.until(lambda: not lite.get("/dump")["alerts_undelivered"])
    assert (run["attempt"], hook.events(), check.paths()) == (1, events, ["/start", f"/{signal}"])

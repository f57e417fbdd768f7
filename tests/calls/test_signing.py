"""Signed calls and alerts, verified by the library that Standard Webhooks publishes."""

import time
from base64 import b64encode

import pytest
from harness import until

from minutely import log
from minutely.errors import Refusal
from minutely.http.signing import configured_signer

standardwebhooks = pytest.importorskip("standardwebhooks")


def key_of(content):
    return "whsec_" + b64encode(content).decode()


KEY = key_of(b"the canary key, 24 bytes")
OLD_KEY = key_of(b"o" * 64)


def verifies(call, key=KEY):
    try:
        standardwebhooks.Webhook(key).verify(call.body, dict(call.headers), json_parse=False)
    except standardwebhooks.WebhookVerificationError:
        return False
    return True


@pytest.fixture
def signing(embed, monkeypatch):
    monkeypatch.setenv("MINUTELY_SIGNING_KEY", f"{KEY}  {OLD_KEY}")
    return embed()


@pytest.mark.parametrize("body", [None, "", "grüße\n", {"customer": "Zoë", "n": 1.5}])
def test_either_key_verifies_a_call_and_no_other_does(signing, sites, body):
    site = sites()
    signing.execute(None, http={"url": site.url, "body": body})
    (call,) = site.calls
    assert verifies(call) and verifies(call, OLD_KEY)
    assert not verifies(call, key_of(b"x" * 32))
    assert not verifies(call._replace(body=call.body + b" "))


def test_the_variables_of_a_run_are_signed_with_its_body(signing, sites):
    site = sites()
    signing.wait(signing.fire(signing.add(None, http={"url": site.url, "body": {}}), rows=7))
    assert site.calls[0].json == {"vars": {"rows": 7}} and verifies(site.calls[0])


def test_attempts_share_an_id_and_each_has_its_own_timestamp(signing, sites):
    site = sites(lambda handler: handler.reply(500))
    job = signing.add(None, http=site.url, retries=1)
    signing.fire(job)
    signing.settle()
    time.sleep(1)  # A timestamp counts whole seconds of the real clock.
    signing.settle(signing.now + 10)
    signing.fire(job)
    signing.settle()
    first, second, other_run = (call.headers for call in site.calls)
    assert first["webhook-id"] == second["webhook-id"] == first["Idempotency-Key"]
    assert other_run["webhook-id"] != first["webhook-id"]
    assert int(second["webhook-timestamp"]) > int(first["webhook-timestamp"])
    assert all(map(verifies, site.calls))


def test_a_jobs_own_headers_do_not_replace_the_signature(signing, sites):
    site = sites()
    own = {"Webhook-Id": "mine", "WEBHOOK-TIMESTAMP": "1", "webhook-signature": "v1,mine"}
    signing.execute(None, http={"url": site.url, "headers": own})
    (call,) = site.calls
    assert verifies(call) and "mine" not in str(call.headers)


def test_without_a_key_nothing_is_signed(lite, sites):
    site = sites()
    lite.execute(None, http=site.url)
    (call,) = site.calls
    assert "webhook" not in str(call.headers).lower()
    assert call.headers["Minutely-Due-Date"] == "2030-01-01"


def test_an_alert_keeps_its_id_across_a_restart_and_a_ping_is_not_signed(signing, sites):
    hook = sites(lambda handler: handler.reply(503 if len(hook.calls) == 1 else 200))
    check = sites()
    signing.execute("false", notify=hook.url, ping=check.url)
    signing.until(lambda: hook.calls and len(check.calls) == 2)
    signing.restart()
    signing.tick(signing.now + 60)
    signing.execute("false", notify=hook.url)
    signing.until(lambda: len(hook.calls) == 3)
    ids = {(call.json["job"], call.headers["webhook-id"]) for call in hook.calls}
    assert len(ids) == len({id for _, id in ids}) == 2
    assert all(map(verifies, hook.calls))
    assert "webhook-id" not in check.calls[0].headers


def test_a_daemon_reads_the_key_from_a_file_and_signs_its_health_alerts(daemons, sites, tmp_path):
    hook = sites()
    (tmp_path / "key").write_text(KEY + "\n")
    env = {"MINUTELY_SIGNING_KEY_FILE": str(tmp_path / "key")}
    daemon = daemons("--notify", hook.url, env=env).start()
    daemon.data.rename(tmp_path / "hidden")
    (alert,) = until(lambda: hook.calls)
    assert alert.json["event"] == "unhealthy" and verifies(alert)


def test_the_key_reaches_no_command_no_dump_and_no_log(signing):
    secret = KEY.removeprefix("whsec_")
    environment = signing.output(signing.execute("env"))
    assert b"MINUTELY_JOB=" in environment and b"SIGNING" not in environment
    assert secret.encode() not in environment + signing.request("GET", "/dump").body
    assert secret not in log.describe(ValueError(f"cannot use {KEY}"))


@pytest.mark.parametrize(
    "text",
    [
        KEY.removeprefix("whsec_"),
        "whsec_",
        "whsec_canary-is-not-base64-canary-is-not-base64",
        key_of(b"s" * 23),
        key_of(b"l" * 65),
        f"{KEY},{OLD_KEY}",
        f"{KEY} canary",
        " ",
    ],
)
def test_a_bad_key_is_refused_and_not_quoted(monkeypatch, text):
    monkeypatch.setenv("MINUTELY_SIGNING_KEY", text)
    with pytest.raises(Refusal, match="MINUTELY_SIGNING_KEY") as refusal:
        configured_signer()
    assert "canary" not in str(refusal.value) and KEY[6:] not in str(refusal.value)


def test_a_daemon_with_a_bad_key_refuses_to_start(daemons):
    daemon = daemons(env={"MINUTELY_SIGNING_KEY": "canary"}).launch()
    assert daemon.process.wait(30) != 0
    assert "openssl rand" in daemon.log and "canary" not in daemon.log

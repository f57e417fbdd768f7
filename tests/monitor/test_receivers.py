"""The bodies that chat services and Apprise get. Their hosts are played by a proxy on loopback."""

import socket

import pytest
from harness import until

NASTY = "<!channel> <@U1> @everyone *bold* ``` [a](b) &amp;"


@pytest.fixture
def alert_to(daemons, sites, tmp_path):
    proxy = sites()
    daemon = daemons("--public-url", "https://cron.test", env=proxy.as_proxy(tmp_path)).start()

    def fail(url, output=NASTY):
        proxy.calls.clear()
        daemon.execute(["sh", "-c", 'echo "$0"; false', output], notify=url)
        return until(lambda: proxy.calls)[0]

    return fail


def test_slack_gets_escaped_text_with_markup_off(alert_to):
    body = alert_to("https://hooks.slack.com/services/T0/B0/test").json
    assert body["mrkdwn"] is False
    assert body["text"].splitlines() == [
        "job 1 failed (run 1): exit status 1",
        "&lt;!channel&gt; &lt;@U1&gt; @everyone *bold* ``` [a](b) &amp;amp;",
        "on daemon",
        "https://cron.test/#/runs/1",
    ]


def test_discord_gets_one_code_block_that_fits_and_may_mention_nobody(alert_to):
    for output in (NASTY, "`" * 5000, "😀" * 5000):
        body = alert_to("https://discord.com/api/webhooks/1/test?thread_id=2", output).json
        before, block, link = body["content"].split("```")
        assert (before, "`" in block, link.startswith("<https://cron.test/#/runs/")) == (
            "",
            False,
            True,
        )
        assert output.replace("`", "'")[-40:] in block
        assert (body["allowed_mentions"], len(body["content"].encode("utf-16-le")) <= 4000) == (
            {"parse": []},
            True,
        )


def test_ntfy_gets_plain_text_that_is_no_attachment(alert_to):
    got = alert_to("https://ntfy.sh/test")
    assert got.body.decode() == f"job 1 failed (run 1): exit status 1\n{NASTY}\non daemon"
    assert (got.headers["Title"], got.headers["Click"]) == (
        "minutely: failure",
        "https://cron.test/#/runs/1",
    )
    assert len(alert_to("https://ntfy.sh/test", "😀" * 5000).body.decode().encode()) <= 4096


def test_any_other_url_gets_the_json(alert_to):
    for url in (
        "https://shop.test/hooks.slack.com/services/",
        "https://discord.com/api/webhooks/1/test/slack",
    ):
        assert alert_to(url).json["output"] == NASTY + "\n"


def test_other_schemes_go_through_apprise(lite, receivers):
    pytest.importorskip("apprise")
    hook = receivers()
    lite.execute(
        "echo '@everyone <!here>'; false", name="backup", notify=[hook.url.replace("http", "json")]
    )
    (alert,) = lite.until(lambda: hook.got)
    text, output, node = alert["message"].splitlines()
    assert (alert["title"], text, node) == (
        "minutely: failure",
        "backup failed (run 1): exit status 1",
        "on here",
    )
    assert output == "@\u200beveryone <\u200b!here>"


@pytest.mark.parametrize(
    "form", ["json://{host}/good json://{host}/bad", "ntfy://{host}/good/bad?mode=private"]
)
def test_of_two_apprise_targets_each_gets_an_alert_once_though_one_rejects_it(lite, sites, form):
    pytest.importorskip("apprise")

    def target(call):
        return call.path.strip("/") or call.json["topic"]

    site = sites(lambda handler: handler.reply(403 if target(site.calls[-1]) == "bad" else 200))
    for _ in range(2):
        lite.execute("false", notify=form.format(host=site.url.removeprefix("http://")))
    lite.until(lambda: not lite.get("/dump")["alerts_undelivered"])
    assert sorted(map(target, site.calls)) == ["bad", "bad", "good", "good"]


def test_an_apprise_service_that_is_down_is_tried_again_alone(lite, receivers):
    pytest.importorskip("apprise")
    sound, down = receivers(), receivers(503, 503)
    lite.execute("false", notify=f"{sound.url} {down.url}".replace("http", "json"))
    lite.until(lambda: down.got or lite.tick(lite.now + 1))
    assert (len(sound.got), len(down.got)) == (1, 1)


@pytest.mark.parametrize(
    "form", ["json://{host}", "mailto://{host}?from=a@shop.test&to=b@shop.test,c@shop.test"]
)
def test_an_apprise_alert_outlasts_a_refused_connection(daemon, form):
    pytest.importorskip("apprise")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        daemon.execute("false", notify=form.format(host=f"127.0.0.1:{closed.getsockname()[1]}"))
        until(lambda: "will try again" in daemon.log)
    assert daemon.log.count("127.0.0.1") == 1, "only the daemon's own address is logged"


def test_only_the_status_of_an_answer_counts(lite, sites):
    site = sites(
        lambda handler: handler.drip(
            b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n", b"x", 0.05
        )
    )
    lite.execute("false", notify=site.url)
    lite.until(lambda: site.hang_ups and not lite.get("/dump")["alerts_undelivered"])
    assert len(site.calls) == 1

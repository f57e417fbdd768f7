import socket
import time

import pytest
from calls.sites import Handler, TlsSite
from harness import at, until


def call(app, http, **fields):
    return app.wait(app.fire(app.add(None, http=http, **fields)))


def test_a_url_alone_is_a_get_whose_answer_is_the_output(app, sites):
    site = sites()
    run = call(app, site.url + "/tasks/café?to=a b&c=%2F#part", timezone="Asia/Tokyo")
    assert (run["state"], run["http_status"], run["exit_code"], app.output(run)) == (
        "succeeded",
        200,
        None,
        b"done",
    )
    (got,) = site.calls
    assert (got.method, got.path, got.body) == ("GET", "/tasks/caf%C3%A9?to=a%20b&c=%2F", b"")
    assert [got.headers[f"Minutely-{name}"] for name in ("Job", "Run", "Due")] == [
        "1",
        "1",
        run["due"],
    ]


@pytest.mark.parametrize(
    ("fields", "method", "kind", "body"),
    [
        ({"body": {"a": [1, "é"]}}, "POST", "application/json", '{"a":[1,"é"]}'),
        ({"body": []}, "POST", "application/json", "[]"),
        ({"body": "é\n"}, "POST", "text/plain; charset=utf-8", "é\n"),
        ({"body": "a=1", "method": "PUT", "headers": {"content-type": "x/y"}}, "PUT", "x/y", "a=1"),
        ({"method": "DELETE"}, "DELETE", None, ""),
        ({"method": "HEAD"}, "HEAD", None, ""),
    ],
)
def test_methods_and_bodies(lite, sites, fields, method, kind, body):
    site = sites()
    assert call(lite, {"url": site.url} | fields)["state"] == "succeeded"
    (got,) = site.calls
    assert (got.method, got.headers.get_all("Content-Type"), got.body.decode()) == (
        method,
        kind and [kind],
        body,
    )


@pytest.mark.parametrize(
    ("status", "state"), [(204, "succeeded"), (302, "failed"), (404, "failed"), (503, "failed")]
)
def test_only_a_2xx_succeeds_and_no_redirect_is_followed(lite, sites, status, state):
    site = sites(lambda handler: handler.reply(status, b"", Location="/elsewhere"))
    run = call(lite, site.url)
    assert (run["state"], run["http_status"], site.paths()) == (state, status, ["/"])
    assert state == "succeeded" or (run["cause"], str(status) in run["reason"]) == ("http", True)


def test_a_refused_connection_is_named(lite):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        run = call(lite, f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert (run["state"], run["http_status"]) == ("failed", None)
    assert "connection refused" in run["reason"]


@pytest.mark.parametrize(
    "answer", [b"", b"SSH-2.0\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"]
)
def test_a_broken_answer_is_a_failure_and_the_call_is_not_repeated(lite, sites, answer):
    site = sites(
        lambda handler: (handler.wfile.write(answer), setattr(handler, "close_connection", True))
    )
    assert (call(lite, site.url)["state"], len(site.calls)) == ("failed", 1)


def test_a_certificate_must_be_trusted_and_name_the_host(daemons, sites, tmp_path):
    site = sites(kind=TlsSite)
    trusting, wary = daemons(env=site.certify(tmp_path)).start(), daemons(name="wary").start()
    assert call(trusting, f"https://localhost:{site.server_port}")["state"] == "succeeded"
    assert "certificate" in call(trusting, f"https://127.0.0.1:{site.server_port}")["reason"]
    assert "bad certificate: self" in call(wary, f"https://localhost:{site.server_port}")["reason"]
    assert len(site.calls) == 1


@pytest.mark.parametrize(
    "answer",
    [
        Handler.hang,
        lambda handler: handler.drip(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.05),
        lambda handler: handler.drip(b"HTTP/1.1 200 OK\r\n\r\n", b"x", 0.05),
        lambda handler: handler.drip(b"HTTP/1.1 200 OK\r\n\r\n", b"x" * 1_000_000, 0.01),
    ],
    ids=["silent", "slow-headers", "slow-body", "endless"],
)
def test_the_timeout_ends_the_whole_exchange(daemon, sites, answer):
    site = sites(answer)
    run = call(daemon, site.url, timeout=0.5, output_limit=131_000)
    assert (run["state"], run["cause"]) == ("timed_out", "timeout")
    assert len(daemon.output(run)) < 132_000
    until(lambda: site.hang_ups)


def test_a_timeout_holds_while_the_connection_is_still_being_made(lite):
    with socket.create_server(("127.0.0.1", 0)) as never_accepts:
        run = call(lite, f"https://127.0.0.1:{never_accepts.getsockname()[1]}", timeout=0.3)
    assert run["state"] == "timed_out"


def test_a_huge_answer_keeps_its_start_and_its_end(daemon, sites):
    site = sites(lambda handler: handler.reply(200, b"first" + b"x" * 20_000_000 + b"last"))
    run = call(daemon, site.url, output_limit=131_000)
    output = daemon.output(run)
    assert (run["state"], output[:5], output[-4:], len(output) < 132_000) == (
        "succeeded",
        b"first",
        b"last",
        True,
    )


def test_an_answer_can_be_followed_and_cancelled_while_it_comes(app, sites):
    site = sites(lambda handler: handler.drip(b"HTTP/1.1 200 OK\r\n\r\n", b"tick\n", 0.05))
    job = app.add(None, http=site.url)
    run = app.fire(job)
    app.until(lambda: app.output(run).startswith(b"tick\n"))
    assert app.wait(app.fire(job))["cause"] == "overlap"
    app.ok("POST", f"/runs/{run['id']}/cancel")
    assert app.wait(run)["state"] == "cancelled"
    until(lambda: site.hang_ups)


def test_the_attempts_of_one_run_share_an_idempotency_key(app, sites):
    site = sites(lambda handler: handler.reply(500 if len(site.calls) < 3 else 200))
    job = app.add(None, http=site.url, retries=2, retry_delay=0)
    run = app.wait(app.fire(job))
    assert [each["http_status"] for each in (*run["attempts"], run)] == [500, 500, 200]
    app.wait(app.fire(job))
    first, second, third, other = (got.headers["Idempotency-Key"] for got in site.calls)
    assert first == second == third != other


def test_two_databases_never_share_an_idempotency_key(daemons, sites):
    site = sites()
    for name in ("one", "two"):
        call(daemons(name=name).start(), site.url)
    assert len({got.headers["Idempotency-Key"] for got in site.calls}) == 2


def test_slow_receivers_delay_no_other_job(lite, sites):
    slow, quick = sites(Handler.hang), sites()
    job = lite.add(None, http=slow.url, overlap="allow")
    for _ in range(100):
        lite.fire(job)
    lite.until(lambda: len(slow.calls) == 100)
    assert call(lite, quick.url)["state"] == lite.execute("true")["state"] == "succeeded"


def test_a_group_limits_calls(app, sites):
    site = sites(Handler.hang)
    app.ok("PUT", "/groups/api", {"limit": 1})
    first, second = (app.fire(app.add(None, http=site.url, group="api")) for _ in range(2))
    app.until(lambda: site.calls)
    assert app.get(f"/runs/{second['id']}")["state"] == "queued"
    app.ok("POST", f"/runs/{first['id']}/cancel")
    app.until(lambda: len(site.calls) == 2)


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_server_that_closes_without_saying_so_fails_no_call_and_gets_none_twice(
    daemon, sites, method
):
    site = sites(lambda handler: (handler.reply(), setattr(handler, "close_connection", True)))
    job = {"cron": "@manual", "http": {"url": site.url, "method": method}, "shards": 600}
    daemon.steps(daemon.fire(daemon.ok("POST", "/jobs", job)))
    assert {run["state"] for run in daemon.runs()} == {"succeeded"}
    assert len({got.headers["Idempotency-Key"] for got in site.calls}) == len(site.calls) == 600


def test_a_burst_reuses_connections_and_leaves_none_open(daemon, sites):
    site = sites()
    daemon.steps(daemon.fire(daemon.add(None, http=site.url, shards=600)))
    assert len({got.port for got in site.calls}) < len(site.calls) == 600

    def peers():
        return {
            each.raddr.port
            for process in daemon.processes()
            for each in process.net_connections()
            if each.raddr
        }

    until(lambda: site.server_port not in peers())


@pytest.mark.parametrize(
    ("body", "expected"),
    [(None, {}), ({"kind": "report"}, {"kind": "report"})],
)
def test_variables_arrive_as_data(lite, sites, body, expected):
    site, nasty = sites(), 'x"\r\nEvil: 1 ${who} ../?a'
    http = {
        "url": site.url + "/${who}",
        "method": "POST",
        "headers": {"X-Who": "${who}"},
        "body": body,
    }
    lite.wait(lite.fire(lite.add(None, http=http), who=nasty, n=2))
    (got,) = site.calls
    assert got.json == expected | {"vars": {"who": nasty, "n": 2}}
    assert (got.path, got.headers["X-Who"], got.headers["Evil"]) == ("/$%7Bwho%7D", "${who}", None)


@pytest.mark.parametrize("body", ["text", [1]])
def test_an_event_whose_variables_have_no_place_in_the_body_fails(lite, sites, body):
    site = sites()
    run = lite.wait(lite.fire(lite.add(None, http={"url": site.url, "body": body}), who="me"))
    assert (run["state"], "no place for vars" in run["reason"], site.calls) == ("failed", True, [])


def test_a_call_is_a_step_like_any_other(app, sites):
    site = sites(lambda handler: handler.reply(200, b"${setValue(rows=7)}"))
    first = app.add("echo '${setValue(day=monday)}'", name="first")
    app.add(None, http={"url": site.url, "body": {}}, name="call", after="first")
    app.add("echo $MINUTELY_VAR_rows", name="last", after="call")
    assert app.output(app.steps(app.fire(first))["last"]) == b"7\n"
    assert site.calls[0].json == {"vars": {"day": "monday"}}


def test_secrets_reach_the_receiver_and_nobody_else(daemon, sites, tmp_path):
    site = sites(lambda handler: handler.reply(401, f"{handler.headers} canary-bearer".encode()))
    (tmp_path / "key").write_text("canary-file\n")
    headers = {"X-One": {"file": str(tmp_path / "key")}, "Authorization": "Bearer canary-bearer"}
    run = call(daemon, {"url": site.url, "headers": headers})
    got = site.calls[0].headers
    assert (got["X-One"], got["Authorization"]) == ("canary-file", "Bearer canary-bearer")
    until(lambda: "X-One: ***" in daemon.log)
    shown = [
        daemon.output(run),
        *(daemon.request("GET", path).body for path in ("/jobs", "/runs", "/dump", "/metrics")),
    ]
    assert "canary" not in b"".join(shown).decode() + daemon.log
    assert daemon.get("/jobs?search=canary") == []


@pytest.mark.parametrize(
    ("fields", "state", "count"), [({}, "lost", 1), ({"failover": True}, "succeeded", 2)]
)
def test_a_call_in_flight_at_a_crash_is_repeated_only_on_request(
    daemons, database, sites, fields, state, count
):
    site = sites(lambda handler: handler.hang() if len(site.calls) == 1 else handler.reply())
    daemon = daemons(env={"MINUTELY_DATABASE": database} if database else {}).start()
    run = daemon.fire(daemon.add(None, http=site.url, **fields))
    until(lambda: site.calls)
    daemon.kill()
    assert (daemon.start().wait(run)["state"], len(site.calls)) == (state, count)
    assert len({got.headers["Idempotency-Key"] for got in site.calls}) == 1


def test_a_stop_waits_for_a_call_and_one_that_it_cuts_off_uses_its_retries(daemons, sites):
    brief = sites(lambda handler: (time.sleep(0.5), handler.reply()))
    hung = sites(lambda handler: handler.hang() if len(hung.calls) == 1 else handler.reply())
    daemon = daemons("--grace", 2, "--at-stop", "end").start()
    runs = [
        daemon.fire(daemon.add(None, http=site.url, retries=1, retry_delay=0))
        for site in (brief, hung)
    ]
    until(lambda: brief.calls and hung.calls)
    assert daemon.stop() == 0
    daemon.start()
    assert [(run["state"], run["attempt"]) for run in map(daemon.wait, runs)] == [
        ("succeeded", 1),
        ("succeeded", 2),
    ]


def test_calls_go_through_the_proxy_except_to_loopback(daemons, sites, tmp_path):
    proxy, local = sites(), sites()
    daemon = daemons(env=proxy.as_proxy(tmp_path)).start()
    for url in (
        "http://shop.test/plain",
        "https://shop.test/tls",
        local.url,
        f"http://localhost:{local.server_port}",
    ):
        assert call(daemon, url)["state"] == "succeeded"
    assert (proxy.paths(), len(local.calls)) == (["http://shop.test/plain", "/tls"], 2)
    logins = [got.headers["Proxy-Authorization"] for got in (*proxy.calls, *proxy.tunnels)]
    assert (logins, proxy.tunnels[0].path) == (
        ["Basic bWU6c2VjcmV0", None, "Basic bWU6c2VjcmV0"],
        "shop.test:443",
    )
    assert [got.headers["Host"] for got in proxy.calls] == ["shop.test", "shop.test"]


def test_a_proxy_that_is_down_is_named_and_no_proxy_is_obeyed(daemons, sites):
    site = sites()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        # 127.1 is this machine too, in a spelling that the daemon does not take for loopback.
        daemon = daemons(
            env={"ALL_PROXY": f"127.0.0.1:{closed.getsockname()[1]}", "no_proxy": "127.1"}
        ).start()
        assert (
            "through the proxy: connection refused"
            in call(daemon, f"http://127.0.1:{site.server_port}")["reason"]
        )
        assert call(daemon, f"http://127.1:{site.server_port}")["state"] == "succeeded"


def test_a_scheduled_call_is_made_on_time_and_never_early(lite, sites):
    site = sites()
    lite.add(None, http=site.url, cron="* * * * *")
    lite.settle("2030-01-01T00:00:59Z")
    assert not site.calls
    lite.settle("2030-01-01T00:01:00Z")
    assert at(site.calls[0].headers["Minutely-Due"]) == at("2030-01-01T00:01:00Z")


@pytest.mark.parametrize(
    "fields",
    [
        {"http": "ftp://127.0.0.1/"},
        {"http": "127.0.0.1/path"},
        {"http": "http://me:password@127.0.0.1/"},
        {"http": "http://127.0.0.1:99999/"},
        {"http": "http://127.0.0.1/\r\nX: 1"},
        {"http": {"url": "http://127.0.0.1", "method": "GO"}},
        {"http": {"url": "http://127.0.0.1", "header": {}}},
        {"http": {"url": "http://127.0.0.1", "headers": {"A": "1\r\nB: 2"}}},
        {"http": {"url": "http://127.0.0.1", "headers": {"A B": "1"}}},
        {"http": {"url": "http://127.0.0.1", "headers": {"Content-Length": "1"}}},
        {"http": "http://127.0.0.1", "exec": "true"},
    ],
)
def test_a_call_that_cannot_be_made_is_refused(lite, fields):
    reply = lite.request("POST", "/jobs", {"cron": "@manual"} | fields)
    assert (reply.status, reply.json["field"] in fields) == (400, True)


def test_interim_answers_are_passed_over(lite, sites):
    def hint_first(handler):
        handler.wfile.write(
            b"HTTP/1.1 102 Processing\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a.css>\r\n\r\n"
        )
        handler.reply()

    run = call(lite, {"url": sites(hint_first).url, "method": "post"})
    assert (run["http_status"], lite.output(run)) == (200, b"done")


def test_an_events_variables_join_those_in_the_body(lite, sites):
    site = sites()
    lite.wait(
        lite.fire(lite.add(None, http={"url": site.url, "body": {"vars": {"own": 1, "a": 1}}}), a=2)
    )
    assert site.calls[0].json == {"vars": {"own": 1, "a": 2}}


def test_a_header_is_the_same_in_any_case(lite):
    lite.add(
        None, http={"url": "http://localhost", "headers": {"Authorization": "old", "X-Kind": "old"}}
    )
    job = lite.ok(
        "PATCH", "/jobs/1", {"http": {"headers": {"authorization": None, "x-kind": "new"}}}
    )
    assert list(job["http"]["headers"]) == ["x-kind"]
    assert (
        lite.request("PATCH", "/jobs/1", {"http": {"headers": {"a": "1", "A": "2"}}}).status == 400
    )


def test_a_headers_file_with_a_line_break_is_named(lite):
    (lite.folder / "key").write_text("hunter2\n\n")
    run = call(lite, {"url": "http://localhost", "headers": {"X-Key": {"file": "key"}}})
    assert "the header X-Key holds a line break" in run["reason"]

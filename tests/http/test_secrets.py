"""Which values are masked in output, and how {"secret": VALUE} is kept, shown and erased."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import until

HIDDEN = {"secret": "***"}


@pytest.fixture
def echo_url():
    """A server that responds with the value of the header that the path names."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            value = self.headers[self.path.strip("/")]
            body = f"<{value}> <{value.split()[-1]}>".encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def stored(app):
    with app.store.read() as db:
        return db.value("SELECT doc FROM jobs")


def test_which_variables_are_masked(lite):
    rows = [
        ("DB_PASSWORD", "hunter2", "***"),
        ("PIN_SECRET", "4711", "***"),
        ("SLACK_WEBHOOK", "https://hooks.example.com/services/T0/B0/x", "***"),
        ("SENTRY_DSN", "https://abc123@sentry.example.com/7", "***"),
        ("AUTH", "ana:lamp", "***"),
        ("Authorization", "Basic YW5h", "***"),
        ("REMOTE", "https://ghp_abcd@example.com/x.git", "https://***@example.com/x.git"),
        ("DB", "postgres://me:short@db/shop", "postgres://me:***@db/shop"),
        ("DOOR", {"secret": "é"}, "***"),
        ("MIRROR", "ssh://builder@example.com", "ssh://builder@example.com"),
        ("GIT_AUTHOR_NAME", "Jane Roe", "Jane Roe"),
        ("USE_AUTH", "true", "true"),
        ("MAX_TOKENS", "100", "100"),
        ("FOLDER", "/srv/long/enough", "/srv/long/enough"),
    ]
    env = {name: value for name, value, _ in rows}
    run = lite.execute(["printenv", *env], env=env)
    assert lite.output(run).decode().splitlines() == [shown for _, _, shown in rows]


def test_which_headers_are_masked(lite, echo_url):
    for name, value, shown in [
        ("X-Signature", "sha256=abc", "<***> <***>"),
        ("X-Tenant", "acme", "<***> <***>"),
        ("X-Team", "the shop", "<***> <shop>"),
        ("X-Upstream", "Bearer abcdef", "<***> <***>"),
        ("Authorization", "Basic YW5h", "<***> <***>"),
        ("X-Version", "2", "<2> <2>"),
        ("Accept", "text/plain", "<text/plain> <text/plain>"),
        ("accept", {"secret": "a"}, "<***> <***>"),
    ]:
        run = lite.execute(None, http={"url": f"{echo_url}/{name}", "headers": {name: value}})
        assert (name, lite.output(run).decode()) == (name, shown)


def test_a_short_password_stays_out_of_the_log(daemon):
    env = {"DB_PASSWORD": "hunter2", "DOOR": {"secret": "Qz"}}
    daemon.execute("echo got $DB_PASSWORD $DOOR", env=env)
    assert until(lambda: "got *** ***" in daemon.log)
    assert "hunter2" not in daemon.log


def test_a_stored_secret_stays_secret_through_each_kind_of_edit(app):
    job = app.add('echo "$DOOR" | tee seen', name="job", env={"DOOR": {"secret": "canary"}})
    assert job["env"] == {"DOOR": HIDDEN}
    assert app.ok("PUT", "/jobs/job", job) == job
    assert app.ok("PATCH", "/jobs/job", {"env": {"DOOR": "***"}}) == job
    exported = app.request("GET", "/export").body
    assert b"canary" not in exported
    assert app.ok("PUT", "/apply?source=jobs.yaml", exported)[0]["revision"] == job["revision"]
    assert app.ok("PATCH", "/jobs/job", {"env": {"B": "b"}})["env"] == {"DOOR": HIDDEN, "B": "***"}
    assert app.output(app.wait(app.fire(job))) == b"***\n"
    assert (app.folder / "seen").read_text() == "canary\n"
    for path in ("/jobs", "/runs", "/dump", "/metrics"):
        assert b"canary" not in app.request("GET", path).body


def test_a_mask_can_mark_a_stored_value_as_secret(lite):
    job = lite.add('echo "$DOOR"', env={"DOOR": "left"})
    assert lite.ok("PATCH", "/jobs/1", {"env": {"DOOR": HIDDEN}})["env"] == {"DOOR": HIDDEN}
    assert lite.output(lite.wait(lite.fire(job))) == b"***\n"


def test_a_receiver_may_be_a_stored_secret(lite, receivers):
    dropped, kept = receivers(), receivers()
    job = lite.add("false", notify=[dropped.url, {"secret": kept.url}])
    assert job["notify"] == ["***1", {"secret": "***2"}]
    changed = lite.ok("PATCH", "/jobs/1", {"notify": job["notify"][1:]})
    assert changed["notify"] == [{"secret": "***1"}]
    lite.wait(lite.fire(job))
    assert (lite.until(kept.events), dropped.got) == (["failure"], [])


@pytest.mark.parametrize(
    "fields",
    [
        {"exec": "true", "env": {"DOOR": {"secret": "canary"}}},
        {"http": {"url": "http://127.0.0.1/", "headers": {"Door": {"secret": "canary"}}}},
        {"exec": "true", "notify": {"secret": "http://127.0.0.1/canary"}},
        {"exec": "true", "ping": {"secret": "http://127.0.0.1/canary"}},
    ],
    ids=["env", "headers", "notify", "ping"],
)
def test_a_stored_secret_is_write_only_and_goes_with_its_job(lite, fields):
    job = lite.ok("POST", "/jobs", {"cron": "@manual"} | fields)
    assert "canary" not in str(job)
    assert lite.ok("PUT", "/jobs/1", job) == job
    assert "canary" in stored(lite)
    assert "masked" in lite.request("POST", "/jobs", job).json["error"]
    lite.ok("DELETE", "/jobs/1")
    assert "canary" not in stored(lite)


def test_a_bad_secret_is_refused_without_showing_it(lite):
    for fields in [
        {"env": {"A": {"secret": "canary", "file": "/x"}}},
        {"env": {"A": {}}},
        {"env": {"A": {"secret": ""}}},
        {"env": {"A": {"secret": "canary\0"}}},
        {"env": {"A": {"value": "canary"}}},
        {"notify": [{"secret": "canary"}]},
        {"ping": {"secret": "canary"}},
        {"http": {"url": "http://127.0.0.1/", "headers": {"A": {"secret": "canary\nB: 1"}}}},
    ]:
        work = {} if "http" in fields else {"exec": "true"}
        reply = lite.request("POST", "/jobs", {"cron": "@manual"} | work | fields)
        assert (reply.status, reply.json.get("field")) == (400, *fields), reply
        assert b"canary" not in reply.body


def test_masking_is_explained_without_showing_or_reading_a_value(lite):
    lite.add(name="a", env={"DB": "postgres://me:canary@db", "DOOR": {"secret": "7"}})
    env = {"DB": "***", "DOOR": "***", "NEW_KEY": "***", "API_KEY": "canary", "MODE": "fast"}
    headers = {"Accept": "text/plain", "Authorization": "Bearer canary", "X-A": {"file": "none"}}
    assert lite.ok("POST", "/masking", {"job": "a", "env": env, "headers": headers}) == {
        "env": {
            "DB": "part",
            "DOOR": "whole",
            "NEW_KEY": "none",
            "API_KEY": "whole",
            "MODE": "none",
        },
        "headers": {"Accept": "none", "Authorization": "whole", "X-A": "whole"},
    }


def test_a_deleted_jobs_last_run_still_alerts_a_secret_receiver(lite, receivers):
    hook = receivers()
    job = lite.add("until [ -e go ]; do sleep 0.01; done; false", notify=[{"secret": hook.url}])
    lite.wait(lite.fire(job), "running")
    lite.ok("DELETE", "/jobs/1")
    (lite.folder / "go").touch()
    lite.until(lambda: hook.events() == ["failure"])

import socket
import subprocess
import sys
from unittest.mock import ANY

import pytest
from harness import ROOT

GOOD = {"cron": "* * * * *", "exec": "true"}


def test_a_job_is_created_listed_changed_and_deleted(app):
    reply = app.request(
        "POST", "/jobs", GOOD, {"Content-Type": "application/x-www-form-urlencoded"}
    )
    job = reply.json
    assert (reply.status, job["id"], job["next"], job["last"]) == (
        201,
        1,
        "2030-01-01T00:01:00+00:00",
        None,
    )
    assert app.get("/jobs") == [job] == [app.get("/jobs/1")]
    assert app.ok("PATCH", "/jobs/1", {"paused": True, "timeout": "1h30m"}) == job | {
        "paused": True,
        "timeout": 5400,
        "next": None,
        "revision": ANY,
    }
    assert app.request("PUT", "/jobs/1", job).status == 409
    assert app.ok("PUT", "/jobs/1", job | {"revision": None}) == job | {"revision": ANY}
    assert app.request("DELETE", "/jobs/1").status == 200
    assert app.request("GET", "/jobs/1").status == 404
    assert app.add()["id"] == 2


def test_each_way_to_delete(app):
    for _ in range(3):
        app.add()
    assert app.request("DELETE", "/jobs").status == 400
    assert app.request("DELETE", "/jobs?id=1", {"id": 3}).status == 400
    assert (
        app.request("DELETE", "/jobs?id=1").status
        == app.request("DELETE", "/jobs", {"id": 2}).status
        == 200
    )
    assert [job["id"] for job in app.get("/jobs")] == [3]


def test_put_by_name_can_run_twice(app):
    first, second = (app.request("PUT", "/jobs/nightly%20backup", GOOD) for _ in range(2))
    assert (first.status, second.status, first.json["name"]) == (201, 200, "nightly backup")
    assert app.get("/jobs") == [first.json]
    assert app.request("POST", "/jobs", GOOD | {"name": "nightly backup"}).status == 409
    assert app.request("PUT", "/jobs/77", GOOD).status == 404


def test_an_array_creates_all_or_none(app):
    assert "item 2" in app.request("POST", "/jobs", [GOOD, {"cron": "@daily"}]).json["error"]
    assert app.request("POST", "/jobs", [GOOD | {"name": "a"}] * 2).status == 409
    assert app.get("/jobs") == []
    assert [job["id"] for job in app.ok("POST", "/jobs", [GOOD, GOOD])] == [1, 2]


def test_filters_and_paging(app):
    for name in ("a_b", "a-b", "100%"):
        app.add(name=name, project=name[0], env={"KEY": "hidden"})
    found = {
        query: [job["name"] for job in app.get(f"/jobs?{query}")]
        for query in ("project=a", "search=A_", "search=%25", "search=hidden", "limit=1&offset=1")
    }
    assert list(found.values()) == [["a_b", "a-b"], ["a_b"], ["100%"], [], ["a-b"]]


def test_runs_are_filtered_newest_first(app):
    good, bad = app.execute("true", name="good"), app.execute("false")
    assert app.get("/runs") == [bad, good]
    assert (
        app.get("/runs?job=good")
        == app.get(f"/runs?before={bad['id']}")
        == app.get("/runs?flow=1")
        == [good]
    )
    assert app.get("/runs?state=failed") == app.get("/runs?limit=1") == [bad]
    assert len(app.get("/runs?since=2030-01-01&until=2030-01-02")) == 2
    assert app.get("/runs?since=2030-01-02") == []


def test_secrets_are_write_only_and_survive_a_round_trip(app):
    job = app.add(
        'echo "$A$B"',
        env={"A": "canary-a"},
        notify=["http://127.0.0.1/canary-1", "http://127.0.0.1/canary-2"],
    )
    app.ok("PUT", "/jobs/1", job | {"notify": job["notify"][1:]})
    app.ok("PATCH", "/jobs/1", {"env": {"B": "canary-b"}})
    assert app.output(app.wait(app.fire(job))) == b"canary-acanary-b\n"
    for path in ("/jobs", "/runs", "/dump", "/stats", "/metrics"):
        assert b"canary" not in app.request("GET", path).body
    assert app.ok("PATCH", "/jobs/1", {"env": {"A": None}})["env"] == {"B": "***"}
    assert app.request("POST", "/jobs", job).json["field"] == "env"
    with app.store.read() as db:
        stored = db.value("SELECT doc FROM jobs")
    assert "canary-2" in stored
    assert "canary-1" not in stored


@pytest.mark.parametrize(
    ("body", "says"),
    [
        (b"", "empty"),
        (b'{"cron": ', "JSON"),
        (b"cron=x", "JSON"),
        (b'{"exec": "\xff"}', "UTF-8"),
        (b'{"exec": "\\ud800"}', "JSON"),
        (b'{"retries": 1e999}', "JSON"),
        (b'{"retries": ' + b"9" * 5000 + b"}", "JSON"),
        (b"[" * 100_000, "nested"),
        (b'{"exec": "x", "timeout": ' + b"[" * 900 + b"]" * 900 + b"}", "duration"),
        ("text", "object"),
        ({"cron": "@daily"}, "exec"),
        ({"exec": "true"}, "cron"),
        (GOOD | {"exec": " "}, "empty"),
        (GOOD | {"exec": []}, "exec"),
        (GOOD | {"exec": 5}, "Expected"),
        (GOOD | {"exec": "a\0b"}, "NUL"),
        (GOOD | {"exec": "x" * 200_000}, "bytes"),
        (GOOD | {"env": {"A": "canary\0"}}, "NUL"),
        (GOOD | {"env": {"A=canary": "c"}}, "="),
        (GOOD | {"env": {"A": ["canary"]}}, "env"),
        (GOOD | {"timezon": "UTC"}, '"timezone"'),
        (GOOD | {"command": "x"}, '"exec"'),
        (GOOD | {"timezone": "Mars/Base"}, "zone"),
        (GOOD | {"timezone": "../../etc/passwd"}, "zone"),
        (GOOD | {"timezone": "Europe"}, "zone"),
        (GOOD | {"timezone": "x" * 5000}, "zone"),
        (GOOD | {"timeout": "soon"}, "duration"),
        (GOOD | {"timeout": -1}, "duration"),
        (GOOD | {"timeout": 10**400}, "duration"),
        (GOOD | {"retries": 10**30}, "retries"),
        (GOOD | {"paused": "yes"}, "paused"),
        (GOOD | {"overlap": "queue"}, "skip, wait, replace, allow"),
        (GOOD | {"name": "12"}, "digits"),
        (GOOD | {"name": "a\nb"}, "U+000A"),
        (GOOD | {"shell": "'bash"}, "shell"),
        (GOOD | {"notify": ["canary"]}, "URL"),
        (GOOD | {"notify": ["nosuchchat://canary"]}, "apprise"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_bad_input_names_the_cause_and_changes_nothing(lite, body, says):
    reply = lite.request("POST", "/jobs", body)
    assert reply.status == 400
    assert says in reply.json["error"]
    assert b"canary" not in reply.body
    assert len(reply.body) < 500
    assert lite.get("/jobs") == []


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/jobs/" + "9" * 30, 404),
        ("/runs/" + "9" * 30, 404),
        ("/flows/x", 404),
        ("/jobs/a%00", 400),
        ("/runs?job=%00", 400),
        ("/runs?limit=-1", 400),
        ("/runs?stat=failed", 400),
        ("/schedule", 400),
        ("/schedule?cron=@daily&after=9999-12-31", 400),
        ("/nothing", 404),
    ],
)
def test_bad_urls_get_json_errors(app, path, status):
    reply = app.request("GET", path)
    assert (reply.status, "error" in reply.json, "code" in reply.json) == (status, True, True)


def test_json_saved_with_a_byte_order_mark_is_read(lite):
    assert (
        lite.request(
            "POST", "/jobs", b'\xef\xbb\xbf{"cron": "@daily",\r\n"exec": "true"}\r\n'
        ).status
        == 201
    )


@pytest.mark.parametrize(
    ("rest", "status"),
    [
        (b"Content-Length: 99999999\r\n\r\n", b"413"),
        (b"Content-Length: 500\r\n\r\n@daily rm -r /tmp/nothing", b"400"),
        (b"Transfer-Encoding: chunked\r\n\r\nc\r\n@daily true\n\r\n", b"400"),
    ],
)
def test_an_oversized_or_cut_off_body_is_refused(daemon, rest, status):
    with socket.create_connection(("127.0.0.1", daemon.port)) as connection:
        connection.sendall(b"PUT /crontab HTTP/1.1\r\nHost: localhost\r\n" + rest)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(100).split()[1] == status
    assert daemon.get("/jobs") == []


def test_schemathesis_finds_nothing(daemons, tmp_path):
    pytest.importorskip("schemathesis", reason="schemathesis is not installed")
    # With no slots, none of the commands that it makes up can run.
    daemon = daemons("--max-running", 0, env={"MINUTELY_TOKEN": "secret"}).start()
    daemon.headers = {"Authorization": "Bearer secret"}
    daemon.fire(daemon.add())
    command = [
        sys.executable,
        "-m",
        "schemathesis.cli",
        "--config-file",
        ROOT / "tests/http/schemathesis.toml",
        "run",
    ]
    options = [
        f"{daemon.url}/openapi.json",
        "-H",
        "Authorization: Bearer secret",
        "--seed",
        "1",
        "-n",
        "15",
    ]
    result = subprocess.run(command + options, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-12000:] + result.stderr
    assert "passed" in result.stdout


def test_openapi_suits_client_generators(lite):
    """A generator sends each default as a value, and names each class by its schema's title."""
    reply = lite.request("GET", "/openapi.json")
    assert b'"default"' not in reply.body
    schemas = reply.json["components"]["schemas"]
    assert [schema["title"] for schema in schemas.values()] == list(schemas)
    assert all(field["description"] for field in schemas["Spec"]["properties"].values())


def test_a_script_name_header_is_ignored(daemon):
    assert daemon.request("GET", "/jobs", None, {"SCRIPT_NAME": "/elsewhere"}).json == []

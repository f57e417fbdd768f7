import os
import socket
import stat
import subprocess
import sys

import pytest

from minutely.http import peer

JOB = {"cron": "@manual", "exec": "true"}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="acting as another user needs root")


def bearer(daemon):
    return {"Authorization": "Bearer " + (daemon.data / "token").read_text().strip()}


def test_browsers_and_proxies_need_the_token(daemon):
    for headers in (
        {"Origin": "https://example.com"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
        {"X-Forwarded-For": "127.0.0.1"},
        {"Forwarded": "for=127.0.0.1"},
        {"Authorization": "Bearer wrong"},
        {"Authorization": "Bearer \xe9"},
    ):
        reply = daemon.request("POST", "/jobs", JOB, headers)
        assert (reply.status, str(daemon.data / "token") in reply.json["error"]) == (401, True), (
            headers
        )
        assert daemon.request("GET", "/jobs", None, headers | bearer(daemon)).json == []
    assert daemon.request("POST", "/jobs", JOB, {"Origin": daemon.url}).status == 201


@as_root
def test_another_user_needs_the_token(daemon):
    def status(*options):
        command = ["curl", "-so", "/dev/null", "-w", "%{http_code}", *options, f"{daemon.url}/jobs"]
        return subprocess.check_output(command, user="nobody", cwd="/", text=True)

    assert status() == "401"
    assert status("-H", "Authorization: " + bearer(daemon)["Authorization"]) == "200"


@pytest.mark.parametrize("flags", [["--require-token"], ["--bind", "0.0.0.0:{port}"]])
def test_the_own_user_needs_the_token_when_others_could_pass_for_it(daemons, flags):
    daemon = daemons(*flags).start()
    closed = [
        "/jobs",
        "/runs",
        "/metrics",
        "/stats",
        "/dump",
        "/nodes",
        "/openapi.json",
        "/schedule",
        "/nothing",
    ]
    assert {daemon.request("GET", path).status for path in closed} == {401}
    assert {
        daemon.request("GET", path).status for path in ("/", "/healthz", "/static/index.html")
    } == {200}
    assert daemon.request("GET", "/jobs", None, bearer(daemon)).status == 200


def test_a_configured_token_is_always_asked_for_and_never_reaches_a_command(daemons, tmp_path):
    (tmp_path / "secret").write_text("canary-token\r\n")
    for env in ({"MINUTELY_TOKEN": "canary-token"}, {"MINUTELY_TOKEN_FILE": "secret"}):
        daemon = daemons(env=env, name=next(iter(env))).start()
        assert daemon.request("GET", "/jobs").status == 401
        daemon.headers = {"Authorization": "Bearer canary-token"}
        environment = daemon.output(daemon.execute("env"))
        assert b"MINUTELY_RUN=1" in environment
        assert b"canary" not in environment
        assert b"MINUTELY_TOKEN" not in environment


def test_the_data_is_private(daemons):
    daemon = daemons()
    daemon.data.mkdir(0o755)
    daemon.start().add()
    assert stat.S_IMODE(daemon.data.stat().st_mode) == 0o700
    assert {stat.S_IMODE(path.stat().st_mode) for path in daemon.data.iterdir()} == {0o600}


def test_a_closed_socket_does_not_pass_for_root():
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        with server.accept()[0] as connection:
            assert peer.user_of(connection) == os.geteuid()
            client.close()
            assert peer.user_of(connection) is None


@as_root
@pytest.mark.parametrize(("user", "is_sent"), [(0, True), (65534, False)])
def test_the_command_line_keeps_the_token_from_another_users_server(daemon, user, is_sent):
    daemon.stop()
    code = f"""
import os
from http.server import *
class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    def do_GET(self):
        print(self.headers["Authorization"], flush=True)
        self.wfile.write(b"HTTP/1.1 401 No\\r\\nContent-Length: 0\\r\\n\\r\\n")
"localhost".encode("idna")
os.setuid({user})
server = HTTPServer(("127.0.0.1", {daemon.port}), Handler)
print("ready", flush=True)
server.handle_request()
"""
    with subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True
    ) as squatter:
        assert squatter.stdout.readline() == "ready\n"
        assert "401" in daemon.cli("ls").stderr
        assert ("Bearer" in squatter.stdout.read()) == is_sent

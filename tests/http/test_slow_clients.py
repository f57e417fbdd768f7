"""Clients that are silent, slow or too many cost the others nothing."""

import resource
import socket
from contextlib import ExitStack, suppress

import pytest
from harness import lines, until
from troubles import APP

BEGINNINGS = {
    "nothing": b"",
    "half a header": b"GET /jobs HTTP/1.1\r\nHost: local",
    "half a body": b'POST /jobs HTTP/1.1\r\nHost: localhost\r\nContent-Length: 999\r\n\r\n{"cron":',
    "a request whose answer is never read": b"GET /jobs HTTP/1.1\r\nHost: localhost\r\n\r\n",
}


@pytest.fixture
def connect():
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))

    def open_one(daemon, sent=b""):
        client = stack.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(5)
        client.connect(("127.0.0.1", daemon.port))
        client.sendall(sent)
        return client

    with ExitStack() as stack:
        yield open_one
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


@pytest.mark.parametrize("sent", BEGINNINGS)
def test_two_hundred_stalled_clients_do_not_block_the_next(daemon, connect, sent):
    daemon.ok("POST", "/jobs", [{"cron": "@manual", "exec": "true " + "x" * 99_000}] * 100)
    stalled = [connect(daemon, BEGINNINGS[sent]) for _ in range(200)]
    if "never read" in sent:
        stalled[-1].settimeout(20)
        # After this, the responses have been made, and only their sending is left.
        stalled[-1].recv(1, socket.MSG_PEEK)
    # The probe's timeout is far below the 30 s after which a silent client is dropped.
    probe = connect(daemon, b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert probe.recv(12) == b"HTTP/1.1 200"
    assert daemon.execute("true")["state"] == "succeeded"


def test_more_clients_than_descriptors_cost_no_run(daemons, connect):
    daemon = daemons(program=["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", *APP]).start()
    job = daemon.add("echo $$ >> pids; until [ -e go ]; do sleep 0.5; done", overlap="allow")
    runs = [daemon.fire(job) for _ in range(20)]
    follower = daemon.add(
        "touch followed", after=[daemon.add("until [ -e go ]; do sleep 0.1; done", name="a")["id"]]
    )
    daemon.fire("a")
    until(lambda: len(lines(daemon.folder / "pids")) == 20)
    own = {process.pid for process in daemon.processes()}
    clients = []
    for _ in range(1100):
        with suppress(ConnectionError):
            clients.append(connect(daemon))
    (daemon.folder / "go").touch()
    until((daemon.folder / "followed").exists)
    for client in clients:
        client.close()
    until(daemon.is_healthy)
    assert {daemon.wait(run)["state"] for run in [*runs, *daemon.runs(follower)]} == {"succeeded"}
    assert own <= {process.pid for process in daemon.processes()}

import json
import os
import signal
import socket

from harness import soon, until


def entries(daemon):
    found = [json.loads(line) for line in daemon.log.split("\n")[:-1]]
    assert all(entry["time"] and entry["event"] for entry in found)
    return found


def test_every_line_is_an_object_whoever_writes_it(daemons, sites, tmp_path):
    site, crontab = sites(lambda handler: handler.reply(500, b"no\n")), tmp_path / "crontab"
    crontab.write_text("MAILTO=root\n@daily true\n")
    daemon = daemons(
        "--log-format", "json", "--crontab", crontab, "--grace", 0, "--at-stop", "end"
    ).start()
    run = daemon.execute(
        r"""printf '{"event":"forged"}\n\377\033[2J\nlast'; false""", name="odd", notify=site.url
    )
    daemon.wait(daemon.fire(daemon.add(None, http=site.url)))
    crontab.write_text("bad line\n")
    with socket.create_connection(("127.0.0.1", daemon.port)) as client:
        client.sendall(b"not HTTP\r\n\r\n")
        client.recv(100)
    until(
        lambda: all(
            text in daemon.log for text in ("cannot deliver", "line 1", '"http_status":500')
        )
    )
    (worker,) = daemon.processes()[1:]
    os.kill(worker.pid, signal.SIGKILL)
    daemon.ready().add("echo late; sleep 300", cron=soon(2)[0])
    until(lambda: '"late"' in daemon.log)
    assert daemon.stop() == 0
    of_run = [entry for entry in entries(daemon) if entry.get("run") == run["id"]]
    assert {(entry["job"], entry["name"]) for entry in of_run} == {(run["job"], "odd")}
    assert sorted(entry["event"] for entry in of_run) == [
        "failed",
        "output",
        "output",
        "output",
        "started",
    ]
    assert [entry["line"] for entry in of_run if "line" in entry] == [
        '{"event":"forged"}',
        "\ufffd\x1b[2J",
        "last",
    ]


def test_so_is_the_reason_why_it_does_not_start(daemon, daemons):
    taken = {"MINUTELY_BIND": f"127.0.0.1:{daemon.port}"}
    for name, env in {
        "port": taken,
        "zone": {"TZ": "Europe/Berln"},
        "file": {"MINUTELY_JOBS": "missing"},
    }.items():
        failing = daemons(env=env | {"MINUTELY_LOG_FORMAT": "json"}, name=name).launch()
        assert failing.process.wait(30) == 1
        assert entries(failing)[-1]["event"] == "error"

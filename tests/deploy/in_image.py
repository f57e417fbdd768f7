"""What .ci/image runs inside the image: its command, its health check, and a job of each kind."""

import json
import os
import socket
import subprocess
import time
from pathlib import Path

config = json.loads(Path("/image.json").read_text())["Docker"]["config"]
with socket.create_server(("127.0.0.1", 0)) as free:
    address = f"127.0.0.1:{free.getsockname()[1]}"  # This container shares the machine's network.
with socket.socket() as refuses:
    refuses.bind(("127.0.0.1", 0))
    os.environ |= {
        "MINUTELY_BIND": address,
        "http_proxy": f"http://127.0.0.1:{refuses.getsockname()[1]}",
    }

    def is_healthy():
        return (
            subprocess.run(config["Healthcheck"]["Test"][1:], capture_output=True).returncode == 0
        )

    def minutely(*arguments, **options):
        return subprocess.run(
            ["minutely", *arguments], check=True, stdout=subprocess.PIPE, text=True, **options
        ).stdout

    assert not is_healthy()
    daemon = subprocess.Popen(config["Cmd"])
    try:
        deadline = time.monotonic() + 60
        while not is_healthy():
            assert daemon.poll() is None and time.monotonic() < deadline, (
                "the daemon did not become healthy"
            )
        jobs = [
            {"name": "who", "cron": "@manual", "exec": "id -u"},
            {"name": "call", "cron": "@manual", "http": f"http://{address}/healthz"},
        ]
        minutely("apply", "-", "--source", "check", input=json.dumps(jobs))
        assert minutely("run", "who", "--wait") == "10001\n"
        assert json.loads(minutely("run", "call", "--wait")) == {"status": "ok"}
    finally:
        daemon.terminate()
    assert daemon.wait(30) == 0
assert Path("/data/minutely/minutely.db").exists()
print("the image runs a command and an http job")

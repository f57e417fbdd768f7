"""Each usual way to start it serves the README's curl, on Linux and without what only Linux has."""

import shutil
import signal
import subprocess
import sys

import pytest
from harness import ROOT, is_alive, lines, until

PYTHON = [sys.executable, "-m"]
WAYS = {
    "python app.py": [sys.executable, "app.py"],
    "flask run": [*PYTHON, "flask", "run", "--port", "{port}"],
    "gunicorn app:app": [*PYTHON, "gunicorn", "app:app"],
    "gunicorn -w 4 app:app": [*PYTHON, "gunicorn", "-w", "4", "app:app"],
}


@pytest.mark.parametrize("way", WAYS)
def test_curl_needs_no_token_and_the_job_runs_once(daemons, tmp_path, way):
    for name in ("app.py", "api.py", "cron.py", "exec.py", "gunicorn.conf.py"):
        shutil.copy(ROOT / name, tmp_path)
    daemon = daemons(program=WAYS[way]).start()
    body = '{"cron": "@in 1s", "exec": "echo hello >> said"}'
    subprocess.run(
        ["curl", "-sf", "-X", "POST", "-d", body, f"{daemon.url}/jobs"],
        check=True,
        capture_output=True,
    )
    until(lambda: daemon.get("/jobs/1")["recent"])
    assert lines(tmp_path / "said") == ["hello"]
    assert daemon.stop() == 0
    assert until(lambda: not daemon.keeper())


def test_a_reload_of_gunicorn_is_no_reboot(daemons, tmp_path):
    for name in ("app.py", "api.py", "cron.py", "exec.py", "gunicorn.conf.py"):
        shutil.copy(ROOT / name, tmp_path)
    daemon = daemons(program=WAYS["gunicorn app:app"]).start()
    job, worker = daemon.add(cron="@reboot"), daemon.processes()[-1]
    daemon.process.send_signal(signal.SIGHUP)
    until(lambda: not is_alive(worker.pid))
    assert daemon.ready().execute("true")["state"] == "succeeded"
    assert daemon.runs(job) == []


def test_flask_and_gunicorn_take_the_readmes_port(daemons):
    dotenv = pytest.importorskip("dotenv", reason="python-dotenv is not installed")
    assert dotenv.dotenv_values(ROOT / ".flaskenv") == {"FLASK_RUN_PORT": "9092"}
    env = {name: value for name, value in daemons().env.items() if name != "MINUTELY_BIND"}
    code = "import runpy; print(runpy.run_path('gunicorn.conf.py')['bind'])"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=env)
        == b"127.0.0.1:9092\n"
    )


def test_importing_the_app_starts_nothing(daemons):
    daemon, code = daemons(), "import app, threading; print(threading.active_count())"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, env=daemon.env) == b"1\n"
    assert not daemon.data.exists()


def test_without_netlink_the_own_user_still_needs_no_token(daemons, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import socket; del socket.AF_NETLINK")
    daemon = daemons(env={"PYTHONPATH": str(tmp_path)}).start()
    assert daemon.execute("true")["state"] == "succeeded"
    assert daemon.request("GET", "/jobs", None, {"Origin": "https://example.com"}).status == 401
    if shutil.which("setpriv") and daemon.data.owner() == "root":
        curl = ["curl", "-so", "/dev/null", "-w", "%{http_code}", f"{daemon.url}/jobs"]
        assert subprocess.check_output(curl, user="nobody", cwd="/") == b"401"


def test_without_proc_a_timeout_ends_the_process_group(daemons, tmp_path):
    for name in ("app.py", "api.py", "cron.py"):
        shutil.copy(ROOT / name, tmp_path)
    hide = (
        "import os; exists = os.path.exists\n"
        "os.path.exists = lambda path: '/proc' not in path and exists(path)\n"
    )
    (tmp_path / "exec.py").write_text(hide + (ROOT / "exec.py").read_text())
    daemon = daemons(program=WAYS["python app.py"]).start()
    assert daemon.execute("sleep 300 & echo $! > pid; wait", timeout=0.5)["state"] == "timed_out"
    assert not is_alive(*lines(tmp_path / "pid"))

"""Daemons for tests and benchmarks: real ones, and an embedded one whose clock a test moves."""

import glob
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parent.parent
QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


def until(check, seconds=30):
    """Wait for a true value, and return it."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still not true after {seconds} s"
        time.sleep(0.02)
    return value


def free_port():
    # From below the range of outgoing connections, so that none takes it during a restart.
    while True:
        port = 10_000 + int.from_bytes(os.urandom(2)) % 20_000
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def at(text):
    return datetime.fromisoformat(text).timestamp()


def soon(seconds=3):
    """A schedule whose one firing today is a few seconds away, and that time."""
    due = int(time.time()) + seconds
    return datetime.fromtimestamp(due, UTC).strftime("TZ=UTC %-S %-M %-H * * ?"), due


def lines(path):
    return path.read_text().splitlines() if path.exists() else []


def is_alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    return False


def clean_environment():
    return {
        name: value for name, value in os.environ.items() if not name.startswith("MINUTELY_")
    } | {"TZ": "UTC"}


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: dict

    @property
    def json(self):
        return json.loads(self.body)


class Api:
    """The calls that tests make, on top of a subclass's `send` and `until`."""

    def request(self, method, path, body=None, headers=None):
        payload = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        return self.send(method, path, payload, headers or {})

    def ok(self, method, path, body=None):
        reply = self.request(method, path, body)
        assert reply.status < 300, reply
        return reply.json

    def get(self, path):
        return self.ok("GET", path)

    def add(self, exec="true", **fields):
        return self.ok(
            "POST",
            "/jobs",
            {"exec": exec} | ({} if "after" in fields else {"cron": "@manual"}) | fields,
        )

    def fire(self, job, **variables):
        return self.ok(
            "POST", f"/jobs/{job['id'] if isinstance(job, dict) else job}/run", {"vars": variables}
        )

    def wait(self, run, state=None, seconds=30):
        """For the run to end, or else to reach a state."""

        def check():
            found = self.get(f"/runs/{run['id']}")
            return found if (found["state"] == state if state else found["ended"]) else None

        return self.until(check, seconds)

    def execute(self, exec, **fields):
        return self.wait(self.fire(self.add(exec, **fields)))

    def output(self, run, query=""):
        return self.request("GET", f"/runs/{run['id']}/output{query}").body

    def runs(self, job=None):
        """Oldest first."""
        return self.get("/runs?limit=100000" + (f"&job={job['id']}" if job else ""))[::-1]

    def steps(self, run):
        """Wait for the run's flow to end, and return its runs by name."""
        path = f"/flows/{run['flow']}"
        self.until(lambda: all(step["ended"] for step in self.get(path)["runs"]), 60)
        return {step["name"]: step for step in self.get(path)["runs"]}

    def states(self, run):
        return {name: step["state"] for name, step in self.steps(run).items()}


class Daemon(Api):
    """A real daemon. It and its commands work in `folder`."""

    until = staticmethod(until)

    def __init__(self, folder, *flags, env=None, name="daemon", program=None, stdout=None):
        self.folder, self.flags, self.port, self.stdout = (
            Path(folder),
            [str(flag) for flag in flags],
            free_port(),
            stdout,
        )
        self.data, self.log_path = self.folder / f"{name}-data", self.folder / f"{name}.log"
        self.program = program or [sys.executable, str(ROOT / "app.py")]
        self.env = clean_environment() | {"MINUTELY_DATA": str(self.data), "MINUTELY_NODE": name}
        self.env |= {"MINUTELY_BIND": f"127.0.0.1:{self.port}", **(env or {})}
        self.url, self.headers, self.process = f"http://127.0.0.1:{self.port}", {}, None

    def launch(self):
        with self.log_path.open("ab") as log:
            command = [
                part.replace("{port}", str(self.port)) for part in (*self.program, *self.flags)
            ]
            self.process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.env,
                stdout=self.stdout or log,
                stderr=log,
                start_new_session=True,
            )
        return self

    def start(self):
        return self.launch().ready()

    def ready(self):
        until(lambda: self.process.poll() is not None or self.is_healthy(), 60)
        assert self.process.poll() is None, self.log
        return self

    def is_healthy(self):
        with suppress(OSError, http.client.HTTPException):
            return self.request("GET", "/healthz").status == 200

    def send(self, method, path, payload, headers):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            connection.request(method, path, payload, self.headers | headers)
            response = connection.getresponse()
            return Reply(response.status, response.read(), dict(response.headers))
        finally:
            connection.close()

    def cli(self, *arguments, **options):
        command = [sys.executable, "-m", "minutely", *map(str, arguments)]
        return subprocess.run(
            command, **{"env": self.env, "capture_output": True, "text": True} | options
        )

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    def processes(self):
        """The master and its workers, without the keeper and the commands."""
        first = psutil.Process(self.process.pid)
        found = [first]
        for child in first.children(recursive=True):
            with suppress(psutil.Error, OSError):
                found += (
                    [child] if os.getpgid(child.pid) == first.pid and is_alive(child.pid) else []
                )
        return found

    def keeper(self):
        """None if there is none."""
        given = (
            self.flags[self.flags.index("--data") + 1]
            if "--data" in self.flags
            else self.env["MINUTELY_DATA"]
        )
        return next(iter(keepers(self.folder / given)), None)

    def signal_all(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def stop(self):
        self.process.terminate()
        return self.process.wait(60)

    def kill(self):
        """kill -9 of the daemon's process group. The keeper and its commands live on."""
        if self.process.poll() is None:
            own = self.processes()
            self.signal_all(signal.SIGKILL)
            self.process.wait()
            until(lambda: not any(is_alive(process.pid) for process in own))

    def close(self):
        if self.process:
            descendants = [*filter(None, [self.keeper()])]
            if self.process.poll() is None:
                descendants += psutil.Process(self.process.pid).children()
                self.kill()
            kill_trees(descendants)


class Embedded(Api):
    """The real API, loop, keeper and commands, with a clock that only the test moves."""

    def __init__(self, folder, database=None, *flags):
        from minutely import settings

        self.folder, self.now = folder, at("2030-01-01T00:00:30Z")
        arguments = ["--data", str(folder / "data"), "--node", "here", *map(str, flags)]
        self.settings = settings.load(arguments + (["--database", database] if database else []))
        self.service = None
        self.restart()

    def restart(self, **changes):
        """Commands go on, as they do through a real restart."""
        from dataclasses import replace
        from unittest import mock

        import app
        from cron import Scheduler
        from minutely.store.database import Store

        self._stop()
        self.settings = replace(self.settings, timezone="UTC", **changes)
        own_clock = property(lambda store: lambda: self.now, lambda store, clock: None)
        with mock.patch.object(Store, "clock", own_clock, create=True):
            self.app = app.build(self.settings)
        self.service = self.app.extensions["minutely"]
        self.store = self.service.store
        self.store.clock = lambda: self.now
        self.client = self.app.test_client()
        self.token = (self.settings.data / "token").read_text().strip()
        Scheduler(self.service).start()

    def send(self, method, path, payload, headers):
        headers = {"Authorization": f"Bearer {self.token}"} | headers
        response = self.client.open(path, method=method, data=payload, headers=headers)
        return Reply(response.status_code, response.data, dict(response.headers))

    def tick(self, when=None):
        """Move the clock, and wait until the loop has seen that and nothing is due."""
        self.now = at(when) if isinstance(when, str) else when or self.now
        deadline, rounds = time.monotonic() + 30, 0
        supervisor = self.service.supervisor
        # The first round may have begun before the clock moved.
        while rounds < 2 or self.service.due <= self.now or supervisor.is_waiting_for_keeper:
            passed, rounds = self.service.last_round_at, rounds + 1
            self.service.wake()
            while self.service.last_round_at == passed:
                assert time.monotonic() < deadline, self.service.scheduler_error
                time.sleep(0.0005)

    def settle(self, when=None):
        """Until no command runs and none can start."""
        self.tick(when)
        self.until(
            lambda: (
                not self.service.supervisor.attempts
                and (self.tick() or not self.service.supervisor.attempts)
            )
        )

    def until(self, check, seconds=30):
        deadline = time.monotonic() + seconds
        while self.tick() or not (value := check()):
            assert time.monotonic() < deadline, f"still not true after {seconds} s"
            time.sleep(0.002)
        return value

    def close(self):
        self._stop()
        kill_trees(keepers(self.settings.data))

    def _stop(self):
        from minutely import log

        if self.service:
            self.service.supervisor.drain(0, ends_commands=False)
            assert self.service.stopped.wait(30)
            self.store.finish()
            log.flush()
            self.service = None


def keepers(data):
    parents = {}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            words = process.cmdline()
            if (
                words[-2:]
                and words[-2:][0].endswith("exec.py")
                and Path(words[-1]).parent == Path(data)
            ):
                parents[process] = process.ppid()
    pids = {process.pid for process in parents}  # Until its exec, a command looks like its keeper.
    return [process for process, parent in parents.items() if parent not in pids]


def kill_trees(processes):
    for process in processes:
        with suppress(psutil.Error):
            for each in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error):
                    each.kill()


class Postgres:
    """A server of our own, so that a test can stop it."""

    def __init__(self):
        self.folder, self.port, self.count = (
            Path(tempfile.mkdtemp(prefix="minutely-pg-")),
            free_port(),
            0,
        )
        self.user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(
            "initdb",
            "--auth=trust",
            "--username=minutely",
            "--no-sync",
            "--encoding=UTF8",
            "--locale=C",
        )
        self.start()

    @staticmethod
    def programs():
        found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
        return found[-1] and Path(found[-1]).resolve().parent

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self.folder}"
        self._run("pg_ctl", "start", "--wait", "-o", options, "-l", self.folder / "log")

    def stop(self, mode="fast"):
        self._run("pg_ctl", "stop", "--wait", "-m", mode)

    def url(self, name):
        return f"postgresql://minutely:canary-password@127.0.0.1:{self.port}/{name}"

    def new_database(self):
        import psycopg

        self.count += 1
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE db{self.count}")
        return self.url(f"db{self.count}")

    def close(self):
        with suppress(subprocess.CalledProcessError):
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def _run(self, program, *arguments):
        command = [self.programs() / program, "-D", self.folder / "data", *arguments]
        subprocess.run(
            command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL
        )

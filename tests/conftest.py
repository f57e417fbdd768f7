import json
import os
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from harness import Daemon, Embedded, Postgres

with suppress(ImportError):
    from hypothesis import HealthCheck, settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck
    )
    settings.load_profile("seeded")


def fail_on_skip():
    report = yield
    if report.skipped and os.environ.get("FAIL_ON_SKIP"):
        report.outcome, report.longrepr = (
            "failed",
            f"FAIL_ON_SKIP is set, and this was skipped: {report.longrepr}",
        )
    return report


pytest_runtest_makereport = pytest_make_collect_report = pytest.hookimpl(wrapper=True)(fail_on_skip)


def start_postgres():
    pytest.importorskip("psycopg", reason="psycopg is not installed")
    if not Postgres.programs():
        pytest.skip("PostgreSQL is not installed")
    server = Postgres()
    yield server
    server.close()


postgres = pytest.fixture(start_postgres, scope="session", name="postgres")
own_postgres = pytest.fixture(start_postgres, name="own_postgres")


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    return (
        request.getfixturevalue("postgres").new_database() if request.param == "postgres" else None
    )


@pytest.fixture
def embed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    made = []
    yield lambda *arguments: made.append(Embedded(tmp_path, *arguments)) or made[-1]
    for each in made:
        each.close()


@pytest.fixture
def app(embed, database):
    """An embedded daemon, on each database in turn."""
    return embed(database)


@pytest.fixture
def lite(embed):
    """An embedded daemon, for what does not depend on the database."""
    return embed()


@pytest.fixture
def daemons(tmp_path):
    """Makes real daemons, not yet started."""
    made = []
    yield lambda *flags, **options: made.append(Daemon(tmp_path, *flags, **options)) or made[-1]
    for each in made:
        each.close()
    for each in made:
        assert not each.process or "internal error" not in each.log, each.log[-3000:]


@pytest.fixture
def daemon(daemons):
    return daemons().start()


@pytest.fixture
def receivers():
    """Makes webhook receivers. Each first answers the `statuses`, and keeps alerts in `got`."""
    made = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.server.is_open.wait()
            status = self.server.statuses.pop(0) if self.server.statuses else 200
            if status == 200:
                self.server.got.append(body | {"authorization": self.headers["Authorization"]})
            self.send_response(status)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    def make(*statuses):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.got, server.statuses, server.is_open = [], list(statuses), threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}/canary-hook"
        server.events = lambda: [alert["event"] for alert in server.got]
        server.is_open.set()
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        made.append(server)
        return server

    yield make
    for server in made:
        server.is_open.set()
        server.shutdown()

"""The database is whole after a stop, and one that is damaged or unfit is called so."""

import re
import shutil
import signal
import sqlite3
from contextlib import closing

import pytest
from harness import until

from minutely.errors import Outage, Refusal
from minutely.store.sqlite import MAX_PATH_BYTES, SqliteStore


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGQUIT])
def test_after_a_stop_the_one_file_is_whole(daemons, number):
    original, copy = daemons().start(), daemons(name="copy")
    for _ in range(50):
        original.add(cron="@yearly")
    run = original.execute("echo kept")
    jobs = original.get("/jobs")
    original.process.send_signal(number)
    assert original.process.wait(30) == 0
    copy.data.mkdir(mode=0o700)
    shutil.copy(original.data / "minutely.db", copy.data)
    assert copy.start().get("/jobs") == jobs
    assert copy.output(run) == b"kept\n"


@pytest.mark.parametrize("table", ["runs", "jobs"])
def test_a_damaged_table_is_named_and_is_not_healthy(daemon, table):
    daemon.execute("true")
    assert daemon.stop() == 0
    with closing(sqlite3.connect(daemon.data / "minutely.db")) as connection:
        connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        (page,) = connection.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [table]
        ).fetchone()
        (size,) = connection.execute("PRAGMA page_size").fetchone()
    with (daemon.data / "minutely.db").open("r+b") as file:
        file.seek((page - 1) * size)
        file.write(b"\xff" * size)
    daemon.launch()
    until(lambda: daemon.process.poll() is not None or daemon.is_healthy() is not None)
    if daemon.process.poll() is None:
        reply = daemon.request("GET", f"/{table}")
        assert (reply.status, bool(re.search("damaged|malformed", reply.json["error"]))) == (
            503,
            True,
        )
        daemon.get("/openapi.json")
        for _ in range(30):  # Calls that do not touch the damage must not clear it.
            daemon.request("PUT", "/groups/g", {"limit": 1})
            assert daemon.request("GET", "/healthz").status == 503
    else:
        assert (daemon.process.returncode, bool(re.search("damaged|malformed", daemon.log))) == (
            1,
            True,
        )


def database_in(postgres, encoding):
    psycopg = pytest.importorskip("psycopg")
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {encoding} ENCODING {encoding} TEMPLATE template0")
    return postgres.url(encoding)


def test_a_database_that_stores_bytes_as_they_come_holds_all_text(embed, postgres):
    app = embed(database_in(postgres, "sql_ascii"))
    app.add("echo '${setValue(a=€)}'", name="Ü€")
    app.add("echo $MINUTELY_VAR_a", name="next", after=["Ü€"])
    assert app.output(app.steps(app.fire(1))["next"]).decode() == "€\n"
    assert [job["name"] for job in app.get("/jobs?search=%C3%BC%E2%82%AC")] == ["Ü€"]


def test_a_database_that_cannot_hold_all_text_is_refused_at_the_start(daemons, postgres):
    psycopg, url = pytest.importorskip("psycopg"), database_in(postgres, "latin1")
    daemon = daemons("--database", url).launch()
    assert daemon.process.wait(10) == 1
    (line,) = daemon.log.splitlines()
    assert ("UTF" in line, "canary" in line) == (True, False)
    with psycopg.connect(url) as connection:
        assert connection.execute(
            "SELECT COUNT(*) FROM pg_tables WHERE schemaname = 'public'"
        ).fetchone() == (0,)


def test_a_read_only_database_is_not_healthy(daemons, postgres):
    psycopg = pytest.importorskip("psycopg")
    url = postgres.new_database()
    daemon, name = daemons("--database", url).start(), url.rpartition("/")[2]
    with psycopg.connect(postgres.url("postgres"), autocommit=True) as connection:
        connection.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = on")
        connection.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s", [name]
        )
    until(lambda: "read-only" in daemon.request("PUT", "/groups/g", {"limit": 1}).json["error"], 10)
    until(lambda: daemon.request("GET", "/healthz").status == 503, 10)


def test_a_sqlite_that_is_too_old_is_named(embed, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 29, 0))
    with pytest.raises(Refusal, match=r"has SQLite 3\.29\.0, and minutely needs 3\.30"):
        embed()


def test_the_longest_path_that_is_accepted_works(tmp_path):
    data = tmp_path.resolve() / ("a" * 150) / "b ?#%20"
    data /= "c" * 100
    data /= "d" * (MAX_PATH_BYTES - len(f"{data}//minutely.db"))
    data.mkdir(parents=True)
    with closing(SqliteStore(data)) as store:
        store.prepare()
        assert len(str(store.path)) == MAX_PATH_BYTES
        assert store.path.stat().st_size > 0


def test_a_wrong_statement_is_a_bug_and_no_outage(app):
    with pytest.raises(Exception, match="misspelt") as raised, app.store.write() as db:
        db.query("SELECT misspelt FROM jobs")
    assert not isinstance(raised.value, Outage)
    assert app.request("GET", "/healthz").status == 200

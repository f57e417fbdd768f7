"""Databases that the old releases wrote open whole, and their work goes on.

released/make.py tells what is in the dumps, and how they were made.
"""

import json
import sqlite3
from contextlib import closing

import pytest
from harness import ROOT, lines

from minutely.cluster.move import to_postgres
from minutely.store.rows import FORMAT

DUMPS = ROOT / "tests/store/released"
# Today's release words these differently, or has replaced them.
CHANGED_FIELDS = {"description", "reason"}
CRONTAB = b"0 12 * * * echo backup with $PASSWORD\n0 13 * * * echo twin\n0 14 * * * echo twin\n"


def load(number, database, folder, receiver_url):
    """Fill a database from a dump, and return what the old release's API answered."""
    name = f"format-{number}-{'postgres' if database else 'sqlite'}"
    script = (DUMPS / f"{name}.sql").read_text().replace("RECEIVER_URL", receiver_url)
    if database:
        import psycopg

        with psycopg.connect(database) as connection:
            connection.execute(script)
            connection.execute("UPDATE public.nodes SET seen = 0")  # The dump is from 2030.
    else:
        (folder / "data").mkdir()
        with closing(sqlite3.connect(folder / "data/minutely.db")) as connection:
            connection.executescript(script)
    return json.loads((DUMPS / f"{name}.json").read_text())


def narrowed(new, old):
    """The new answer with only the fields that the old one has."""
    if isinstance(old, dict) and isinstance(new, dict):
        fields = old.keys() - CHANGED_FIELDS
        if old.get("cause") == "join":  # It now gets both from the last firing that it needs.
            fields -= {"due", "vars"}
        if old.get("name") == "join":  # The upgrade gives it a period, which is an edit.
            fields -= {"revision"}
        return {name: narrowed(new[name], old[name]) for name in fields}
    if isinstance(old, list) and len(old) == len(new):
        return [narrowed(*pair) for pair in zip(new, old, strict=True)]
    return new


def assert_answers_as_before(app, answers):
    for path, old in answers.items():
        assert narrowed(app.get(path), old) == narrowed(old, old), path
    assert app.output({"id": 1}) == b"a\0b\nkept\n${setValue(rows=2)}\n"


def assert_work_goes_on(app, number, hook):
    def last_run(name):
        return app.get(f"/jobs/{name}")["last"]

    app.until(lambda: hook.events() == ["failure"])  # This alert was waiting to be sent.
    app.wait(app.fire("alerts"))  # A second failure is no news.
    (app.folder / "mended").touch()
    app.wait(app.fire("alerts"))
    app.until(lambda: hook.events() == ["failure", "recovery"])

    app.ok("PUT", "/groups/g", {"limit": 1})
    app.until(lambda: lines(app.folder / "steps") == ["2 early", "2 late"])

    gate = last_run("gate")
    assert gate["state"] == "waiting"
    app.ok("POST", f"/runs/{last_run('extract')['id']}/retry")
    assert app.wait(gate)["state"] == "succeeded"

    retry = last_run("retries")
    assert retry["state"] == "waiting"
    app.settle("2030-01-01T01:00:01Z")
    assert [app.wait(retry)[field] for field in ("state", "attempt")] == ["succeeded", 2]
    if number >= 2:
        app.until(lambda: lines(app.folder / "join"))
        assert lines(app.folder / "join") == ["1 2"]

    before = [job for job in app.get("/jobs") if job["source"]]
    assert app.output(app.wait(app.fire(before[0]))) == b"backup with ***\n"
    app.ok("PUT", "/crontab", CRONTAB)
    after = [job for job in app.get("/jobs") if job["source"]]
    # In format 1, a crontab set all of a job's variables.
    kept = ("id", "cron", "paused", "env") if number >= 2 else ("id", "cron", "paused")
    for field in kept:
        assert [job[field] for job in after] == [job[field] for job in before]
    assert [job["paused"] for job in after] == [True, False, False]


@pytest.mark.parametrize("number", [1, 2])
def test_an_old_database_opens_whole_and_goes_on(embed, database, tmp_path, receivers, number):
    hook = receivers()
    answers = load(number, database, tmp_path, hook.url)
    app = embed(database)
    with app.store.read() as db:
        assert db.value("SELECT format FROM meta") == FORMAT
    assert_answers_as_before(app, answers)
    assert_work_goes_on(app, number, hook)


@pytest.mark.parametrize("number", [1, 2])
def test_migrate_moves_an_old_database_as_it_is(embed, postgres, tmp_path, receivers, number):
    hook = receivers()
    url = postgres.new_database()
    answers = load(number, None, tmp_path, hook.url)
    to_postgres(tmp_path / "data", url)
    app = embed(url)
    assert_answers_as_before(app, answers)
    assert_work_goes_on(app, number, hook)


def test_migrate_copies_every_table(embed, postgres, tmp_path, receivers):
    psycopg = pytest.importorskip("psycopg")
    url = postgres.new_database()
    load(2, None, tmp_path, receivers().url)
    embed(None, "--max-running", 0).close()  # With this flag, the alert stays where it is.
    with closing(sqlite3.connect(tmp_path / "data/minutely.db", isolation_level=None)) as old:
        found = old.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        tables = {name for (name,) in found} - {"meta", "processes"}
        for table in tables:
            if not old.execute(f"SELECT 1 FROM {table}").fetchall():
                columns = old.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [table])
                key = [name for (name,) in columns]
                ones = ",".join("1" * len(key))
                old.execute(f"INSERT INTO {table} ({','.join(key)}) VALUES ({ones})")
        expected = {table: set(old.execute(f"SELECT * FROM {table}")) for table in tables}
    to_postgres(tmp_path / "data", url)
    with psycopg.connect(url) as new:
        copied = {table: set(new.execute(f"SELECT * FROM minutely.{table}")) for table in tables}
    assert copied == expected
    assert {"jobs", "firings", "alert_states"} < tables

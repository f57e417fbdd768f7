import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from harness import ROOT

import app as wiring
from minutely.errors import Outage
from minutely.store.rows import Group


def test_a_format_1_database_opens_whole_and_goes_on(embed, tmp_path):
    (tmp_path / "data").mkdir()
    with closing(sqlite3.connect(tmp_path / "data/minutely.db")) as connection:
        connection.executescript((ROOT / "tests/store/format-1.sql").read_text())
    app = embed()
    first, second, line = app.get("/jobs")
    assert (first["cron"], first["timezone"], first["timeout"]) == ("0 3 * * *", "Asia/Tokyo", 60)
    assert (second["after"], second["when"], line["source"]) == (
        ["first"],
        "rows > 0",
        "PUT /crontab",
    )
    assert app.get("/groups") == [
        {"name": "g", "limit": 0, "has_limit": True, "jobs": 1, "running": 0, "queued": 1}
    ]
    assert app.output({"id": 1}) == b"kept\n${setValue(rows=2)}\n"
    assert app.get("/stats")["states"]["succeeded"] == 1
    app.ok("PUT", "/groups/g", {"limit": 1})
    assert app.output(app.wait({"id": 2})) == b"2\n"
    assert app.output(app.steps(app.fire("first"))["first"]).startswith(b"***\n")
    assert app.add()["id"] == 4


def test_a_newer_format_is_refused(app):
    with app.store.write() as db:
        db.change("UPDATE meta SET format = 99")
    with pytest.raises(Outage, match="format 99"):
        app.restart()


def test_a_write_that_fails_leaves_nothing(app):
    with pytest.raises(ZeroDivisionError), app.store.write() as db:
        db.save(Group("g", 1))
        db.flush()
        raise ZeroDivisionError
    assert app.get("/groups") == []


def test_workers_that_start_together_all_open_a_new_database(lite, tmp_path):
    def start(folder):
        together.wait()
        wiring.build(replace(lite.settings, data=folder))

    together = threading.Barrier(4)
    with ThreadPoolExecutor(4) as pool:
        for number in range(15):
            assert list(pool.map(start, [tmp_path / str(number)] * 4)) == [None] * 4


@pytest.mark.parametrize(
    "text", ["$$", "$", "a$$); DROP TABLE jobs; --", r"\$$", r"\u0024", "'\\'", "%s ? é$"]
)
def test_text_that_looks_like_sql_is_stored_as_it_is(app, text):
    job = app.add(f"echo {text}", note=text)
    app.restart()
    stored = app.get(f"/jobs/{job['id']}")
    assert (stored["exec"], stored["note"]) == (f"echo {text}", text)
    with app.store.read() as db:
        assert db.value("SELECT search_text FROM jobs").endswith(text.lower())

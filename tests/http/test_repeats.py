"""Idempotency-Key."""

import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from minutely.http import repeats
from minutely.http.rows import StoredResponse

JOB = {"cron": "@in 1h", "exec": "true"}
KEY = {"Idempotency-Key": "canary-key"}


def stored_rows(daemon):
    with daemon.store.read() as db:
        return db.query("SELECT * FROM responses") + db.query("SELECT * FROM response_jobs")


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("POST", "/jobs", JOB | {"cron": "@at 2030-01-01T00:10Z", "paused": True}, 201),
        ("POST", "/jobs", [JOB | {"name": "b"}, JOB], 201),
        ("PATCH", "/jobs", [JOB | {"id": None}, {"id": "a", "delete": True}], 200),
        ("PATCH", "/jobs/a", {"name": "b"}, 200),
        ("POST", "/jobs/a/run", {"vars": {"x": 1}}, 202),
    ],
)
def test_a_repeat_gets_the_first_response_and_changes_nothing(app, method, path, body, status):
    app.add(name="a")
    first = app.request(method, path, body, KEY)
    assert (first.status, first.headers.get("Idempotent-Replayed")) == (status, None)
    app.settle(app.now + 1800)
    app.restart()
    before = app.get("/jobs"), app.runs()
    again = app.request(method, path, body, KEY)
    assert (again[:2], again.headers["Idempotent-Replayed"]) == (first[:2], "true")
    other = app.request("POST", "/jobs", JOB | {"note": "other"}, KEY)
    assert (other.status, other.json["field"]) == (409, "Idempotency-Key")
    assert (app.get("/jobs"), app.runs()) == before


def test_a_refused_request_does_not_use_up_its_key(app):
    assert app.request("POST", "/jobs", JOB | {"after": "nobody"}, KEY).status == 400
    assert app.request("POST", "/jobs", JOB, KEY).json == app.get("/jobs/1")
    for key in ("", "x" * 256, "zoë"):
        assert app.request("POST", "/jobs", JOB, {"Idempotency-Key": key}).status == 400


def test_a_key_lasts_a_day_and_is_then_pruned(app):
    job = JOB | {"cron": "@manual"}
    app.request("POST", "/jobs", job, KEY)
    app.now += 86399
    repeats.prune(app.store)
    assert app.request("POST", "/jobs", job, KEY).json["id"] == 1
    app.now += 1
    assert app.request("POST", "/jobs", job, KEY).json["id"] == 2
    assert app.request("POST", "/jobs", job, KEY).json["id"] == 2
    app.now += 86400
    repeats.prune(app.store)
    assert stored_rows(app) == []
    with app.store.read() as db:
        assert db.meta.counters["response bytes of admin"] == 0


def test_each_role_has_its_own_keys_and_its_own_room(monkeypatch, embed):
    monkeypatch.setenv("MINUTELY_RUN_TOKEN", "run")
    monkeypatch.setattr(repeats, "MAX_BYTES_PER_ROLE", 1)
    daemon = embed()
    daemon.add(name="a")
    assert daemon.request("POST", "/jobs/a/run", None, KEY).json["id"] == 1
    full = daemon.request("POST", "/jobs/a/run", None, {"Idempotency-Key": "second"})
    assert (full.status, full.json["code"]) == (429, "too_many")
    assert daemon.request("POST", "/jobs/a/run", None, KEY).json["id"] == 1
    as_runner = KEY | {"Authorization": "Bearer run"}
    assert daemon.request("POST", "/jobs/a/run", None, as_runner).json["id"] == 2


def test_neither_the_key_nor_a_secret_is_stored(lite):
    lite.request("POST", "/jobs", JOB | {"env": {"A": "canary"}}, KEY)
    with lite.store.read() as db:
        [stored] = db.find(StoredResponse)
    assert "canary" not in str(stored_rows(lite))
    assert b'"env":{"A":"***"}' in zlib.decompress(stored.body)


def test_twins_that_race_through_two_nodes_make_one_job(daemons, postgres):
    database = postgres.new_database()
    nodes = [daemons("--database", database, name=name).start() for name in ("a", "b")]
    for number, fields in enumerate([{}, {"name": "taken"}] * 3, 1):

        def send(node):
            job = JOB | {name: f"{text}{number}" for name, text in fields.items()}
            return node.request("POST", "/jobs", job, {"Idempotency-Key": str(number)})[:2]

        with ThreadPoolExecutor(8) as pool:
            [(status, _)] = set(pool.map(send, nodes * 4))
        assert (status, len(nodes[0].get("/jobs"))) == (201, number)

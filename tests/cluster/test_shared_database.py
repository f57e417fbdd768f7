"""A PostgreSQL database that others use too, and a server that closes idle connections."""

import time
from unittest import mock

import pytest
from harness import until

from minutely.core.queries import runs_to_wake, scheduler_state
from minutely.errors import Refusal

psycopg = pytest.importorskip("psycopg", reason="psycopg is not installed")

APP_TABLES = """
CREATE TABLE jobs (title TEXT); INSERT INTO jobs VALUES ('baker');
CREATE TABLE meta (id INT, format TEXT, doc TEXT)
"""


def sql(url, script):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(script)
        return cursor.fetchall() if cursor.description else None


def installations(url):
    found = sql(url, "SELECT schemaname FROM pg_tables WHERE tablename = 'tallies' ORDER BY 1")
    return [name for (name,) in found]


def with_path(url, schema):
    return f"{url}?options=-csearch_path%3D{schema}"


@pytest.fixture
def shop(postgres, request):
    """A database's URL for its superuser, and for a new role that may use `public`."""
    url = postgres.new_database()
    role = f"shop_{postgres.count}"
    sql(url, f"CREATE ROLE {role} LOGIN; GRANT ALL ON SCHEMA public TO {role}")
    return url, url.replace("//minutely:", f"//{role}:"), role


def let_create_schemas(url, role):
    sql(url, f"GRANT CREATE ON DATABASE {url.rpartition('/')[2]} TO {role}")


@pytest.mark.parametrize("is_pooled", [False, True], ids=["direct", "pgbouncer"])
def test_a_new_installation_lives_beside_the_tables_of_an_app(embed, shop, request, is_pooled):
    admin, url, role = shop
    let_create_schemas(admin, role)
    sql(url, APP_TABLES)
    if is_pooled:
        url = request.getfixturevalue("pgbouncer").url(url)
    app = embed(url)
    assert app.output(app.execute("echo mine")) == b"mine\n"
    assert installations(admin) == ["minutely"]
    assert sql(url, "SELECT * FROM jobs") == [("baker",)]  # No pooled connection is left changed.
    sql(admin, f"CREATE SCHEMA {role} AUTHORIZATION {role}")
    app.restart()
    assert (len(app.get("/jobs")), installations(admin)) == (1, ["minutely"])


@pytest.mark.parametrize(
    "change",
    [
        "CREATE SCHEMA {role} AUTHORIZATION {role}",
        "CREATE SCHEMA other AUTHORIZATION {role}; ALTER ROLE {role} SET search_path = other",
    ],
)
def test_an_installation_in_public_is_found_after_the_search_path_changes(embed, shop, change):
    admin, url, role = shop
    app = embed(url)  # Its role may create no schema.
    job = app.add()
    let_create_schemas(admin, role)
    sql(admin, change.format(role=role))
    app.store.close()
    assert app.get("/jobs") == [job]
    app.restart()
    assert (app.get("/jobs"), installations(admin)) == ([job], ["public"])


def test_a_role_that_has_no_place_for_the_tables_is_told_what_to_ask_for(embed, shop):
    admin, url, role = shop
    sql(url, APP_TABLES)
    with pytest.raises(Refusal, match=f"CREATE SCHEMA minutely AUTHORIZATION {role}"):
        embed(url)
    sql(admin, f"CREATE SCHEMA minutely AUTHORIZATION {role}")
    assert embed(url).get("/jobs") == []


def test_a_search_path_in_the_url_keeps_installations_apart(embed, postgres):
    url = postgres.new_database()
    sql(url, 'CREATE SCHEMA one; CREATE SCHEMA "Two%s?"')
    app = embed(with_path(url, "one"))
    job = app.add()
    app.restart(database=with_path(url, "%22Two%25s%3F%22"))
    assert app.get("/jobs") == []
    with pytest.raises(Refusal, match=r"several installations .*Two%s\?, one"):
        app.restart(database=url)
    app.restart(database=with_path(url, "one"))
    assert app.get("/jobs") == [job]


def test_tables_that_are_dropped_are_an_outage_with_a_name(daemons, postgres):
    url = postgres.new_database()
    daemon = daemons("--database", url).start()
    sql(url, "ALTER SCHEMA minutely RENAME TO away")
    reply = daemon.request("POST", "/jobs", {"cron": "@daily", "exec": "true"})
    assert (reply.status, "does not exist" in reply.json["error"]) == (503, True)
    until(lambda: not daemon.is_healthy(), 15)
    sql(url, "ALTER SCHEMA away RENAME TO minutely")
    until(daemon.is_healthy)


def test_another_installation_in_its_place_is_not_taken_for_it(app):
    with app.store.write() as db:
        db.meta.uid = "another"
        db.save(db.meta)
    reply = app.request("POST", "/jobs", {"cron": "@daily", "exec": "true"})
    assert (reply.status, "another installation" in reply.json["error"]) == (503, True)


def test_idle_session_timeout_causes_no_503(embed, postgres):
    url = postgres.new_database()
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET idle_session_timeout = 20")
    app = embed(url)
    for count in range(1, 6):
        time.sleep(0.05)
        app.add()
        time.sleep(0.05)
        assert len(app.get("/jobs")) == count


def test_nor_does_any_other_end_of_an_idle_connection(embed, postgres):
    url = postgres.new_database()
    app = embed(url)
    end_idle = """SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
        WHERE datname = current_database() AND state = 'idle'"""
    for count in range(1, 4):
        until(lambda: sql(url, end_idle))
        app.add()
        until(lambda: sql(url, end_idle))
        assert len(app.get("/jobs")) == count


def test_a_failed_statement_does_not_repeat_its_values(embed, postgres):
    app = embed(postgres.new_database())
    with pytest.raises(psycopg.ProgrammingError) as raised, app.store.read() as db:
        db.query("SELECT ?, misspelt FROM jobs", "canary")
    assert ("misspelt" in str(raised.value), "canary" in str(raised.value)) == (True, False)


def plan_of(db, search):
    """PostgreSQL's plan for the last query that the search makes."""
    with mock.patch.object(db.connection, "query", wraps=db.connection.query) as query:
        search()
    select, values = query.call_args.args
    return "\n".join(line for (line,) in db.connection.query(f"EXPLAIN {select}", values))


def test_a_poll_does_not_read_through_the_history(embed, postgres):
    app = embed(postgres.new_database())
    app.ok("PUT", "/groups/held", {"limit": 0})
    app.ok("POST", "/jobs", [{"cron": "* * * * *", "exec": "true", "group": "held"}] * 2000)
    app.tick(app.now + 60)
    with app.store.write() as db:
        db.change("ANALYZE runs")  # The planner now believes that any run it reads is queued.
    with app.store.read() as db:
        plan = plan_of(db, lambda: scheduler_state(db, app.service.process.id))
    assert "runs_queue" in plan
    assert "Seq Scan on runs" not in plan


def test_a_write_starts_no_parallel_workers(embed, postgres):
    url = postgres.new_database()
    # With these settings the server finds workers worthwhile, as it does for a long history.
    for setting in ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_index_scan_size"):
        sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET {setting} = 0")
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET min_parallel_table_scan_size = 0")
    with embed(url).store.write() as db:
        plan = plan_of(db, lambda: runs_to_wake(db))
    assert "runs_timer" in plan
    assert "Workers Planned" not in plan

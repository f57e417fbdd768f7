"""What earlier releases wrote, with their own code, opens whole."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import ROOT, lines, until

FORMAT_1_COMMIT, FORMAT_2_COMMIT = "a93505a", "f82829f"


@pytest.fixture
def old(request, daemons, database, tmp_path):
    archive = subprocess.run(["git", "archive", request.param], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("the git history is not there")
    (tmp_path / "old").mkdir()
    subprocess.run(["tar", "x"], cwd=tmp_path / "old", input=archive.stdout, check=True)
    flags = ["--database", database] if database else []
    return daemons(
        *flags, "--grace", 0, program=[sys.executable, str(tmp_path / "old/app.py")]
    ).start()


def contains(new, old):
    if isinstance(old, dict):
        return all(contains(new[name], value) for name, value in old.items())
    return (
        all(map(contains, new, old)) and len(new) == len(old)
        if isinstance(old, list)
        else new == old
    )


@pytest.mark.parametrize("old", [FORMAT_1_COMMIT], indirect=True)
def test_queued_and_waiting_runs_go_on_and_the_old_release_keeps_out(old, daemons):
    old.ok("PUT", "/groups/g", {"limit": 0})
    old.add(
        "echo $KEY; echo '${setValue(rows=2)}'",
        name="a",
        cron="0 3 1 1 *",
        env={"KEY": "kept"},
        overlap="wait",
    )
    old.add(
        "echo $MINUTELY_VAR_rows $MINUTELY_VAR_who >> said",
        name="b",
        after=["a"],
        group="g",
        when="rows > 1",
    )
    old.add(name="c", after=["b"], shards=2)
    old.add("test -e mended", name="fails")
    old.add(name="blocked", after=["fails"])
    old.add("false", name="retries", retries=1, retry_delay="1h")
    failed = old.fire("fails")
    old.steps(failed)
    first, second = old.wait(old.fire("a", who="first")), old.fire("a", who="second")
    old.wait(old.fire("retries"), "waiting")
    paths = ["/jobs", "/runs", "/groups", f"/flows/{first['flow']}"]
    before, counts = [old.get(path) for path in paths], old.get("/stats")["states"]

    new = daemons(*old.flags)
    assert new.launch().process.wait(30) == 1
    assert "an older minutely is using the database" in new.log
    old.stop()
    new.start()
    assert all(contains(new.get(path), answer) for path, answer in zip(paths, before, strict=True))
    assert (new.get("/stats")["states"], new.output(first)) == (
        counts,
        b"kept\n${setValue(rows=2)}\n",
    )
    assert [job["name"] for job in new.get("/jobs?failing=true")] == ["fails"]
    assert [flow["state"] for flow in new.get("/flows")] == ["waiting", "running", "failed"]
    new.ok("PUT", "/groups/g", {"limit": 1})
    assert set(new.states(second).values()) == {"succeeded"}
    assert lines(new.folder / "said") == ["2 first", "2 second"]
    (new.folder / "mended").touch()
    new.ok("POST", f"/flows/{failed['flow']}/retry")
    assert set(new.states(failed).values()) == {"succeeded"}

    stored = new.get("/jobs")
    new.stop()
    assert old.launch().process.wait(30) == 1
    assert "the database has format 3, and this version reads 1; upgrade minutely" in old.log
    assert new.start().get("/jobs") == stored


@pytest.mark.parametrize("old", [FORMAT_2_COMMIT], indirect=True)
def test_a_command_and_its_flow_go_on_through_an_upgrade(old, daemons):
    old.execute("false", name="fails", project="p")
    old.add("echo before; until [ -e go ]; do sleep 0.05; done; echo after", name="a")
    old.add(name="b", after=["a"])
    run = old.fire("a")
    until(lambda: old.output(run))
    jobs, overview = old.get("/jobs"), old.get("/overview")
    old.stop()
    new = daemons(*old.flags).start()
    assert ([job["revision"] for job in new.get("/jobs")], new.get("/overview")) == (
        [job["revision"] for job in jobs],
        overview,
    )
    (new.folder / "go").touch()
    assert (new.states(run), new.output(run)) == (
        {"a": "succeeded", "b": "succeeded"},
        b"before\nafter\n",
    )


@pytest.mark.parametrize("old", [FORMAT_2_COMMIT], indirect=True)
def test_a_daemon_that_starts_beside_a_busy_older_one_is_refused_and_loses_no_job(old, daemons):
    new = daemons(*old.flags).launch()

    def add_until_it_exits(_):
        ids = []
        while new.process.poll() is None and new.log.count("listening") < 2:
            ids.append(old.add()["id"])
        return ids

    with ThreadPoolExecutor(3) as pool:
        accepted = [id for ids in pool.map(add_until_it_exits, range(3)) for id in ids]
    assert new.process.poll() == 1
    assert "an older minutely is using the database" in new.log
    old.stop()
    assert sorted(accepted) == [job["id"] for job in new.start().get("/jobs")]
    new.stop()
    assert old.launch().process.wait(30) == 1
    assert "the database has format 3, and this version reads 2; upgrade minutely" in old.log


def test_a_running_node_stops_when_the_database_has_become_too_new(daemons, postgres):
    import psycopg

    node = daemons("--database", url := postgres.new_database()).start()
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute("UPDATE meta SET format = 99")
        stored = connection.execute("SELECT doc FROM meta").fetchall()
        until(lambda: node.process.poll() is not None)
        assert connection.execute("SELECT doc FROM meta").fetchall() == stored
    assert "the database has format 99" in node.log

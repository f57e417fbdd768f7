"""Output is kept whole, through restarts and on any node, and is read in parts."""

import os
import re
import signal
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from harness import is_alive, lines, until
from troubles import HAS_NAMESPACES, filled, small_disk

from minutely.cluster.move import to_postgres
from minutely.keeper.output import HEAD_BYTES, TAIL_BYTES
from minutely.output import moving, reading

WAIT = "until [ -e go ]; do sleep 0.01; done"


def numbers(count):
    return b"".join(b"%d\n" % number for number in range(1, count + 1))


TEXT = numbers(400_000)  # 2.7 MB.
PRINT = "seq 400000"


def gap(size):
    return b"\n[... %d bytes left out ...]\n" % size


def spooled(data):
    return list(Path(data).glob("*.spool/*"))


def part(app, run, query):
    reply = app.request("GET", f"/runs/{run['id']}/output?{query}")
    return int(reply.headers["X-Offset"]), reply.body, int(reply.headers["X-Next-Offset"])


def stored(app):
    """The bytes of output by the counter, by the jobs' totals, and by the rows."""
    with app.store.read() as db:
        outputs, chunks, totals = (
            db.value(f"SELECT COALESCE(SUM(stored_bytes), 0) FROM {table}")
            for table in ("outputs", "output_chunks", "output_totals")
        )
        return db.meta.counters["bytes"], totals, outputs + chunks


@pytest.fixture(autouse=True)
def quiet_log(monkeypatch):
    monkeypatch.setattr("minutely.log.write", lambda event, fields: None)


@pytest.fixture
def held_spool(monkeypatch):
    """Nothing leaves an embedded daemon's spool until the test calls this."""
    move_some = moving.move_some
    is_free = threading.Event()
    monkeypatch.setattr(
        moving, "move_some", lambda *given, **named: is_free.is_set() and move_some(*given, **named)
    )
    monkeypatch.setattr("minutely.executors.mover.LAST_SECONDS", 0)
    return is_free.set


def test_a_long_output_is_whole_and_compressed_and_can_be_read_in_parts(app):
    run = app.execute(PRINT)
    size = len(TEXT)
    assert app.output(run) == TEXT
    assert part(app, run, "tail=10") == (size - 10, TEXT[-10:], size)
    assert part(app, run, "tail=99999999") == (0, TEXT, size)
    assert part(app, run, "tail=300000&end=900000") == (600_000, TEXT[600_000:900_000], 900_000)
    assert part(app, run, "offset=60000&limit=9000") == (60_000, TEXT[60_000:69_000], 69_000)
    assert part(app, run, "offset=2000000") == (2_000_000, TEXT[2_000_000:], size)
    assert part(app, run, f"offset={size + 5}") == (size + 5, b"", size + 5)
    assert app.request("GET", "/runs/1/output?tail=1").headers["X-Output-Size"] == str(size)
    assert app.request("GET", "/runs/1/output?tail=1&offset=0").status == 400
    until(lambda: not spooled(app.settings.data))
    counted, totals, rows = stored(app)
    assert counted == totals == rows < size / 2


@pytest.mark.parametrize(("limit", "tail"), [(1000, 500), (1_500_000, TAIL_BYTES)])
def test_beyond_the_limit_the_start_and_the_end_are_kept(app, limit, tail):
    run = app.execute(PRINT, output_limit=limit)
    start = limit - tail
    left_out = gap(len(TEXT) - limit)
    assert app.output(run) == TEXT[:start] + left_out + TEXT[-tail:]
    forwards = part(app, run, f"offset={start - 5}&limit=10")
    assert forwards == (start - 5, TEXT[start - 5 : start] + left_out, len(TEXT) - tail)
    assert part(app, run, f"tail={tail + 5}") == (start, left_out + TEXT[-tail:], len(TEXT))


def test_a_small_limit_holds_while_the_command_prints_bit_by_bit(lite):
    run = lite.fire(lite.add(f"echo one; {WAIT}; seq 2000; sleep 300", output_limit=1000))
    lite.until(lambda: lite.output(run) == b"one\n")
    (lite.folder / "go").touch()
    text = b"one\n" + numbers(2000)
    lite.until(lambda: lite.output(run) == text[:500] + gap(len(text) - 1000) + text[-500:])


def test_secrets_are_masked_before_they_reach_the_spool(lite, held_spool):
    run = lite.execute('yes "is $KEY" | head -n 50000', env={"KEY": {"secret": "canary-value"}})
    files = spooled(lite.settings.data)
    assert files
    assert not any(b"canary" in file.read_bytes() for file in files)
    held_spool()
    lite.restart()
    assert lite.output(run) == b"is ***\n" * 50_000


def test_each_attempt_has_its_own_output(app):
    run = app.fire(app.add(f"{PRINT}; [ -e again ] && exit; touch again; echo no; false"))
    app.wait(run)
    app.ok("POST", "/runs/1/retry")
    app.wait(run, "succeeded")
    assert (app.output(run, "?attempt=1"), app.output(run)) == (TEXT + b"no\n", TEXT)


def test_a_result_does_not_wait_for_the_spool_and_a_reader_does(lite, held_spool, monkeypatch):
    run = lite.execute(PRINT)
    assert lite.output(run, f"?tail={TAIL_BYTES}") == TEXT[-TAIL_BYTES:]
    with monkeypatch.context() as patch:
        patch.setattr(reading, "PATIENCE_SECONDS", 0)
        assert b" bytes have not reached the database yet ...]" in lite.output(run)
    threading.Timer(0.2, lambda: held_spool() or lite.execute(PRINT)).start()
    assert lite.output(run) == TEXT
    lite.wait({"id": 2})


def test_a_chunk_that_was_stored_just_before_a_crash_is_not_stored_twice(lite, held_spool):
    run = lite.execute(PRINT)
    files = {path: path.read_bytes() for path in spooled(lite.settings.data)}
    with lite.store.read() as db:
        (backlog,) = db.query("SELECT * FROM output_backlogs")
    held_spool()
    lite.restart()
    until(lambda: not spooled(lite.settings.data))
    before = stored(lite)
    lite._stop()
    for path, content in files.items():
        path.write_bytes(content)
    with lite.store.write() as db:
        db.change("INSERT OR IGNORE INTO output_backlogs VALUES (?, ?, ?, ?, ?)", *backlog)
    lite.restart()
    until(lambda: not spooled(lite.settings.data))
    assert (lite.output(run), stored(lite)) == (TEXT, before)


def test_a_response_is_kept_whole_too(lite):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(TEXT)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        call = {"url": f"http://127.0.0.1:{server.server_port}/", "method": "GET"}
        job = lite.ok("POST", "/jobs", {"cron": "@manual", "http": call})
        assert lite.output(lite.wait(lite.fire(job))) == TEXT


def test_a_search_gives_lines_and_offsets_page_by_page(app):
    app.execute(PRINT)
    expected = [
        {"offset": line.start(), "text": line[0].decode()}
        for line in re.finditer(rb"(?m)^.*99999.*$", TEXT)
    ]
    first = app.get("/runs/1/output/search?q=99999&limit=3")
    rest = app.get(f"/runs/1/output/search?q=99999&offset={first['next_offset']}")
    assert (first["matches"], rest["matches"]) == (expected[:3], expected[3:])
    assert (rest["next_offset"], rest["size"], len(expected)) == (None, len(TEXT), 4)


def test_a_link_downloads_one_output_without_a_token_for_a_minute(lite):
    lite.execute(PRINT)
    lite.execute("echo other")
    url = "/" + lite.get("/runs/1/output/link")["url"]
    response = lite.client.get(url)
    assert (response.data, response.headers["Content-Disposition"][:10]) == (TEXT, "attachment")
    assert lite.client.get("/runs/1/output/link").status_code == 401
    for old, new in [("runs/1", "runs/2"), ("attempt=1", "attempt=2"), ("expires=", "expires=9")]:
        assert lite.client.get(url.replace(old, new)).status_code == 403
    lite.now += 61
    assert lite.client.get(url).status_code == 403


def test_a_flood_evicts_its_own_output_and_not_the_failure_of_another_job(embed, database):
    app = embed(database, "--history-size", "3MB")
    failure = app.execute(f"{PRINT}; false")
    assert app.output(failure) == TEXT
    flood = app.add("echo start; head -c 6000000 /dev/urandom; echo end")
    first = app.wait(app.fire(flood))
    second = app.wait(app.fire(flood))
    output = app.output(second)
    assert (output[:6], output[-4:], b"bytes left out" in output) == (b"start\n", b"end\n", True)
    assert app.output(first) == gap(6_000_010)
    assert app.output(failure) == TEXT
    until(lambda: not spooled(app.settings.data))
    counted, totals, rows = stored(app)
    assert 2_500_000 < counted == totals == rows <= 3_000_000


def test_a_pruned_run_takes_its_chunks_along(embed, database):
    app = embed(database, "--history", 1)
    job = app.add("[ -e again ] || head -c 20000000 /dev/urandom; touch again")
    assert len(app.output(app.wait(app.fire(job)))) == 20_000_000
    app.wait(app.fire(job))
    app.until(lambda: len(app.runs()) == 1)
    assert stored(app) == (0, 0, 0)


def test_a_purge_removes_the_output_at_once_and_ends_the_command(app, held_spool):
    other = app.execute(PRINT)
    others_files = spooled(app.settings.data)
    job = app.add(f"echo $$ > pid; {PRINT}; sleep 300")
    run = app.fire(job)
    app.until(lambda: app.output(run, "?tail=7") == b"400000\n")
    app.ok("DELETE", f"/jobs/{job['id']}?purge=true")
    assert sorted(spooled(app.settings.data)) == sorted(others_files)
    assert app.request("GET", f"/runs/{run['id']}/output").status == 404
    app.until(lambda: not is_alive(lines(app.folder / "pid")[0]))
    held_spool()
    app.restart()
    assert app.output(other) == TEXT
    app.ok("DELETE", f"/jobs/{other['job']}?purge=true")
    assert stored(app) == (0, 0, 0)


def test_migrate_carries_the_chunks_and_the_spool(embed, postgres, held_spool, tmp_path):
    old = embed()
    run = old.execute(PRINT)
    old.close()
    assert spooled(old.settings.data)
    held_spool()
    url = postgres.new_database()
    to_postgres(old.settings.data, url)
    assert embed(url).output(run) == TEXT


# Real daemons.


def test_what_is_printed_while_no_daemon_runs_is_read_through_another_node(daemons, postgres):
    url = postgres.new_database()
    first = daemons("--database", url, "--grace", 0, name="first").start()
    run = first.wait(first.fire(first.add(f"{WAIT}; {PRINT}; touch done")), "running")
    first.stop()
    (first.folder / "go").touch()
    until((first.folder / "done").exists)
    second = daemons("--database", url, name="second").start()
    first.start()
    second.wait(run, "succeeded")
    assert second.output(run) == TEXT
    until(lambda: not spooled(first.data))


def test_what_a_killed_keeper_had_spooled_is_kept(daemon):
    run = daemon.fire(
        daemon.add(f"echo $$ > pid; head -c 70000 /dev/zero; {WAIT}; {PRINT}; sleep 9")
    )
    until(lambda: len(daemon.output(run)) == 70_000)
    keeper = daemon.keeper()
    daemon.kill()
    (daemon.folder / "go").touch()
    until(lambda: len(spooled(daemon.data)) > 10)
    keeper.kill()
    os.killpg(int(lines(daemon.folder / "pid")[0]), signal.SIGKILL)
    until(lambda: not is_alive(keeper.pid))
    assert daemon.start().wait(run)["state"] == "lost"
    until(lambda: not spooled(daemon.data))
    output = daemon.output(run)
    assert len(output) > 600_000
    assert (bytes(70_000) + TEXT).startswith(output)


def test_a_new_database_ends_no_command_and_takes_none_of_its_output(daemons):
    daemon = daemons("--grace", 0).start()
    daemon.fire(daemon.add(f"{PRINT}; echo $$ > pid; {WAIT}; {PRINT}; touch done"))
    until(lambda: lines(daemon.folder / "pid"))
    daemon.stop()
    (daemon.data / "minutely.db").unlink()
    daemon.start()
    assert daemon.output(daemon.execute("sleep 0.3; echo new")) == b"new\n"
    (daemon.folder / "go").touch()
    until((daemon.folder / "done").exists)
    until(lambda: not spooled(daemon.data))
    assert daemon.output({"id": 1}) == b"new\n"


def test_a_backup_has_all_of_it(daemons):
    daemon = daemons().start()
    run = daemon.execute(PRINT)
    until(lambda: not spooled(daemon.data))
    copy = daemons(name="copy")
    copy.data.mkdir(0o700)
    assert daemon.cli("backup", copy.data / "minutely.db").returncode == 0
    assert copy.start().output(run) == TEXT


def test_the_command_line_prints_all_of_it(daemon):
    text = numbers(1_500_000)  # This takes three requests.
    daemon.add("seq 1500000", name="counter")
    for words in (["run", "--wait"], ["logs"], ["logs", "-f"]):
        assert daemon.cli(*words, "counter", text=False).stdout == text


@pytest.mark.skipif(not HAS_NAMESPACES, reason="mount namespaces need root")
def test_on_a_full_disk_the_command_goes_on_and_the_gap_is_marked(daemons, tmp_path):
    with small_disk(tmp_path / "small", 12) as (program, disk):
        daemon = daemons("--data", tmp_path / "small", program=program).start()
        run = daemon.wait(daemon.fire(daemon.add(f"{WAIT}; {PRINT}; touch done")), "running")
        with filled(disk):
            (tmp_path / "go").touch()
            until((tmp_path / "done").exists)
        assert daemon.wait(run)["state"] == "succeeded"
        output = daemon.output(run)
        assert output.startswith(TEXT[:HEAD_BYTES] + b"\n[... ")
        assert output.endswith(TEXT[-TAIL_BYTES:])

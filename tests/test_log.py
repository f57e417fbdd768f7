"""The log is fair to each job, shows no secret, and stops nothing when its reader does."""

import os
import signal
import subprocess
import sys

import pytest
from harness import ROOT, until

from minutely import log
from minutely.errors import Refusal


def output_of(job, size):
    return log.Entry(0, "output", {"job": job, "run": job, "lines": b"y" * size})


@pytest.mark.parametrize("talkative_jobs", [1, 8])
def test_a_full_backlog_drops_only_the_output_of_those_who_filled_it(talkative_jobs):
    backlog = log.Backlog()
    for number in range(2000):
        backlog.add(output_of(number % talkative_jobs, 65536))
    quiet = [output_of(job, 80) for job in range(100, 200)]
    own = log.Entry(0, "notice", {"message": "kept"})
    for entry in (*quiet, own):
        backlog.add(entry)
    assert backlog.entries[-101:] == [*quiet, own]
    assert set(backlog.dropped_bytes) == set(range(talkative_jobs))
    assert backlog.output_bytes < 5 << 20


def test_the_backlog_has_a_limit_however_many_jobs_print():
    backlog = log.Backlog()
    for job in range(2000):
        backlog.add(output_of(job, 65536))
    assert backlog.output_bytes < log.MAX_OUTPUT_BYTES + 66000


def test_a_command_that_prints_without_end_drops_no_line_of_another(daemons):
    daemon = daemons(stdout=subprocess.PIPE).start()  # Nobody reads the pipe yet.
    flood = daemon.fire(daemon.add(f"yes {'y' * 1000} | head -c 60000000"))
    quiet = daemon.add("echo quiet $MINUTELY_RUN")
    runs = [daemon.wait(daemon.fire(quiet)) for _ in range(10)]
    daemon.wait(flood)
    runs.append(daemon.wait(daemon.fire(quiet)))
    seen = []
    for line in daemon.process.stdout:
        if b"yyy" not in line:
            seen.append(line.decode())
        if f"run={runs[-1]['id']} succeeded".encode() in line:
            break
    assert [line.split()[-1] for line in seen if "| quiet" in line] == [
        str(run["id"]) for run in runs
    ]


@pytest.mark.parametrize("reader", ["exits", "stalls"])
def test_without_a_reader_a_killed_worker_is_replaced_and_term_is_heard(daemons, reader):
    read_end, write_end = os.pipe()
    daemon = daemons(stdout=write_end).start()
    os.close(write_end)
    with open(read_end, "rb") as pipe:
        if reader == "exits":
            pipe.close()
        daemon.execute("seq 100000")  # This is more than a pipe holds.
        worker = daemon.processes()[1]
        worker.send_signal(signal.SIGKILL)
        until(lambda: daemon.processes()[1:] not in ([], [worker]))
        assert daemon.ready().execute("true")["state"] == "succeeded"
        assert daemon.stop() == 0


@pytest.mark.parametrize(
    ("message", "logged"),
    [
        ("no such thing", "no such thing"),
        ("bad token hidden-canary!", "bad token ***!"),
        ("job-canary is odd", "*** is odd"),
        (repr("two\ncanary lines"), "'***'"),
        ("at postgresql://me:can@ary@db/x now", "at postgresql://me:***@db/x now"),
        ("host=db password=canary user=me", "host=db password=*** user=me"),
        ("PGPASSWORD='can ary' psql", "PGPASSWORD=*** psql"),
        ("http://host:80/?password=canary&a=1", "http://host:80/?password=***&a=1"),
    ],
)
def test_an_unexpected_error_is_logged_with_its_message_and_no_secret(capfd, message, logged):
    log.hide(["hidden-canary"])
    try:
        raise ValueError(message)
    except ValueError as error:
        log.exception(error, ["job-canary", "two\ncanary lines"])
    log.flush(10)
    text = capfd.readouterr().out
    assert f"internal error: ValueError: {logged}\n" in text
    assert "test_log.py" in text


def test_an_error_that_was_foreseen_is_one_line():
    assert log.describe(Refusal("write password=PASSWORD")) == "write password=PASSWORD"


def test_an_error_that_ends_a_thread_is_logged_and_masked_too(daemons):
    code = """import app, threading
app.create_app()
threading.Thread(target=int, args=["password=canary"]).start()"""
    result = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, env=daemons().env, capture_output=True, text=True
    )
    assert "internal error: ValueError: invalid literal" in result.stdout
    assert "canary" not in result.stdout + result.stderr


def test_a_lack_of_threads_is_not_called_a_bug():
    shortage = RuntimeError("can't start new thread")
    assert log.describe(shortage) == "the machine has no room for another thread"
    assert log.describe(RuntimeError("anything else")).startswith("internal error")

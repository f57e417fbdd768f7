"""Stage 6: a second process, the keeper, runs each command and outlives the daemon."""

import fcntl
import json
import os
import re
import signal
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from flask import Flask, request

DEFAULT_TIMEOUT_SECONDS = 3600
GRACE_SECONDS = 2
KEPT_OUTPUT_BYTES = 10_000

JOBS_TABLE = """CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    cron TEXT,
    exec TEXT,
    timeout INTEGER,
    due INTEGER
)"""

RUNS_TABLE = """CREATE TABLE IF NOT EXISTS runs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    job INTEGER,
    exec TEXT,
    timeout INTEGER,
    due INTEGER,
    state TEXT,
    status INTEGER,
    output TEXT
)"""

app = Flask(__name__)
# By default APScheduler drops a job that is over a second late. Late is better than never.
scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})


def connect():
    database = sqlite3.connect("jobs.db", isolation_level=None)
    database.row_factory = sqlite3.Row
    return database


def query(sql, *values):
    """Run one SQL statement, save what it changed, and return its rows as dicts."""
    with closing(connect()) as database:
        return [dict(row) for row in database.execute(sql, values)]


@contextmanager
def transaction():
    """Save all the changes of a `with` block together, or none if the block does not finish."""
    with closing(connect()) as database:
        database.execute("BEGIN IMMEDIATE")
        yield database
        database.execute("COMMIT")


def parse_schedule(cron):
    """Return the APScheduler trigger for a schedule, or raise ValueError."""
    fields = cron.split()
    if len(fields) == 5:
        fields.insert(0, "0")
    if len(fields) != 6:
        raise ValueError("a schedule has five fields, or six with the second in front")
    second, minute, hour, day, month, weekday = fields
    if not second.isdigit():
        raise ValueError("a job runs at most once a minute, so the second must be one number")
    # APScheduler and cron disagree on these two cases, so we refuse both.
    if re.search(r"\d", weekday):
        raise ValueError("write weekdays as names, such as mon-fri")
    if day != "*" and weekday != "*":
        raise ValueError("give a day of the month or a weekday, but not both")
    # APScheduler would silently ignore whatever follows a range of names, as in jan-jun/2.
    if re.search(r"[a-z]/|-[a-z]+-", cron.lower()):
        raise ValueError("write a name, such as jan, or a plain range, such as jan-jun")
    return CronTrigger(
        second=second,
        minute=minute,
        hour=hour,
        day=day,
        month=month,
        day_of_week=weekday,
        timezone=UTC,
    )


def next_due(cron):
    """Return the schedule's first time after this second, in seconds since 1970."""
    next_second = datetime.fromtimestamp(int(time.time()) + 1, UTC)
    return int(parse_schedule(cron).get_next_fire_time(None, next_second).timestamp())


def check(body):
    """Raise ValueError unless the body of a request describes a job."""
    if not isinstance(body, dict) or set(body) - {"timeout"} != {"cron", "exec"}:
        raise ValueError('send a JSON object with the fields "cron", "exec" and perhaps "timeout"')
    timeout = body.get("timeout", DEFAULT_TIMEOUT_SECONDS)
    if type(timeout) is not int or not 1 <= timeout <= 86_400:
        raise ValueError('"timeout" must be a whole number of seconds, from 1 to 86400')
    for name in ("cron", "exec"):
        if not isinstance(body[name], str) or not body[name].isprintable():
            raise ValueError(f'"{name}" must be one line of text')
    if parse_schedule(body["cron"]).get_next_fire_time(None, datetime.now(UTC)) is None:
        raise ValueError("this schedule names a date that never comes")


def drain(pipe, output):
    """Read a pipe until it closes, and keep the last bytes in `output`."""
    with pipe:
        while True:
            chunk = pipe.read1()
            if not chunk:
                return
            output.extend(chunk)
            del output[:-KEPT_OUTPUT_BYTES]


def signal_group(process, signal_number):
    """Send a signal to a command's process group, and return whether the group exists."""
    try:
        os.killpg(process.pid, signal_number)
    except ProcessLookupError:
        return False
    return True


def stop_group(process):
    """Ask all of a command's processes to end, wait a little, and kill those that remain."""
    signal_group(process, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    while time.monotonic() < deadline:
        # A shell that has ended stays in its group until we collect its exit status.
        process.poll()
        # Signal 0 does nothing to a process, so it only asks whether any is left.
        if not signal_group(process, 0):
            return
        time.sleep(0.05)
    signal_group(process, signal.SIGKILL)
    process.wait()


def run_command(command, timeout_seconds):
    """Run a command to its end, and return its state, exit status and output."""
    process = subprocess.Popen(
        command,
        shell=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    output = bytearray()
    reader = threading.Thread(target=drain, args=[process.stdout, output], daemon=True)
    reader.start()
    try:
        process.wait(timeout_seconds)
        state = "succeeded" if process.returncode == 0 else "failed"
    except subprocess.TimeoutExpired:
        state = "timed_out"
    # Even a command that ended by itself may have left processes behind.
    stop_group(process)
    # A process that left the group can hold the pipe open, so this wait has a limit too.
    reader.join(GRACE_SECONDS)
    return {"state": state, "status": process.returncode, "output": output.decode(errors="replace")}


def record(run, result):
    query(
        "UPDATE runs SET state = ?, status = ?, output = ? WHERE id = ?",
        result["state"],
        result["status"],
        result["output"],
        run["id"],
    )


def run_file(run, kind):
    """Return the path of one of a run's three files: "lock", "started" or "result"."""
    return Path(f"run-{run['id']}.{kind}")


def write_safely(path, text):
    """Write a file so that it appears whole or not at all, even if the power fails."""
    draft = Path(f"{path}.draft")
    with draft.open("w") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)
    # A file's name is stored in its folder, so the folder must reach the disk too.
    folder = os.open(path.parent, os.O_RDONLY)
    os.fsync(folder)
    os.close(folder)


def keep(run):
    """Run one command, and leave its result in a file. This is all that a keeper does."""
    write_safely(run_file(run, "started"), "")
    result = run_command(run["exec"], run["timeout"])
    write_safely(run_file(run, "result"), json.dumps(result))


def start_keeper(run, lock):
    """Start this file as a second program, which holds the run's lock until it ends."""
    keeper = subprocess.Popen(
        [sys.executable, __file__, json.dumps(run)],
        pass_fds=[lock.fileno()],
        start_new_session=True,
    )
    # The system remembers a process that has ended until its parent has waited for it.
    threading.Thread(target=keeper.wait, daemon=True).start()


def finish(run, result):
    """Record a run's result, and only then remove the files that told of it."""
    record(run, result)
    for kind in ("lock", "started", "result"):
        run_file(run, kind).unlink(missing_ok=True)


def look_after(run):
    """Find out from its files how far an unfinished run has come, and take the next step."""
    with run_file(run, "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            # The run's keeper holds the lock, so it is still at work.
            return
        if run_file(run, "result").exists():
            finish(run, json.loads(run_file(run, "result").read_text()))
        elif run_file(run, "started").exists():
            finish(run, {"state": "lost", "status": None, "output": None})
        else:
            start_keeper(run, lock)


def fire(database, job):
    """Write a run for a job that is due, and move the job's due time on."""
    unfinished = database.execute(
        "SELECT id FROM runs WHERE job = ? AND state = 'running'", [job["id"]]
    ).fetchall()
    state = "skipped" if unfinished else "running"
    database.execute(
        "INSERT INTO runs (job, exec, timeout, due, state) VALUES (?, ?, ?, ?, ?)",
        [job["id"], job["exec"], job["timeout"], job["due"], state],
    )
    database.execute("UPDATE jobs SET due = ? WHERE id = ?", [next_due(job["cron"]), job["id"]])


def tick():
    """Start the jobs that are due, and collect the results of the runs that have ended."""
    with transaction() as database:
        due_jobs = database.execute("SELECT * FROM jobs WHERE due <= ?", [time.time()]).fetchall()
        for job in due_jobs:
            fire(database, job)
    # The runs are saved by now, so no crash can make these jobs due again.
    for run in query("SELECT * FROM runs WHERE state = 'running'"):
        try:
            look_after(run)
        except OSError:
            # One run that cannot start must not hold up the others. The next tick tries again.
            app.logger.exception("could not look after run %s", run["id"])


def become_the_scheduler():
    """Wait until no other worker is the scheduler, and then tick every second."""
    # The file is never closed, so this process holds the lock until it dies.
    lock = os.open("scheduler.lock", os.O_CREAT | os.O_WRONLY, 0o600)
    fcntl.flock(lock, fcntl.LOCK_EX)
    scheduler.add_job(tick, "cron", second="*")
    scheduler.start()


@app.before_request
def refuse_strangers():
    # A browser adds the Origin header when a web page makes it send a POST or a DELETE.
    if request.remote_addr != "127.0.0.1" or "Origin" in request.headers:
        return {"error": "other machines and web pages may not call this daemon"}, 403


@app.post("/jobs")
def create_job():
    body = request.get_json(force=True, silent=True)
    try:
        check(body)
    except ValueError as error:
        return {"error": str(error)}, 400
    rows = query(
        "INSERT INTO jobs (cron, exec, timeout, due) VALUES (?, ?, ?, ?) RETURNING *",
        body["cron"],
        body["exec"],
        body.get("timeout", DEFAULT_TIMEOUT_SECONDS),
        next_due(body["cron"]),
    )
    return rows[0], 201


@app.get("/jobs")
def list_jobs():
    return query("SELECT * FROM jobs ORDER BY id")


@app.delete("/jobs/<int:job_id>")
def delete_job(job_id):
    if not query("DELETE FROM jobs WHERE id = ? RETURNING id", job_id):
        return {"error": f"there is no job {job_id}"}, 404
    return "", 204


@app.get("/runs")
def list_runs():
    return query("SELECT * FROM runs ORDER BY id")


# gunicorn imports this file to make a daemon. The daemon runs it as a program to make a keeper.
if __name__ == "__main__":
    keep(json.loads(sys.argv[1]))
else:
    query(JOBS_TABLE)
    query(RUNS_TABLE)
    threading.Thread(target=become_the_scheduler, daemon=True).start()

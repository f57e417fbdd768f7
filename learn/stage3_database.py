"""Stage 3: the jobs and their due times are rows in a database."""

import fcntl
import os
import re
import sqlite3
import subprocess
import threading
import time
from contextlib import closing
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from flask import Flask, request

JOBS_TABLE = """CREATE TABLE IF NOT EXISTS jobs (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    cron TEXT,
    exec TEXT,
    due INTEGER
)"""

app = Flask(__name__)
# By default APScheduler drops a job that is over a second late. Late is better than never.
scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
running_job_ids = set()


def connect():
    database = sqlite3.connect("jobs.db", isolation_level=None)
    database.row_factory = sqlite3.Row
    return database


def query(sql, *values):
    """Run one SQL statement, save what it changed, and return its rows as dicts."""
    with closing(connect()) as database:
        return [dict(row) for row in database.execute(sql, values)]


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
    if not isinstance(body, dict) or set(body) != {"cron", "exec"}:
        raise ValueError('send a JSON object with the fields "cron" and "exec"')
    for name in ("cron", "exec"):
        if not isinstance(body[name], str) or not body[name].isprintable():
            raise ValueError(f'"{name}" must be one line of text')
    if parse_schedule(body["cron"]).get_next_fire_time(None, datetime.now(UTC)) is None:
        raise ValueError("this schedule names a date that never comes")


def run_command(command):
    subprocess.run(command, shell=True)


def run_job(job):
    run_command(job["exec"])
    query("UPDATE jobs SET due = ? WHERE id = ?", next_due(job["cron"]), job["id"])
    running_job_ids.remove(job["id"])


def tick():
    """Start the jobs that are due."""
    # Copy the set first, or a job that ends during the query would look both due and idle.
    busy_job_ids = running_job_ids.copy()
    for job in query("SELECT * FROM jobs WHERE due <= ?", time.time()):
        if job["id"] not in busy_job_ids:
            running_job_ids.add(job["id"])
            threading.Thread(target=run_job, args=[job], daemon=True).start()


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
        "INSERT INTO jobs (cron, exec, due) VALUES (?, ?, ?) RETURNING *",
        body["cron"],
        body["exec"],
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


query(JOBS_TABLE)
threading.Thread(target=become_the_scheduler, daemon=True).start()

"""Stage 2: a daemon that takes jobs over HTTP, and keeps them in memory."""

import itertools
import re
import subprocess
from datetime import UTC, datetime

from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from flask import Flask, request

app = Flask(__name__)
# By default APScheduler drops a job that is over a second late. Late is better than never.
scheduler = BackgroundScheduler(timezone=UTC, job_defaults={"misfire_grace_time": None})
jobs = {}
job_ids = itertools.count(1)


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
    job = {"id": next(job_ids), "cron": body["cron"], "exec": body["exec"]}
    jobs[job["id"]] = job
    scheduler.add_job(run_command, parse_schedule(job["cron"]), [job["exec"]], id=str(job["id"]))
    return job, 201


@app.get("/jobs")
def list_jobs():
    return list(jobs.values())


@app.delete("/jobs/<int:job_id>")
def delete_job(job_id):
    if jobs.pop(job_id, None) is None:
        return {"error": f"there is no job {job_id}"}, 404
    scheduler.remove_job(str(job_id))
    return "", 204


scheduler.start()

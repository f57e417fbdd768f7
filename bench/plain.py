"""The service that one would write in an hour: Flask, and APScheduler with a SQLite job store."""

import subprocess

from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.cron import CronTrigger
from flask import Flask, request

app = Flask(__name__)
# With the default grace of one second APScheduler drops most of a burst, and there would be
# nothing to compare.
scheduler = BackgroundScheduler(
    jobstores={"default": SQLAlchemyJobStore("sqlite:///plain.db")},
    job_defaults={"misfire_grace_time": None},
)
scheduler.start()


def run(command):
    subprocess.run(command, shell=True)


def shown(job):
    return {"id": job.id, "exec": job.args[0], "next": job.next_run_time.isoformat()}


@app.post("/jobs")
def create():
    body = request.get_json(force=True)
    items = body if isinstance(body, list) else [body]
    made = [
        shown(scheduler.add_job(run, CronTrigger.from_crontab(item["cron"]), [item["exec"]]))
        for item in items
    ]
    return made if isinstance(body, list) else made[0], 201


@app.get("/jobs")
def jobs():
    return [shown(job) for job in scheduler.get_jobs()]


@app.get("/healthz")
def health():
    return {}

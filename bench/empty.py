"""The floor for memory: Flask and APScheduler with nothing to do, under gunicorn's master."""

from apscheduler.schedulers.background import BackgroundScheduler
from flask import Flask

app = Flask(__name__)
app.add_url_rule("/healthz", "health", lambda: "ok")
BackgroundScheduler(timezone="UTC").start()

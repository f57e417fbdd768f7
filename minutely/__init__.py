"""A minimal HTTP cron daemon. This package serves app.py, api.py, cron.py and exec.py."""

VERSION = "0.3.0"

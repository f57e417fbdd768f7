"""A minimal HTTP cron daemon. The core is app.py, api.py, cron.py and exec.py; this package serves them."""

VERSION = "0.2.1"

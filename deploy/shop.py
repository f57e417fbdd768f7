"""A small app that leaves its customers' schedules to minutely. docs/guides/sidecar.md explains it.

A real app would also check that each request to /customers comes from that customer.
"""

import json
import os
import signal
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from flask import Flask, abort, make_response, request
from standardwebhooks import Webhook, WebhookVerificationError

MINUTELY_URL = os.environ["MINUTELY_URL"]
SHOP_URL = os.environ["SHOP_URL"]
SECRETS = Path(os.environ.get("SECRETS", "/run/secrets"))
APP_TOKEN = (SECRETS / "app_token").read_text().strip()
# While the key is rotated, the file holds two keys, and minutely signs with both.
SIGNING_KEY = (SECRETS / "signing_key").read_text().split()[0]

app = Flask(__name__)
done = set()  # A real app stores these ids in the transaction that does the work.


def minutely(method, path, body=None, headers=None):
    """Call minutely. If it refuses, the customer gets its error, which says what is wrong."""
    content = None if body is None else json.dumps(body).encode()
    headers = {"Authorization": f"Bearer {APP_TOKEN}", **(headers or {})}
    call = Request(MINUTELY_URL + path, content, headers, method=method)
    try:
        with urlopen(call, timeout=10) as response:
            return json.load(response)
    except HTTPError as refusal:
        abort(make_response({"error": json.load(refusal)["error"]}, refusal.code))


def schedule(task, customer, fields):
    """Create or replace the customer's job for this task. A PUT is safe to repeat."""
    job = {
        "project": f"customer-{customer}",
        # The signature covers the body and not the URL, so the body says what is to be done.
        "http": {"url": f"{SHOP_URL}/tasks", "body": {"task": task, "customer": customer}},
        "timezone": request.json.get("timezone", "UTC"),
        "retries": 5,
        "no_retry": [410],
    }
    saved = minutely("PUT", f"/jobs/{task}-{customer}", job | fields)
    return {"next": saved["next"]}


@app.put("/customers/<int:customer>/report")
def set_report(customer):
    """The customer chooses the schedule, its first and last day, and the days to leave out."""
    choices = ("cron", "starts", "ends", "except")
    chosen = {name: request.json[name] for name in choices if name in request.json}
    return schedule("report", customer, chosen)


@app.post("/customers/<int:customer>/report/copies/<int:copy>")
def send_report_now(customer, copy):
    """With the key, a double click sends one copy."""
    key = {"Idempotency-Key": f"copy-{customer}-{copy}"}
    run = minutely("POST", f"/jobs/report-{customer}/run", headers=key)
    return {"run": run["id"]}


@app.put("/customers/<int:customer>/reminder")
def set_reminder(customer):
    """A second request moves the reminder. One that would be over an hour late is not sent."""
    when = request.json.get("at", "")
    return schedule("reminder", customer, {"cron": f"@at {when}", "max_delay": "1h"})


@app.delete("/customers/<int:customer>")
def leave(customer):
    """The customer's jobs go, with their runs and all that the shop has responded to them."""
    deleted = minutely("DELETE", f"/jobs?project=customer-{customer}&purge=true")
    return {"deleted": len(deleted)}


@app.post("/tasks")
def do_task():
    """minutely calls this when a job is due."""
    try:
        call = Webhook(SIGNING_KEY).verify(request.get_data(), dict(request.headers))
    except WebhookVerificationError:
        return "this call is not from minutely\n", 401
    if call.get("task") not in ("report", "reminder"):
        return "the shop has no such task\n", 410  # This status is in `no_retry`.
    # All attempts of a run have the same id, so a retry does not send the message again.
    if request.headers["webhook-id"] not in done:
        print(f"sending the {call['task']} to customer {call['customer']}", flush=True)
        done.add(request.headers["webhook-id"])
    return "sent\n"


if __name__ == "__main__":
    # In a container this process is PID 1, which the kernel shields from every signal that has no
    # handler. The app would then use up the whole stop period, and leave none of it to minutely.
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    address = urlsplit(SHOP_URL)
    app.run(address.hostname, address.port)

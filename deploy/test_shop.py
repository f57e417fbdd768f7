"""How an app tests its scheduling: against a real daemon, and without waiting for the calendar.

Run `pytest test_shop.py` with minutely[holidays] and standardwebhooks installed.
"""

import json
import os
import socket
import subprocess
import sys
import time
from base64 import b64encode
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest

APP_TOKEN = os.urandom(16).hex()
SIGNING_KEY = "whsec_" + b64encode(os.urandom(32)).decode()


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


DAEMON = free_address()
SHOP = free_address()


def call(address, method, path, body=None):
    """Return the status and the text of the response."""
    headers = {"Authorization": f"Bearer {APP_TOKEN}", "Content-Type": "application/json"}
    content = None if body is None else json.dumps(body).encode()
    try:
        response = urlopen(Request(f"http://{address}{path}", content, headers, method=method))
    except HTTPError as refusal:
        response = refusal
    with response:
        return response.status, response.read().decode()


def ok(address, method, path, body=None):
    status, text = call(address, method, path, body)
    assert status < 300, text
    return json.loads(text)


def until(check):
    """Wait for a true value, and return it. A program that is still starting counts as false."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError):
            value = check()
            if value:
                return value
        time.sleep(0.05)
    raise TimeoutError


def ended_runs(job):
    return [run for run in ok(DAEMON, "GET", f"/runs?job={job}") if run["ended"]]


@pytest.fixture(scope="module", autouse=True)
def shop_log(tmp_path_factory):
    """Start a daemon with an empty data folder, and the shop. Give the file of the shop's log."""
    folder = tmp_path_factory.mktemp("shop")
    (folder / "app_token").write_text(APP_TOKEN)
    (folder / "signing_key").write_text(SIGNING_KEY)
    env = os.environ | {
        "MINUTELY_BIND": DAEMON,
        "MINUTELY_DATA": str(folder / "data"),
        "MINUTELY_APP_TOKEN": APP_TOKEN,
        "MINUTELY_APP_URL": f"http://{SHOP}/tasks",
        "MINUTELY_SIGNING_KEY": SIGNING_KEY,
    }
    daemon = subprocess.Popen([sys.executable, "-m", "minutely", "serve"], env=env)
    env = {"MINUTELY_URL": f"http://{DAEMON}", "SHOP_URL": f"http://{SHOP}", "SECRETS": str(folder)}
    with (folder / "shop.log").open("w") as log:
        command = [sys.executable, Path(__file__).with_name("shop.py")]
        shop = subprocess.Popen(command, env=os.environ | env, stdout=log)
    try:
        until(lambda: call(DAEMON, "GET", "/healthz")[0] == 200 and call(SHOP, "GET", "/"))
        yield folder / "shop.log"
    finally:
        for process in (shop, daemon):
            process.terminate()
            process.wait()


def test_a_report_keeps_to_the_customers_zone_and_holidays():
    """To test when a job fires, set its `starts`, and read its `next`."""
    choices = {"cron": "0 8 * * *", "timezone": "Europe/Berlin", "except": ["holidays:DE"]}
    saved = ok(SHOP, "PUT", "/customers/1/report", choices | {"starts": "2040-12-25"})
    assert saved == {"next": "2040-12-27T08:00:00+01:00"}


def test_a_bad_choice_is_explained_to_the_customer():
    status, text = call(SHOP, "PUT", "/customers/2/report", {"cron": "0 25 * * *"})
    assert (status, "25" in text) == (400, True)


def test_a_double_click_sends_one_copy(shop_log):
    """To test what a job does, run it now. The call is the same as at its due time."""
    ok(SHOP, "PUT", "/customers/3/report", {"cron": "0 8 * * *", "starts": "2040-01-01"})
    first = ok(SHOP, "POST", "/customers/3/report/copies/1")
    assert ok(SHOP, "POST", "/customers/3/report/copies/1") == first
    (run,) = until(lambda: ended_runs("report-3"))
    assert run["state"] == "succeeded"
    assert shop_log.read_text().count("the report to customer 3") == 1


def test_a_reminder_that_is_moved_is_sent_at_its_new_time(shop_log):
    ok(SHOP, "PUT", "/customers/4/reminder", {"at": "2040-01-01T09:00"})
    soon = datetime.fromtimestamp(int(time.time()) + 1, UTC).isoformat()
    ok(SHOP, "PUT", "/customers/4/reminder", {"at": soon})
    (run,) = until(lambda: ended_runs("reminder-4"))
    assert (run["state"], run["due"]) == ("succeeded", soon)
    assert "the reminder to customer 4" in shop_log.read_text()


def test_a_reminder_from_long_ago_is_not_sent():
    ok(SHOP, "PUT", "/customers/5/reminder", {"at": "2020-01-01T09:00"})
    (run,) = until(lambda: ended_runs("reminder-5"))
    assert (run["state"], run["cause"]) == ("skipped", "missed")


def test_a_call_without_a_signature_is_refused():
    assert call(SHOP, "POST", "/tasks", {"task": "report", "customer": 6})[0] == 401


def test_a_customer_who_leaves_leaves_nothing():
    for customer in (7, 8):
        ok(SHOP, "PUT", f"/customers/{customer}/report", {"cron": "0 8 * * *"})
    run = ok(SHOP, "POST", "/customers/7/report/copies/1")["run"]
    assert ok(SHOP, "DELETE", "/customers/7") == {"deleted": 1}
    assert call(DAEMON, "GET", "/jobs/report-7")[0] == call(DAEMON, "GET", f"/runs/{run}")[0] == 404
    assert call(DAEMON, "GET", "/jobs/report-8")[0] == 200

"""An app that has minutely call it: every night, and ten minutes after each POST /signup."""

import hmac
import json
import os
import signal
import sys
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

SECRETS = Path(os.environ.get("SECRETS", "/run/secrets"))
MINUTELY_URL = os.environ["MINUTELY_URL"]
SHOP_URL = os.environ["SHOP_URL"]


def secret(name):
    return (SECRETS / name).read_text().strip()


def schedule(name, cron, path):
    """A PUT can be repeated, so every start of the app may do this."""
    # minutely reads the key from its own mount of the secret, and never stores it.
    call = {
        "method": "POST",
        "url": SHOP_URL + path,
        "headers": {"X-Key": {"file": str(SECRETS / "shop_key")}},
    }
    job = json.dumps({"cron": cron, "http": call, "retries": 5}).encode()
    token = {"Authorization": f"Bearer {secret('minutely_token')}"}
    urlopen(Request(f"{MINUTELY_URL}/jobs/{name}", job, token, method="PUT")).close()


class Shop(BaseHTTPRequestHandler):
    timeout = 5  # A silent client must not hold up a stop.

    def do_POST(self):
        if self.path == "/signup":
            user = uuid.uuid4()
            schedule(f"welcome-{user}", "@in 10m", f"/tasks/welcome/{user}")
        elif self.has_the_key():
            print("doing", self.path, flush=True)
        else:
            self.send_error(403)
            return
        self.send_response(204)
        self.end_headers()

    def has_the_key(self):
        given = self.headers.get("X-Key", "")
        return hmac.compare_digest(given.encode(), secret("shop_key").encode())


# In a container this process is PID 1, which the kernel shields from every signal that has no
# handler. The app would then use up the whole stop period, and leave none of it to minutely.
signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())

address = urlsplit(SHOP_URL)
with ThreadingHTTPServer((address.hostname, address.port), Shop) as server:
    server.daemon_threads = False  # A stop then waits for the requests that are being served.
    schedule("nightly-report", "0 3 * * *", "/tasks/report")
    server.serve_forever()

"""An app that has minutely call it: every night, and ten minutes after each POST /signup."""

import hmac
import json
import os
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

SECRETS = Path(os.environ.get("SECRETS", "/run/secrets"))
MINUTELY_URL, SHOP_URL = os.environ["MINUTELY_URL"], os.environ["SHOP_URL"]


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
    def do_POST(self):
        if self.path == "/signup":
            user = uuid.uuid4()
            schedule(f"welcome-{user}", "@in 10m", f"/tasks/welcome/{user}")
        elif hmac.compare_digest(
            self.headers.get("X-Key", "").encode(), secret("shop_key").encode()
        ):
            print("doing", self.path, flush=True)
        else:
            return self.send_error(403)
        self.send_response(204)
        self.end_headers()


address = urlsplit(SHOP_URL)
server = ThreadingHTTPServer((address.hostname, address.port), Shop)
schedule("nightly-report", "0 3 * * *", "/tasks/report")
server.serve_forever()

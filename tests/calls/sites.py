"""A web server on loopback for the daemon to call.

It is a proxy too, and then answers for every host itself.
"""

import json
import shlex
import shutil
import ssl
import subprocess
import threading
import time
from contextlib import suppress
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest

HOSTS = ("localhost", "shop.test", "hooks.slack.com", "discord.com", "ntfy.sh", "hc-ping.com")


class Call(NamedTuple):
    method: str
    path: str
    headers: Message
    body: bytes
    port: int

    @property
    def json(self):
        return json.loads(self.body)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):
            super().handle()

    def do_CONNECT(self):
        self.server.tunnels.append(Call("CONNECT", self.path, self.headers, b"", 0))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        self.setup()
        self.close_connection = False

    def do_GET(self):
        body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        self.server.calls.append(
            Call(self.command, self.path, self.headers, body, self.client_address[1])
        )
        self.server.answer(self)

    do_POST = do_PUT = do_DELETE = do_HEAD = do_PATCH = do_GET

    def reply(self, status=200, body=b"done", **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def drip(self, first, piece, seconds):
        """Send a piece again and again, until the caller hangs up."""
        self.close_connection = True
        try:
            self.wfile.write(first)
            while not self.server.is_closed.wait(seconds):
                self.wfile.write(piece)
        except OSError:
            self.server.hang_ups.append(time.time())

    def hang(self):
        """Say nothing, until the caller hangs up."""
        self.close_connection = True
        self.rfile.read(1)
        self.server.hang_ups.append(time.time())

    def log_message(self, *arguments):
        pass


class Site(ThreadingHTTPServer):
    """Keeps each request in `calls`, and has `answer(handler)` answer it."""

    request_queue_size = 512

    def __init__(self, answer=Handler.reply):
        super().__init__(("127.0.0.1", 0), Handler)
        self.answer, self.calls, self.tunnels, self.hang_ups = answer, [], [], []
        self.url, self.is_closed = f"http://127.0.0.1:{self.server_port}", threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def certify(self, folder):
        """Make a certificate for HOSTS, and return the variable with which a daemon trusts it."""
        if not shutil.which("openssl"):
            pytest.skip("openssl is not installed")
        key, certificate = folder / "key.pem", folder / "certificate.pem"
        command = shlex.split(
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
        )
        names = "subjectAltName=" + ",".join(f"DNS:{host}" for host in HOSTS)
        subprocess.run(
            [*command, "-addext", names, "-keyout", key, "-out", certificate],
            check=True,
            capture_output=True,
        )
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate, key)
        return {"SSL_CERT_FILE": str(certificate)}

    def as_proxy(self, folder):
        """The variables with which all of a daemon's calls to other hosts end here."""
        proxy = self.url.replace("//", "//me:secret@")
        return self.certify(folder) | {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ""}

    def paths(self):
        return [call.path for call in self.calls]


class TlsSite(Site):
    def finish_request(self, request, address):
        with suppress(OSError), self.tls.wrap_socket(request, server_side=True) as wrapped:
            super().finish_request(wrapped, address)


@pytest.fixture
def sites():
    made = []
    yield lambda *arguments, kind=Site: made.append(kind(*arguments)) or made[-1]
    for site in made:
        site.is_closed.set()
        site.shutdown()
        site.socket.close()

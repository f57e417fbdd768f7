"""The HTTP client by itself, against servers on loopback."""

import os
import shutil
import ssl
import subprocess
import sys
import threading
from http.client import HTTPException

import pytest
from calls.sites import TlsSite
from harness import ROOT

from minutely.http.outgoing import Client, Request
from minutely.http.proxies import is_exempt


def get(url, seconds=10):
    client, pieces = Client(), []
    try:
        return client.fetch(Request("GET", url, {}, None), seconds, pieces.append), b"".join(pieces)
    finally:
        client.close()


def get_in_new_process(url, env):
    """The proxies and the certificates are read once for each process."""
    code = (
        "import sys; from minutely.http.outgoing import Client, Request;"
        "print(Client().fetch(Request('GET', sys.argv[1], {}, None), 10).status)"
    )
    command = [sys.executable, "-c", code, url]
    done = subprocess.run(command, env=os.environ | env, cwd=ROOT, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


@pytest.mark.parametrize(
    ("no_proxy", "host", "port", "expected"),
    [
        ("", "shop.test", 80, False),
        ("*", "shop.test", 80, True),
        ("a.test, SHOP.test", "shop.test", 80, True),
        ("shop.test", "api.shop.test.", 80, True),
        (".shop.test", "shop.test", 80, True),
        ("*.shop.test", "api.shop.test", 80, True),
        ("shop.test", "workshop.test", 80, False),
        ("shop.test:8000", "shop.test", 8000, True),
        ("shop.test:8000", "api.shop.test", 8000, True),
        ("shop.test:8000", "shop.test", 80, False),
        ("10.0.0.0/8", "10.1.2.3", 80, True),
        ("10.9.9.9/8", "10.1.2.3", 80, True),
        ("10.0.0.0/8", "11.1.2.3", 80, False),
        ("10.0.0.0/8", "shop.test", 80, False),
        ("10.0.0.0/99,10.1.2.3:80", "10.1.2.3", 80, True),
        ("2.3", "10.1.2.3", 80, False),
        ("fd00::/8", "fd00::1", 80, True),
        ("fd00::/8", "10.1.2.3", 80, False),
        ("fd00:0::1", "fd00::1", 80, True),
        ("[fd00::1]:8000", "fd00::1", 8000, True),
        ("[fd00::1]:8000", "fd00::1", 80, False),
    ],
)
def test_what_no_proxy_covers(no_proxy, host, port, expected):
    assert is_exempt(host, port, no_proxy) == expected


def test_no_proxy_with_a_port_spares_only_that_port(sites):
    proxy, spared, other = sites(), sites(), sites()
    # 127.1 is this machine too, in a spelling that the client does not take for loopback.
    env = {"http_proxy": proxy.url, "no_proxy": f"127.1:{spared.server_port}"}
    for site in (spared, other):
        assert get_in_new_process(f"http://127.1:{site.server_port}/", env) == "200"
    assert (spared.paths(), other.paths()) == (["/"], [])
    assert proxy.paths() == [f"http://127.1:{other.server_port}/"]


@pytest.mark.parametrize("status", [204, 304])
def test_a_chunked_response_that_can_have_no_body_ends_at_its_headers(sites, status):
    head = b"HTTP/1.1 %d X\r\nTransfer-Encoding: chunked\r\n\r\n" % status
    response, body = get(sites(lambda handler: handler.wfile.write(head)).url)
    assert (response.status, body) == (status, b"")


@pytest.mark.parametrize(
    "sent",
    [
        b"HTTP/1.1 200",
        b"HTTP/1.1 200 OK\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Le",
        b"HTTP/1.1 204 OK\r\nServer: x\r\n",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n",
    ],
)
def test_a_response_that_is_cut_off_fails(sites, sent):
    def answer(handler):
        handler.wfile.write(sent)
        handler.close_connection = True

    with pytest.raises(HTTPException):
        get(sites(answer).url)


def test_a_body_may_end_with_the_connection(sites):
    def answer(handler):
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nall of it")
        handler.close_connection = True

    assert get(sites(answer).url)[1] == b"all of it"


@pytest.mark.parametrize(
    ("location", "named"),
    [
        ("https://me:canary@shop.test:8/new?key=canary#canary", "https://shop.test:8/new"),
        ("/login;session=canary", "{site}/login"),
        ("/caf\xc3\xa9 \x1b", "{site}/caf%C3%A9%20%1B"),
        ("http://[broken", None),
    ],
)
def test_a_redirect_names_its_target_without_secrets(sites, location, named):
    site = sites(lambda handler: handler.reply(302, b"", Location=location))
    response, _ = get(site.url)
    assert response.location == (named and named.format(site=site.url))


@pytest.mark.parametrize("first", [b"HTTP/1.1 200 OK\r\nX: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_the_deadline_ends_a_response_that_drips_and_needs_no_thread(sites, monkeypatch, first):
    site = sites(lambda handler: handler.drip(first, b"x", 0.02))
    start = threading.Thread.start

    def start_only_for_the_server(thread):
        assert threading.current_thread() is not threading.main_thread()
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_only_for_the_server)
    with pytest.raises(TimeoutError):
        get(site.url, seconds=0.3)


def test_a_ca_from_openssl_req_is_trusted_and_the_host_is_still_checked(sites, tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    new_key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    (tmp_path / "ext").write_text("subjectAltName=DNS:localhost\n")
    for arguments in (
        f"req -x509 {new_key} -subj /CN=ca -keyout ca.key -out ca.pem",
        f"req {new_key} -subj /CN=site -keyout site.key -out site.csr",
        "x509 -req -in site.csr -CA ca.pem -CAkey ca.key -set_serial 1 -extfile ext -out site.pem",
    ):
        command = ["openssl", *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    site = sites(kind=TlsSite)
    site.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    site.tls.load_cert_chain(tmp_path / "site.pem", tmp_path / "site.key")
    env = {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}
    assert get_in_new_process(f"https://localhost:{site.server_port}", env) == "200"
    assert "mismatch" in get_in_new_process(f"https://127.0.0.1:{site.server_port}", env)

"""An alert in the form that its receiver expects. What a command printed must not become a mention or markup."""

import html
import re
import threading
from typing import Any
from urllib.parse import urlsplit

from msgspec import field
from msgspec.json import encode

from minutely.core.secrets import reveal
from minutely.http.outgoing import Client, Request
from minutely.monitor.checks import HEALTHCHECKS
from minutely.store.rows import Row
from minutely.store.spec import SecretFile

TIMEOUT_SECONDS = 10
SLACK = re.compile(r"https://hooks\.slack(-gov)?\.com/services/", re.IGNORECASE)
DISCORD = re.compile(
    r"https://(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks/\d+/[^/]+/?$", re.IGNORECASE
)
NTFY = re.compile(r"https?://([^/]*@)?ntfy\.", re.IGNORECASE)
JSON = {"Content-Type": "application/json"}
TEXT = {"Content-Type": "text/plain; charset=utf-8"}


class Alert(Row):
    table = "alerts"
    columns = ("url", "next_try_at")

    id: int
    url: str
    next_try_at: float = field(name="turn")  # When it may next be tried.
    created: float
    body: dict[str, Any]
    tries: int = 0
    is_file: bool = False  # `url` is the path of a file that holds it.
    done: tuple[int, ...] = ()  # Which of an Apprise URL's services need not be tried again.


def send(alert: Alert) -> int:
    """Returns the HTTP status."""
    url = reveal(SecretFile(alert.url)).strip() if alert.is_file else alert.url
    if not url.lower().startswith(("http://", "https://")) and "signal" not in alert.body:
        return _send_through_apprise(url, alert)
    client = Client()
    timer = threading.Timer(TIMEOUT_SECONDS, client.cut)
    timer.daemon = True
    timer.start()
    try:
        return client.send(_request(url, alert.body), TIMEOUT_SECONDS)
    finally:
        timer.cancel()
        client.close()


def _request(url: str, body: dict[str, Any]) -> Request:
    # Format 1 has alerts without the newer fields, and jobs with a healthchecks URL in notify.
    message = "\n".join(filter(None, [(body["text"] or "")[:400], body.get("output", "").rstrip()]))
    link = body.get("url", "")
    if "signal" in body or HEALTHCHECKS.match(url):
        signal = body.get("signal", "0" if body["event"] == "recovery" else "fail")
        parts = urlsplit(url)
        path = f"{parts.path.rstrip('/').removesuffix('/fail')}/{signal}"
        return Request("POST", parts._replace(path=path).geturl(), TEXT, message.encode())
    message += f"\non {body['node']}" if "node" in body else ""
    if SLACK.match(url):
        text = html.escape(f"{message}\n{link}".rstrip(), quote=False)
        return Request(
            "POST", url, JSON, encode({"text": text, "mrkdwn": False, "unfurl_links": False})
        )
    if DISCORD.match(url):
        block = message.replace("`", "'")  # Only a backtick could end the code block.
        content = f"```\n{block}\n```{link and f'<{link}>'}"[:2000]
        return Request(
            "POST", url, JSON, encode({"content": content, "allowed_mentions": {"parse": []}})
        )
    if NTFY.match(url):
        headers = TEXT | {"Title": f"minutely: {body['event']}"} | ({"Click": link} if link else {})
        return Request(
            "POST", url, headers, message.encode()[:4000].decode(errors="ignore").encode()
        )
    return Request("POST", url, JSON, encode(body))


def _send_through_apprise(url: str, alert: Alert) -> int:
    """Apprise cannot say which of a service's targets failed. So only an outage is tried again, which hits all."""
    import apprise

    body = alert.body
    output = re.sub("[@<]", "\\g<0>\N{ZERO WIDTH SPACE}", body.get("output", "").rstrip())
    text = "\n".join(
        filter(
            None, [body["text"], output, body.get("node") and f"on {body['node']}", body.get("url")]
        )
    )
    kind = apprise.NotifyType.SUCCESS if body["event"] == "recovery" else apprise.NotifyType.FAILURE
    services, status = apprise.Apprise(url), 200
    for number, service in enumerate(services):
        if number not in alert.done:
            result = apprise.Apprise(service).notify(
                text, f"minutely: {body['event']}", kind, "text"
            )
            outage = "connection error" if len(service) > 1 else "connection error|error=(5..|429)"
            if result or not any(
                re.search(outage, entry.message, re.IGNORECASE) for entry in result.logs()
            ):
                alert.done += (number,)
            status = status if result else 400
    return 503 if len(alert.done) < len(services) else status if services else 400

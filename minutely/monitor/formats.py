"""An alert in the form that its receiver expects.

What a command has printed must never become a mention or markup in a chat.
"""

import html
import re
from urllib.parse import urlsplit

import msgspec

from minutely.http.outgoing import Request
from minutely.monitor.rows import Body

# A check's URL is /ping/UUID or /ping/KEY/SLUG on a server of one's own, and may end in a signal.
HEALTHCHECKS = re.compile(
    r"""https?://(
        ([^/]*[.@])?hc-ping\.com(:\d+)?/
      | [^?#]*/ping/[0-9a-f-]{36}
      | [^?#]*/ping/[\w-]+/[\w-]+(/(start|fail|log|\d+))?/?([?#]|$)
    )""",
    re.IGNORECASE | re.VERBOSE,
)
SLACK = re.compile(r"https://hooks\.slack(-gov)?\.com/services/", re.IGNORECASE)
DISCORD = re.compile(
    r"https://(\w+\.)?discord(app)?\.com/api/(v\d+/)?webhooks/\d+/[^/]+/?$", re.IGNORECASE
)
NTFY = re.compile(r"https?://([^/]*@)?ntfy\.", re.IGNORECASE)
# Each of Microsoft's clouds has hosts of its own, so a Teams workflow is known by its path.
TEAMS = re.compile(r"https://[^?#]*/workflows/[\w-]+/triggers/[^/]+/paths/invoke", re.IGNORECASE)

JSON_HEADERS = {"Content-Type": "application/json"}
TEXT_HEADERS = {"Content-Type": "text/plain; charset=utf-8"}
MAX_TEXT_LENGTH = 600
DISCORD_MAX_LENGTH = 2000
NTFY_MAX_BYTES = 4000  # ntfy turns a message of over 4,096 bytes into an attachment.


def is_web_url(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def request_for(url: str, body: Body) -> Request:
    if "signal" in body:
        return _ping(url, body["signal"], body)
    # Such a URL is refused in notify, but it may come from a file or from an older database.
    if HEALTHCHECKS.match(url):
        return _ping(url, "0" if body["event"] == "recovery" else "fail", body)
    if SLACK.match(url):
        return _json(url, _slack_message(body))
    if DISCORD.match(url):
        return _json(url, _discord_message(body))
    if TEAMS.match(url):
        # A flow that does not post to Teams has the same kind of URL, and reads our own fields.
        return _json(url, body | _teams_message(body))
    if NTFY.match(url):
        return _ntfy(url, body)
    return _json(url, body)


def title(body: Body) -> str:
    return f"minutely: {body['event']}"


def text_without_mentions(body: Body) -> str:
    """For a service whose markup is unknown. A space of no width disarms @name and <!here>."""
    output = re.sub("[@<]", "\\g<0>\N{ZERO WIDTH SPACE}", _output(body))
    return _lines(body["text"], output, _place(body), body.get("url"))


def _json(url: str, content: Body) -> Request:
    return Request("POST", url, JSON_HEADERS, msgspec.json.encode(content))


def _ping(url: str, signal: str, body: Body) -> Request:
    parts = urlsplit(url)
    check = parts.path.rstrip("/").removesuffix("/fail")
    target = parts._replace(path=f"{check}/{signal}").geturl()
    return Request("POST", target, TEXT_HEADERS, _summary(body).encode())


def _slack_message(body: Body) -> Body:
    text = _lines(_summary(body), _place(body), body.get("url"))
    return {"text": html.escape(text, quote=False), "mrkdwn": False, "unfurl_links": False}


def _discord_message(body: Body) -> Body:
    # Only a backtick could end the code block.
    block = _lines(_summary(body), _place(body)).replace("`", "'")
    content = f"```\n{block}\n```"
    if "url" in body:
        content += f"<{body['url']}>"
    return {"content": content[:DISCORD_MAX_LENGTH], "allowed_mentions": {"parse": []}}


def _teams_message(body: Body) -> Body:
    """An Adaptive Card. Its TextRun, unlike the usual TextBlock, is not read as Markdown."""
    lines = _lines(_summary(body), _place(body)).splitlines()
    blocks = [
        {"type": "RichTextBlock", "spacing": "none", "inlines": [{"type": "TextRun", "text": line}]}
        for line in lines
        if line
    ]
    card: Body = {"type": "AdaptiveCard", "version": "1.2", "body": blocks}
    if "url" in body:
        card["actions"] = [{"type": "Action.OpenUrl", "title": "Open", "url": body["url"]}]
    attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
    return {"type": "message", "attachments": [attachment]}


def _ntfy(url: str, body: Body) -> Request:
    headers = TEXT_HEADERS | {"Title": title(body)}
    if "url" in body:
        headers["Click"] = body["url"]
    cut = _lines(_summary(body), _place(body)).encode()[:NTFY_MAX_BYTES]
    whole_characters = cut.decode(errors="ignore").encode()
    return Request("POST", url, headers, whole_characters)


def _summary(body: Body) -> str:
    """What happened, and the end of the output."""
    text = body["text"] or ""
    return _lines(text[:MAX_TEXT_LENGTH], _output(body))


def _output(body: Body) -> str:
    # An alert that was stored in format 1 has no output, no node and no link.
    return str(body.get("output", "")).rstrip()


def _place(body: Body) -> str | None:
    return f"on {body['node']}" if "node" in body else None


def _lines(*parts: str | None) -> str:
    return "\n".join(part for part in parts if part)

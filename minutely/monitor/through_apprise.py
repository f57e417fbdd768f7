"""Alerts to the URLs that are not http or https, such as mailtos://. Apprise sends those.

Apprise says only whether a service took a message. Why it did not is found in its log alone.
"""

import copy
import logging
import re
from collections.abc import Iterable
from typing import TYPE_CHECKING

from minutely.monitor import formats
from minutely.monitor.decisions import Result
from minutely.monitor.rows import Alert, Body

if TYPE_CHECKING:
    from apprise import NotifyBase

# These lines of Apprise's log say that another try would be of no use.
HTTP_REJECTION = re.compile(r"Failed to send .*error=(?!408|429)[34]\d\d")
SMTP_REJECTION = re.compile(r"Socket Exception: .*\(5\d\d, ")
# The server took the mail, and refused only the address of a copy.
SMTP_COPY_REFUSED = re.compile(r"SMTP recipient .* was refused")
CONNECTION_ERROR = re.compile("connection error", re.IGNORECASE)


def capture_its_log() -> None:
    """Keep Apprise's log, which may quote a URL, out of ours. SMTP codes are in its debug lines."""
    logger = logging.getLogger("apprise")
    logger.propagate = False
    logger.setLevel(logging.DEBUG)


def send(url: str, alert: Alert) -> Result:
    """Send to each service of the URL that is not in `alert.done`, and bring that up to date."""
    services = _services(url)
    if not services:
        return Result.REJECTED
    result = Result.DELIVERED
    for number, service in enumerate(services):
        if number in alert.done:
            continue
        own_result = _notify(service, alert.body)
        if own_result is not Result.FAILED:
            alert.done += (number,)
        if own_result is Result.UNREPEATABLE:
            result = own_result
    return result if len(alert.done) == len(services) else Result.FAILED


def is_worth_retrying(log_lines: Iterable[str], targets: int) -> bool:
    """A failure is tried again, unless it is a rejection, or some target may have the message.

    Apprise does not say which of a service's targets failed. Only an outage hits all of them.
    """
    if targets > 1:
        return any(CONNECTION_ERROR.search(line) for line in log_lines)
    final = (HTTP_REJECTION, SMTP_REJECTION, SMTP_COPY_REFUSED)
    return not any(pattern.match(line) for line in log_lines for pattern in final)


def _services(url: str) -> list["NotifyBase"]:
    """Each recipient of a mail counts as a service, so that it can be tried again alone."""
    import apprise
    from apprise.plugins.email import NotifyEmail

    services = []
    for service in apprise.Apprise(url):
        if not isinstance(service, NotifyEmail):
            services.append(service)
            continue
        for recipient in service.targets:
            single = copy.copy(service)
            single.targets = [recipient]
            services.append(single)
    return services


def _notify(service: "NotifyBase", body: Body) -> Result:
    import apprise

    is_good_news = body["event"] == "recovery"
    with apprise.Apprise(service).notify(
        body=formats.text_without_mentions(body),
        title=formats.title(body),
        notify_type=apprise.NotifyType.SUCCESS if is_good_news else apprise.NotifyType.FAILURE,
        body_format="text",
        log_level=logging.DEBUG,
    ) as sent:
        if sent:
            return Result.DELIVERED
        log_lines = [entry.message for entry in sent.logs()]
    return Result.FAILED if is_worth_retrying(log_lines, len(service)) else Result.UNREPEATABLE

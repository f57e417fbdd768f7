"""Which URLs can receive alerts. One that would take them and show nothing is refused."""

import re
from collections.abc import Collection
from importlib.util import find_spec

from minutely.core import secrets
from minutely.core.checks import check_web_address
from minutely.errors import Refusal
from minutely.monitor.formats import HEALTHCHECKS
from minutely.store.spec import Spec

PAGERDUTY = re.compile(r"https?://([^/]*@)?events\.(eu\.)?pagerduty\.com[:/]", re.IGNORECASE)


def check_job(spec: Spec, given_fields: Collection[str]) -> None:
    """Check a job's new receivers. A file is read only when it is used."""
    if "notify" not in given_fields:
        return
    for receiver in spec.notify or ():
        url = secrets.stored_text(receiver)
        # A mask stands for a receiver that the job has already.
        if url is not None and not url.startswith(secrets.MASK):
            check_receiver(url)


def check_receiver(url: str) -> None:
    if HEALTHCHECKS.match(url):
        message = "a healthchecks URL would take each alert for a success; put it in ping"
        raise Refusal(message, field="notify")
    if PAGERDUTY.match(url):
        message = (
            "PagerDuty takes only its own form of event; install minutely[apprise], "
            "and write pagerduty://INTEGRATION_KEY@API_KEY"
        )
        raise Refusal(message, field="notify")
    if url.lower().startswith("http") or "://" not in url:
        check_web_address(url, "notify")
    else:
        _check_apprise_url(url)


def _check_apprise_url(url: str) -> None:
    if not find_spec("apprise"):
        message = "mail and chat URLs need the extra: install minutely[apprise]"
        raise Refusal(message, field="notify")
    import apprise

    if not url.isprintable() or not apprise.Apprise().add(url):
        message = "a notify URL is neither http(s) nor one that apprise can use"
        raise Refusal(message, field="notify")

"""Which URLs can receive alerts."""

import re
from collections.abc import Collection
from importlib.util import find_spec

from minutely.core.checks import check_web_address
from minutely.core.drafts import MASK
from minutely.errors import Refusal
from minutely.store.spec import Spec

HEALTHCHECKS = re.compile(r"https?://([^/]*hc-ping\.com/|.*/ping/[0-9a-f-]{36})", re.IGNORECASE)


def check_job(spec: Spec, given_fields: Collection[str]) -> None:
    if "notify" in given_fields:
        for url in spec.notify or ():
            if isinstance(url, str) and not url.startswith(MASK):
                check_receiver(url)


def check_receiver(url: str) -> None:
    if HEALTHCHECKS.match(url):
        raise Refusal(
            "a healthchecks URL would take each alert for a success; put it in ping", field="notify"
        )
    if url.lower().startswith("http") or "://" not in url:
        return check_web_address(url, "notify")
    if not find_spec("apprise"):
        raise Refusal(
            "mail and chat URLs need the extra: install minutely[apprise]", field="notify"
        )
    import apprise

    if not url.isprintable() or not apprise.Apprise().add(url):
        raise Refusal(
            "a notify URL is neither http(s) nor one that apprise can use", field="notify"
        )

"""What a job of the app's token may be. Each rule lists what is allowed, and refuses the rest."""

import re
from collections.abc import Sequence
from urllib.parse import unquote, urlsplit

from minutely.core import checks, job_checks, secrets
from minutely.core.fields import FIELDS
from minutely.errors import Refusal, quoted
from minutely.store.spec import Call, Spec

# The app's names are stored with this before them, so they never meet the names of other jobs.
NAME_PREFIX = "app:"
ALLOWED_FIELDS = {
    "catchup",
    "cron",
    "deadline",
    "ends",
    "except",
    "failover",
    "http",
    "jitter",
    "max_delay",
    "name",
    "no_retry",
    "note",
    "output_limit",
    "overlap",
    "paused",
    "project",
    "retries",
    "retry_delay",
    "starts",
    "success",
    "timeout",
    "timezone",
}
# Proxies and servers route by many headers besides Host, and no list of those is complete.
ALLOWED_HEADERS = (
    "Accept",
    "Accept-Language",
    "Authorization",
    "Content-Language",
    "Content-Type",
    "User-Agent",
    "X-Api-Key",
    "X-Request-Id",
)
OWN_HEADER_PREFIX = "X-App-"
# Some servers decode a path twice, cut it at ";", or take "\" for "/". So those are not here.
PLAIN_SEGMENT = re.compile(r"[\w .~@:+,=!$&'()*-]+")


def check(spec: Spec, app_urls: Sequence[str]) -> None:
    """Refuse a job that the app's token may not have."""
    check_all_but_url(spec)
    assert spec.http
    if not any(is_at_or_below(spec.http.url, base) for base in app_urls):
        message = (
            f"an app token's job calls {' or '.join(app_urls)}, written just so, or a path below "
            "it with no dot segment and no odd character"
        )
        raise Refusal(message, "forbidden", "http")


def check_all_but_url(spec: Spec) -> None:
    if spec.http is None:
        raise Refusal("an app token runs no command; give http, a URL to call", "forbidden", "exec")
    for name in FIELDS:
        is_silenced = name == "notify" and not spec.notify  # [] names no receiver.
        if (
            name not in ALLOWED_FIELDS
            and not is_silenced
            and not job_checks.has_default(spec, name)
        ):
            raise Refusal(f"an app token cannot set {name}; leave it out", "forbidden", name)
    _check_headers(spec.http)


def is_at_or_below(url: str, base: str) -> bool:
    """The URL must begin with the very text of `base`, so no parser can find another host in it."""
    address, _, _query = url.partition("?")
    if address == base:
        return True
    return address.startswith(f"{base}/") and _is_plain_path(address.removeprefix(base))


def read_app_url(url: str) -> str:
    """Check a value of --app-url, and return it without a slash at its end."""
    checks.check_web_address(url, "--app-url")
    parts = urlsplit(url)
    has_odd_part = "?" in url or "#" in url or "@" in parts.netloc or "\\" in url or " " in url
    if has_odd_part or not _is_plain_path(parts.path):
        example = '"http://localhost:8000/hooks"'
        raise Refusal(
            f"--app-url has a host and perhaps a plain path, and no more, as in {example}"
        )
    return url.removesuffix("/")


def _is_plain_path(path: str) -> bool:
    segments = path.removesuffix("/").split("/")[1:]
    return all(_is_plain_segment(unquote(segment)) for segment in segments)


def _is_plain_segment(segment: str) -> bool:
    return bool(PLAIN_SEGMENT.fullmatch(segment) and segment.strip(". "))


def _check_headers(call: Call) -> None:
    for name, value in call.headers.items():
        if name.title() not in ALLOWED_HEADERS and not name.title().startswith(OWN_HEADER_PREFIX):
            allowed = f"{', '.join(ALLOWED_HEADERS)} and names that begin with {OWN_HEADER_PREFIX}"
            message = f"an app token cannot set the header {quoted(name)}; it may set {allowed}"
            raise Refusal(message, "forbidden", "http")
        if secrets.path_of(value) is not None:
            message = f"an app token cannot name a file; give the value of {quoted(name)} itself"
            raise Refusal(message, "forbidden", "http")

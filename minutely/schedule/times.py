"""Times, durations and zones as people write them. Inside, a time is seconds since 1970."""

import os
import re
import time
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import durationpy
import tzlocal

from minutely.errors import Refusal, quoted

FIRST_YEAR = 1970
LAST_YEAR = 2199
MAX_DURATION_SECONDS = 366 * 86400
# In a URL, the + of an offset arrives as a space unless somebody escaped it.
OFFSET_WITHOUT_PLUS = re.compile(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$")


def zone(name: str, field: str = "timezone") -> ZoneInfo:
    """The zone of an IANA name. `field` says where the name came from, for the error."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError, TypeError, RecursionError):
        # ZoneInfo looks the name up as a file and then as a package, and each can fail its own way.
        problem = f"unknown time zone {quoted(name)} in {field}"
        raise Refusal(f'{problem}; use an IANA name such as "Europe/Berlin"', field=field) from None


def local_zone_name() -> str:
    """The name of this machine's zone, or an error: in a wrong zone, every job would be off."""
    variable = os.environ.get("TZ", "").removeprefix(":")
    if variable == "UTC0":
        return "UTC"
    if variable and not variable.startswith("/"):
        return zone(variable, "TZ").key
    found = _system_zone()
    names_missing_file = variable != "" and not os.path.exists(variable)
    if found is None or names_missing_file or not _agrees_with_local_time(found):
        raise Refusal('cannot name the local time zone; set TZ to one such as "Europe/Berlin"')
    return found.key


def _system_zone() -> ZoneInfo | None:
    try:
        return zone(tzlocal.get_localzone_name() or "UTC")
    except (KeyError, ValueError, Refusal):
        return None


def _agrees_with_local_time(candidate: ZoneInfo) -> bool:
    """Compare with the C library's local time, both now and in the other half of the year."""
    now = time.time()
    for seconds in (now, now + 183 * 86400):
        wall_time = datetime.fromtimestamp(seconds, candidate).timetuple()[:5]
        if wall_time != time.localtime(seconds)[:5]:
            return False
    return True


def duration(value: object, field: str) -> float:
    """Seconds, from a number or from text such as "90s" or "1h30m"."""
    seconds = _seconds_in(value) if isinstance(value, str) else value
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        message = f'{quoted(value)} is no duration; write seconds, or "90s" or "1h30m"'
        raise Refusal(message, field=field)
    if not 0 <= seconds <= MAX_DURATION_SECONDS:
        message = f'a duration is from 0 to 366 days, such as "1h30m", not {quoted(value)}'
        raise Refusal(message, field=field)
    return int(seconds) if seconds == int(seconds) else seconds


def _seconds_in(text: str) -> float | None:
    """None if the text is no duration. Spaces may part the units, but "1 30m" is not 130m."""
    if len(text) >= 50 or re.search(r"\d +\d", text):
        return None
    text = text.replace(" ", "")
    if re.fullmatch(r"[\d.]+", text):
        text += "s"
    try:
        return float(durationpy.from_str(text).total_seconds())
    except (ValueError, OverflowError):
        return None


def moment(text: str, zone_name: str, field: str) -> float:
    """Read an ISO 8601 time. Without an offset, the time is in the given zone."""
    try:
        parsed = datetime.fromisoformat(OFFSET_WITHOUT_PLUS.sub(r"\1+\2", text))
    except ValueError:
        parsed = None
    if parsed is None or not FIRST_YEAR <= parsed.year <= LAST_YEAR:
        problem = f"{quoted(text)} is no time from {FIRST_YEAR} to {LAST_YEAR}"
        raise Refusal(f'{problem}; write "2030-01-31T09:00:00+01:00"', field=field)
    if parsed.tzinfo is None:
        parsed = parsed.replace(tzinfo=zone(zone_name))
    return parsed.timestamp()


@lru_cache(maxsize=2048)  # The runs of a burst share their due time.
def iso(seconds: float, zone_name: str = "UTC") -> str:
    """Write a time in ISO 8601, with the offset of a zone."""
    try:
        return datetime.fromtimestamp(seconds, zone(zone_name)).isoformat()
    except Refusal:  # The zone's file has been removed. The moment is the same in UTC.
        return datetime.fromtimestamp(seconds, UTC).isoformat()


def iso_or_none(seconds: float | None, zone_name: str = "UTC") -> str | None:
    return None if seconds is None else iso(seconds, zone_name)

"""Times, durations and zones as people write them. Inside, a time is seconds since 1970."""

import re
from contextlib import suppress
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import durationpy

from minutely.errors import Refusal, quoted

FIRST_YEAR, LAST_YEAR = 1970, 2199
MAX_DURATION_SECONDS = 366 * 86400


def zone(name: str, field: str = "timezone") -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError, TypeError, RecursionError):
        message = f'unknown time zone {quoted(name)}; use an IANA name such as "Europe/Berlin"'
        raise Refusal(message, field=field) from None


def local_zone_name() -> str:
    import tzlocal

    try:
        return zone(tzlocal.get_localzone_name() or "UTC").key
    except (KeyError, ValueError):
        raise Refusal('cannot name the local time zone; set TZ to one such as "Europe/Berlin"') from None


def duration(value: object, field: str) -> float:
    """Seconds, from a number or from text such as "90s" or "1h30m"."""
    seconds = value
    if isinstance(value, str) and len(value) < 50:
        with suppress(ValueError):
            text = value.replace(" ", "")
            seconds = durationpy.from_str(text + "s" if re.fullmatch(r"[\d.]+", text) else text).total_seconds()
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise Refusal(f'{quoted(value)} is no duration; write seconds, or "90s" or "1h30m"', field=field)
    if not 0 <= seconds <= MAX_DURATION_SECONDS:
        raise Refusal(f'a duration is from 0 to 366 days, such as "1h30m", not {quoted(value)}', field=field)
    return int(seconds) if seconds == int(seconds) else seconds


def moment(text: str, zone_name: str, field: str) -> float:
    """An ISO 8601 time. Without an offset it is read in the given zone."""
    # In a URL, an offset's + that nobody escaped arrives as a space.
    mended = re.sub(r"(:\d\d(?:\.\d+)?) (\d\d:?\d\d)$", r"\1+\2", text)
    with suppress(ValueError):
        parsed = datetime.fromisoformat(mended)
        if FIRST_YEAR <= parsed.year <= LAST_YEAR:
            return parsed.replace(tzinfo=parsed.tzinfo or zone(zone_name)).timestamp()
    years = f"from {FIRST_YEAR} to {LAST_YEAR}"
    raise Refusal(f'{quoted(text)} is no time {years}; write "2030-01-31T09:00:00+01:00"', field=field)


@lru_cache(maxsize=1024)  # The runs of a burst share their due time.
def iso(seconds: float, zone_name: str = "UTC") -> str:
    return datetime.fromtimestamp(seconds, ZoneInfo(zone_name)).isoformat()


def iso_or_none(seconds: float | None, zone_name: str = "UTC") -> str | None:
    return None if seconds is None else iso(seconds, zone_name)

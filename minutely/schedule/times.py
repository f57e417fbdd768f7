"""Times, durations and zones as people write them. Inside, a time is seconds since 1970."""

import os
import re
import time
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import durationpy
import tzlocal

from minutely.errors import Refusal, quoted

FIRST_YEAR, LAST_YEAR = 1970, 2199
MAX_DURATION_SECONDS = 366 * 86400


def zone(name: str, field: str = "timezone") -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError, ImportError, TypeError, RecursionError):
        message = (
            f'unknown time zone {quoted(name)} in {field}; use an IANA name such as "Europe/Berlin"'
        )
        raise Refusal(message, field=field) from None


def local_zone_name() -> str:
    """Never a guess: on a wrong zone, every job would fire at the wrong hour."""
    name = os.environ.get("TZ", "").removeprefix(":")
    if name and not name.startswith("/"):
        return zone("UTC" if name == "UTC0" else name, "TZ").key
    with suppress(KeyError, ValueError, Refusal):
        found = zone(tzlocal.get_localzone_name() or "UTC")
        seasons = [time.time(), time.time() + 183 * 86400]
        agrees = all(
            datetime.fromtimestamp(at, found).timetuple()[:5] == time.localtime(at)[:5]
            for at in seasons
        )
        if agrees and (not name or os.path.exists(name)):
            return found.key
    raise Refusal('cannot name the local time zone; set TZ to one such as "Europe/Berlin"')


def duration(value: object, field: str) -> float:
    """Seconds, from a number or from text such as "90s" or "1h30m"."""
    seconds = value
    if isinstance(value, str) and len(value) < 50:
        with suppress(ValueError, OverflowError):
            text = value.replace(" ", "")
            seconds = durationpy.from_str(
                text + "s" if re.fullmatch(r"[\d.]+", text) else text
            ).total_seconds()
    if isinstance(seconds, bool) or not isinstance(seconds, int | float):
        raise Refusal(
            f'{quoted(value)} is no duration; write seconds, or "90s" or "1h30m"', field=field
        )
    if not 0 <= seconds <= MAX_DURATION_SECONDS:
        raise Refusal(
            f'a duration is from 0 to 366 days, such as "1h30m", not {quoted(value)}', field=field
        )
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
    raise Refusal(
        f'{quoted(text)} is no time {years}; write "2030-01-31T09:00:00+01:00"', field=field
    )


@lru_cache(maxsize=2048)  # The runs of a burst share their due time.
def iso(seconds: float, zone_name: str = "UTC") -> str:
    try:
        return datetime.fromtimestamp(seconds, zone(zone_name)).isoformat()
    except Refusal:  # The zone's file has gone since. It is the same moment in UTC.
        return datetime.fromtimestamp(seconds, UTC).isoformat()


def iso_or_none(seconds: float | None, zone_name: str = "UTC") -> str | None:
    return None if seconds is None else iso(seconds, zone_name)

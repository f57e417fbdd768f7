"""A schedule explained, for the API and the command line."""

from itertools import islice

from minutely.schedule import rules, times
from minutely.schedule.date_filter import NO_DATES, Dates


def preview(
    text: str, zone: str, now: float, after: str | None, count: int, dates: Dates = NO_DATES
) -> tuple[list[str], str]:
    """The first `count` firings after the time `after`, or else after now, and the description."""
    checked = rules.validate(text, zone, now, dates=dates)
    schedule = rules.parse(checked.text or text, zone, dates)
    start = times.moment(after, schedule.zone, "after") if after else now
    firings = islice(schedule.firings(start), count)
    return [times.iso(firing, schedule.zone) for firing in firings], rules.describe(schedule)

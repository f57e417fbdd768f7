"""A schedule explained, for the API and the command line."""

from itertools import islice

from minutely.schedule import rules, times


def preview(
    text: str, zone: str, now: float, after: str | None, count: int
) -> tuple[list[str], str | None]:
    """The next firings and the description."""
    plan = rules.validate(text, zone, now)
    start = times.moment(after, plan.zone, "after") if after else now
    firings = islice(rules.parse(plan.text or text, zone).firings(start), count)
    return [times.iso(firing, plan.zone) for firing in firings], plan.description

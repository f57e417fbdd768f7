"""Describes schedules in English. cronsim words the usual ones, and this module adds the rest."""

import re
from datetime import datetime

from cronsim import CronSim, CronSimError

from minutely.schedule import fields
from minutely.schedule.fields import DAY, HOUR, MINUTE, MONTH, SPECIAL_DAY, WEEKDAY, Field, Fields

UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


def interval(seconds: int) -> str:
    """For example "Every 14 days", or "Every 1 hour and 30 minutes"."""
    parts = []
    for unit, size in UNITS:
        count, seconds = divmod(seconds, size)
        if count:
            parts.append(_counted(count, unit))
    if len(parts) == 1:
        return "Every " + parts[0].removeprefix("1 ")
    return "Every " + _listed(parts)


def expression(cron: Fields) -> str:
    """For example "At 09:00 on Monday through Friday"."""
    try:
        words = _five_fields(*cron.five.split())
    except CronSimError:  # The fields are already checked, so this is a date like 30 February.
        return "Never"
    if cron.second:
        words += f", at second {cron.second}"
    if cron.years:
        words += f", in {_years(cron.years)}"
    return words


def _five_fields(minute: str, hour: str, day: str, month: str, weekday: str) -> str:
    time = f"{_spell_out(MINUTE, minute)} {_spell_out(HOUR, hour)}"
    month = _spell_out(MONTH, month)
    has_both_days = day != "*" and weekday != "*"
    has_quartz_day = day not in ("L", "LW") and ("L" in day or "W" in day)
    if not has_both_days and not has_quartz_day:
        return _explain(f"{time} {_spell_out(DAY, day)} {month} {_spell_out(WEEKDAY, weekday)}")

    # cronsim has no words for Quartz's days, and cannot tell from a list that was spelled out
    # whether both day fields must match. So each field is put into words alone.
    parts = [_explain(f"{time} * * *").removesuffix(" every day"), _days_of_month(day)]
    if weekday != "*":
        needs_both = day.startswith("*") or weekday.startswith("*")
        parts.append("if it's" if needs_both else "and")
        parts.append(_explain_date(f"* * {_spell_out(WEEKDAY, weekday)}"))
    if len(fields.values(MONTH, month)) < 12:
        parts.append(_explain_date(f"* {month} *").removeprefix("every day "))
    return " ".join(parts)


def _days_of_month(day: str) -> str:
    ordinary = []
    phrases = []
    for term in day.split(","):
        special = SPECIAL_DAY.fullmatch(term)
        if special:
            phrases.append(f"on {_special_day(special)} of the month")
        else:
            ordinary.append(term)
    if ordinary:
        words = _explain_date(f"{_spell_out(DAY, ','.join(ordinary))} * *")
        phrases.insert(0, words.replace("of every month", "of the month"))
    return _listed(phrases)


def _special_day(special: re.Match[str]) -> str:
    if special[0] == "LW":
        return "the last weekday"
    days_back = int(special["back"] or 0)
    if special["day"]:
        day = f"the {_ordinal(int(special['day']))}"
    elif days_back:
        day = f"the day that is {_counted(days_back, 'day')} before the last day"
    else:
        day = "the last day"
    if special[0].endswith("W"):
        return f"the weekday nearest {day}"
    return day


def _spell_out(field: Field, text: str) -> str:
    """Turn each uneven step into a list: */45 fires at 0 and 45, and not every 45 minutes."""
    size = 7 if field is WEEKDAY else field.high - field.low + 1
    terms = []
    for term in text.split(","):
        if "/" in term:
            numbers = fields.values(field, term)
            step = int(term.partition("/")[2])
            if len(numbers) == 1 or size % step != 0:
                term = fields.as_list(numbers)
        terms.append(term)
    return ",".join(terms)


def _explain(five: str) -> str:
    words = CronSim(five, datetime.min).explain()
    # cronsim ends each number from 10 up in "th", also 21.
    return re.sub(r"\b(\d+)th\b", lambda found: _ordinal(int(found[1])), words)


def _explain_date(day_month_weekday: str) -> str:
    return _explain(f"0 0 {day_month_weekday}").removeprefix("At 00:00 ")


def _years(years: tuple[int, ...]) -> str:
    has_no_gap = years[-1] - years[0] + 1 == len(years)
    if has_no_gap and len(years) > 2:
        return f"{years[0]} through {years[-1]}"
    return _listed([str(year) for year in years])


def _ordinal(number: int) -> str:
    if number % 100 in (11, 12, 13):
        return f"{number}th"
    ending = {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")
    return f"{number}{ending}"


def _counted(count: int, unit: str) -> str:
    return f"1 {unit}" if count == 1 else f"{count} {unit}s"


def _listed(parts: list[str]) -> str:
    if len(parts) <= 2:
        return " and ".join(parts)
    return f"{', '.join(parts[:-1])}, and {parts[-1]}"

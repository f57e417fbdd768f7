"""The fields of a cron expression: checks them, and rewrites Quartz into the five that cronsim reads."""

import calendar
import re
from contextlib import suppress
from typing import NamedTuple

from minutely.errors import Refusal, quoted
from minutely.schedule.times import FIRST_YEAR, LAST_YEAR


class Field(NamedTuple):
    title: str
    low: int
    high: int
    example: str
    names: tuple[str, ...] = ()


DAY_NAMES = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
LONG_NAME = re.compile(
    "|".join([*calendar.day_name, *calendar.month_name[1:], "TUES|THURS?|SEPT"]).upper()
)
SECOND = Field("second", 0, 59, "0")
MINUTE = Field("minute", 0, 59, "*/15")
HOUR = Field("hour", 0, 23, "9-17")
DAY = Field("day of the month", 1, 31, "1,15")
MONTH = Field("month", 1, 12, "JAN-MAR", MONTH_NAMES)
WEEKDAY = Field("weekday", 0, 7, "MON-FRI", DAY_NAMES)
QUARTZ_WEEKDAY = WEEKDAY._replace(low=1)
FIVE = (MINUTE, HOUR, DAY, MONTH, WEEKDAY)
YEAR = Field("year", FIRST_YEAR, LAST_YEAR, "2030")

TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d{1,4}))?", re.ASCII)
SPECIAL_DAY = re.compile(r"L(?:-(?P<back>[12]?\d|30))?W?|(?P<day>0?[1-9]|[12]\d|3[01])W", re.ASCII)
SPECIAL_WEEKDAY = re.compile(r"(?P<day>\w+?)(?P<which>L|#[1-5])")
NUMBERED_WEEKDAY = re.compile(
    r"(?<![#/\d])\d|(^|,)[*A-Z]+/"
)  # An open step depends on where the week ends.


class Fields(NamedTuple):
    five: str
    follows_real_time: bool
    second: int = 0
    years: tuple[int, ...] = ()


def refuse(message: str, code: str = "invalid") -> Refusal:
    return Refusal(message, code, "cron")


def read(words: list[str]) -> Fields:
    words = [LONG_NAME.sub(lambda name: name[0][:3], word.upper()) for word in words]
    if len(words) == 5:
        return _debian(*words)
    if len(words) in (6, 7):
        return _quartz(words)
    raise refuse(
        f"a schedule has five fields (minute, hour, day, month, weekday), not {len(words)}; "
        'write "0 9 * * MON-FRI", "@daily" or "@every 90s"'
    )


def _debian(minute: str, hour: str, day: str, month: str, weekday: str) -> Fields:
    day, weekday = ("*" if text == "?" else text for text in (day, weekday))
    weekday = re.sub(r"(?<!SUN)(?<!0)-(SUN|0)\b", "-7", weekday)
    pairs = zip(FIVE, (minute, hour, day, month, weekday), strict=True)
    five = " ".join(_rewrite(field, text, quartz=False) for field, text in pairs)
    return Fields(five, minute[0] == "*" or hour[0] == "*")


def _quartz(words: list[str]) -> Fields:
    second, minute, hour, day, month, weekday, year = [*words, "*"][:7]
    seconds = _values(SECOND, second)
    if len(seconds) > 1:
        raise refuse(
            f"the seconds field {quoted(second)} fires more than once a minute; "
            'the most frequent schedule is "* * * * *"',
            "too_frequent",
        )
    numbered_from_one = len(words) == 7 and "?" in (day, weekday)
    day, weekday = (
        "*" if text == "?" else text for text in (day, "SAT" if weekday == "L" else weekday)
    )
    unclear_numbers = not numbered_from_one and NUMBERED_WEEKDAY.search(weekday)
    fields = (MINUTE, HOUR, DAY, MONTH, WEEKDAY if unclear_numbers else QUARTZ_WEEKDAY)
    pairs = zip(fields, (minute, hour, day, month, weekday), strict=True)
    five = [_rewrite(field, text, quartz=True) for field, text in pairs]
    years = () if year == "*" else tuple(_values(YEAR, year))
    if day != "*" and weekday != "*":
        raise refuse(
            "with seconds, some dialects need both day fields to match and some need either; "
            f'for either, write five fields: "{" ".join(five)}"',
            "ambiguous",
        )
    if unclear_numbers:
        others = f'"{second} {minute} {hour} ? {month} {_name_days(five[4])}"'
        with suppress(Refusal):  # Quartz has no weekday 0.
            days = _name_days(_rewrite(QUARTZ_WEEKDAY, weekday, quartz=True))
            others = f'"{second} {minute} {hour} ? {month} {days}" as in Quartz, or {others}'
        raise refuse(
            f"with seconds, weekday 1 is Sunday in Quartz and Monday elsewhere; write {others}",
            "ambiguous",
        )
    return Fields(" ".join(five), minute[0] == "*" or hour[0] == "*", seconds[0], years)


def spell_out(field: Field, text: str) -> str:
    """Turn uneven steps into lists: */45 fires at 0 and 45, and not every 45 minutes."""
    size = 7 if field is WEEKDAY else field.high - field.low + 1
    if "/" not in text or re.search(r"[LW]\b|L-|#", text):
        return text
    values = _values(field, text)
    is_even = len(values) > 1 and all(size % int(step) == 0 for step in re.findall(r"/(\d+)", text))
    return text if is_even else ",".join(map(str, values))


def _name_days(text: str) -> str:
    return re.sub(r"(?<!#)\d", lambda digit: DAY_NAMES[int(digit[0])], text)


def _rewrite(field: Field, text: str, quartz: bool) -> str:
    """Check each term. Those that cronsim would not take, or would misread, become lists of numbers."""
    terms = []
    is_weekday = field.names == DAY_NAMES
    for term in text.split(","):
        if term == "*" or (field is DAY and SPECIAL_DAY.fullmatch(term)):
            terms.append(term)
        elif is_weekday and (special := SPECIAL_WEEKDAY.fullmatch(term)):
            terms.append(f"{(_number(field, special['day']) - field.low) % 7}{special['which']}")
        else:
            values = _expand(field, term, wraps=quartz)
            if quartz and is_weekday:
                term = ",".join(map(str, sorted({(value - field.low) % 7 for value in values})))
            elif quartz and "-" in term and _is_wrapping(field, term):
                term = ",".join(map(str, values))
            terms.append(term)
    return ",".join(terms)


def _values(field: Field, text: str) -> list[int]:
    return sorted({value for term in text.split(",") for value in _expand(field, term, wraps=True)})


def _is_wrapping(field: Field, term: str) -> bool:
    first, last = term.partition("/")[0].split("-")
    return _number(field, first) > _number(field, last)


def _expand(field: Field, term: str, wraps: bool) -> list[int]:
    match = TERM.fullmatch(term)
    if not match or int(match["step"] or 1) == 0:
        raise _bad(field, term)
    first = _number(field, match["first"]) if match["first"] else field.low
    last = field.high if match["step"] or not match["first"] else first
    if match["last"]:
        last = _number(field, match["last"])
    if first <= last:
        values = list(range(first, last + 1))
    elif wraps and field is not YEAR:
        values = [*range(first, field.high + 1), *range(field.low, last + 1)]
    else:
        split = f"{first}-{field.high},{field.low}-{last}"
        raise refuse(f'the {field.title} range {quoted(term)} runs backwards; write "{split}"')
    return values[:: int(match["step"] or 1)]


def _number(field: Field, word: str) -> int:
    if word in field.names:
        return field.names.index(word) + field.low
    if re.fullmatch(r"[0-9]{1,4}", word) and field.low <= int(word) <= field.high:
        return int(word)
    raise _bad(field, word)


def _bad(field: Field, term: str) -> Refusal:
    allowed = f"{field.low} to {field.high}"
    return refuse(f'{quoted(term)} is no {field.title}; use {allowed}, as in "{field.example}"')

"""Checks the fields of a cron expression, and rewrites them as the five that cronsim reads.

Five fields are read as Debian's cron reads them. Six or seven are read as Quartz does: seconds
come first, and a year may come last.
"""

import re
from typing import NamedTuple

from minutely.errors import Refusal, quoted
from minutely.schedule.times import FIRST_YEAR, LAST_YEAR


class Field(NamedTuple):
    """The values that one field of a schedule may have."""

    title: str
    low: int
    high: int
    example: str
    names: tuple[str, ...] = ()  # The first name stands for `low`.


class Fields(NamedTuple):
    """A cron expression that has passed its checks."""

    five: str  # Minute, hour, day, month and weekday, with Sunday as 0 or 7.
    follows_real_time: bool
    second: int = 0
    years: tuple[int, ...] = ()  # In order. Empty means every year.


DAY_NAMES = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")
MONTH_NAMES = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
LONG_NAME = re.compile(
    "SUNDAY|MONDAY|TUESDAY|WEDNESDAY|THURSDAY|FRIDAY|SATURDAY|TUES|THURS|THUR|"
    "JANUARY|FEBRUARY|MARCH|APRIL|JUNE|JULY|AUGUST|SEPTEMBER|OCTOBER|NOVEMBER|DECEMBER|SEPT"
)

SECOND = Field("second", 0, 59, "0")
MINUTE = Field("minute", 0, 59, "*/15")
HOUR = Field("hour", 0, 23, "9-17")
DAY = Field("day of the month", 1, 31, "1,15")
MONTH = Field("month", 1, 12, "JAN-MAR", MONTH_NAMES)
WEEKDAY = Field("weekday", 0, 7, "MON-FRI", DAY_NAMES)
QUARTZ_WEEKDAY = Field("weekday", 1, 7, "MON-FRI", DAY_NAMES)
YEAR = Field("year", FIRST_YEAR, LAST_YEAR, "2030")

# A field is a list of terms, with commas between them. An ordinary term is *, 5 or 5-9, and may
# end in a step such as /2.
TERM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?)(?:/(?P<step>\d{1,4}))?", re.ASCII)
# L is the last day, L-3 is three days before it, and W asks for the nearest weekday.
SPECIAL_DAY = re.compile(r"L(?:-(?P<back>[12]?\d|30))?W?|(?P<day>0?[1-9]|[12]\d|3[01])W", re.ASCII)
# FRIL is the month's last Friday, and MON#2 is its second Monday.
SPECIAL_WEEKDAY = re.compile(r"(?P<day>\w+?)(?P<which>L|#[1-5])")
# A weekday given by number, or a step with no last day. Both depend on where the week starts.
NUMBERED_WEEKDAY = re.compile(r"(?<![#/\d])\d|(^|,)[*A-Z]+/")
RANGE_TO_SUNDAY = re.compile(r"(?<!SUN)(?<!0)-(SUN|0)\b")


def refuse(message: str, code: str = "invalid") -> Refusal:
    """Make the error for a bad schedule."""
    return Refusal(message, code, "cron")


def read(words: list[str]) -> Fields:
    """Check the words of a cron expression, or raise an error that shows a spelling that works."""
    words = [_shorten_names(word.upper()) for word in words]
    if len(words) == 5:
        return _read_debian(*words)
    if len(words) in (6, 7):
        return _read_quartz(*words)
    raise refuse(
        f"a schedule has five fields (minute, hour, day, month, weekday), not {len(words)}; "
        'write "0 9 * * MON-FRI", "@daily" or "@every 90s"'
    )


def values(field: Field, text: str) -> list[int]:
    """The numbers that a field of ordinary terms matches, in order."""
    found = set()
    for term in text.split(","):
        found.update(_expand(field, term))
    return sorted(found)


def is_special(field: Field, term: str) -> bool:
    """True for a term such as L, 15W or MON#2, whose day differs from month to month."""
    if field is DAY:
        return bool(SPECIAL_DAY.fullmatch(term))
    return field.names == DAY_NAMES and bool(SPECIAL_WEEKDAY.fullmatch(term))


def as_list(numbers: list[int]) -> str:
    return ",".join(str(number) for number in numbers)


def _shorten_names(word: str) -> str:
    return LONG_NAME.sub(lambda name: name[0][:3], word)


def _star_for_question_mark(text: str) -> str:
    return "*" if text == "?" else text


def _follows_real_time(minute: str, hour: str) -> bool:
    return minute.startswith("*") or hour.startswith("*")


def _read_debian(minute: str, hour: str, day: str, month: str, weekday: str) -> Fields:
    weekday = RANGE_TO_SUNDAY.sub("-7", weekday)  # Or else FRI-SUN would run backwards.
    five = [
        _debian_field(MINUTE, minute),
        _debian_field(HOUR, hour),
        _debian_field(DAY, _star_for_question_mark(day)),
        _debian_field(MONTH, month),
        _debian_field(WEEKDAY, _star_for_question_mark(weekday)),
    ]
    return Fields(" ".join(five), _follows_real_time(minute, hour))


def _debian_field(field: Field, text: str) -> str:
    terms = []
    for term in text.split(","):
        if is_special(field, term):
            terms.append(_special_term(field, term))
        else:
            _refuse_backwards(field, term)
            terms.append(term)
    return ",".join(terms)


def _read_quartz(
    second: str, minute: str, hour: str, day: str, month: str, weekday: str, year: str = ""
) -> Fields:
    fixed_second = _only_second(second)
    # Only Quartz has both a year and a question mark. Other dialects with seconds count the
    # weekdays from Monday, so without those two signs a number could mean either of two days.
    is_surely_quartz = year != "" and "?" in (day, weekday)
    day = _star_for_question_mark(day)
    weekday = "SAT" if weekday == "L" else _star_for_question_mark(weekday)
    is_unclear = not is_surely_quartz and NUMBERED_WEEKDAY.search(weekday)
    five = [
        _quartz_field(MINUTE, minute),
        _quartz_field(HOUR, hour),
        _quartz_field(DAY, day),
        _quartz_field(MONTH, month),
        _quartz_field(WEEKDAY if is_unclear else QUARTZ_WEEKDAY, weekday),
    ]
    years = _years(year)
    if day != "*" and weekday != "*":
        raise refuse(
            "with seconds, some dialects need both day fields to match and some need either; "
            f'for either, write five fields: "{" ".join(five)}"',
            "ambiguous",
        )
    if is_unclear:
        raise _unclear_weekday(f"{second} {minute} {hour} ? {month}", weekday)
    return Fields(" ".join(five), _follows_real_time(minute, hour), fixed_second, years)


def _only_second(text: str) -> int:
    """This is the rule of one minute: a schedule may name one second of the minute, and no more."""
    seconds = values(SECOND, text)
    if len(seconds) > 1:
        raise refuse(
            f"the seconds field {quoted(text)} fires more than once a minute; "
            'the most frequent schedule is "* * * * *"',
            "too_frequent",
        )
    return seconds[0]


def _years(text: str) -> tuple[int, ...]:
    if text in ("", "*"):
        return ()
    for term in text.split(","):
        _refuse_backwards(YEAR, term)
    return tuple(values(YEAR, text))


def _unclear_weekday(other_fields: str, weekday: str) -> Refusal:
    """Offer both readings of a numbered weekday, each written with names."""

    def spelled(field: Field) -> str:
        numbers = _quartz_field(field, weekday)
        names = re.sub(r"(?<!#)\d", lambda digit: DAY_NAMES[int(digit[0])], numbers)
        return f'"{other_fields} {names}"'

    try:
        choices = f"{spelled(QUARTZ_WEEKDAY)} as in Quartz, or {spelled(WEEKDAY)}"
    except Refusal:  # Quartz has no weekday 0.
        choices = spelled(WEEKDAY)
    problem = "with seconds, weekday 1 is Sunday in Quartz and Monday elsewhere"
    return refuse(f"{problem}; write {choices}", "ambiguous")


def _quartz_field(field: Field, text: str) -> str:
    return ",".join(_quartz_term(field, term) for term in text.split(","))


def _quartz_term(field: Field, term: str) -> str:
    """A term that cronsim would refuse or misread becomes a list of numbers."""
    if term == "*":
        return term
    if is_special(field, term):
        return _special_term(field, term)
    if field.names == DAY_NAMES:
        weekdays = {_from_sunday(field, number) for number in _expand(field, term)}
        return as_list(sorted(weekdays))
    first, last, _ = _bounds(field, term)
    if first > last:
        return as_list(_expand(field, term))
    return term


def _special_term(field: Field, term: str) -> str:
    """cronsim takes the weekday of a special term only as a number."""
    special = SPECIAL_WEEKDAY.fullmatch(term)
    if field is DAY or not special:
        return term
    weekday = _from_sunday(field, _number(field, special["day"]))
    return f"{weekday}{special['which']}"


def _from_sunday(field: Field, weekday: int) -> int:
    return (weekday - field.low) % 7


def _expand(field: Field, term: str) -> list[int]:
    """The numbers of one ordinary term. A range such as 22-2 wraps around the field's end."""
    first, last, step = _bounds(field, term)
    if first <= last:
        numbers = list(range(first, last + 1))
    else:
        numbers = [*range(first, field.high + 1), *range(field.low, last + 1)]
    return numbers[::step]


def _refuse_backwards(field: Field, term: str) -> None:
    first, last, _ = _bounds(field, term)
    if first > last:
        in_two = f"{first}-{field.high},{field.low}-{last}"
        raise refuse(f'the {field.title} range {quoted(term)} runs backwards; write "{in_two}"')


def _bounds(field: Field, term: str) -> tuple[int, int, int]:
    """The first value, the last value and the step of an ordinary term."""
    parts = TERM.fullmatch(term)
    if not parts:
        raise _bad_term(field, term)
    step = int(parts["step"] or 1)
    if step == 0:
        raise _bad_term(field, term)
    if not parts["first"]:
        return field.low, field.high, step
    first = _number(field, parts["first"])
    if parts["last"]:
        return first, _number(field, parts["last"]), step
    if parts["step"]:
        return first, field.high, step
    return first, first, step


def _number(field: Field, word: str) -> int:
    if word in field.names:
        return field.names.index(word) + field.low
    if re.fullmatch(r"[0-9]{1,4}", word) and field.low <= int(word) <= field.high:
        return int(word)
    raise _bad_term(field, word)


def _bad_term(field: Field, term: str) -> Refusal:
    allowed = f"{field.low} to {field.high}"
    return refuse(f'{quoted(term)} is no {field.title}; use {allowed}, as in "{field.example}"')

"""Public holidays, from the `holidays` package. That is an extra, imported only when it is used."""

import re
from datetime import date
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from minutely.errors import Refusal, quoted

if TYPE_CHECKING:
    from holidays import HolidayBase

PREFIX = "holidays:"
REGION = re.compile(r"(?P<country>[A-Z]{2})(?:-(?P<subdivision>.+))?")


class Calendar(NamedTuple):
    """The public holidays of a country, or of a part of one."""

    entry: str  # As the job gives it, such as "holidays:US-CA".
    country: str
    subdivision: str | None
    last_year: int  # The package has no holidays for later years.

    def holiday_on(self, day: date) -> str | None:
        """The name of the day's holiday, or None on an ordinary day."""
        return _holidays_of_year(self.country, self.subdivision, day.year).get(day)


@lru_cache(1024)
def read(entry: str) -> Calendar:
    """The calendar that an entry such as "holidays:DE" names."""
    region = REGION.fullmatch(entry.removeprefix(PREFIX))
    if not region:
        raise _unknown_country(entry)
    country = region["country"]
    subdivision = region["subdivision"]
    try:
        known = _load(country)
    except ImportError:
        message = f"{quoted(entry)} needs the holidays package; install minutely[holidays]"
        raise Refusal(message, field="except") from None
    except NotImplementedError:  # This is how the package says that it has no such country.
        raise _unknown_country(entry) from None
    if subdivision and subdivision not in known.subdivisions:
        choices = ", ".join(known.subdivisions) or "none"
        message = f"{quoted(entry)} names no known subdivision; {country} has {choices}"
        raise Refusal(message, field="except")
    return Calendar(entry, country, subdivision, known.end_year)


def _unknown_country(entry: str) -> Refusal:
    return Refusal(
        f"{quoted(entry)} names no known country; "
        'write its ISO 3166 code in capitals, as in "holidays:DE" or "holidays:US-CA"',
        field="except",
    )


@lru_cache(2048)  # All the jobs of a country share its years.
def _holidays_of_year(country: str, subdivision: str | None, year: int) -> dict[date, str]:
    # The package's own object fills itself when it is read, so threads could not share it.
    return dict(_load(country, subdivision, year))


def _load(country: str, subdivision: str | None = None, year: int | None = None) -> "HolidayBase":
    """With `observed`, the weekday that is off for a holiday on a weekend counts as well."""
    import holidays

    return holidays.country_holidays(
        country, subdiv=subdivision, years=year, observed=True, language="en_US"
    )

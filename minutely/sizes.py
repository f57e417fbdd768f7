"""Sizes as people write them, for the settings and for the fields of a job."""

import re

SIZE = re.compile(r"(?P<number>\d{1,15}(\.\d+)?) ?(?P<unit>[KMGT]I?)?B?", re.ASCII)
BYTES_IN_UNIT = {
    "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12,
    "KI": 2**10, "MI": 2**20, "GI": 2**30, "TI": 2**40,
}  # fmt: skip


def bytes_in(text: str) -> int | None:
    """The bytes in a size such as "20MB" or "2GiB", or None if the text is no size."""
    match = SIZE.fullmatch(text.upper())
    if match is None:
        return None
    return round(float(match["number"]) * BYTES_IN_UNIT.get(match["unit"], 1))

"""What a bare word means in YAML 1.2, by its core schema.

PyYAML follows YAML 1.1, in which `no` is false, `010` is eight and `1e3` is text. So job files
use only its parser, and give words their meaning here.
"""

import math
import re

from minutely.errors import Refusal

NULLS = ("", "~", "null", "Null", "NULL")
BOOLEANS = {
    "true": True,
    "True": True,
    "TRUE": True,
    "false": False,
    "False": False,
    "FALSE": False,
}
NUMBER = re.compile(
    r"""(?:
      (?P<decimal>[-+]?[0-9]+)
    | (?P<other_base>0o[0-7]+|0x[0-9a-fA-F]+)
    | (?P<fraction>[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)
    | [-+]?\.(?:inf|Inf|INF) | \.(?:nan|NaN|NAN)
    )\Z""",
    re.VERBOSE,
)
MAX_DIGITS = 400


def value_of(word: str) -> object:
    """Null, a boolean or a number if the word is one, and otherwise the word itself."""
    if word in NULLS:
        return None
    if word in BOOLEANS:
        return BOOLEANS[word]
    number = NUMBER.match(word)
    if not number:
        return word
    if len(word) <= MAX_DIGITS:
        if number["decimal"]:
            return int(word)
        if number["other_base"]:
            return int(word, 0)
        if number["fraction"] and math.isfinite(float(word)):
            return float(word)
    raise Refusal("YAML reads this as a number that JSON cannot hold; for text, put it in quotes")

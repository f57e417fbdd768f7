"""The three ways in which something can go wrong: bad input, an outage and a bug."""

import json


class Explained(Exception):
    """An error that users see, over HTTP and on the command line. It never holds a secret."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code


class Refusal(Explained):
    """The input is bad. The message says what is wrong with it, and how to mend it."""

    def __init__(
        self, message: str, code: str = "invalid", field: str | None = None, **place: int
    ) -> None:
        super().__init__(message, code)
        self.field = field
        self.place = place  # This is the `item` of an array, from 0, or the `line` of a file.

    def at(self, words: str, **place: int) -> "Refusal":
        """The same refusal, saying which file, line or item it is about."""
        return Refusal(f"{words}: {self}", self.code, self.field, **(self.place | place))


class Outage(Explained):
    """Something that the daemon needs is away, such as its database. The work is tried again."""

    def __init__(self, message: str, code: str = "unavailable") -> None:
        super().__init__(message, code)


class Bug(Exception):
    """The daemon has broken a rule of its own. Any exception that is not Explained is a bug too."""


def quoted(value: object) -> str:
    """A user's value, made short and printable for a message."""
    text = str(value)
    short = text if len(text) <= 80 else text[:77] + "..."
    return json.dumps(short, ensure_ascii=not text.isprintable())

"""The one error that users see, over HTTP and on the command line."""

import json


class Refusal(Exception):
    """Says what is wrong and how to mend it. The message never holds a secret."""

    def __init__(
        self, message: str, code: str = "invalid", field: str | None = None, **place: int
    ) -> None:
        super().__init__(message)
        self.code = code
        self.field = field
        self.place = place  # The `item` of an array, from 0, or the `line` of a file.

    def at(self, words: str, **place: int) -> "Refusal":
        """The same refusal, saying which file, line or item it is about."""
        return Refusal(f"{words}: {self}", self.code, self.field, **(self.place | place))


def quoted(value: object) -> str:
    """A user's value, made short and printable for a message."""
    text = str(value)
    return json.dumps(
        text if len(text) <= 80 else text[:77] + "...", ensure_ascii=not text.isprintable()
    )

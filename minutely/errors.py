"""The one error that users see, over HTTP and on the command line."""

import json

STATUS_OF_CODE = {
    "unauthorized": 401,
    "not_found": 404,
    "conflict": 409,
    "too_large": 413,
    "unavailable": 503,
}


class Refusal(Exception):
    """Says what is wrong and how to mend it. The message never holds a secret."""

    def __init__(self, message: str, code: str = "invalid", field: str | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.field = field
        self.status = STATUS_OF_CODE.get(code, 400)

    def at(self, place: str) -> "Refusal":
        """The same refusal, saying which line or item it is about."""
        return Refusal(f"{place}: {self}", self.code, self.field)


def quoted(value: object) -> str:
    """A user's value, made short and printable for a message."""
    text = str(value)
    return json.dumps(text if len(text) <= 80 else text[:77] + "...", ensure_ascii=not text.isprintable())

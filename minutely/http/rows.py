"""The rows that the HTTP layer keeps in the database."""

from minutely.store.rows import Row

ROW_BYTES = 500  # This is about what a response's row and its index entries take, without a body.


class StoredResponse(Row):
    """The response to a request that had an Idempotency-Key. repeats.py explains its hashes."""

    table = "responses"
    columns = ("expires",)

    id: str
    role: str
    request: str
    expires: float
    status: int
    body: bytes  # This is compressed JSON. It is empty once a job that it showed has been purged.

    @property
    def stored_bytes(self) -> int:
        return ROW_BYTES + len(self.body) * 4 // 3  # The row's document holds the body in base64.

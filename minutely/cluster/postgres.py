"""PostgreSQL in place of SQLite. Nothing here outlasts a transaction, so PgBouncer can sit in between."""

import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict

from minutely.errors import Refusal
from minutely.store import schema
from minutely.store.database import LOCK_WAIT_SECONDS, Store
from minutely.store.session import Session, as_json

CONNECTION_DEFAULTS = {
    "application_name": "minutely",
    "client_encoding": "UTF8",
    # A network that goes silent must become an error within seconds.
    "connect_timeout": 3,
    "tcp_user_timeout": 5000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
}
# The first two timeouts take the lock away from a node that froze while it held it. A queue changes faster
# than its statistics, so the planner is told to use the indexes.
BEGIN = f"""BEGIN ISOLATION LEVEL READ COMMITTED;
    SET LOCAL idle_in_transaction_session_timeout = '5s'; SET LOCAL tcp_user_timeout = '5s';
    SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s';
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off"""
CLOCK = "CAST(extract(epoch FROM clock_timestamp()) AS FLOAT)"
SETUP_LOCK = 9092
MAX_UNSENT_BYTES = 16 << 20
OLD_NODE_SECONDS = (
    5  # A node of format 1 that has been silent for so long is taken to have stopped.
)
ANSWER_SECONDS = LOCK_WAIT_SECONDS + 2


class _Connection(psycopg.Connection[Any]):
    """A server that is frozen still acknowledges packets, so no TCP timeout ends the wait for its answer."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        try:
            return super().wait(gen, interval, timeout or ANSWER_SECONDS)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != psycopg.pq.TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError(f"no answer within {ANSWER_SECONDS} s") from None


class PostgresConnection:
    """Changes wait, and go out with the next query: so only a query costs a round trip."""

    def __init__(self, store: "PostgresStore", options: dict[str, Any]) -> None:
        self._store = store
        self._connection = _Connection.connect(autocommit=True, **options)
        self._cursor = psycopg.ClientCursor(self._connection)
        self._unsent: list[str] = []

    def begin(self) -> tuple[int, str]:
        self._unsent += [BEGIN, "SELECT 1 FROM meta FOR UPDATE"]
        ((found, document, now),) = self.query(f"SELECT format, doc, {CLOCK} FROM meta", [])
        self._store.set_clock(now)
        return found, document

    def begin_setup(self) -> bool:
        self._unsent += [BEGIN, f"SELECT pg_advisory_xact_lock({SETUP_LOCK})"]
        has_tables = "EXISTS (SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'meta')"
        ((is_set_up, encoding, now),) = self.query(
            f"SELECT {has_tables}, current_setting('server_encoding'), {CLOCK}", []
        )
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise Refusal(
                f"the database's encoding is {encoding}, which cannot hold every text; use one in UTF8"
            )
        self._store.set_clock(now)
        if is_set_up:  # Other nodes may be writing.
            self._unsent.append("SELECT 1 FROM meta FOR UPDATE")
        return not is_set_up

    def query(self, sql: str, values: Sequence[Any]) -> list[Any]:
        self.change(sql, values)
        script, self._unsent = ";".join(self._unsent), []
        self._cursor.execute(script)
        while self._cursor.nextset():
            pass
        return list(self._cursor.fetchall()) if self._cursor.rownumber is not None else []

    def change(self, sql: str, values: Sequence[Any]) -> None:
        if values:
            template = sql.replace("%", "%%").replace(" IN ?", " = ANY(?)").replace("?", "%s")
            sql = self._cursor.mogrify(template, values)
        self._unsent.append(sql)

    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None:
        # One statement with one value for the whole batch: no quoting for each row.
        names = ",".join(columns)
        batch = as_json([dict(zip(columns, row, strict=True)) for row in rows])
        source = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, ?)"
        self.change(f"INSERT INTO {table} ({names}) {source} {clause}", [batch])
        if sum(map(len, self._unsent)) > MAX_UNSENT_BYTES:
            self.query("SELECT 1", [])

    def rollback(self) -> None:
        self._unsent = []
        self._connection.rollback()

    def close(self) -> None:
        self._connection.close()


class PostgresStore(Store):
    is_shared = True
    id_column = "BIGINT PRIMARY KEY"
    seconds_per_row = 100e-6
    errors = (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        psycopg.InternalError,
        msgspec.DecodeError,
    )

    def __init__(self, url: str) -> None:
        super().__init__()
        try:
            options: dict[str, Any] = CONNECTION_DEFAULTS | conninfo_to_dict(url)
            # With a bare @ or / in the password, part of it is read as one of these, and errors would show it.
            if any("@" in str(options.get(part)) for part in ("host", "port", "dbname")):
                raise psycopg.Error
        except psycopg.Error:  # Its text may repeat the password.
            form = "postgresql://USER:PASSWORD@HOST/NAME, with any @ / % in the password percent-encoded"
            raise Refusal(f"cannot read --database; write {form}") from None
        self.connect = partial(PostgresConnection, self, options)
        self._clock_offset = -math.inf
        # All nodes keep the database's time, so a node's own clock may be wrong.
        self.clock = lambda: time.monotonic() + self._clock_offset

    def prepare(self) -> None:
        try:
            schema.prepare(
                self,
                lambda db: db.value(f"SELECT MAX(seen) > {CLOCK} - {OLD_NODE_SECONDS} FROM nodes"),
            )
        except psycopg.ProgrammingError as error:
            raise Refusal(f"cannot set up the database: {error.diag.message_primary}") from None

    def read_clock(self, db: Session) -> int:
        ((found, now),) = db.query(f"SELECT format, {CLOCK} FROM meta")
        self.set_clock(now)
        return int(found)

    def set_clock(self, now: float) -> None:
        """An answer that was slow makes the clock look behind, so a small step back is not believed at once."""
        offset = now - time.monotonic()
        is_slow_answer = -1.5 < offset - self._clock_offset < 0
        self._clock_offset = max(offset, self._clock_offset - 0.001) if is_slow_answer else offset

"""PostgreSQL in place of SQLite. Nothing here outlasts a transaction, so PgBouncer can sit in between."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict

from minutely.errors import Refusal
from minutely.store import LOCK_WAIT_SECONDS, Store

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
    SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off; SET LOCAL jit = off;"""
CLOCK = "SELECT CAST(extract(epoch FROM clock_timestamp()) AS FLOAT)"
SETUP_LOCK = 9092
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


class PostgresStore(Store):
    is_shared = True
    id_column = "BIGINT PRIMARY KEY"
    outages = (psycopg.OperationalError, psycopg.InterfaceError, psycopg.InternalError)

    def __init__(self, url: str) -> None:
        try:
            self._options: dict[str, Any] = CONNECTION_DEFAULTS | conninfo_to_dict(url)
            # With a bare @ or / in the password, part of it is read as one of these, and errors would show it.
            if any("@" in str(self._options.get(part)) for part in ("host", "port", "dbname")):
                raise psycopg.Error
        except psycopg.Error:  # Its text may repeat the password.
            form = "postgresql://USER:PASSWORD@HOST/NAME, with any @ / % in the password percent-encoded"
            raise Refusal(f"cannot read --database; write {form}") from None
        self._clock_offset = time.time() - time.monotonic()
        # All nodes keep the database's time, so a node's own clock may be wrong.
        super().__init__(Path(), clock=lambda: time.monotonic() + self._clock_offset)

    def prepare(self) -> None:
        try:
            super().prepare()
        except psycopg.ProgrammingError as error:
            raise Refusal(f"cannot set up the database: {error.diag.message_primary}") from None

    def connect(self) -> Any:
        return _Connection.connect(autocommit=True, cursor_factory=psycopg.ClientCursor, **self._options)

    def begin(self, connection: Any) -> float:
        return self.read_clock(connection, f"{BEGIN} SELECT 1 FROM meta FOR UPDATE;")

    def read_clock(self, connection: Any, before: str = "") -> float:
        cursor = connection.execute(before + CLOCK)
        while cursor.nextset():
            pass
        now: float = cursor.fetchone()[0]
        self._clock_offset = now - time.monotonic()
        return self.clock()

    def begin_setup(self, connection: Any) -> bool:
        self.read_clock(connection, f"{BEGIN} SELECT pg_advisory_xact_lock({SETUP_LOCK});")
        tables = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = 'meta'"
        return not connection.execute(tables).fetchall()

    def execute(self, connection: Any, sql: str, values: Sequence[Any]) -> list[Any]:
        cursor = connection.execute(sql.replace(" IN ?", " = ANY(?)").replace("?", "%s"), values)
        return list(cursor.fetchall()) if cursor.rownumber is not None else []

    def insert(self, connection: Any, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None:
        # One statement with one value for the whole batch: no round trip, and no quoting, for each row.
        names = ",".join(columns)
        batch = msgspec.json.encode([dict(zip(columns, row, strict=True)) for row in rows]).decode()
        source = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, %s)"
        connection.execute(f"INSERT INTO {table} ({names}) {source} {clause}", [batch])

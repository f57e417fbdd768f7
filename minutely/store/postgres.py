"""PostgreSQL in place of SQLite. Only a daemon with --database imports this module.

No setting or lock outlasts a transaction, so PgBouncer can sit in between.
"""

import math
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import msgspec
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg.sql import Identifier

from minutely import log
from minutely.errors import Refusal
from minutely.store import postgres_schemas, schema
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
BEGIN = [
    "BEGIN ISOLATION LEVEL READ COMMITTED",
    # These two take the write lock away from a node that froze while it held it.
    "SET LOCAL idle_in_transaction_session_timeout = '5s'",
    "SET LOCAL tcp_user_timeout = '5s'",
    f"SET LOCAL lock_timeout = '{LOCK_WAIT_SECONDS}s'",
    # A queue changes faster than its statistics, so the planner is told to use the indexes.
    "SET LOCAL enable_seqscan = off",
    "SET LOCAL enable_bitmapscan = off",
    # Compiling a query, or starting processes to share it, takes far longer than our queries do.
    "SET LOCAL jit = off",
    "SET LOCAL max_parallel_workers_per_gather = 0",
]
TAKE_WRITE_LOCK = "SELECT 1 FROM meta FOR UPDATE"
TAKE_SETUP_LOCK = "SELECT pg_advisory_xact_lock(9092)"  # It needs no table. Any number would do.
# PostgreSQL compresses a long value, such as an output. Most servers can do that faster, with LZ4.
HAS_LZ4 = """SELECT 1 FROM pg_settings
    WHERE name = 'default_toast_compression' AND 'lz4' = ANY(enumvals)"""
USE_LZ4 = "SET LOCAL default_toast_compression = lz4"
CLOCK = "CAST(extract(epoch FROM clock_timestamp()) AS FLOAT)"
MAX_UNSENT_BYTES = 16 << 20
ANSWER_SECONDS = LOCK_WAIT_SECONDS + 2
SLOW_ANSWER_SECONDS = 1.5
OLD_NODE_SECONDS = 5  # A node of an older release that is silent for so long has stopped.


class NoAnswer(psycopg.OperationalError):
    """The server did not answer in time."""


class TimedConnection(psycopg.Connection[Any]):
    """A frozen server still acknowledges packets, so no TCP timeout ends the wait for it."""

    def wait(self, gen: Any, interval: float = 0.1, timeout: float | None = None) -> Any:
        began = time.monotonic()
        try:
            return super().wait(gen, interval, timeout or ANSWER_SECONDS)
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()  # An answer may still come, so the connection is of no more use.
            if time.monotonic() - began < ANSWER_SECONDS:
                raise
            raise NoAnswer(f"no answer within {ANSWER_SECONDS} s") from None


class PostgresConnection:
    """Changes wait, and go out with the next query. So only a query costs a round trip.

    See `Connection` in session.py for what each method promises.
    """

    def __init__(self, store: "PostgresStore") -> None:
        self._store = store
        self._unsent: list[str] = []
        self._connect()

    def begin(self) -> tuple[int, str]:
        self._unsent += [*BEGIN, *self._store.use_compression, TAKE_WRITE_LOCK]
        stored_format, document, now = self.query(f"SELECT format, doc, {CLOCK} FROM meta", [])[0]
        self._store.set_clock(now)
        return stored_format, document

    def begin_setup(self) -> bool:
        self._unsent += [*BEGIN, TAKE_SETUP_LOCK]
        encoding, now = self.query(f"SELECT current_setting('server_encoding'), {CLOCK}", [])[0]
        if encoding not in ("UTF8", "SQL_ASCII"):
            raise Refusal(
                f"the database's encoding is {encoding}, which cannot hold every text; "
                "use one in UTF8"
            )
        self._store.set_clock(now)
        if self.query(HAS_LZ4, []):
            self._store.use_compression = [USE_LZ4]
        is_path_given = "search_path" in self._connection.info.options
        name, is_new = postgres_schemas.find_or_create(self, is_path_given)
        self._store.use_schema = f"SET LOCAL search_path = {Identifier(name).as_string()}"
        self._unsent.append(self._store.use_schema)
        if not is_new:  # Other nodes may be writing.
            self._unsent.append(TAKE_WRITE_LOCK)
        return is_new

    def query(self, sql: str, values: Sequence[Any]) -> list[Any]:
        self.change(sql, values)
        statements = self._unsent
        self._unsent = []
        if self._connection.pgconn.transaction_status == TransactionStatus.IDLE:
            self._send_outside_transaction(statements)
        else:
            self._send(statements)
        while self._cursor.nextset():  # Only the last statement's rows are wanted.
            pass
        has_rows = self._cursor.rownumber is not None
        return list(self._cursor.fetchall()) if has_rows else []

    def change(self, sql: str, values: Sequence[Any]) -> None:
        if values:
            template = sql.replace("%", "%%").replace(" IN ?", " = ANY(?)").replace("?", "%s")
            sql = self._cursor.mogrify(template, values)
        self._unsent.append(sql)

    def insert(self, table: str, columns: Sequence[str], rows: list[Any], clause: str) -> None:
        # The whole batch is one JSON value, which is much faster than quoting each row.
        names = ",".join(columns)
        record = _record_type(tuple(columns))
        assert all(len(row) == len(columns) for row in rows), "a short row would be given NULLs"
        batch = _json_literal([record(*row) for row in rows])
        source = f"SELECT {names} FROM json_populate_recordset(NULL::{table}, {batch})"
        self._unsent.append(f"INSERT INTO {table} ({names}) {source} {clause}")
        if sum(map(len, self._unsent)) > MAX_UNSENT_BYTES:
            self.query("SELECT 1", [])

    def rollback(self) -> None:
        self._unsent = []
        self._connection.rollback()

    def close(self) -> None:
        self._connection.close()

    def _connect(self) -> None:
        self._connection = TimedConnection.connect(autocommit=True, **self._store.options)
        self._cursor = psycopg.ClientCursor(self._connection)

    def _send_outside_transaction(self, statements: list[str]) -> None:
        """Connect again if the server or a pool has closed the connection while it was idle.

        Sending twice is safe. Outside a transaction there are only reads, heartbeats, and the
        BEGIN of the next transaction.
        """
        # Statements that are sent together are one transaction, so SET LOCAL covers them all.
        statements = [self._store.use_schema, *statements]
        try:
            self._send(statements)
        except psycopg.OperationalError as error:
            if isinstance(error, NoAnswer) or not self._connection.broken:
                raise
            self._connection.close()
            self._connect()
            self._send(statements)

    def _send(self, statements: list[str]) -> None:
        try:
            self._cursor.execute(";".join(statements))
        except psycopg.DatabaseError as error:
            # The further lines of the server's message quote the statement, with its secrets.
            error.args = (error.diag.message_primary or str(error),)
            raise


class PostgresStore(Store):
    is_shared = True
    id_column = "BIGINT PRIMARY KEY"
    seconds_per_row = 100e-6
    errors = (
        psycopg.OperationalError,
        psycopg.InterfaceError,
        psycopg.InternalError,
        psycopg.errors.UndefinedTable,  # Somebody has dropped or moved the tables.
        psycopg.errors.InsufficientPrivilege,
        msgspec.DecodeError,
    )

    def __init__(self, url: str) -> None:
        super().__init__()
        self.options: dict[str, Any] = CONNECTION_DEFAULTS | _parse_url(url)
        log.hide([str(self.options.get("password", ""))])
        self.use_schema = ""  # The statement that makes SQL mean our tables. Setup finds it.
        self.use_compression: list[str] = []  # Setup adds USE_LZ4 if the server has it.
        # All nodes keep the database's time, so a node's own clock may be wrong.
        self._clock_offset = -math.inf
        self.clock = lambda: time.monotonic() + self._clock_offset

    def connect(self) -> PostgresConnection:
        return PostgresConnection(self)

    def prepare(self) -> None:
        try:
            schema.prepare(self, _has_live_old_node)
        except psycopg.errors.DuplicateTable as error:
            with self.read() as db:
                advice = postgres_schemas.advice(db.connection)
            raise Refusal(f"cannot set up the database: {error}; {advice}") from None
        except psycopg.ProgrammingError as error:
            raise Refusal(f"cannot set up the database: {error}") from None
        self.note_installation()

    def read_format_and_clock(self, db: Session) -> int:
        """Set this store's clock by the server's, and return the stored format."""
        stored_format, now = db.query(f"SELECT format, {CLOCK} FROM meta")[0]
        self.set_clock(now)
        return int(stored_format)

    def set_clock(self, now: float) -> None:
        """A slow answer makes the server's clock look behind, so small steps back are gradual."""
        offset = now - time.monotonic()
        step_back = self._clock_offset - offset
        if 0 < step_back < SLOW_ANSWER_SECONDS:
            self._clock_offset -= min(step_back, 0.001)
        else:
            self._clock_offset = offset


@cache
def _record_type(columns: tuple[str, ...]) -> type[msgspec.Struct]:
    """A row as a JSON object. It leaves out the columns that are NULL, which most are."""
    fields = [(name, object, None) for name in columns]
    return msgspec.defstruct("Record", fields, omit_defaults=True, gc=False)


def _json_literal(value: object) -> str:
    r"""In SQL, all between $$ and $$ is text. JSON can write each $ as \u0024, so none ends it."""
    text = as_json(value).replace("$", "\\u0024")
    return f"$${text}$$"


def _parse_url(url: str) -> dict[str, Any]:
    refusal = Refusal(
        "cannot read --database; write postgresql://USER:PASSWORD@HOST/NAME, "
        "with any @ / % in the password percent-encoded"
    )
    try:
        options = conninfo_to_dict(url)
    except psycopg.Error:  # Its text may repeat the password.
        raise refusal from None
    # After a bare @ or / in the password, the rest is read as one of these, which errors show.
    if any("@" in str(options.get(part)) for part in ("host", "port", "dbname")):
        raise refusal
    return options


def _has_live_old_node(db: Session) -> bool:
    """In formats 1 and 2, `nodes` has the heartbeats. A node that is away has stopped."""
    recent = db.query(f"SELECT doc FROM nodes WHERE seen > {CLOCK} - {OLD_NODE_SECONDS}")
    return any(not msgspec.json.decode(document).get("is_away") for (document,) in recent)

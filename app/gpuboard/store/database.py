"""Connections. All that differs between SQLite and Postgres is here."""

import re
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from typing import Any

import filelock
import orjson
from sqlalchemy import (
    URL,
    BindParameter,
    ColumnElement,
    Connection,
    Engine,
    ExceptionContext,
    Executable,
    Row,
    Table,
    bindparam,
    create_engine,
    event,
    exc,
    make_url,
)

from gpuboard.errors import Problem
from gpuboard.store import sqlite_log
from gpuboard.store.sqlite_file import FileReplacedError, SqliteFile

LOCK_SECONDS = 30
# A full disk, a lost server or a lock that stays held: each may pass, and the client should try again.
OUTAGES = (
    exc.OperationalError,
    exc.InterfaceError,
    exc.InternalError,
    exc.TimeoutError,
    filelock.Timeout,
    FileReplacedError,
)

_SQLITE_OPTIONS = {"timeout": LOCK_SECONDS, "isolation_level": None}
_SQLITE_READER = ("PRAGMA query_only = ON",)
_SQLITE_WRITER = (
    "PRAGMA synchronous = FULL",
    "PRAGMA fullfsync = ON",
    "PRAGMA foreign_keys = ON",
    "PRAGMA journal_size_limit = 67108864",
)
_POSTGRES_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 10,
    "tcp_user_timeout": 20_000,
    "client_encoding": "utf8",
}
_POSTGRES_READER = ("SET jit = off",)
_POSTGRES_WRITER = (
    "SET synchronous_commit = on",
    f"SET lock_timeout = '{LOCK_SECONDS}s'",
    # A replica that freezes in mid-write must not hold up the others for good.
    "SET idle_in_transaction_session_timeout = '120s'",
)
# An @ after another, in the query, or after a / in the user's name. Part of the password would be taken for
# the host or the database's name, which errors show.
_STRAY_AT = re.compile(r"(@|\?.*=|://[^:]*/).*@")
AMONG: BindParameter[Any] = bindparam("among", expanding=True)
_MOST_BOUND = 900  # SQLite before 3.32 binds 999 values at most.
_ADVISORY_KEY = int.from_bytes(b"gpuboard")


class Database:
    """A pool of readers and one writer. Nothing connects until it is first used."""

    def __init__(self, address: str) -> None:
        self.url = _parse(address)
        self.file = Path(self.url.database or "") if self.url.drivername == "sqlite" else None
        reader, writer = (
            (_SQLITE_READER, _SQLITE_WRITER) if self.file else (_POSTGRES_READER, _POSTGRES_WRITER)
        )
        self._readers = self._engine(reader, pool_size=8, isolation_level="AUTOCOMMIT", pool_use_lifo=True)
        self._writer = self._engine(writer, pool_size=1)
        self.sqlite = SqliteFile(self.file, LOCK_SECONDS) if self.file else None
        if self.file:
            event.listen(self._writer, "begin", lambda db: db.exec_driver_sql("BEGIN IMMEDIATE"))

    def __str__(self) -> str:
        return str(self.file or self.url.set(query={}))

    def read(self) -> Connection:
        """Each statement sees what is committed when it starts."""
        if self.sqlite:
            self.sqlite.verify()
        return self._readers.connect()

    @contextmanager
    def one_moment(self, db: Connection) -> Iterator[None]:
        """Within the block, the reader `db` sees nothing that is committed after its first statement."""
        db.exec_driver_sql("BEGIN" if self.file else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        yield
        db.commit()  # After an error, the pool rolls back.

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """One transaction, on disk when the block ends."""
        if self.sqlite is None:
            with self._writer.begin() as db:
                yield db
            return
        self.sqlite.verify()
        with self._writer.connect() as db, self.sqlite.writing:
            with db.begin():
                sqlite_log.stamp(_driver(db))
                yield db
                self.sqlite.verify()  # A commit may write the log into a file that is no longer its own.
            self.sqlite.verify()

    @contextmanager
    def alter(self) -> Iterator[Connection]:
        """A write that excludes other processes even before there is a table to lock."""
        if self.sqlite:
            self.sqlite.open(create=True)
            self.sqlite.use_log()
            self.sqlite.first_stamp()
        with self.write() as db:
            if not self.file:
                db.exec_driver_sql("SET LOCAL lock_timeout = 0")
                db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_ADVISORY_KEY})")
            yield db

    def damage(self) -> str | None:
        """The first fault in a SQLite file's structure. It reads the whole file."""
        with self.read() as db:
            return sqlite_log.damage(_driver(db)) if self.file else None

    def damaged(self, damage: str) -> Problem:
        remedy = " Put a backup in its place with: gpuboard restore FILE" if self.file else ""
        return Problem(500, f"The database {self} is damaged ({damage}).{remedy}")

    def close(self) -> None:
        if self.sqlite:
            self.sqlite.close(self._close_pools)
        else:
            self._close_pools()

    def _close_pools(self) -> None:
        self._readers.dispose()
        self._writer.dispose()

    def _engine(self, statements: tuple[str, ...], **options: Any) -> Engine:
        engine = create_engine(
            self.url,
            connect_args=_SQLITE_OPTIONS if self.file else _POSTGRES_OPTIONS,
            pool_timeout=LOCK_SECONDS,
            pool_pre_ping=not self.file,
            max_overflow=0,
            hide_parameters=True,
            json_deserializer=orjson.loads,
            **options,
        )

        @event.listens_for(engine, "connect")
        def prepare(connection: Any, _record: object) -> None:
            if not self.file:
                _require_unicode(connection)
            for statement in statements:
                connection.execute(statement)
            connection.commit()

        if self.file:
            event.listen(engine, "handle_error", _damage_is_an_outage)
        return engine


def _driver(db: Connection) -> Any:
    return db.connection.driver_connection


def _damage_is_an_outage(context: ExceptionContext) -> None:
    if sqlite_log.is_damage(context.original_exception):
        raise exc.OperationalError(None, None, context.original_exception)


def _require_unicode(connection: Any) -> None:
    # SQL_ASCII keeps whatever bytes it is sent.
    if (encoding := connection.info.parameter_status("server_encoding")) not in ("UTF8", "SQL_ASCII"):
        connection.close()
        raise Problem(
            500,
            f"The database's encoding is {encoding}, which cannot hold every name. "
            "Make one with: createdb --encoding UTF8 --locale C --template template0 NAME",
        )


def in_batches(values: Iterable[object]) -> Iterator[Sequence[object]]:
    """As many at a time as can be bound."""
    return batched(values, _MOST_BOUND, strict=False)


def rows_among(
    db: Connection, query: Executable, values: Iterable[object]
) -> Iterator[Row[*tuple[Any, ...]]]:
    """For a query that has AMONG in its condition."""
    for some in in_batches(values):
        yield from db.execute(query, {AMONG.key: some}).all()


def among(column: ColumnElement[Any], keys: Collection[object]) -> ColumnElement[bool]:
    """Many keys are written into the statement, since only so many can be bound."""
    return column.in_(bindparam(None, list(keys), expanding=True, literal_execute=len(keys) > 50))


def append_rows(db: Connection, table: Table, columns: Sequence[str], rows: list[Any]) -> None:
    """The driver's own bulk path. Plain INSERTs add 8 ms to the 10 that a run takes on Postgres."""
    if not rows:
        return
    target = f"{table.name} ({', '.join(columns)})"
    if db.dialect.name == "sqlite":
        db.exec_driver_sql(f"INSERT INTO {target} VALUES ({', '.join('?' * len(columns))})", rows)
        return
    driver = _driver(db)
    try:
        with driver.cursor() as cursor, cursor.copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except driver.OperationalError as error:
        raise exc.OperationalError("COPY", None, error) from error


def address_of(file: Path) -> str:
    return str(URL.create("sqlite", database=str(file)))


def _parse(address: str) -> URL:
    if address.startswith("postgres") and _STRAY_AT.search(address):
        escapes = "write @ as %40, / as %2F, ? as %3F and % as %25"
        raise Problem(400, f"GPUBOARD_DATABASE_URL is ambiguous. In a name or a password, {escapes}.")
    try:
        url = make_url(address)
    except (exc.ArgumentError, ValueError):
        url = URL.create("unknown")
    backend = url.get_backend_name()
    if backend in ("postgres", "postgresql"):
        if find_spec("psycopg") is None:
            raise Problem(500, "Postgres needs its driver. Run: pip install 'psycopg[binary]'")
        return url.set(drivername="postgresql+psycopg")
    if backend == "sqlite" and url.database and url.database != ":memory:":
        if sqlite3.sqlite_version_info < (3, 25):  # The first with window functions.
            raise Problem(
                500,
                f"This Python has SQLite {sqlite3.sqlite_version}, and gpuboard needs 3.25 or later. "
                "Use a Python with a newer one, or Postgres.",
            )
        return URL.create("sqlite", database=str(Path(url.database).expanduser().resolve()))
    raise Problem(
        400, "GPUBOARD_DATABASE_URL must be sqlite:///FILE or postgresql://USER:PASSWORD@HOST/NAME."
    )


def cause(error: Exception) -> str:
    """The driver's own first line, without the SQL."""
    return str(getattr(error, "orig", None) or error).partition("\n")[0]

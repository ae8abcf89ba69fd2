"""Everything that is particular to PostgreSQL."""

import asyncio
import ssl
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, get_args

import asyncpg
from sqlalchemy import ColumnElement, NullPool, Text, any_, cast, column, func, inspect, select, text
from sqlalchemy import Connection as SyncConnection
from sqlalchemy.dialects.postgresql import TSQUERY
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from orchestrator.store import tables
from orchestrator.store.backends.database import Among, Connection, Database, Lock
from orchestrator.store.backends.postgres_url import read_url
from schemas.errors import BideError

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

_LOCK_NAMESPACE = int.from_bytes(b"bide")
_NOW = text("SELECT extract(epoch FROM clock_timestamp())::float8")
_FIND_VERSION_TABLE = text(
    # In format 0001 bide used Alembic's usual table. It is bide's only if bide's other tables are beside it.
    "SELECT CASE WHEN to_regclass('bide_version') IS NOT NULL THEN 'bide_version' "
    "WHEN to_regclass('alembic_version') IS NOT NULL AND to_regclass('tickets_to_claim') IS NOT NULL "
    "THEN 'alembic_version' END"
)
_CONNECTION_ERRORS = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.IdleInTransactionSessionTimeoutError,
)


@compiles(Among, "postgresql")
def _among(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} = ANY({values})"


class _Connection(Connection):
    dialect = PGDialect_asyncpg(paramstyle="numeric_dollar")  # type: ignore[no-untyped-call]

    def __init__(self, driver: "asyncpg.Connection[Any]", sender: str, stall: float) -> None:
        self._driver, self._sender, self._stall = driver, sender, stall

    async def _fetch(self, sql: str, values: list[Any], is_quick: bool) -> Sequence[Any]:
        return await self._driver.fetch(sql, *values)

    async def _write(self, sql: str, rows: list[list[Any]]) -> None:
        await self._driver.executemany(sql, rows)

    async def begin(self) -> None:
        await self._driver.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._idle_limit(0)}")

    async def lock(self, name: Lock) -> None:
        await self._driver.execute(f"SELECT pg_advisory_xact_lock({_LOCK_NAMESPACE}, {get_args(Lock).index(name)})")

    async def allow(self, seconds: float) -> None:
        await self._driver.execute(self._idle_limit(seconds))

    def _idle_limit(self, extra_seconds: float) -> str:
        # This timeout makes the server free the locks of a process that freezes while it holds them.
        return f"SET LOCAL idle_in_transaction_session_timeout = {int(1000 * (self._stall + extra_seconds))}"

    def erase_old_versions(self) -> None:
        """Do nothing, since the server keeps them until its own vacuum."""

    async def commit(self, announce: bool, is_alone: bool = False) -> None:
        await self._driver.execute(f"NOTIFY bide, '{self._sender}'; COMMIT" if announce else "COMMIT")

    async def close(self) -> None:
        with suppress(*_CONNECTION_ERRORS):
            await self._driver.close(timeout=2)


class Postgres(Database):
    is_shared = True
    errors = (asyncpg.PostgresError, *_CONNECTION_ERRORS)
    version_table = "bide_version"

    def __init__(self, url: str, stall: float) -> None:
        """Prepare to connect. The server will end any transaction that is idle for `stall` seconds."""
        super().__init__()
        self._url = read_url(url)
        self.name = self._url.name
        self._stall, self._sender = stall, uuid.uuid4().hex
        self._was_reached = False
        self._listening: asyncio.Task[None] | None = None

    async def _open(self) -> "asyncpg.Connection[Any]":
        try:
            url = self._url
            driver = await asyncpg.connect(
                url.driver_url, ssl=url.ssl, timeout=url.connect_timeout, command_timeout=120
            )
        except ssl.SSLError:
            raise
        except ValueError as error:
            if "root certificate" in str(error):
                advice = "Put the server's there, or name a file with sslrootcert=PATH, or use sslrootcert=system."
                raise BideError("invalid_config", f"database: the {str(error).splitlines()[0]}. {advice}") from None
            raise BideError("invalid_config", "database: write it as postgresql://USER:PASSWORD@HOST/NAME.") from None
        self._was_reached = True
        return driver

    async def connect(self) -> Connection:
        return _Connection(await self._open(), self._sender, self._stall)

    def engine(self) -> "AsyncEngine":
        from sqlalchemy.ext.asyncio import create_async_engine

        return create_async_engine(
            "postgresql+asyncpg://", async_creator=self._open, poolclass=NullPool, isolation_level="REPEATABLE READ"
        )

    async def revision(self) -> str | None:
        table = (await self.read(_FIND_VERSION_TABLE))[0][0]
        return str((await self.read(text(f"SELECT version_num FROM {table}")))[0][0]) if table else None

    def prepare_upgrade(self, connection: SyncConnection) -> None:
        """Make sure that bide can share this database with another program.

        Rename bide's version table if it still has Alembic's usual name, which the other program may need. Raise an
        error if the other program has a table whose name bide needs.
        """
        table = connection.scalar(_FIND_VERSION_TABLE)
        if table == "alembic_version":
            connection.execute(text("ALTER TABLE alembic_version RENAME TO bide_version"))
            connection.execute(text("ALTER INDEX alembic_version_pkc RENAME TO bide_version_pkc"))
        taken = {*tables.metadata.tables, "snapshots"}.intersection(inspect(connection).get_table_names())
        if table is None and taken:
            raise BideError(
                "store_error",
                f"The database {self.name} has another program's table {min(taken)!r}, and bide needs that name. Give "
                "bide a database of its own, or run `CREATE SCHEMA bide` and add search_path=bide to the URL's query.",
            )

    def has_words(self, ticket: ColumnElement[Any], beginnings: Sequence[str], within: range) -> ColumnElement[bool]:
        # A cast takes the words as they are, whatever the server's locale and dictionaries.
        query = cast(cast(" & ".join(f"'{beginning}':*" for beginning in beginnings), Text), TSQUERY)
        number = tables.ticket_words.c.ticket
        found = select(number).where(
            column("indexed").bool_op("@@")(query), number.between(within.start, within.stop - 1)
        )
        # As an array it is worked out first. As a join, a rare word would be looked for in one ticket after another.
        return ticket == any_(func.array(found.scalar_subquery()))

    async def now(self) -> float:
        return float((await self.read(_NOW))[0][0])

    def listen(self, on_commit: Callable[[], None]) -> None:
        if not self._listening or self._listening.done():
            self._listening = asyncio.get_running_loop().create_task(self._listen(on_commit))

    async def _listen(self, on_commit: Callable[[], None]) -> None:
        """Call `on_commit` for each notification from another process, until the connection is lost."""

        def notified(_connection: object, _pid: int, _channel: str, sender: object) -> None:
            if sender != self._sender:
                on_commit()

        lost = asyncio.Event()
        with suppress(*self.errors):
            driver = await self._open()
            try:
                driver.add_termination_listener(lambda _: lost.set())
                await driver.add_listener("bide", notified)
                on_commit()
                await lost.wait()
            finally:
                driver.terminate()

    async def verify(self) -> None:
        await self.now()

    def _is_temporary(self, error: Exception) -> bool:
        return self._was_reached and isinstance(error, (asyncpg.DeadlockDetectedError, *_CONNECTION_ERRORS))

    def _next_step(self, error: BaseException) -> str:
        if isinstance(error, asyncpg.InvalidCatalogNameError):
            return "Make it with `createdb`, then try again."
        return "Check the server, and `database` in bide.toml or BIDE_DATABASE, then try again."

    async def aclose(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        await super().aclose()

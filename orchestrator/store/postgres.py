"""Everything that is particular to PostgreSQL."""

import asyncio
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, get_args
from urllib.parse import urlsplit

import asyncpg
from sqlalchemy import NullPool, text
from sqlalchemy.dialects.postgresql.asyncpg import PGDialect_asyncpg
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from orchestrator.store.database import Among, Connection, Database, Lock
from schemas.errors import BideError

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

_LOCKS = int.from_bytes(b"bide")
_NOW = text("SELECT extract(epoch FROM clock_timestamp())::float8")
_GONE = (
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

    async def _fetch(self, sql: str, values: list[Any]) -> Sequence[Any]:
        return await self._driver.fetch(sql, *values)

    async def _write(self, sql: str, rows: list[list[Any]]) -> None:
        await self._driver.executemany(sql, rows)

    async def begin(self) -> None:
        await self._driver.execute(f"BEGIN ISOLATION LEVEL READ COMMITTED; {self._idle_limit(0)}")

    async def lock(self, name: Lock) -> None:
        await self._driver.execute(f"SELECT pg_advisory_xact_lock({_LOCKS}, {get_args(Lock).index(name)})")

    async def allow(self, seconds: float) -> None:
        await self._driver.execute(self._idle_limit(seconds))

    def _idle_limit(self, more: float) -> str:
        # So that the server frees the locks of a process that freezes while it holds them.
        return f"SET LOCAL idle_in_transaction_session_timeout = {int(1000 * (self._stall + more))}"

    async def commit(self, announce: bool) -> None:
        await self._driver.execute(f"NOTIFY bide, '{self._sender}'; COMMIT" if announce else "COMMIT")

    async def close(self) -> None:
        with suppress(*_GONE):
            await self._driver.close(timeout=2)


class Postgres(Database):
    is_shared = True
    errors = (asyncpg.PostgresError, *_GONE)

    def __init__(self, url: str, stall: float) -> None:
        """A transaction that stalls for `stall` seconds is ended."""
        super().__init__()
        parts = urlsplit(url)
        if "@" in parts.path + parts.query + parts.fragment and ":" in parts.netloc and "@" not in parts.netloc:
            raise BideError("invalid_config", "database: write /, ? and # in the password as %2F, %3F and %23.")
        self.name = f"{parts.netloc.rpartition('@')[2]}{parts.path}"
        self._url, self._stall, self._sender = url, stall, uuid.uuid4().hex
        self._was_reached = False
        self._listening: asyncio.Task[None] | None = None

    async def _open(self) -> "asyncpg.Connection[Any]":
        try:
            driver = await asyncpg.connect(self._url, timeout=10, command_timeout=120)
        except ValueError:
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
        if not (await self.read(text("SELECT to_regclass('alembic_version')::text")))[0][0]:
            return None
        return str((await self.read(text("SELECT version_num FROM alembic_version")))[0][0])

    async def now(self) -> float:
        return float((await self.read(_NOW))[0][0])

    def listen(self, woken: Callable[[], None]) -> None:
        if not self._listening or self._listening.done():
            self._listening = asyncio.get_running_loop().create_task(self._listen(woken))

    async def _listen(self, woken: Callable[[], None]) -> None:
        def notified(_connection: object, _pid: int, _channel: str, sender: object) -> None:
            if sender != self._sender:
                woken()

        lost = asyncio.Event()
        with suppress(*self.errors):
            driver = await self._open()
            try:
                driver.add_termination_listener(lambda _: lost.set())
                await driver.add_listener("bide", notified)
                woken()
                await lost.wait()
            finally:
                driver.terminate()

    async def verify(self) -> None:
        await self.now()

    def _will_pass(self, error: Exception) -> bool:
        return self._was_reached and isinstance(error, (asyncpg.DeadlockDetectedError, *_GONE))

    def _next_step(self, error: BaseException) -> str:
        if isinstance(error, asyncpg.InvalidCatalogNameError):
            return "Make it with `createdb`, then try again."
        return "Check the server, and `database` in bide.toml or BIDE_DATABASE, then try again."

    async def aclose(self) -> None:
        if self._listening:
            self._listening.cancel()
            await asyncio.wait([self._listening])
        await super().aclose()

"""Everything that is particular to SQLite."""

import json
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiosqlite
import anyio
from sqlalchemy import URL, ColumnElement, NullPool, column, event, select, table, text
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from orchestrator.store.database import Among, Connection, Database, Lock
from orchestrator.store.wakeups import Wakeups

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

BUSY_SECONDS = 30.0
_MILLISECONDS_FOR_READERS = 50
_PRAGMAS = ("synchronous=FULL", "fullfsync=ON", "foreign_keys=ON", "secure_delete=ON")
_DAMAGED = "It is damaged. Keep a copy of it, and restore a backup."
_NEXT_STEPS = {
    "locked": "Another program holds a write lock on it. Close that program, then try again.",
    "full": "Free some disk space, then try again.",
    "malformed": _DAMAGED,
    "not a database": _DAMAGED,
}


@compiles(Among, "sqlite")
def _among(element: Among, compiler: SQLCompiler, **options: Any) -> str:
    column, values = (compiler.process(clause, **options) for clause in element.clauses)
    return f"{column} IN (SELECT value FROM json_each({values}))"


Writes = list[tuple[str, list[list[Any]]]]


def _driver_that_writes_at_commit(writes: Writes) -> type[sqlite3.Connection]:
    """Return a connection class whose `commit` first runs the statements that are waiting in `writes`.

    A whole commit then takes one trip to the driver's thread. Such a trip costs more than most statements do.
    """

    class Driver(sqlite3.Connection):
        def commit(self) -> None:
            while writes:
                self.executemany(*writes.pop(0))
            super().commit()

    return Driver


class _Connection(Connection):
    dialect = SQLiteDialect_pysqlite(paramstyle="qmark")

    def __init__(self, driver: aiosqlite.Connection, writes: Writes, wakeups: Wakeups) -> None:
        self._driver, self._writes, self._wakeups = driver, writes, wakeups
        self._must_empty_the_log = False

    async def _fetch(self, sql: str, values: list[Any]) -> Sequence[Any]:
        while self._writes:
            await self._driver.executemany(*self._writes.pop(0))
        # SQLite has no list parameters, so `Among` reads its list from JSON.
        parameters = [json.dumps(value) if type(value) is list else value for value in values]
        return list(await self._driver.execute_fetchall(sql, parameters))

    async def _write(self, sql: str, rows: list[list[Any]]) -> None:
        self._writes.append((sql, rows))

    async def begin(self) -> None:
        # The driver would begin only at the first write, leaving the SELECT outside the transaction.
        await self._driver.execute_fetchall("BEGIN IMMEDIATE")

    async def lock(self, name: Lock) -> None:
        """Do nothing, since `begin` has locked the whole database."""

    async def allow(self, seconds: float) -> None:
        """Do nothing, since SQLite never ends a slow transaction."""

    def erase_old_versions(self) -> None:
        self._must_empty_the_log = True

    async def _empty_the_log(self) -> None:
        """The write-ahead log has old pages. If a reader is in the way, this is tried again after the next commit."""
        with suppress(sqlite3.Error):
            await self._driver.execute_fetchall(f"PRAGMA busy_timeout={_MILLISECONDS_FOR_READERS}")
            try:
                ((is_blocked, _, _),) = await self._driver.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")
                self._must_empty_the_log = bool(is_blocked)
            finally:
                await self._driver.execute_fetchall(f"PRAGMA busy_timeout={int(BUSY_SECONDS * 1000)}")

    async def commit(self, announce: bool) -> None:
        await self._driver.commit()
        if self._must_empty_the_log:
            await self._empty_the_log()
        if announce:
            self._wakeups.wake_others()

    async def close(self) -> None:
        await self._driver.close()


class Sqlite(Database):
    is_shared = False
    errors = (sqlite3.Error,)
    version_table = "alembic_version"

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path, self.name = path, str(path)
        self._wakeups = Wakeups(path.with_name("listeners"))

    async def connect(self) -> Connection:
        writes: Writes = []
        # This is shielded, because a connection that is lost keeps its thread, and so the process, alive.
        with anyio.CancelScope(shield=True):
            driver = await aiosqlite.connect(
                self.path, timeout=BUSY_SECONDS, isolation_level=None, factory=_driver_that_writes_at_commit(writes)
            )
            try:
                await driver.executescript("".join(f"PRAGMA {pragma};" for pragma in _PRAGMAS))
            except BaseException:
                await driver.close()
                raise
        return _Connection(driver, writes, self._wakeups)

    def engine(self) -> "AsyncEngine":
        from sqlalchemy.ext.asyncio import create_async_engine

        url, options = URL.create("sqlite+aiosqlite", database=self.name), {"timeout": BUSY_SECONDS}
        engine = create_async_engine(url, poolclass=NullPool, connect_args={**options, "isolation_level": None})

        @event.listens_for(engine.sync_engine, "begin")
        def begin(connection: Any) -> None:
            for pragma in ("journal_mode=WAL", *_PRAGMAS):
                connection.exec_driver_sql(f"PRAGMA {pragma}")
            connection.exec_driver_sql("BEGIN")

        return engine

    async def revision(self) -> str | None:
        if not await self.read(text("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'")):
            return None
        return str((await self.read(text("SELECT version_num FROM alembic_version")))[0][0])

    def prepare_upgrade(self, connection: object) -> None:
        """Do nothing, since the file is bide's alone."""

    def has_words(self, ticket: ColumnElement[Any], beginnings: Sequence[str], within: range) -> ColumnElement[bool]:
        query = " ".join(f'"{beginning}"*' for beginning in beginnings)
        index = table("ticket_words_index", column("rowid"), column("ticket_words_index"))
        found = select(index.c.rowid).where(index.c.ticket_words_index.match(query))
        # Adding nothing keeps SQLite from looking each one up in the table, which is slower than reading an index.
        return (ticket + 0).in_(found.where(index.c.rowid.between(within.start, within.stop - 1)))

    async def now(self) -> float:
        return time.time()

    def listen(self, on_commit: Callable[[], None]) -> None:
        self._wakeups.listen(on_commit)

    async def verify(self) -> None:
        found = (await self.read(text("PRAGMA quick_check(1)")))[0][0]
        if found != "ok":
            raise self.refusal(sqlite3.DatabaseError(f"it is malformed ({' '.join(found.split())})"))

    def _next_step(self, error: BaseException) -> str:
        steps = (step for word, step in _NEXT_STEPS.items() if word in str(error))
        return next(steps, "Check its permissions and the free disk space, then try again.")

    async def aclose(self) -> None:
        self._wakeups.close()
        await super().aclose()

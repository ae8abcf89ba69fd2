"""Everything that is particular to SQLite."""

import json
import sqlite3
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import aiosqlite
import anyio
from sqlalchemy import URL, ColumnElement, NullPool, column, event, select, table, text
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from orchestrator.store.backends.database import Among, Connection, Database, Lock
from orchestrator.store.backends.wakeups import Wakeups

if TYPE_CHECKING:
    from sqlalchemy.ext.asyncio import AsyncEngine

BUSY_SECONDS = 30.0
_SECONDS_FOR_READERS, _A_QUICK_COMMIT = 0.05, 0.005
_MOST_ROWS_AT_ONCE, _MOST_BYTES_AT_ONCE = 500, 500_000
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


class _Connection(Connection):
    """A trip to the driver's thread costs more than most statements do, and so does each row that it steps through
    while the event loop is busy. So what is short and cannot wait is run at once, on the event loop.
    """

    dialect = SQLiteDialect_pysqlite(paramstyle="qmark")

    def __init__(self, driver: aiosqlite.Connection, direct: sqlite3.Connection, wakeups: Wakeups) -> None:
        self._driver, self._direct, self._wakeups = driver, direct, wakeups
        self._must_empty_the_log, self._last_commit_took = False, 0.0

    async def _fetch(self, sql: str, values: list[Any], is_quick: bool) -> Sequence[Any]:
        # SQLite has no list parameters, so `Among` reads its list from JSON.
        parameters = [json.dumps(value) if type(value) is list else value for value in values]
        if is_quick and all(len(value) <= _MOST_ROWS_AT_ONCE for value in values if type(value) is list):
            try:
                return self._direct.execute(sql, parameters).fetchall()
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY:
                    raise
        async with self._waiting_for_locks(BUSY_SECONDS):
            return list(await self._driver.execute_fetchall(sql, parameters))

    @asynccontextmanager
    async def _waiting_for_locks(self, seconds: float) -> AsyncIterator[None]:
        """A connection whose statement fails or is cancelled gets closed, so then there is nothing to put back."""
        self._direct.execute(f"PRAGMA busy_timeout={int(seconds * 1000)}")
        yield
        self._direct.execute("PRAGMA busy_timeout=0")

    async def _write(self, sql: str, rows: list[list[Any]]) -> None:
        size = sum([len(value) for row in rows for value in row if type(value) is str or type(value) is bytes])
        if len(rows) <= _MOST_ROWS_AT_ONCE and size <= _MOST_BYTES_AT_ONCE:
            self._direct.executemany(sql, rows)
        else:
            await self._driver.executemany(sql, rows)

    async def begin(self) -> None:
        # The driver would begin only at the first write, leaving the SELECT outside the transaction.
        await self._fetch("BEGIN IMMEDIATE", [], is_quick=True)

    async def lock(self, name: Lock) -> None:
        """Do nothing, since `begin` has locked the whole database."""

    async def allow(self, seconds: float) -> None:
        """Do nothing, since SQLite never ends a slow transaction."""

    def erase_old_versions(self) -> None:
        self._must_empty_the_log = True

    async def _empty_the_log(self) -> None:
        """The write-ahead log has old pages. If a reader is in the way, this is tried again after the next commit."""
        async with self._waiting_for_locks(_SECONDS_FOR_READERS):
            with suppress(sqlite3.Error):
                ((is_blocked, _, _),) = await self._driver.execute_fetchall("PRAGMA wal_checkpoint(TRUNCATE)")
                self._must_empty_the_log = bool(is_blocked)

    async def commit(self, announce: bool, is_alone: bool = False) -> None:
        began = time.monotonic()
        if is_alone and self._last_commit_took < _A_QUICK_COMMIT:
            self._direct.commit()
        else:
            await self._driver.commit()
        self._last_commit_took = time.monotonic() - began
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
        direct: list[sqlite3.Connection] = []

        def open_it() -> sqlite3.Connection:
            direct.append(
                sqlite3.connect(self.path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
            )
            return direct[0]

        # This is shielded, because a connection that is lost keeps its thread, and so the process, alive.
        with anyio.CancelScope(shield=True):
            driver = await aiosqlite.Connection(open_it, iter_chunk_size=64)
            try:
                await driver.executescript("".join(f"PRAGMA {pragma};" for pragma in (*_PRAGMAS, "busy_timeout=0")))
            except BaseException:
                await driver.close()
                raise
        return _Connection(driver, direct[0], self._wakeups)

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

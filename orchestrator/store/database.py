"""What the store needs of a database. Statements are compiled once, and go straight to the driver."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import anyio
from sqlalchemy import ClauseElement, ColumnElement, Dialect, bindparam
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from schemas.errors import BideError

if TYPE_CHECKING:
    from sqlalchemy import Connection as SyncConnection
    from sqlalchemy.ext.asyncio import AsyncEngine

T = TypeVar("T")
Values = Mapping[str, Any]
Lock = Literal["numbers", "events", "format"]
_READERS = 3
_PATIENCE = 10
"""Seconds for which a server that has gone away is waited for."""


class Among(FunctionElement[Any]):
    """`column IN` a list parameter, as one statement whatever the list's length."""

    inherit_cache = True

    def __init__(self, column: ColumnElement[Any], parameter: str) -> None:
        super().__init__(column, bindparam(parameter))


@lru_cache(maxsize=256)
def _compiled(dialect: Dialect, statement: ClauseElement, keys: tuple[str, ...]) -> tuple[str, list[tuple[str, Any]]]:
    compiled = statement.compile(dialect=dialect, column_keys=list(keys), compile_kwargs={"render_postcompile": True})
    assert isinstance(compiled, SQLCompiler)
    constants = compiled.params or {}
    return compiled.string, [(name, constants[name]) for name in compiled.positiontup or ()]


class Connection(ABC):
    dialect: ClassVar[Dialect]

    async def fetch(self, statement: ClauseElement, values: Values | None = None) -> Sequence[Any]:
        given = values or {}
        sql, parameters = _compiled(self.dialect, statement, tuple(given))
        return await self._fetch(sql, [given.get(name, constant) for name, constant in parameters])

    async def write(self, statement: ClauseElement, rows: Sequence[Values]) -> None:
        sql, parameters = _compiled(self.dialect, statement, tuple(rows[0]))
        await self._write(sql, [[row.get(name, constant) for name, constant in parameters] for row in rows])

    @abstractmethod
    async def _fetch(self, sql: str, values: list[Any]) -> Sequence[Any]: ...

    @abstractmethod
    async def _write(self, sql: str, rows: list[list[Any]]) -> None: ...

    @abstractmethod
    async def begin(self) -> None: ...

    @abstractmethod
    async def lock(self, name: Lock) -> None:
        """Until the transaction ends, no other gets past this call."""

    @abstractmethod
    async def allow(self, seconds: float) -> None:
        """The transaction is about to compute for that long, and has not frozen."""

    @abstractmethod
    async def commit(self, announce: bool) -> None:
        """With `announce`, the other processes are woken."""

    @abstractmethod
    async def close(self) -> None:
        """Whatever is not committed is undone."""


class Database(ABC):
    is_shared: ClassVar[bool]
    """Between hosts."""
    errors: ClassVar[tuple[type[Exception], ...]]
    version_table: ClassVar[str]
    """The table in which Alembic keeps the number of the stored format."""
    name: str
    """With no password in it."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []
        self._readers = asyncio.Semaphore(_READERS)

    @abstractmethod
    async def connect(self) -> Connection: ...

    @abstractmethod
    def engine(self) -> "AsyncEngine":
        """For migrating and copying. Its transactions see one moment."""

    @abstractmethod
    async def revision(self) -> str | None:
        """Of the stored format. None if there are no tables yet."""

    @abstractmethod
    def prepare_upgrade(self, connection: "SyncConnection") -> None:
        """Do whatever must come before Alembic runs, in its transaction."""

    @abstractmethod
    async def now(self) -> float:
        """The clock that leases go by."""

    @abstractmethod
    def listen(self, woken: Callable[[], None]) -> None:
        """Call it when another process commits. Called again now and then, to mend a broken connection."""

    @abstractmethod
    async def verify(self) -> None:
        """Raise if it is damaged."""

    @abstractmethod
    def _next_step(self, error: BaseException) -> str: ...

    def _will_pass(self, error: Exception) -> bool:
        return False

    def refusal(self, error: BaseException) -> BideError:
        cause = str(error).strip().partition("\n")[0] or "it did not answer in time"
        return BideError("store_error", f"The database {self.name} cannot be used: {cause}. {self._next_step(error)}")

    async def with_retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Through a deadlock, or a restart of the server."""
        give_up = time.monotonic() + _PATIENCE
        while True:
            try:
                return await attempt()
            except self.errors as error:
                if not self._will_pass(error) or time.monotonic() > give_up:
                    raise self.refusal(error) from error
            await asyncio.sleep(0.05)

    async def read(self, query: ClauseElement, values: Values | None = None) -> Sequence[Any]:
        """Never waits for the writer."""
        async with self._readers:
            return await self.with_retry(lambda: self._read(query, values))

    async def _read(self, query: ClauseElement, values: Values | None) -> Sequence[Any]:
        connection = self._idle.pop() if self._idle else await self.connect()
        try:
            rows = await connection.fetch(query, values)
        except BaseException:
            with anyio.CancelScope(shield=True):
                await connection.close()
            raise
        self._idle.append(connection)
        return rows

    async def aclose(self) -> None:
        while self._idle:
            await self._idle.pop().close()

"""What the store needs of a database. Statements are compiled once, and go straight to the driver."""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar

import anyio
from sqlalchemy import ClauseElement, ColumnElement, Dialect, Executable, bindparam
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from schemas.errors import BideError

if TYPE_CHECKING:
    from sqlalchemy import Connection as SyncConnection
    from sqlalchemy.ext.asyncio import AsyncEngine

T = TypeVar("T")
Query = TypeVar("Query", bound=Executable)
Values = Mapping[str, Any]
Lock = Literal["numbers", "events", "format", "accounts"]
_MAX_READERS = 3
_RETRY_SECONDS = 10
"""How long to keep trying after a temporary error, such as a server that is restarting."""


class Among(FunctionElement[Any]):
    """The condition that a column's value is in a list parameter. Its SQL is the same for a list of any length."""

    inherit_cache = True

    def __init__(self, column: ColumnElement[Any], parameter: str) -> None:
        super().__init__(column, bindparam(parameter))


def quick(statement: Query) -> Query:
    """Mark a query as one that only looks rows up by their keys, so that it need not leave the event loop."""
    return statement.execution_options(is_quick=True)


@lru_cache(maxsize=256)
def _compiled(dialect: Dialect, statement: ClauseElement, keys: tuple[str, ...]) -> tuple[str, list[tuple[str, Any]]]:
    """Return the statement's SQL, and its parameters in order, each with the value that the statement gives it."""
    compiled = statement.compile(dialect=dialect, column_keys=list(keys), compile_kwargs={"render_postcompile": True})
    assert isinstance(compiled, SQLCompiler)
    constants = compiled.params or {}
    return compiled.string, [(name, constants[name]) for name in compiled.positiontup or ()]


class Connection(ABC):
    """One connection to the database. A subclass adapts it to a driver."""

    dialect: ClassVar[Dialect]

    async def fetch(self, statement: ClauseElement, values: Values | None = None) -> Sequence[Any]:
        given = values or {}
        sql, parameters = _compiled(self.dialect, statement, tuple(given))
        is_quick = isinstance(statement, Executable) and "is_quick" in statement.get_execution_options()
        return await self._fetch(sql, [given.get(name, constant) for name, constant in parameters], is_quick)

    async def write(self, statement: ClauseElement, rows: Sequence[Values]) -> None:
        """Run the statement once for each row."""
        sql, parameters = _compiled(self.dialect, statement, tuple(rows[0]))
        await self._write(sql, [[row.get(name, constant) for name, constant in parameters] for row in rows])

    @abstractmethod
    async def _fetch(self, sql: str, values: list[Any], is_quick: bool) -> Sequence[Any]: ...

    @abstractmethod
    async def _write(self, sql: str, rows: list[list[Any]]) -> None: ...

    @abstractmethod
    async def begin(self) -> None: ...

    @abstractmethod
    async def lock(self, name: Lock) -> None:
        """Take the named lock, and keep it until the transaction ends."""

    @abstractmethod
    async def allow(self, seconds: float) -> None:
        """Give the transaction that many more seconds to compute before it is taken to have frozen."""

    @abstractmethod
    def erase_old_versions(self) -> None:
        """Once this transaction has committed, erase what it replaced from the disk, as far as the database can."""

    @abstractmethod
    async def commit(self, announce: bool, is_alone: bool = False) -> None:
        """Commit the transaction. With `announce`, also wake the other processes.

        `is_alone` says that nothing else is waiting to be written, so there is no gain in leaving the event loop.
        """

    @abstractmethod
    async def close(self) -> None:
        """Close the connection, and undo whatever was not committed."""


class Database(ABC):
    """A database of either kind, with a small pool of connections for reading."""

    is_shared: ClassVar[bool]
    """Whether several hosts can use the database at once."""
    errors: ClassVar[tuple[type[Exception], ...]]
    """The exceptions that the driver raises when the database fails."""
    version_table: ClassVar[str]
    """The table in which Alembic keeps the number of the stored format."""
    name: str
    """What messages call the database. It never includes a password."""

    def __init__(self) -> None:
        self._idle: list[Connection] = []
        self._readers = asyncio.Semaphore(_MAX_READERS)

    @abstractmethod
    async def connect(self) -> Connection: ...

    @abstractmethod
    def engine(self) -> "AsyncEngine":
        """Return a SQLAlchemy engine for migrating and copying. Its transactions read a consistent view."""

    @abstractmethod
    async def revision(self) -> str | None:
        """Return the number of the stored format, or None if there are no tables yet."""

    @abstractmethod
    def prepare_upgrade(self, connection: "SyncConnection") -> None:
        """Do whatever must come before Alembic runs, in its transaction."""

    @abstractmethod
    def has_words(self, ticket: ColumnElement[Any], beginnings: Sequence[str], within: range) -> ColumnElement[bool]:
        """Build the condition that a ticket is in that range, and has a word with each of those beginnings."""

    @abstractmethod
    async def now(self) -> float:
        """Return the time by the clock that leases use, in seconds since the epoch."""

    @abstractmethod
    def listen(self, on_commit: Callable[[], None]) -> None:
        """Arrange for `on_commit` to be called when another process commits.

        This method is called again now and then, so that it can replace a broken connection.
        """

    @abstractmethod
    async def verify(self) -> None:
        """Raise an error if the database is damaged or cannot be reached."""

    @abstractmethod
    def _next_step(self, error: BaseException) -> str:
        """Return a sentence that tells a person what to do about the error."""

    def _is_temporary(self, error: Exception) -> bool:
        return False

    def refusal(self, error: BaseException) -> BideError:
        """Turn a driver's error into one that names the database and says what to do next."""
        cause = str(error).strip().partition("\n")[0] or "it did not answer in time"
        return BideError("store_error", f"The database {self.name} cannot be used: {cause}. {self._next_step(error)}")

    async def with_retry(self, attempt: Callable[[], Awaitable[T]]) -> T:
        """Run `attempt`, and try again after a deadlock or a restart of the server."""
        give_up_at = time.monotonic() + _RETRY_SECONDS
        while True:
            try:
                return await attempt()
            except self.errors as error:
                if not self._is_temporary(error) or time.monotonic() > give_up_at:
                    raise self.refusal(error) from error
            await asyncio.sleep(0.05)

    async def read(self, query: ClauseElement, values: Values | None = None) -> Sequence[Any]:
        """Run a query on a connection from the pool, so that it never waits for the writer."""
        # Other tasks must get to run, even beside one that does nothing but quick reads.
        await asyncio.sleep(0)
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

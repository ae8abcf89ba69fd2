"""The one writer. It takes every request that is waiting, commits them together, and only then answers."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import PydanticSerializationError
from sqlalchemy import ClauseElement

from orchestrator.lifecycle.commands import Claim, Command
from orchestrator.lifecycle.draft import Change
from orchestrator.store.backends.database import Connection, Database, Values
from orchestrator.store.reading.decoding import TicketDecoder
from orchestrator.store.writing.listeners import Listeners
from orchestrator.store.writing.transaction import Transaction
from schemas.values import Clock

_LARGEST_BATCH = 500
Work = Callable[[Transaction], Awaitable[Any]]


@dataclass
class Request:
    """Some work for a commit. `ticket` is loaded beforehand."""

    ticket: int | None
    work: Work
    if_free: bool = False
    """Whether it is to fail as stale, and not wait, if another host has locked that ticket."""
    future: asyncio.Future[Any] = field(default_factory=lambda: asyncio.get_running_loop().create_future())
    result: Any = None
    error: Exception | None = None

    @classmethod
    def to_apply(cls, ticket: int, command: Command, key: str | None = None) -> "Request":
        return cls(ticket, lambda transaction: transaction.apply(ticket, command, key), isinstance(command, Claim))


NextSteps = Callable[[Sequence[Change | None]], list[Request]]
"""Is shown the changes that are about to be committed, and returns the requests that are to join that commit.

None among the changes stands for a write that is not reported ticket by ticket, such as a hold or a large import.
"""


class Writer:
    def __init__(self, database: Database, listeners: Listeners, clock: Clock, decoder: TicketDecoder) -> None:
        self._decoder = decoder
        self._database, self._listeners, self._clock = database, listeners, clock
        self._waiting: list[Request] = []
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None
        self._sources: list[NextSteps] = []

    @contextmanager
    def asking(self, source: NextSteps) -> Iterator[None]:
        """Ask that source before each commit, until the block ends."""
        self._sources.append(source)
        try:
            yield
        finally:
            self._sources.remove(source)

    def send(self, request: Request) -> asyncio.Future[Any]:
        """Queue the request, and return a future that has its result once it is committed.

        Requests are done in the order in which they are sent, even if the caller stops waiting.
        """
        self._waiting.append(request)
        # This is a plain task, outside every cancel scope, because nothing may cancel a transaction midway.
        if self._task is None:
            self._task = asyncio.get_running_loop().create_task(self._drain(), context=contextvars.Context())
        return request.future

    def request(self, work: Work) -> asyncio.Future[Any]:
        return self.send(Request(None, work))

    async def execute(self, statement: ClauseElement, values: Values | None = None, announce: bool = True) -> None:
        """Write something that belongs to no ticket."""
        await self.request(lambda transaction: transaction.execute(statement, values, announce))

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._commit()
        finally:
            self._task = None

    async def _commit(self) -> None:
        """Commit one batch and answer its requests. If the transaction fails, they all get its error."""
        batch: list[Request] = []
        try:
            transaction = await self._database.with_retry(lambda: self._prepare(batch))
            # A commit of one ticket, with nothing queued behind it, keeps nobody waiting if it blocks the event loop.
            is_alone = len({change and change.ticket.id for change in transaction.changes}) == 1 and not self._waiting
            await transaction.connection.commit(bool(transaction.changes), is_alone)
        except Exception as error:
            await self._disconnect()
            for request in self._fill(batch):
                request.error = self._database.refusal(error) if isinstance(error, self._database.errors) else error
        else:
            self._listeners.publish(transaction.changes)
        for request in batch:
            if request.future.done():
                continue
            if request.error:
                request.future.set_exception(request.error)
            else:
                request.future.set_result(request.result)

    def _fill(self, batch: list[Request]) -> list[Request]:
        """Move waiting requests into the batch, unless an earlier attempt has filled it, and return it."""
        if not batch:
            batch.extend(self._waiting[:_LARGEST_BATCH])
            self._waiting = self._waiting[_LARGEST_BATCH:]
        return batch

    async def _prepare(self, batch: list[Request], is_careful: bool = False) -> Transaction:
        """Do all of the batch's work except the commit.

        A failed attempt is rolled back whole, so trying again writes nothing twice. Tickets are usually encoded at the
        end, where one that cannot be stored fails the whole batch. The batch is then redone with `is_careful`, which
        encodes after each request, so that only the request at fault fails.
        """
        try:
            connection = self._connection = self._connection or await self._database.connect()
            await connection.begin()
            transaction = Transaction(connection, self._clock(), self._decoder, is_careful)
            # The batch is filled only now, so that it has the requests that arrived during the wait for the lock.
            self._fill(batch)
            wanted = [(request.ticket, request.if_free) for request in batch if request.ticket is not None]
            await transaction.load([ticket for ticket, if_free in wanted if not if_free])
            await transaction.load_if_free([ticket for ticket, if_free in wanted if if_free])
            await self._do(batch, transaction)
            for next_steps in tuple(self._sources):
                added = next_steps(transaction.changes)
                batch += added
                await self._do(added, transaction)
            await transaction.rows.write(connection)
        except Exception as error:
            await self._disconnect()
            if isinstance(error, PydanticSerializationError) and not is_careful:
                return await self._prepare(batch, is_careful=True)
            raise
        return transaction

    async def _do(self, requests: list[Request], transaction: Transaction) -> None:
        for request in requests:
            try:
                request.result, request.error = await request.work(transaction), None
            except self._database.errors:
                raise
            except Exception as error:
                request.error = error

    async def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.close()

    async def close(self) -> None:
        if self._task:
            await asyncio.shield(self._task)
        await self._disconnect()

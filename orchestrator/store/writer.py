"""The one writer. It takes every request that is waiting, commits them together, and only then answers."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ClauseElement

from orchestrator.store.database import Connection, Database, Values
from orchestrator.store.decoding import TicketDecoder
from orchestrator.store.listeners import Listeners
from orchestrator.store.transaction import Transaction
from schemas.values import Clock

_LARGEST_BATCH = 500
Work = Callable[[Transaction], Awaitable[Any]]


@dataclass
class _Request:
    ticket: int | None
    work: Work
    if_free: bool
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, database: Database, listeners: Listeners, clock: Clock, decoder: TicketDecoder) -> None:
        self._decoder = decoder
        self._database, self._listeners, self._clock = database, listeners, clock
        self._waiting: list[_Request] = []
        self._task: asyncio.Task[None] | None = None
        self._connection: Connection | None = None

    def request(self, ticket: int | None, work: Work, if_free: bool = False) -> asyncio.Future[Any]:
        """Requests are done in the order in which they are made, whether or not the caller stays to hear.

        With `if_free`, a ticket that another host has locked is not waited for, and the request is stale.
        """
        loop = asyncio.get_running_loop()
        self._waiting.append(request := _Request(ticket, work, if_free, loop.create_future()))
        # A plain task, outside every cancel scope: nothing may cancel a transaction midway.
        if self._task is None:
            self._task = loop.create_task(self._drain(), context=contextvars.Context())
        return request.future

    async def execute(self, statement: ClauseElement, values: Values | None = None, announce: bool = True) -> None:
        """Write something that belongs to no ticket."""
        await self.request(None, lambda transaction: transaction.execute(statement, values, announce))

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._commit()
        finally:
            self._task = None

    async def _commit(self) -> None:
        batch: list[_Request] = []
        try:
            transaction = await self._database.with_retry(lambda: self._apply(batch))
            await transaction.connection.commit(announce=bool(transaction.changes))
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

    def _fill(self, batch: list[_Request]) -> list[_Request]:
        if not batch:
            batch[:], self._waiting = self._waiting[:_LARGEST_BATCH], self._waiting[_LARGEST_BATCH:]
        return batch

    async def _apply(self, batch: list[_Request]) -> Transaction:
        """All but the commit, so it can be tried again."""
        try:
            connection = self._connection = self._connection or await self._database.connect()
            await connection.begin()
            transaction = Transaction(connection, self._clock(), self._decoder)
            # Filled only now, so that it has the requests that came while the lock was waited for.
            await transaction.load([r.ticket for r in self._fill(batch) if r.ticket is not None and not r.if_free])
            await transaction.load_if_free([r.ticket for r in batch if r.ticket is not None and r.if_free])
            for request in batch:
                try:
                    request.result, request.error = await request.work(transaction), None
                except self._database.errors:
                    raise
                except Exception as error:
                    request.error = error
            await transaction.rows.write(connection)
        except Exception:
            await self._disconnect()
            raise
        return transaction

    async def _disconnect(self) -> None:
        if connection := self._connection:
            self._connection = None
            await connection.close()

    async def close(self) -> None:
        if self._task:
            await asyncio.shield(self._task)
        await self._disconnect()

"""The one writer. It takes every request that is waiting, commits them together, and only then answers."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ClauseElement

from orchestrator.lifecycle.draft import Change
from orchestrator.store.database import Connection, Database, Values
from orchestrator.store.decoding import TicketDecoder
from orchestrator.store.listeners import Listeners
from orchestrator.store.transaction import Transaction
from schemas.values import Clock

_LARGEST_BATCH = 500
Work = Callable[[Transaction], Awaitable[Any]]
Follower = Callable[[Sequence[Change | None]], None]
"""Is shown changes that have yet to be committed. The requests that it makes become part of the same commit."""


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
        self._followers: list[Follower] = []

    @contextmanager
    def following_up(self, follower: Follower) -> Iterator[None]:
        self._followers.append(follower)
        try:
            yield
        finally:
            self._followers.remove(follower)

    def request(self, ticket: int | None, work: Work, if_free: bool = False) -> asyncio.Future[Any]:
        """Queue some work, and return a future that has its result once it is committed.

        Requests are done in the order in which they are made, even if the caller stops waiting. `ticket` is loaded
        beforehand. With `if_free`, the request fails as stale if another host has locked that ticket.
        """
        loop = asyncio.get_running_loop()
        request = _Request(ticket, work, if_free, loop.create_future())
        self._waiting.append(request)
        # This is a plain task, outside every cancel scope, because nothing may cancel a transaction midway.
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
        """Commit one batch and answer its requests. If the transaction fails, they all get its error."""
        batch: list[_Request] = []
        try:
            transaction = await self._database.with_retry(lambda: self._prepare(batch))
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
        """Move waiting requests into the batch, unless an earlier attempt has filled it, and return it."""
        if not batch:
            batch.extend(self._waiting[:_LARGEST_BATCH])
            self._waiting = self._waiting[_LARGEST_BATCH:]
        return batch

    async def _prepare(self, batch: list[_Request]) -> Transaction:
        """Do all of the batch's work except the commit, so that it is safe to try again."""
        try:
            connection = self._connection = self._connection or await self._database.connect()
            await connection.begin()
            transaction = Transaction(connection, self._clock(), self._decoder)
            # The batch is filled only now, so that it has the requests that arrived during the wait for the lock.
            self._fill(batch)
            wanted = [(request.ticket, request.if_free) for request in batch if request.ticket is not None]
            await transaction.load([ticket for ticket, if_free in wanted if not if_free])
            await transaction.load_if_free([ticket for ticket, if_free in wanted if if_free])
            await self._do(batch, transaction)
            for follower in tuple(self._followers):
                earlier = len(self._waiting)
                follower(transaction.changes)
                added, self._waiting = self._waiting[earlier:], self._waiting[:earlier]
                batch += added
                await self._do(added, transaction)
            await transaction.rows.write(connection)
        except Exception:
            await self._disconnect()
            raise
        return transaction

    async def _do(self, requests: list[_Request], transaction: Transaction) -> None:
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

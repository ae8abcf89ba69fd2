"""The one writer. It takes every request that is waiting, commits them together, and only then answers."""

import asyncio
import contextvars
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, Executable
from sqlalchemy.exc import DBAPIError

from orchestrator.lifecycle.draft import Change
from orchestrator.store.changes import Changes
from orchestrator.store.database import Database
from orchestrator.store.transaction import Transaction
from schemas.values import Clock

_LARGEST_BATCH = 500


@dataclass
class _Request:
    ticket: int | None
    work: Callable[[Transaction], Any]
    future: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Writer:
    def __init__(self, database: Database, changes: Changes, clock: Clock) -> None:
        self._database, self._changes, self._clock = database, changes, clock
        self._waiting: list[_Request] = []
        self._task: asyncio.Task[None] | None = None

    def request(self, ticket: int | None, work: Callable[[Transaction], Any]) -> asyncio.Future[Any]:
        """Requests are done in the order in which they are made, whether or not the caller stays to hear."""
        loop = asyncio.get_running_loop()
        self._waiting.append(request := _Request(ticket, work, loop.create_future()))
        # A plain task, outside every cancel scope: nothing may cancel a transaction midway.
        if self._task is None:
            self._task = loop.create_task(self._drain(), context=contextvars.Context())
        return request.future

    async def execute(self, statement: Executable, announce: bool = True) -> int:
        """Write something that belongs to no ticket. Returns the number of rows."""
        return int(await self.request(None, lambda transaction: transaction.execute(statement, announce)))

    async def _drain(self) -> None:
        try:
            while self._waiting:
                await self._commit()
        finally:
            self._task = None

    async def _commit(self) -> None:
        batch: list[_Request] = []
        try:
            with self._database.explained():
                async with self._database.writer.begin() as connection:
                    batch = self._take()
                    changes = await connection.run_sync(self._apply, batch)
        except Exception as error:
            batch = batch or self._take()
            for request in batch:
                request.error = error
        else:
            if changes:
                self._changes.publish(changes)
        for request in batch:
            if request.future.done():
                continue
            if request.error:
                request.future.set_exception(request.error)
            else:
                request.future.set_result(request.result)

    def _take(self) -> list[_Request]:
        batch, self._waiting = self._waiting[:_LARGEST_BATCH], self._waiting[_LARGEST_BATCH:]
        return batch

    def _apply(self, connection: Connection, batch: list[_Request]) -> list[Change | None]:
        transaction = Transaction(connection, self._clock())
        transaction.load([request.ticket for request in batch if request.ticket is not None])
        for request in batch:
            try:
                request.result = request.work(transaction)
            except DBAPIError:
                raise
            except Exception as error:
                request.error = error
        transaction.rows.write(connection)
        return transaction.changes

    async def close(self) -> None:
        if self._task:
            await asyncio.shield(self._task)

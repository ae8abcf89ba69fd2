"""The store, as the rest of bide sees it."""

import asyncio
from collections.abc import Sequence
from pathlib import Path

from orchestrator.lifecycle.commands import Command, Spawn
from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.forks import Past
from orchestrator.lifecycle.record import Record
from orchestrator.store.changes import Changes
from orchestrator.store.cursors import Cursors
from orchestrator.store.database import Database
from orchestrator.store.holds import Holds
from orchestrator.store.leases import Leases
from orchestrator.store.migrate import migrate
from orchestrator.store.overview import Overview
from orchestrator.store.queue import Queue
from orchestrator.store.reads import Reads
from orchestrator.store.writer import Writer
from schemas.tickets import NewTicket
from schemas.values import Clock


class Store:
    def __init__(self, data: Path, clock: Clock) -> None:
        self.data = data
        self.changes = Changes(data)
        self._database = Database(data / "bide.db")
        self._writer = Writer(self._database, self.changes, clock)
        self.reads = Reads(self._database)
        self.overview = Overview(self._database)
        self.cursors = Cursors(self._database, self._writer)
        self.queue = Queue(self._database)
        self.holds = Holds(self._database, self._writer)
        self.leases = Leases(self._database, self._writer, data)

    async def open(self) -> None:
        await migrate(self._database, self.data)

    async def close(self) -> None:
        await self._writer.close()
        self.changes.close()
        await self._database.close()

    async def verify(self) -> None:
        await self._database.verify()

    def submit(self, specs: Sequence[NewTicket], by: str) -> asyncio.Future[list[Record]]:
        return self._writer.request(None, lambda transaction: transaction.submit(specs, by))

    def spawn(self, parent: int, command: Spawn) -> asyncio.Future[int]:
        return self._writer.request(parent, lambda transaction: transaction.spawn(parent, command))

    def fork(self, past: Past, by: str) -> asyncio.Future[Record]:
        return self._writer.request(None, lambda transaction: transaction.fork(past, by))

    def apply(self, ticket: int, command: Command, key: str | None = None) -> asyncio.Future[Change]:
        """Done once the change is durable. A `key` that was used before changes nothing."""
        return self._writer.request(ticket, lambda transaction: transaction.apply(ticket, command, key))

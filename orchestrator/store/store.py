"""The store, as the rest of bide sees it."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import aclosing
from pathlib import Path

from orchestrator.lifecycle.commands import Command, Spawn, Undo
from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.rules.forks import Past
from orchestrator.store import presence
from orchestrator.store.backends.database import Database
from orchestrator.store.backends.sqlite import Sqlite
from orchestrator.store.holds import Holds
from orchestrator.store.leases import Leases
from orchestrator.store.migrate import migrate, restore
from orchestrator.store.reading.decoding import TicketDecoder
from orchestrator.store.reading.overview import Overview
from orchestrator.store.reading.queue import Queue
from orchestrator.store.reading.reads import Reads
from orchestrator.store.schedules import Schedules
from orchestrator.store.sources import Cursors, Records
from orchestrator.store.tokens import TokenRows
from orchestrator.store.transcripts import Transcripts
from orchestrator.store.writing.listeners import Listeners
from orchestrator.store.writing.writer import Request, Writer
from schemas.actors import Actor
from schemas.attachments import Upload
from schemas.errors import BideError, how_to_install
from schemas.tickets import NewTicket
from schemas.values import Clock

FILE = "bide.db"
_COPIED = "copied-to"
"""The name of the file that records which PostgreSQL database the SQLite file was copied into."""


def choose_database(data: Path, url: str | None, lease: float) -> Database:
    """Return the PostgreSQL database at that URL or, with no URL, the SQLite file in the data folder."""
    if not url:
        return Sqlite(data / FILE)
    if not url.startswith(("postgresql://", "postgres://")):
        raise BideError("invalid_config", "database: give a postgresql:// URL, or leave it out for SQLite.")
    try:
        from orchestrator.store.backends.postgres import Postgres
    except ImportError:
        raise BideError("invalid_config", f"PostgreSQL needs its driver. {how_to_install('postgres')}") from None
    return Postgres(url, stall=max(lease / 6, 1))


class Store:
    """One project's stored data. Its attributes are its parts, each for one subject.

    A method that changes tickets queues its request at once, and returns a future that is done when the change has
    been committed.
    """

    def __init__(self, data: Path, database: Database, clock: Clock) -> None:
        self.data, self._database, self.is_shared = data, database, database.is_shared
        self.name, self.host = database.name, presence.host(data)
        self.listeners = Listeners(database)
        decoder = TicketDecoder()
        self._writer = Writer(self._database, self.listeners, clock, decoder)
        self.send, self.asking = self._writer.send, self._writer.asking
        self.reads = Reads(self._database, decoder)
        self.overview = Overview(self._database)
        self.cursors = Cursors(self._database, self._writer)
        self.queue = Queue(self._database, self.host, decoder)
        self.tokens = TokenRows(self._database, self._writer)
        self.holds = Holds(self._database, self._writer)
        self.transcripts = Transcripts(self._database, self._writer)
        self.schedules = Schedules(self._writer)
        self.leases = Leases(self._database, self._writer, data)

    async def open(self) -> None:
        await migrate(self._database, self.data)
        if reason := self.left_behind():
            logging.getLogger("bide").warning("%s", reason)

    def left_behind(self) -> str | None:
        """Return a warning if this SQLite file has been copied into PostgreSQL, and should no longer be used."""
        mark = self.data / _COPIED
        if self.is_shared or not mark.exists():
            return None
        return (
            f"This is the SQLite file from before the copy to {mark.read_text()}. "
            f"Set BIDE_DATABASE, or to go back to this file, delete {mark}"
        )

    async def close(self) -> None:
        await self._writer.close()
        await self._database.aclose()
        self.listeners.close()

    def records_of(self, source: str) -> Records:
        return Records(self._database, self._writer, source)

    async def rename_paths(self, renamed: Mapping[str, str]) -> None:
        """Give the tickets of this host the paths that their workspaces have been moved to."""
        from orchestrator.store.copying import rename_paths

        await rename_paths(self._database, renamed, self.host if self.is_shared else None)

    async def verify(self) -> None:
        await self._database.verify()

    async def back_up(self, file: Path) -> int:
        from orchestrator.store.copying import back_up

        return await back_up(self._database, file)

    async def copy_from(self, file: Path | None) -> int:
        """Fill this empty database from a SQLite file, by default the project's own. Return the number of tickets."""
        if not file and not self.is_shared:
            raise BideError("invalid_input", "Set `database` or BIDE_DATABASE to the postgresql:// URL to copy into.")
        file = file or self.data / FILE
        if not file.is_file():
            raise BideError("not_found", f"There is no file {file}. Check the path.")
        if pids := " ".join(presence.running(self.data).values()):
            raise BideError("invalid_input", f"A scheduler is running here. End it first (kill {pids}).")
        async with aclosing(Sqlite(file)) as source:
            if not await source.revision():
                raise BideError("invalid_input", f"{file} is not a database of bide's. Name one, or a backup.")
            count = await restore(source, self._database, self.data)
        if self.is_shared:
            (self.data / _COPIED).write_text(self.name)
        return count

    def submit(
        self, specs: Sequence[NewTicket], by: Actor, uploads: tuple[Upload, ...] = (), are_attempts: bool = False
    ) -> asyncio.Future[list[Change]]:
        return self._writer.request(lambda transaction: transaction.submit(specs, by, uploads, are_attempts))

    def submit_many(
        self, specs: Sequence[NewTicket], by: Actor, uploads: tuple[Upload, ...]
    ) -> asyncio.Future[list[tuple[int, bool]]]:
        return self._writer.request(lambda transaction: transaction.submit_many(specs, by, uploads))

    def spawn(self, parent: int, command: Spawn) -> asyncio.Future[int]:
        return self._writer.request(lambda transaction: transaction.spawn(parent, command))

    def undo(self, ticket: int, command: Undo, key: str | None) -> asyncio.Future[Change]:
        return self._writer.request(lambda transaction: transaction.undo(ticket, command, key))

    def fork(self, past: Past, by: Actor, key: str | None) -> asyncio.Future[Change]:
        return self._writer.request(lambda transaction: transaction.fork(past, by, key))

    def apply(self, ticket: int, command: Command, key: str | None = None) -> asyncio.Future[Change]:
        """Apply a command to a ticket. If the `key` has been used before, nothing changes."""
        return self.send(Request.to_apply(ticket, command, key))

"""Upgrades, copies and backs up a whole database, of either kind and in any format."""

import json
import os
import tempfile
from collections.abc import AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from alembic import command
from alembic.config import Config
from sqlalchemy import Connection, MetaData, func, insert, inspect, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import AsyncConnection

from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from orchestrator.store.backends.sqlite import Sqlite
from orchestrator.store.reading.decoding import WHOLE_TICKETS, TicketDecoder
from orchestrator.store.writing.rows import words_of
from schemas.errors import BideError

SCRIPTS = Path(__file__).with_name("migrations")
_NOT_COPIED = ("alembic_version", "schedulers", "ticket_words_index")
"""These are the beginnings of names. The last is an index, which fills itself."""
_NOTE_THE_MOVE = (
    "UPDATE journal SET body = :moved || substr(body, 2) "
    """WHERE (body LIKE '{"call"\\:"act"%' OR body LIKE '{"waiting"\\:"act"%')"""
)
"""A flow knows an action by a digest of its arguments. To find it again, it has to know what the paths were."""


@asynccontextmanager
async def _transaction(database: Database) -> AsyncIterator[AsyncConnection]:
    try:
        async with database.engine().begin() as connection:
            yield connection
    except DBAPIError as error:
        raise database.refusal(error.orig or error) from error
    except database.errors as error:
        raise database.refusal(error) from error


async def upgrade(database: Database, revision: str) -> None:
    def run(connection: Connection) -> None:
        database.prepare_upgrade(connection)
        config = Config(attributes={"connection": connection, "version_table": database.version_table})
        config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
        command.upgrade(config, revision)
        if revision == t.FORMAT:
            _add_missing_words(connection)

    async with _transaction(database) as connection:
        await connection.run_sync(run)


def _add_missing_words(connection: Connection) -> None:
    """Index the tickets from before there was a search. One that cannot be read is left out."""
    ticket, last = t.tickets.c.id, 0
    page = WHOLE_TICKETS.where(ticket.not_in(select(t.ticket_words.c.ticket))).order_by(ticket).limit(500)
    while rows := connection.execute(page.where(ticket > last)).all():
        last = rows[-1][0]
        if found := [{"ticket": it.id, "words": words_of(it)} for it in TicketDecoder().decode_all(map(tuple, rows))]:
            connection.execute(insert(t.ticket_words), found)


async def copy(source: Database, target: Database) -> int:
    """Copy the source, as it is at one moment, into an empty target, and return the number of tickets.

    Everything is copied or nothing is. Both databases must be in the same format.
    """
    known = MetaData()
    async with _transaction(source) as reading, _transaction(target) as writing:
        # A PostgreSQL database may have another program's tables too. The other side is a SQLite file of bide's own.
        sqlite_side = reading if target.is_shared else writing
        names = await sqlite_side.run_sync(lambda connection: inspect(connection).get_table_names())
        to_copy = [name for name in names if not name.startswith(_NOT_COPIED)]
        await writing.run_sync(lambda connection: known.reflect(connection, only=to_copy))
        count_tickets = select(func.count()).select_from(known.tables["tickets"])
        if await writing.scalar(count_tickets):
            raise BideError("invalid_input", f"The database {target.name} has tickets already. Use an empty one.")
        for table in known.sorted_tables:
            if table.name == "cursors":
                await writing.execute(table.delete())
            stored = select(*(column for column in table.c if column.computed is None))
            at_once = 1 if table.name == "attached_files" else 500
            streamed = await reading.stream(stored, execution_options={"yield_per": at_once})
            async for rows in streamed.mappings().partitions():
                await writing.execute(insert(table), [dict(row) for row in rows])
        if target.is_shared:
            await writing.execute(
                text("SELECT setval(pg_get_serial_sequence('events', 'position'), max(position)) FROM events")
            )
        return await writing.scalar(count_tickets) or 0


async def rename_paths(database: Database, renamed: Mapping[str, str], host: str | None) -> None:
    """Replace the beginnings of paths in all that a later turn reads. History keeps the paths as they were."""
    of_the_host = "SELECT id FROM tickets" + (" WHERE host = :host" if host else "")
    of_host, moved = {"host": host} if host else {}, f'{{"moved":{json.dumps(renamed, ensure_ascii=False)},'
    keys = {"tickets": "id"} | dict.fromkeys(("attentions", "past_states", "inputs", "journal"), "ticket")
    async with _transaction(database) as connection:
        for paths in renamed.items():
            old, new = (json.dumps(path, ensure_ascii=False)[1:-1] for path in paths)
            for table, key in keys.items():
                changed = "replace(body, :old, :new)"
                statement = f"UPDATE {table} SET body = {changed} WHERE body != {changed} AND {key} IN ({of_the_host})"
                await connection.execute(text(statement), {"old": old, "new": new} | of_host)
        await connection.execute(text(f"{_NOTE_THE_MOVE} AND ticket IN ({of_the_host})"), {"moved": moved} | of_host)


async def back_up(database: Database, file: Path) -> int:
    """Copy the database to a SQLite file, and return the number of tickets. The file appears only once it is whole."""
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            draft = Path(scratch, file.name)
            draft.touch(mode=0o600)
            async with aclosing(Sqlite(draft)) as target:
                await upgrade(target, await database.revision() or "")
                count = await copy(database, target)
            os.replace(draft, file)
    except OSError as error:
        raise BideError("store_error", f"{file} cannot be written: {error.strerror}. Choose another place.") from None
    return count

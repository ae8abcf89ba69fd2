"""The rows of agents' transcripts. Writing them changes no ticket and wakes nobody, so their readers poll."""

from collections.abc import Sequence

from sqlalchemy import BigInteger, Integer, bindparam, select, text

from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from orchestrator.store.reading.decoding import could_exist, no_ticket
from orchestrator.store.writing.transaction import Transaction
from orchestrator.store.writing.writer import Writer
from schemas.events import Entry

PAGE = 500
_entry = t.transcripts.c
_OF = bindparam("of", type_=Integer)
_ADD = text(
    "INSERT INTO transcripts (ticket, position, body) VALUES (:ticket, :position, :body) ON CONFLICT DO NOTHING"
)
_OF_A_TICKET = select(_entry.body).where(_entry.ticket == _OF)
_AFTER = (
    _OF_A_TICKET.where(_entry.position > bindparam("after", type_=BigInteger)).order_by(_entry.position).limit(PAGE)
)
_LAST = (
    _OF_A_TICKET.where(_entry.position < bindparam("before", type_=BigInteger))
    .order_by(_entry.position.desc())
    .limit(bindparam("most", type_=Integer))
)
_STANDING = select(t.tickets.c.phase, t.tickets.c.owner).where(t.tickets.c.id == _OF)


class Transcripts:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def add(self, entries: Sequence[Entry]) -> None:
        """An entry that is already there is passed over, so a write that may have failed can be repeated."""
        rows = [{"ticket": it.ticket, "position": it.position, "body": it.model_dump_json()} for it in entries]

        async def write(transaction: Transaction) -> None:
            await transaction.connection.write(_ADD, rows)

        await self._writer.request(write)

    async def after(self, ticket: int, position: int) -> list[Entry]:
        """Return the next page of entries."""
        rows = await self._database.read(_AFTER, {"of": ticket, "after": position})
        return [Entry.model_validate_json(body) for (body,) in rows]

    async def last(self, ticket: int, most: int, before: int | None) -> list[Entry]:
        rows = await self._database.read(_LAST, {"of": ticket, "most": most, "before": before or 2**63 - 1})
        return [Entry.model_validate_json(body) for (body,) in reversed(rows)]

    async def is_complete(self, ticket: int) -> bool:
        """Say whether the ticket and its last turn have ended. This does not read the ticket's body."""
        rows = await self._database.read(_STANDING, {"of": ticket}) if could_exist(ticket) else ()
        if not rows:
            raise no_ticket(ticket)
        phase, owner = rows[0]
        return bool(phase.startswith("ended")) and owner is None

"""What people and programs read: tickets, Attentions, history."""

import json
from collections.abc import AsyncIterator, Collection, Set
from functools import cache
from typing import Any, get_args

from pydantic import TypeAdapter
from sqlalchemy import Select, Table, bindparam, func, literal, select, tuple_, union_all

from orchestrator.lifecycle.phases import phase
from orchestrator.lifecycle.state import TicketState
from orchestrator.store import tables as t
from orchestrator.store.backends.database import Among, Database, quick
from orchestrator.store.reading.decoding import WHOLE_TICKETS, TicketDecoder, could_exist, decode_each, state_adapter
from orchestrator.store.reading.finding import Finder, in_scope, labelled
from schemas.attentions import Attention, Resolution
from schemas.events import Event, EventFilter, EventType
from schemas.inputs import Input
from schemas.tickets import Scope, TicketFilter
from schemas.work import Diff

_PAGE = 1000
_TICKETS_PER_READ = 200
"""This many tickets can be decoded at once without holding up a screen."""
_TICKET = quick(WHOLE_TICKETS.where(t.tickets.c.id == bindparam("id")))
_TICKETS = WHOLE_TICKETS.where(Among(t.tickets.c.id, "ids"))
_CHANGED_AFTER = (
    select(t.events.c.ticket, t.events.c.position)
    .where(t.events.c.position > bindparam("after"))
    .order_by(t.events.c.position)
)
_LAST_POSITION = select(func.max(t.events.c.position))


def _rows_after(table: Table) -> Select[Any, Any, Any]:
    """Build a query for a range of one ticket's rows in that table, each marked with the table's name."""
    return select(literal(table.name).label("source"), table.c.number, table.c.body).where(
        table.c.ticket == bindparam("id"),
        table.c.number > bindparam(f"{table.name}_after"),
        table.c.number <= bindparam(f"{table.name}_upto"),
    )


_FOR_A_TURN = quick(union_all(_rows_after(t.inputs), _rows_after(t.journal)).order_by("number"))


@cache
def _input_adapter() -> TypeAdapter[Input]:
    return TypeAdapter(Input)


class Reads:
    def __init__(self, database: Database, decoder: TicketDecoder) -> None:
        self._read, self._decoder = database.read, decoder
        self.finding = Finder(database)

    async def ticket(self, number: int) -> TicketState:
        rows = await self._read(_TICKET, {"id": number}) if could_exist(number) else ()
        found = self._decoder.decode_all(rows)
        if not found:
            raise self._decoder.why_missing(number)
        return found[0]

    async def ticket_with_key(self, key: str) -> int | None:
        rows = await self._read(select(t.keys.c.ticket).where(t.keys.c.key == bindparam("wanted")), {"wanted": key})
        return rows[0][0] if rows else None

    async def has_a_key_with(self, part: str) -> bool:
        """This reads every key, so it is only for what is seldom asked."""
        return bool(await self._read(select(t.keys.c.ticket).where(t.keys.c.key.contains(part)).limit(1)))

    async def some(self, numbers: Collection[int]) -> list[TicketState]:
        """Return the tickets with those numbers in that order, leaving out any that are missing or unreadable."""
        wanted = sorted(numbers) if isinstance(numbers, Set) else list(numbers)
        found: list[TicketState] = []
        for start in range(0, len(wanted), _TICKETS_PER_READ):
            rows = await self._read(_TICKETS, {"ids": wanted[start : start + _TICKETS_PER_READ]})
            found += self._decoder.decode_all(rows)
        places = {number: place for place, number in enumerate(wanted)}
        return sorted(found, key=lambda ticket: places[ticket.id])

    async def tickets(
        self, wanted: TicketFilter, limit: int | None = None, after: int = 0, newest_first: bool = False
    ) -> list[TicketState]:
        """Return a page of tickets. `after` is the last ticket of the page before."""
        numbers, phases = await self.finding.numbers(wanted, limit, after, newest_first), wanted.phases()
        found = [ticket for ticket in await self.some(numbers) if phase(ticket) in phases]
        found.sort(key=lambda ticket: ticket.id, reverse=newest_first)
        # A short page would pass for the last one, so replace those that were unreadable or have just moved on.
        if len(numbers) == limit and len(found) < limit:
            found += await self.tickets(wanted, limit - len(found), numbers[-1], newest_first)
        return found

    async def attached_file(self, digest: str) -> bytes:
        files = t.attached_files.c
        return bytes((await self._read(select(files.content).where(files.digest == digest)))[0][0])

    async def family(self, root: int, limit: int | None = None) -> list[TicketState]:
        """Return that ticket and all of its descendants, lowest number first."""
        column = t.tickets.c
        query = WHOLE_TICKETS.where((column.root == root) | (column.id == root)).order_by(column.id)
        return self._decoder.decode_all(await self._read(query.limit(limit)))

    async def children(self, parent: int, limit: int | None = None) -> list[TicketState]:
        column = t.tickets.c
        query = WHOLE_TICKETS.where(column.parent == parent).order_by(column.id)
        return self._decoder.decode_all(await self._read(query.limit(limit)))

    async def past_state(self, ticket: int, attention: int) -> TicketState | None:
        """Return the ticket as it stood when that Attention opened."""
        column = t.past_states.c
        rows = await self._read(select(column.body).where(column.ticket == ticket, column.number == attention))
        return state_adapter().validate_json(rows[0][0]) if rows else None

    async def counts(self) -> dict[str, int]:
        """Return how many tickets are in each phase."""
        rows = await self._read(select(t.tickets.c.phase, func.count()).group_by(t.tickets.c.phase))
        return {row[0]: row[1] for row in rows}

    async def inputs_and_journal(
        self, ticket: TicketState, inputs_after: int, journal_after: int
    ) -> tuple[list[Input], list[Any]]:
        """Return the inputs and journal entries after those numbers, up to the last that `ticket` counts."""
        if inputs_after >= ticket.counts.inputs and journal_after >= ticket.counts.journal:
            return [], []
        bounds = {"inputs_after": inputs_after, "inputs_upto": ticket.counts.inputs}
        bounds |= {"journal_after": journal_after, "journal_upto": ticket.counts.journal}
        rows = await self._read(_FOR_A_TURN, {"id": ticket.id, **bounds})
        return (
            [_input_adapter().validate_json(body) for source, _, body in rows if source == "inputs"],
            [json.loads(body) for source, _, body in rows if source == "journal"],
        )

    async def attention(self, ticket: int, number: int) -> Attention | None:
        column = t.attentions.c
        rows = await self._read(select(column.body).where(column.ticket == ticket, column.number == number))
        return Attention.model_validate_json(rows[0][0]) if rows else None

    async def diff(self, ticket: int) -> Diff | None:
        rows = await self._read(select(t.diffs.c.body).where(t.diffs.c.ticket == ticket))
        return Diff.model_validate_json(rows[0][0]) if rows else None

    async def closing_event(self, ticket: int, attention: int) -> Event | None:
        """Return the event that closed that Attention, if there is one."""
        column = t.events.c
        closes = (column.attention == attention) & column.type.in_(get_args(Resolution))
        rows = await self._read(select(column.body).where(column.ticket == ticket, closes))
        return Event.model_validate_json(rows[0][0]) if rows else None

    async def open_attentions(
        self, label: str | None, limit: int | None, after: Attention | None = None, scope: Scope | None = None
    ) -> list[Attention]:
        column = t.attentions.c
        query = select(column.body).where(column.closed_at.is_(None), in_scope(column.ticket, scope))
        if after:
            last = tuple_(literal(after.opened_at.timestamp()), literal(after.ticket), literal(after.number))
            query = query.where(tuple_(column.opened_at, column.ticket, column.number) > last)
        if label:
            query = query.where(column.ticket.in_(labelled(label)))
        rows = await self._read(query.order_by(column.opened_at, column.ticket, column.number).limit(limit))
        return decode_each(Attention, (body for (body,) in rows))

    async def history(
        self, ticket: int, after: int = 0, types: Collection[EventType] = (), most: int | None = None
    ) -> list[Event]:
        column = t.events.c
        query = select(column.body).where(column.ticket == ticket, column.number > after).order_by(column.number)
        if types:
            query = query.where(column.type.in_(types))
        return decode_each(Event, (body for (body,) in await self._read(query.limit(most))))

    async def last_ticket(self) -> int:
        return int((await self._read(select(func.max(t.tickets.c.id))))[0][0] or 0)

    async def last_position(self) -> int:
        return int((await self._read(_LAST_POSITION))[0][0] or 0)

    async def changed_after(self, position: int) -> dict[int, int]:
        """Return the position of the latest event of each ticket that has one after that position."""
        rows = await self._read(_CHANGED_AFTER, {"after": position})
        return {row[0]: row[1] for row in rows}

    async def events(self, after: int, wanted: EventFilter) -> tuple[list[tuple[int, Event]], int | None]:
        """Return a page of events in the order of their commits, each with its position in that order.

        The second result is the position from which to read the next page, or None if this is the last.
        """
        column = t.events.c
        query = select(column.position, column.body).order_by(column.position).limit(_PAGE)
        if wanted.ticket is not None:
            query = query.where(column.ticket == wanted.ticket)
        if wanted.types:
            query = query.where(column.type.in_(wanted.types))
        if wanted.but:
            query = query.where(column.type.not_in(wanted.but))
        if wanted.since:
            query = query.where(column.at >= wanted.since.timestamp())
        query = query.where(column.position > bindparam("after", after, column.position.type))
        rows = await self._read(query, {"after": after})
        page = [(position, event) for position, body in rows for event in decode_each(Event, [body])]
        next_position = rows[-1][0] if len(rows) == _PAGE else None
        return page, next_position

    async def count_events(self, type: EventType) -> int:
        return int((await self._read(select(func.count()).where(t.events.c.type == type)))[0][0])

    async def judged(self) -> AsyncIterator[tuple[Event, Attention | None]]:
        """Yield the event of every verdict, with the Attention that it opened, if it opened one."""
        event, attention = t.events.c, t.attentions.c
        opened = (attention.ticket == event.ticket) & (attention.number == event.attention)
        query = select(event.position, event.body, attention.body).select_from(t.events.outerjoin(t.attentions, opened))
        query = query.where(event.type == "judged").order_by(event.position).limit(_PAGE)
        after = 0
        while rows := await self._read(query.where(event.position > after)):
            after = rows[-1][0]
            for _, body, attention_body in rows:
                yield (
                    Event.model_validate_json(body),
                    Attention.model_validate_json(attention_body) if attention_body else None,
                )

"""Reads that cover all tickets. Most are cheap enough to repeat often, and the last three serve figures."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime, timedelta

from sqlalchemy import func, select, tuple_, union_all

from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from orchestrator.store.reading.finding import labelled
from orchestrator.store.writing.rows import minute_of
from schemas.attentions import Attention
from schemas.digest import Spent
from schemas.usage import Usage

_PAGE = 400
_ticket, _attention, _spent = t.tickets.c, t.attentions.c, t.spending.c
_IDLE = select(_ticket.id).where(_ticket.phase == "idle")
_HELD_UP = union_all(
    select(t.watchers.c.ticket, t.watchers.c.watcher).where(t.watchers.c.watcher.in_(_IDLE)),
    select(_ticket.id, _ticket.parent).where(_ticket.parent.is_not(None), _ticket.parent.in_(_IDLE)),
)


class Overview:
    def __init__(self, database: Database) -> None:
        self._read = database.read

    async def phases(self) -> list[tuple[int, str]]:
        """Return the number and the phase of every ticket."""
        return [(row[0], row[1]) for row in await self._read(select(_ticket.id, _ticket.phase))]

    async def open_ids(self, label: str | None = None) -> list[tuple[int, int]]:
        """Return the ticket and the number of each open Attention, oldest first."""
        query = select(_attention.ticket, _attention.number).where(_attention.closed_at.is_(None))
        if label:
            query = query.where(_attention.ticket.in_(labelled(label)))
        rows = await self._read(query.order_by(_attention.opened_at, _attention.ticket, _attention.number))
        return [(ticket, number) for ticket, number in rows]

    async def held_up(self) -> list[tuple[int, int]]:
        """Return pairs of ticket numbers, in which the second is idle and is the first's watcher or parent."""
        return [(row[0], row[1]) for row in await self._read(_HELD_UP)]

    async def attentions_until(self, until: datetime) -> AsyncIterator[Attention]:
        """Yield every Attention that had opened by that time, whether or not it has closed."""
        key = tuple_(_attention.ticket, _attention.number)
        query = select(_attention.ticket, _attention.number, _attention.body).order_by(*key.clauses).limit(_PAGE)
        query = query.where(_attention.opened_at <= until.timestamp())
        last: Sequence[int] = (0, 0)
        while rows := await self._read(query.where(key > tuple_(*last))):
            last = rows[-1][:2]
            for row in rows:
                yield Attention.model_validate_json(row[2])

    async def usage(self, since: datetime, until: datetime) -> dict[str, Usage]:
        """Return what each executor used in that period, by its name."""
        query = select(_spent.executor, func.sum(_spent.tokens), func.sum(_spent.cost), func.sum(_spent.seconds))
        query = query.where(_spent.minute.between(minute_of(since), minute_of(until))).group_by(_spent.executor)
        rows = await self._read(query.order_by(_spent.executor))
        return {name: Usage(tokens=int(tokens), cost=cost, seconds=seconds) for name, tokens, cost, seconds in rows}

    async def spending(self, since: datetime, until: datetime) -> list[tuple[datetime, str, Spent]]:
        """Return what each executor spent in each minute that overlaps that period, with the start of the minute."""
        query = select(_spent.minute, _spent.executor, _spent.tokens, _spent.cost)
        query = query.where(_spent.minute.between(minute_of(since), minute_of(until - timedelta.resolution)))
        return [
            (datetime.fromtimestamp(minute * 60, UTC), executor, Spent(tokens=tokens, cost=cost))
            for minute, executor, tokens, cost in await self._read(query.where((_spent.tokens > 0) | (_spent.cost > 0)))
        ]

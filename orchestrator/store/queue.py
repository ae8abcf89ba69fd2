"""What a scheduler reads: the tickets to claim, to judge, and to watch."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ClauseElement, Integer, bindparam, exists, or_, select, true

from orchestrator.store import tables as t
from orchestrator.store.database import Among, Database, Values
from orchestrator.store.decoding import TicketDecoder

_c, _MOST = t.tickets.c, bindparam("most", type_=Integer)
_READABLE = ~Among(_c.id, "unreadable")
_QUEUED = _c.place.is_not(None) & _READABLE
_TIMERS = select(_c.id, _c.due_at).where(_c.due_at.is_not(None), _READABLE).order_by(_c.due_at).limit(_MOST)
_RUNNING = select(_c.id, _c.owner, _c.revision).where(_c.owner.is_not(None))


class Queue:
    def __init__(self, database: Database, host: str, decoder: TicketDecoder) -> None:
        self._database, self._decoder = database, decoder
        self._host = host if database.is_shared else None
        ours = Among(_c.executor, "executors"), _c.host.is_(None) | (_c.host == host) if self._host else true()
        first = select(_c.place, _c.id, _c.executor).where(_QUEUED, *ours).order_by(_c.place, _c.id).limit(_MOST)
        self._claimable = first.with_for_update(key_share=True, skip_locked=True)
        self._busy = select(
            or_(
                exists().where(_c.owner.is_not(None), _READABLE),
                exists().where(_c.due_at <= bindparam("now"), _READABLE),
                exists().where(_QUEUED, *ours),
                exists().where(_c.phase == "working/queued", _READABLE, *ours),
            )
        )

    async def _read(self, query: ClauseElement, values: Values | None = None) -> Sequence[Any]:
        return await self._database.read(query, {**(values or {}), "unreadable": list(self._decoder.unreadable)})

    def is_here(self, host: str | None) -> bool:
        return host is None or self._host in (None, host)

    async def claimable(self, executors: Collection[str], most: int) -> list[tuple[int, int, str]]:
        """Each with its place, its number and its executor."""
        rows = await self._read(self._claimable, {"executors": list(executors), "most": most})
        return [(place, ticket, executor) for place, ticket, executor in rows]

    async def timers(self, most: int) -> list[tuple[int, float]]:
        """The tickets that are due first, and when."""
        return [(ticket, due) for ticket, due in await self._read(_TIMERS, {"most": most})]

    async def running(self) -> list[tuple[int, str, int]]:
        """Each ticket that has a turn, with that turn's owner and the ticket's revision."""
        return [(ticket, owner, revision) for ticket, owner, revision in await self._read(_RUNNING)]

    async def is_busy(self, executors: Collection[str], now: datetime) -> bool:
        """One statement, so that a ticket on its way from one of these states to another is seen."""
        return bool((await self._read(self._busy, {"executors": list(executors), "now": now.timestamp()}))[0][0])

    async def queued_executors(self) -> set[str]:
        return {executor for (executor,) in await self._read(select(_c.executor).where(_QUEUED).distinct())}

    async def pinned(self) -> list[tuple[int, str, str]]:
        """The queued tickets that only one host can run, each with that host and its executor."""
        rows = await self._read(select(_c.id, _c.host, _c.executor).where(_QUEUED, _c.host.is_not(None)))
        return [(ticket, host, executor) for ticket, host, executor in rows]

    async def blocked_here(self) -> list[int]:
        rows = await self._read(select(_c.id).where(_c.phase == "person/blocked", _c.host == self._host))
        return [ticket for (ticket,) in rows]

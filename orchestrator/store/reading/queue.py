"""What a scheduler reads: the tickets to claim, to judge, and to watch."""

from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import ClauseElement, Integer, bindparam, exists, or_, select, true

from orchestrator.lifecycle.phases import Step
from orchestrator.store import tables as t
from orchestrator.store.backends.database import Among, Database, Values
from orchestrator.store.reading.decoding import TicketDecoder

_ticket = t.tickets.c
_MOST = bindparam("most", type_=Integer)
_READABLE = ~Among(_ticket.id, "unreadable")
_QUEUED = _ticket.place.is_not(None) & _READABLE
_TIMERS = (
    select(_ticket.id, _ticket.due_at)
    .where(_ticket.due_at.is_not(None), _READABLE)
    .order_by(_ticket.due_at)
    .limit(_MOST)
)
_SUCCEEDED = select(_ticket.id).where(Among(_ticket.id, "ids"), _ticket.phase == "ended/succeeded")
_OPEN = select(_ticket.id).where(Among(_ticket.id, "ids"), _ticket.phase.not_like("ended/%"))
_TO_LAND = select(_ticket.id, _ticket.revision).where(_ticket.accepted_at.is_not(None), _READABLE)
_RUNNING = select(_ticket.id, _ticket.owner, _ticket.revision).where(_ticket.owner.is_not(None))
Lane = tuple[str, Step]
"""An executor, and what the next turns of some of its tickets are to do."""
Entry = tuple[int, int, Lane]
"""A queued ticket's place, number and lane."""


class Queue:
    def __init__(self, database: Database, host: str, decoder: TicketDecoder) -> None:
        self._database, self._decoder = database, decoder
        self._host = host if database.is_shared else None
        can_run_here = (_ticket.host.is_(None) | (_ticket.host == host)) if self._host else true()
        ours = (Among(_ticket.executor, "executors"), can_run_here)
        first = (
            select(_ticket.place, _ticket.id, _ticket.executor, _ticket.step)
            .where(_QUEUED, Among(_ticket.step.concat(_ticket.executor), "lanes"), can_run_here)
            .order_by(_ticket.place, _ticket.id)
            .limit(_MOST)
        )
        self._claimable = first.with_for_update(key_share=True, skip_locked=True)
        self._busy = select(
            or_(
                exists().where(_ticket.owner.is_not(None), _READABLE),
                exists().where(_ticket.due_at <= bindparam("now"), _READABLE),
                exists().where(_QUEUED, *ours),
                exists().where(_ticket.phase == "working/queued", _READABLE, *ours),
            )
        )

    async def _read(self, query: ClauseElement, values: Values | None = None) -> Sequence[Any]:
        return await self._database.read(query, {**(values or {}), "unreadable": list(self._decoder.unreadable)})

    def is_here(self, host: str | None) -> bool:
        """Say whether a ticket whose workspace is on that host, or nowhere yet, can run on this one."""
        return host is None or self._host in (None, host)

    async def claimable(self, lanes: Collection[Lane], most: int) -> list[Entry]:
        """Return the first tickets in those lanes that can run here."""
        rows = await self._read(self._claimable, {"lanes": [step + name for name, step in lanes], "most": most})
        return [(place, ticket, (executor, step)) for place, ticket, executor, step in rows]

    async def succeeded(self, among: Collection[int]) -> list[int]:
        rows = await self._read(_SUCCEEDED, {"ids": list(among)})
        return [ticket for (ticket,) in rows]

    async def still_open(self, among: Collection[int]) -> list[int]:
        return [ticket for (ticket,) in await self._read(_OPEN, {"ids": list(among)})]

    async def to_land(self) -> dict[int, int]:
        """Return the revision of each ticket that is in a merge queue."""
        return dict(map(tuple, await self._read(_TO_LAND)))

    async def timers(self, most: int) -> list[tuple[int, float]]:
        """Return the tickets that are due first, each as its number and the time at which it is due."""
        return [(ticket, due) for ticket, due in await self._read(_TIMERS, {"most": most})]

    async def running(self) -> list[tuple[int, str, int]]:
        """Return each ticket that has a turn, as its number, the turn's scheduler and the ticket's revision."""
        return [(ticket, owner, revision) for ticket, owner, revision in await self._read(_RUNNING)]

    async def is_busy(self, executors: Collection[str], now: datetime) -> bool:
        """Say whether any ticket is running, is due, or is queued for one of those executors.

        This is one statement, so that it cannot miss a ticket that moves from one of these states to another.
        """
        return bool((await self._read(self._busy, {"executors": list(executors), "now": now.timestamp()}))[0][0])

    async def queued_executors(self) -> set[str]:
        return {
            executor
            for (executor,) in await self._read(
                select(_ticket.executor)
                .where(_QUEUED)
                .union(select(_ticket.executor).where(_ticket.accepted_at.is_not(None)))
            )
        }

    async def queued_for(self, executor: str) -> list[int]:
        """Return the tickets that are queued for that executor itself, and not for their checks, in order."""
        is_its_turn = (_ticket.step == "start") | (_ticket.step == "work")
        query = select(_ticket.id).where(_QUEUED, _ticket.executor == executor, is_its_turn)
        return [ticket for (ticket,) in await self._read(query.order_by(_ticket.place, _ticket.id))]

    async def pinned(self) -> list[tuple[int, str, str]]:
        """Return the queued tickets that only one host can run, each as its number, that host and its executor."""
        rows = await self._read(
            select(_ticket.id, _ticket.host, _ticket.executor).where(_QUEUED, _ticket.host.is_not(None))
        )
        return [(ticket, host, executor) for ticket, host, executor in rows]

    async def blocked_here(self) -> list[int]:
        """Return the numbers of the blocked tickets whose workspace is on this host."""
        rows = await self._read(select(_ticket.id).where(_ticket.phase == "person/blocked", _ticket.host == self._host))
        return [ticket for (ticket,) in rows]

"""What a scheduler reads: the tickets to claim, to judge, and to watch."""

from collections.abc import Collection
from datetime import datetime

from sqlalchemy import bindparam, exists, or_, select

from orchestrator.store import tables as t
from orchestrator.store.database import Database

_c = t.tickets.c
_OF_EXECUTORS = _c.executor.in_(bindparam("executors", expanding=True))
_CLAIMABLE = (
    select(_c.id, _c.executor)
    .where(_c.place.is_not(None), _OF_EXECUTORS)
    .order_by(_c.place, _c.id)
    .limit(bindparam("most"))
)
_TIMERS = select(_c.id, _c.due_at).where(_c.due_at.is_not(None)).order_by(_c.due_at).limit(bindparam("most"))
_RUNNING = select(_c.id, _c.owner, _c.revision).where(_c.owner.is_not(None))
_BUSY = select(
    or_(
        exists().where(_c.owner.is_not(None)),
        exists().where(_c.due_at <= bindparam("now")),
        exists().where(_c.place.is_not(None), _OF_EXECUTORS),
        exists().where(_c.phase == "working/queued", _OF_EXECUTORS),
    )
)


class Queue:
    def __init__(self, database: Database) -> None:
        self._read = database.read

    async def claimable(self, executors: Collection[str], most: int) -> list[tuple[int, str]]:
        rows = await self._read(_CLAIMABLE, {"executors": list(executors), "most": most})
        return [(row.id, row.executor) for row in rows]

    async def timers(self, most: int) -> list[tuple[int, float]]:
        """The tickets that are due first, and when."""
        return [(row.id, row.due_at) for row in await self._read(_TIMERS, {"most": most})]

    async def running(self) -> list[tuple[int, str, int]]:
        """Each ticket that has a turn, with that turn's owner and the ticket's revision."""
        return [(row.id, row.owner, row.revision) for row in await self._read(_RUNNING)]

    async def is_busy(self, executors: Collection[str], now: datetime) -> bool:
        """One statement, so that a ticket on its way from one of these states to another is seen."""
        return bool((await self._read(_BUSY, {"executors": list(executors), "now": now.timestamp()}))[0][0])

    async def queued_executors(self) -> set[str]:
        rows = await self._read(select(_c.executor).where(_c.place.is_not(None)).distinct())
        return {row.executor for row in rows}

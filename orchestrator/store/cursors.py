"""What each notification target has been told. The notifications themselves are events."""

from collections.abc import Collection

from sqlalchemy import func, select, update

from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.sqlite import upsert
from orchestrator.store.writer import Writer

_c = t.cursors.c


class Cursors:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def position(self, target: str) -> int:
        """A new target hears of what happens from now on."""
        while not (rows := await self._database.read(select(_c.position).where(_c.target == target))):
            now = select(func.coalesce(func.max(t.events.c.position), 0)).scalar_subquery()
            row = upsert(t.cursors).values(target=target, position=now)
            await self._writer.execute(row.on_conflict_do_nothing(), announce=False)
        return int(rows[0][0])

    async def take(self, target: str, position: int, sender: str, others: Collection[str]) -> bool:
        """False if the cursor has moved, or one of the other living schedulers is sending."""
        is_free = _c.sender.is_(None) | _c.sender.not_in(others)
        taking = update(t.cursors).where(_c.target == target, _c.position == position, is_free).values(sender=sender)
        return await self._writer.execute(taking, announce=False) == 1

    async def release(self, target: str, position: int, sender: str) -> None:
        own = update(t.cursors).where(_c.target == target, _c.sender == sender)
        await self._writer.execute(own.values(position=position, sender=None), announce=False)

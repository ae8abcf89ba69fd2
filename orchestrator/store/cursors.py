"""What each notification target has been told. The notifications themselves are events."""

from collections.abc import Collection

from sqlalchemy import select, text, update

from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.writer import Writer

_c = t.cursors.c
_START = text(
    "INSERT INTO cursors (target, position) VALUES (:target, (SELECT coalesce(max(position), 0) FROM events)) "
    "ON CONFLICT DO NOTHING"
)


class Cursors:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def position(self, target: str) -> int:
        """A new target hears of what happens from now on."""
        while not (rows := await self._database.read(select(_c.position).where(_c.target == target))):
            await self._writer.execute(_START, {"target": target}, announce=False)
        return int(rows[0][0])

    async def take(self, target: str, position: int, sender: str, others: Collection[str]) -> bool:
        """False if the cursor has moved, or one of the other living schedulers is sending."""
        is_free = _c.sender.is_(None) | _c.sender.not_in(["", *others])
        unmoved = (_c.target == target) & (_c.position == position)
        await self._writer.execute(update(t.cursors).where(unmoved, is_free).values(sender=sender), announce=False)
        return bool(await self._database.read(select(_c.target).where(unmoved, _c.sender == sender)))

    async def release(self, target: str, position: int, sender: str) -> None:
        own = update(t.cursors).where(_c.target == target, _c.sender == sender)
        await self._writer.execute(own.values(position=position, sender=None), announce=False)

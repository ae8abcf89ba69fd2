"""How far each notification target and source has got through the events, and which scheduler is sending to it."""

from collections.abc import Collection

from sqlalchemy import select, text, update

from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.writer import Writer

_cursor = t.cursors.c
_START_AT_THE_END = text(
    "INSERT INTO cursors (target, position) VALUES (:target, (SELECT coalesce(max(position), 0) FROM events)) "
    "ON CONFLICT DO NOTHING"
)


class Cursors:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def position(self, target: str) -> int:
        """Return the position of the last event that the target has dealt with.

        A new target starts at the latest event, so it hears only of what happens from now on.
        """
        while not (rows := await self._database.read(select(_cursor.position).where(_cursor.target == target))):
            await self._writer.execute(_START_AT_THE_END, {"target": target}, announce=False)
        return int(rows[0][0])

    async def take(self, target: str, position: int, sender: str, others: Collection[str]) -> bool:
        """Try to make `sender` the one scheduler that sends to this target, and say whether that worked.

        It fails if the cursor is no longer at `position`, or if one of the living schedulers in `others` has it.
        """
        is_free = _cursor.sender.is_(None) | _cursor.sender.not_in(["", *others])
        unmoved = (_cursor.target == target) & (_cursor.position == position)
        has_it = select(_cursor.target).where(unmoved, _cursor.sender == sender)
        if not await self._database.read(has_it):
            await self._writer.execute(update(t.cursors).where(unmoved, is_free).values(sender=sender), announce=False)
        return bool(await self._database.read(has_it))

    async def move(self, target: str, position: int, sender: str, keep: bool) -> None:
        """Move the cursor to `position`, provided that `sender` still has it. Unless it is to `keep` it, free it."""
        own_cursor = update(t.cursors).where(_cursor.target == target, _cursor.sender == sender)
        await self._writer.execute(
            own_cursor.values(position=position, sender=sender if keep else None), announce=False
        )

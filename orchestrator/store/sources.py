"""What sources keep in the store: how far each has got through the events, and what it remembers."""

import json
from collections.abc import Collection

from sqlalchemy import bindparam, delete, select, text, update

from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from orchestrator.store.writing.writer import Writer
from schemas.values import JsonObject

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


_record = t.source_records.c
_OWN = _record.source == bindparam("source")
_GET = select(_record.body).where(_OWN, _record.key == bindparam("key"))
_UNDER = select(_record.key, _record.body).where(_OWN, _record.key.like(bindparam("pattern")))
_REMOVE = delete(t.source_records).where(_OWN, _record.key == bindparam("key"))
_PUT = text(
    "INSERT INTO source_records VALUES (:source, :key, :body) "
    "ON CONFLICT (source, key) DO UPDATE SET body = excluded.body"
)


class Records:
    def __init__(self, database: Database, writer: Writer, source: str) -> None:
        self._database, self._writer, self._source = database, writer, source

    async def get(self, key: str) -> JsonObject:
        """Return an empty object if there is none."""
        rows = await self._database.read(_GET, {"source": self._source, "key": key})
        return dict(json.loads(rows[0][0])) if rows else {}

    async def under(self, kind: str) -> dict[str, JsonObject]:
        """Return those whose keys are `kind/NAME`, by that name."""
        rows = await self._database.read(_UNDER, {"source": self._source, "pattern": f"{kind}/%"})
        return {key.partition("/")[2]: json.loads(body) for key, body in rows}

    async def put(self, key: str, record: JsonObject) -> None:
        await self._writer.execute(_PUT, {"source": self._source, "key": key, "body": json.dumps(record)}, False)

    async def remove(self, key: str) -> None:
        await self._writer.execute(_REMOVE, {"source": self._source, "key": key}, announce=False)

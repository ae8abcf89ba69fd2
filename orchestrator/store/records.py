"""What one source remembers: JSON objects, each under a key."""

import json

from sqlalchemy import bindparam, delete, select, text

from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.writer import Writer
from schemas.values import JsonObject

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

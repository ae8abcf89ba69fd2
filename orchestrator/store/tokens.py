"""Tokens for `bide serve`. Only their digests are stored."""

import hashlib
import secrets
from datetime import datetime

from sqlalchemy import bindparam, delete, insert, select

from orchestrator.store import tables as t
from orchestrator.store.database import Database
from orchestrator.store.writer import Writer
from schemas.tickets import Name
from schemas.values import Value

_FIND = select(t.tokens.c.body).where(t.tokens.c.digest == bindparam("digest"))


class Bearer(Value):
    name: Name
    bot: bool
    created_at: datetime


def _digest(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class Tokens:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def add(self, bearer: Bearer) -> str:
        token = f"bide_{secrets.token_urlsafe(32)}"
        await self._writer.execute(insert(t.tokens).values(digest=_digest(token), body=bearer.model_dump_json()))
        return token

    async def bearer(self, token: str) -> Bearer | None:
        rows = await self._database.read(_FIND, {"digest": _digest(token)})
        return Bearer.model_validate_json(rows[0][0]) if rows else None

    async def all(self) -> dict[str, Bearer]:
        """By digest, oldest first."""
        found = [
            (digest, Bearer.model_validate_json(body)) for digest, body in await self._database.read(select(t.tokens))
        ]
        return dict(sorted(found, key=lambda pair: pair[1].created_at))

    async def revoke(self, digests: list[str]) -> None:
        await self._writer.execute(delete(t.tokens).where(t.tokens.c.digest.in_(digests)))

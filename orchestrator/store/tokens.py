"""Tokens for `bide serve`, and the sessions of browsers. Only their digests are stored."""

import hashlib
import secrets
from datetime import datetime

from sqlalchemy import Double, bindparam, delete, insert, select

from orchestrator.store import tables as t
from orchestrator.store.backends.database import Database
from orchestrator.store.writing.writer import Writer
from schemas.tickets import TokenHolder

_FIND = select(t.tokens.c.body).where(t.tokens.c.digest == bindparam("digest"))
_session = t.sessions.c
_FIND_BY_SESSION = select(t.tokens.c.body).where(
    t.tokens.c.digest == _session.token,
    _session.digest == bindparam("digest"),
    _session.ends_at > bindparam("now", type_=Double),
)


def hashed(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode(errors="replace")).hexdigest()


class TokenRows:
    def __init__(self, database: Database, writer: Writer) -> None:
        self._database, self._writer = database, writer

    async def add(self, holder: TokenHolder) -> str:
        """Make a token for that holder and return it. It cannot be read back later."""
        token = f"bide_{secrets.token_urlsafe(32)}"
        await self._writer.execute(insert(t.tokens).values(digest=hashed(token), body=holder.model_dump_json()))
        return token

    async def holder(self, token: str) -> TokenHolder | None:
        rows = await self._database.read(_FIND, {"digest": hashed(token)})
        return TokenHolder.model_validate_json(rows[0][0]) if rows else None

    async def all(self) -> dict[str, TokenHolder]:
        """Return the holder of each token by the token's digest, oldest first."""
        found = [
            (digest, TokenHolder.model_validate_json(body))
            for digest, body in await self._database.read(select(t.tokens))
        ]
        return dict(sorted(found, key=lambda pair: pair[1].created_at))

    async def revoke(self, digests: list[str]) -> None:
        await self._writer.execute(delete(t.tokens).where(t.tokens.c.digest.in_(digests)))

    async def start_session(self, token_digest: str, now: datetime, ends_at: datetime) -> str:
        """Return the secret of a new session, which lasts no longer than its token."""
        secret = secrets.token_urlsafe(32)
        row = {"digest": hashed(secret), "token": token_digest, "ends_at": ends_at.timestamp()}
        await self._writer.execute(delete(t.sessions).where(_session.ends_at <= now.timestamp()), announce=False)
        await self._writer.execute(insert(t.sessions).values(row), announce=False)
        return secret

    async def holder_of_session(self, secret: str, now: datetime) -> TokenHolder | None:
        rows = await self._database.read(_FIND_BY_SESSION, {"digest": hashed(secret), "now": now.timestamp()})
        return TokenHolder.model_validate_json(rows[0][0]) if rows else None

    async def end_session(self, secret: str) -> None:
        await self._writer.execute(delete(t.sessions).where(_session.digest == hashed(secret)))

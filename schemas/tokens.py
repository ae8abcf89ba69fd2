"""The holders of tokens for the HTTP API and the web pages."""

from datetime import datetime

from schemas.actors import Actor
from schemas.tickets import Name, Scope
from schemas.values import Value


class TokenHolder(Value):
    name: Name
    bot: bool
    created_at: datetime
    read_only: bool = False
    scope: Scope | None = None

    @property
    def actor(self) -> Actor:
        return Actor("bot" if self.bot else "person", self.name)

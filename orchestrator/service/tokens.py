"""Makes, checks and revokes the tokens with which people and bots use the HTTP API and the web pages."""

from collections.abc import Sequence
from datetime import timedelta

from orchestrator.project import Project
from orchestrator.store.tokens import hashed
from schemas.actors import Actor
from schemas.errors import BideError, suggest
from schemas.forms.typed import fold
from schemas.tickets import TokenHolder
from schemas.values import parse

SESSION_LENGTH = timedelta(days=30)
_NAMES_IN_HISTORY = ("rule ", "ticket ")
"""History shows a rule as `rule NAME` and a ticket as `ticket 12`. Nobody else may be named like that."""


class Tokens:
    def __init__(self, project: Project) -> None:
        self._tokens, self._clock = project.store.tokens, project.clock
        self._config = project.config

    async def add(
        self,
        by: Actor,
        name: str,
        bot: bool,
        read_only: bool = False,
        labels: Sequence[str] = (),
        repos: Sequence[str] = (),
    ) -> tuple[TokenHolder, str]:
        """Return the new token with its holder. Only its hash is stored, so it cannot be shown again."""
        by.require_person()
        known = [self._config.current().choose_repository(repo) for repo in repos]
        limits = {"read_only": read_only, "scope": {"labels": labels, "repos": known} if labels or repos else None}
        holder = parse(TokenHolder, {"name": name, "bot": bot, "created_at": self._clock(), **limits}, "The token")
        if fold(name) == "bide" or fold(name).startswith(_NAMES_IN_HISTORY):
            raise BideError(
                "invalid_input", f"In history, {name!r} would pass for bide's own doing. Choose another name."
            )
        for other in await self.holders():
            if fold(other.name) == fold(name) and other.bot != bot:
                raise BideError("invalid_input", f"{name} is a {other.actor.kind} already. Choose another name.")
        return holder, await self._tokens.add(holder)

    async def holders(self) -> list[TokenHolder]:
        """Return one holder for each token, oldest first."""
        return list((await self._tokens.all()).values())

    async def holder_of(self, token: str) -> TokenHolder | None:
        return await self._tokens.holder(token)

    async def sign_in(self, token: str) -> str:
        """Start a session for a browser, and return its secret."""
        holder = await self.holder_of(token)
        if holder is None or holder.bot:
            raise BideError("unauthorized", "That is not a person's token, or it has been revoked.")
        return await self._start_session(hashed(token))

    async def sign_in_as(self, by: Actor) -> str:
        """Start a session for the person at this machine's terminal. They get a token if they have no unlimited one."""
        by.require_person()
        for digest, holder in (await self._tokens.all()).items():
            if holder.actor == by and not (holder.read_only or holder.scope):
                return await self._start_session(digest)
        _, token = await self.add(by, by.name, bot=False)
        return await self._start_session(hashed(token))

    async def _start_session(self, token_digest: str) -> str:
        return await self._tokens.start_session(token_digest, self._clock(), self._clock() + SESSION_LENGTH)

    async def holder_of_session(self, secret: str) -> TokenHolder | None:
        return await self._tokens.holder_of_session(secret, self._clock())

    async def sign_out(self, secret: str) -> None:
        await self._tokens.end_session(secret)

    async def revoke(self, by: Actor, name: str) -> int:
        """End every token of that name, and return how many there were."""
        by.require_person()
        holders = await self._tokens.all()
        digests = [digest for digest, holder in holders.items() if fold(holder.name) == fold(name)]
        if not digests:
            names = {holder.name for holder in holders.values()}
            raise BideError("not_found", f"{name!r} has no token. {suggest(name, names)}")
        await self._tokens.revoke(digests)
        return len(digests)

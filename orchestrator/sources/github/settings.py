"""A `[sources.NAME]` table of the kind `github`."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from orchestrator.sources.source import SecretVariable, Source
from schemas.text.durations import Duration
from schemas.tickets import Name


class GitHub(Source):
    repository: Annotated[str, Field(pattern=r"^[\w.-]+/[\w.-]+$")]
    label: Name = "bide"
    token_env: SecretVariable | None = None
    url: Annotated[str, Field(pattern=r"^https?://[^\s/@]+(/\S*)?$")] = "https://api.github.com"
    poll: Annotated[Duration, Field(ge=timedelta(seconds=0.1))] = timedelta(minutes=1)
    executor: str | None = None
    repo: str | None = None
    """Which of the project's repositories this is."""
    remote: str = "origin"
    base: Name | None = None
    """The branch that the work on an issue is for, if it is not the repository's default."""
    bots: tuple[Name, ...] = ()
    """The logins whose reviews reach the executor, as a machine's messages."""

    def names_the_bot(self, login: str) -> bool:
        return login.casefold() in map(str.casefold, self.bots)

    def remote_for(self, repo: str | None) -> str | None:
        return self.remote if (repo or "").casefold() == (self.repo or "").casefold() else None

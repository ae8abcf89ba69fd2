"""The keys that every chat source has."""

from typing import Annotated

from pydantic import Field

from orchestrator.sources.source import Source
from schemas.tickets import Name


class Chat(Source):
    channel: Name
    people: Annotated[dict[str, Name], Field(min_length=1)]
    """The name in history of each person who is obeyed, by their id there."""
    label: Name | None = None
    """If set, only tickets with this label are posted, and those submitted here get it."""
    executor: str | None = None
    repo: str | None = None

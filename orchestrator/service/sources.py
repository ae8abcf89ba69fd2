"""What a source needs beyond what a person does: somewhere to remember things, and a way to report a pull request."""

from collections.abc import Mapping
from contextlib import suppress

from orchestrator.config.settings import SourceSettings
from orchestrator.lifecycle.commands import PullRequestNews
from orchestrator.lifecycle.draft import Stale
from orchestrator.project import Project
from orchestrator.store.sources import Records

__all__ = ["PROBLEM", "PullRequestNews", "Records", "Sources"]
PROBLEM = "problem"
"""The key of the record in which a source says why it is not working."""


class Sources:
    def __init__(self, project: Project) -> None:
        self._project = project

    def configured(self) -> Mapping[str, SourceSettings]:
        return self._project.config.current().sources

    def records(self, source: str) -> Records:
        return self._project.store.records_of(source)

    async def problems(self) -> list[str]:
        """Return a sentence for each source that was not working when a scheduler last tried it."""
        found = {name: await self.records(name).get(PROBLEM) for name in self.configured()}
        return [f"The source {name} is not working: {problem['text']}" for name, problem in found.items() if problem]

    async def report(self, ticket: int, news: PullRequestNews) -> None:
        """News that the ticket has had already changes nothing."""
        with suppress(Stale):
            await self._project.store.apply(ticket, news)

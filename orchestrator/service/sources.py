"""What a source needs beyond what a person does: somewhere to remember things, and a way to report a pull request."""

from collections.abc import Mapping
from contextlib import suppress

from orchestrator.config.settings import SourceSettings
from orchestrator.lifecycle.commands import PullRequestNews
from orchestrator.lifecycle.draft import Stale
from orchestrator.lifecycle.masking import for_people
from orchestrator.project import Project
from orchestrator.service.actors import stored_key
from orchestrator.store.sources import Records
from schemas.work import Work

__all__ = ["PROBLEM", "PullRequestNews", "Records", "Sources"]
PROBLEM = "problem"
"""The key of the record in which a source says why it is not working."""


class Sources:
    def __init__(self, project: Project) -> None:
        self._project = project

    def configured(self) -> Mapping[str, SourceSettings]:
        return self._project.config.current().sources

    def base_of(self, repo: str | None) -> str | None:
        """Return the base that `bide.toml` gives that repository, if it gives one."""
        config = self._project.config.current()
        return config.base_of(repo and config.choose_repository(repo))

    def opens_pull_requests(self, repo: str | None) -> bool:
        config = self._project.config.current()
        repo = repo and config.choose_repository(repo)
        return any(config.executor_in(name, repo).on_accept == "pull-request" for name in config.executors)

    def records(self, source: str) -> Records:
        return self._project.store.records_of(source)

    async def problems(self) -> list[str]:
        """Return a sentence for each source that was not working when a scheduler last tried it."""
        found = {name: await self.records(name).get(PROBLEM) for name in self.configured()}
        return [f"The source {name} is not working: {problem['text']}" for name, problem in found.items() if problem]

    async def report(self, ticket: int, news: PullRequestNews, key: str | None = None) -> None:
        """News that the ticket has had already changes nothing."""
        with suppress(Stale):
            await self._project.store.apply(ticket, news, stored_key(f"news/{ticket}", key))

    async def work_of(self, ticket: int) -> Work | None:
        """Return the ticket's finished work, with its checks, as people may read it."""
        state = await self._project.store.reads.ticket(ticket)
        return for_people(state.run.work, state.secrets)

    async def conflicts_of(self, ticket: int, remote: str) -> tuple[str, ...]:
        """Return the files in which git finds that its pull request conflicts with the remote's branch."""
        # These need git, which is slow to import.
        from orchestrator.workspace.git import merges, remotes
        from orchestrator.workspace.worktree import Worktree

        state = await self._project.store.reads.ticket(ticket)
        if not (state.run.pull_request and state.run.worktree):
            return ()
        worktree, commit = Worktree.of(self._project.folders, state), state.run.pull_request.commit
        await remotes.fetch(worktree.location.checkout, remote, commit)
        tip = await remotes.fetch_tip(worktree.location.checkout, remote, state.base() or "")
        return tuple((await merges.merge(worktree.repository, tip, commit)).conflicts) if tip else ()

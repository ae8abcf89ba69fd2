"""Opens a project, and gathers the parts of the service."""

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Self

import anyio

from executors.protocol import Executor
from executors.python.executor import Function
from executors.python.flow import Flow
from orchestrator.config.finding import repository_around
from orchestrator.config.settings import Settings
from orchestrator.project import Project
from orchestrator.service.admin import Admin
from orchestrator.service.digest import Digests
from orchestrator.service.feed import Feed
from orchestrator.service.inbox import Inbox
from orchestrator.service.previews import Previews
from orchestrator.service.replies import Replies
from orchestrator.service.sources import Sources
from orchestrator.service.tickets import Tickets
from orchestrator.service.tokens import Tokens
from orchestrator.store.reading.decoding import state_adapter
from schemas.values import Clock, Value

if TYPE_CHECKING:
    from orchestrator.service.policy import Policies
    from orchestrator.service.workspaces import Workspaces


class Service:
    def __init__(self, project: Project) -> None:
        self._project = project
        self.folder, self.folders, self.clock = project.folder, project.folders, project.clock
        self.feed = Feed(project)
        self.tickets = Tickets(project)
        self.inbox = Inbox(project)
        self.digests = Digests(project)
        self.replies = Replies(project)
        self.previews = Previews(project)
        self.admin = Admin(project)
        self.sources = Sources(project)
        self.tokens = Tokens(project)

    @classmethod
    @asynccontextmanager
    async def open(
        cls,
        folder: str | PathLike[str],
        executors: Mapping[str, Flow | Executor] | None = None,
        clock: Clock | None = None,
    ) -> AsyncIterator[Self]:
        """`executors` run in this process, beside those in `bide.toml`."""
        given = {
            name: executor if isinstance(executor, Executor) else Function(function=executor)
            for name, executor in (executors or {}).items()
        }
        project = Project.at(Path(folder).expanduser().resolve(), given, clock or (lambda: datetime.now(UTC)))
        # No cancel scope is held across the yield, because a caller may enter and leave it in different tasks.
        try:
            await project.open()
            yield cls(project)
        finally:
            with anyio.CancelScope(shield=True):
                await project.close()

    @property
    def settings(self) -> Settings:
        """The settings in `bide.toml`, as they are now."""
        return self._project.config.current().settings

    def repository_around(self, place: Path) -> str | None:
        """Return the name of the repository that a folder is in, unless that is the project's own."""
        return repository_around(self.folder, self.settings, place.resolve())

    # These two are slow to import, and most commands use neither.

    @cached_property
    def policy(self) -> "Policies":
        from orchestrator.service.policy import Policies

        return Policies(self._project, self.replies)

    @cached_property
    def workspaces(self) -> "Workspaces":
        from orchestrator.service.workspaces import Workspaces

        return Workspaces(self._project, self.replies)


def prepare_for_many_commands() -> None:
    """Build now the validators that are usually left until they are first needed."""
    state_adapter()
    models = [Value]
    for model in models:
        model.model_rebuild(raise_errors=False)
        models += model.__subclasses__()

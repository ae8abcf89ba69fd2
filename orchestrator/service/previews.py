"""Lets a person see work that is up for review running."""

import anyio

from orchestrator.previews.records import Record
from orchestrator.project import Project
from schemas.actors import Actor
from schemas.errors import BideError
from schemas.text.cutting import ending
from schemas.work import Preview


class Previews:
    def __init__(self, project: Project) -> None:
        self._project = project

    def is_set_up(self, executor: str, repo: str | None) -> bool:
        config = self._project.config.current()
        return executor in config.executors and config.executor_in(executor, repo).preview is not None

    def current(self, number: int) -> Preview | None:
        return Record(self._project.folders, number).current()

    async def start(self, by: Actor, number: int) -> Preview:
        """Return at once. If its review has a preview already, that is the one."""
        by.require_person()
        ticket = await self._project.store.reads.ticket(number)
        review = next((it.attention for it in ticket.pending.waits if it.attention.work and ticket.changes()), None)
        if review is None:
            message = f"Ticket {number} has no open review of a worktree, so there is nothing to preview."
            raise BideError("invalid_input", message, remedy="show", ticket=number)
        if not self._project.store.queue.is_here(ticket.run.host):
            raise BideError(
                "workspace_error", f"The work of ticket {number} is on {ticket.run.host}. Preview it there."
            )
        if not self.is_set_up(ticket.spec.executor, ticket.spec.repo):
            table = f"repositories.{ticket.spec.repo}" if ticket.spec.repo else f"executors.{ticket.spec.executor}"
            advice = f'Add one under [{table}] in bide.toml, such as: preview = ["npm", "run", "dev"]'
            raise BideError("invalid_config", f"Ticket {number} has no command for a preview. {advice}")
        return await Record(self._project.folders, number).start(review.id)

    async def run(self, by: Actor, number: int) -> Preview:
        """Start it, and wait until its server listens."""
        preview: Preview | None = await self.start(by, number)
        while preview and preview.status == "starting":
            await anyio.sleep(0.1)
            preview = self.current(number)
        if preview and preview.status == "running":
            return preview
        log = Record(self._project.folders, number).log
        reason = preview.error if preview else f"It was stopped.\n{ending(log.read_text(errors='replace'), 2000)}"
        raise BideError("workspace_error", f"The preview of ticket {number} did not start. {reason}".strip())

    async def stop(self, by: Actor, number: int) -> bool:
        """Say whether one was running."""
        by.require_person()
        await self._project.store.reads.ticket(number)
        return await Record(self._project.folders, number).stop()

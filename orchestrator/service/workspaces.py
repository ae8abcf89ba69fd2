"""What a person does with a ticket's workspace: read its diff, take it over, and clear it away."""

from pathlib import Path

import anyio

from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.service.feed import wait_until
from orchestrator.service.replies import Replies
from orchestrator.service.tickets import phases_for
from orchestrator.workspace.diffs import base_of, diff_of
from orchestrator.workspace.pruning import Pruned, prune
from orchestrator.workspace.worktree import Worktree
from schemas.actors import Actor, Sender
from schemas.errors import BideError
from schemas.work import Diff

_SECONDS_FOR_A_TURN_TO_END = 60


class Workspaces:
    def __init__(self, project: Project, replies: Replies) -> None:
        self._project, self._store, self._replies = project, project.store, replies

    def _folder_here(self, ticket: TicketState) -> Path | None:
        """Return the ticket's workspace, if this host has it."""
        if ticket.run.setup is None or not self._store.queue.is_here(ticket.run.host):
            return None
        folder = Path(ticket.run.setup.workspace)
        return folder if folder.is_dir() else None

    async def diff(self, number: int) -> Diff:
        """At a review, return the diff that the card shows. While the work goes on, it is that of the files now."""
        ticket = await self._store.reads.ticket(number)
        if not ticket.run.worktree:
            cause = 'its executor does not have workspace = "worktree"' if ticket.run.setup else "it has not started"
            raise BideError("invalid_input", f"Ticket {number} has no diff: {cause}.", remedy="show", ticket=number)
        is_settled = ticket.outcome == "succeeded" or any(wait.attention.work for wait in ticket.pending.waits)
        folder = self._folder_here(ticket)
        if not is_settled and folder and (folder / ".git").exists():
            worktree = Worktree(self._project.folder, ticket)
            base = await base_of(worktree, await worktree.git("rev-parse", "HEAD"))
            live = await diff_of(worktree, base, await worktree.files())
            return Diff(whole=mask(live.whole, ticket.secrets))
        stored = await self._store.reads.diff(number) or Diff(whole="")
        return Diff(whole=stored.whole) if ticket.outcome else stored

    async def take_over(self, by: Actor, number: int) -> tuple[Path, bool]:
        """Pause the ticket and wait until nothing runs in its workspace. Return that, and whether it was sandboxed."""
        by.require_person()
        ticket = await self._store.reads.ticket(number)
        folder, setup = self._folder_here(ticket), ticket.run.setup
        if folder is None or setup is None:
            cause = "it has been removed, or is on another host" if setup else "the ticket has not started"
            message = f"Ticket {number} has no workspace here: {cause}."
            raise BideError("workspace_error", message, remedy="show", ticket=number)
        if not ticket.outcome:
            await self._replies.pause(Sender(by), number)
        # Only a scheduler can end a turn, so without one there is nothing to wait for.
        if await self._store.leases.alive():
            with anyio.move_on_after(_SECONDS_FOR_A_TURN_TO_END):
                await wait_until(self._store, number, lambda ticket: ticket.run.turn is None)
        if (await self._store.reads.ticket(number)).run.turn:
            message = (
                f"Ticket {number} is paused, but its last turn may still be running. Let a scheduler end it first."
            )
            raise BideError("timeout", message, remedy="start_a_scheduler")
        return folder, setup.sandboxed

    async def prune(self, by: Actor, dry_run: bool) -> list[Pruned]:
        """Remove the workspaces of ended tickets, except those that have work which exists nowhere else."""
        by.require_person()
        results = []
        for listed in await self._store.reads.tickets(phases_for("ended", True)):
            if not self._folder_here(listed):
                continue
            # It may have been retried while the ones before it were being removed.
            ticket = await self._store.reads.ticket(listed.id)
            if ticket.outcome and not ticket.run.turn:
                pruned = await prune(self._project.folder, ticket, dry_run)
                if pruned:
                    results.append(pruned)
        return results

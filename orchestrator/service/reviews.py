"""What git says of a ticket's work at the moment when a person looks at its review."""

from contextlib import suppress

from orchestrator.lifecycle.masking import mask_text
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.workspace.branches import NoBase, tip_of_target
from orchestrator.workspace.diffs import diff_text
from orchestrator.workspace.ownership import owns_folder
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


def _worktree_here(project: Project, ticket: TicketState) -> Worktree | None:
    is_here = ticket.run.worktree is not None and project.store.queue.is_here(ticket.run.host)
    return Worktree.of(project.folders, ticket) if is_here else None


async def hand_edits(project: Project, ticket: TicketState) -> str:
    """Return the diff of what has changed in the worktree since its last turn ended."""
    worktree = _worktree_here(project, ticket)
    # A card must be shown even if git is broken. The turn that comes next will say what is wrong.
    with suppress(BideError):
        if worktree and not ticket.run.turn and owns_folder(ticket, worktree.location) and await worktree.exists():
            edits = await diff_text(worktree, worktree.state.snapshot, await worktree.files())
            return mask_text(edits, ticket.secrets)
    return ""


async def lines_of(project: Project, ticket: TicketState, commit: str, path: str) -> list[str] | None:
    """Return the lines of a file in one of the ticket's commits, or None if this host does not have its work."""
    worktree = _worktree_here(project, ticket)
    if worktree is None:
        return None
    content = (await worktree.repository.attempt("cat-file", "blob", f"{commit}:{path}")).stdout
    return content.decode(errors="replace").removesuffix("\n").split("\n") if content else []


async def obstacle(project: Project, ticket: TicketState) -> str:
    """Say why the ticket's work has no branch to be merged into, if that is so."""
    worktree = _worktree_here(project, ticket)
    try:
        if worktree and ticket.lands():
            await tip_of_target(worktree.repository, worktree.state.into)
    except NoBase as error:
        return error.message
    return ""

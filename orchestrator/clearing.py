"""Clears away what ended tickets have left: their workspaces, their merged branches, and templates that none uses.

`bide prune` and the scheduler both do it this way.
"""

import os
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from pathlib import Path

import anyio
import psutil

from orchestrator.files import locked
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.workspace import templates
from orchestrator.workspace.location import Location
from orchestrator.workspace.ownership import owns_folder
from orchestrator.workspace.pruning import Manner, Pruned, prune, remove_merged_branches

_SECONDS_BETWEEN_LOOKS_AT_PROCESSES = 2


def why_not_prunable(project: Project, ticket: TicketState) -> str | None:
    """Finish the sentence "Ticket 12 ...", unless its workspace may go."""
    is_here = ticket.run.setup is not None and project.store.queue.is_here(ticket.run.host)
    location = Location.of(project.folders, ticket) if is_here else None
    if location is None or location.kind == "project" or not owns_folder(ticket, location):
        return "has no workspace of its own here."
    if not any(map(os.path.lexists, (*location.all_folders, location.owner_file))):
        return "has no workspace of its own here."
    if not ticket.outcome:
        return "has not ended, so its workspace is in use. Stop it first."
    return "has ended, but its last turn has not. Let a scheduler end that first." if ticket.run.turn else None


async def clear_away(
    project: Project, numbers: Iterable[int], manner: Manner, dry_run: bool = False
) -> AsyncGenerator[Pruned]:
    """Yield the outcome for each ticket as soon as it is known. One whose workspace may not go is passed over."""
    removed: list[TicketState] = []
    open_ones, looked_at = dict[str, str](), -_SECONDS_BETWEEN_LOOKS_AT_PROCESSES * 1.0
    try:
        for listed in await project.store.reads.some(list(numbers)):
            if why_not_prunable(project, listed):
                continue
            if time.monotonic() - looked_at > _SECONDS_BETWEEN_LOOKS_AT_PROCESSES:
                open_ones = await anyio.to_thread.run_sync(_open_workspaces, project.folders.work / "workspaces")
                looked_at = time.monotonic()
            # A turn takes this lock before it uses the workspace, so a retry either shows here or waits.
            async with locked(Location.of(project.folders, listed).owner_file):
                ticket = await project.store.reads.ticket(listed.id)
                if ticket.revision != listed.revision:
                    continue
                with anyio.CancelScope(shield=True):
                    pruned = await prune(project.folders, ticket, manner, dry_run, open_ones.get(str(ticket.id)))
            if pruned.removed and not dry_run:
                removed.append(ticket)
            yield pruned
    finally:
        with anyio.CancelScope(shield=True):
            await _finish(project, removed)
    if not dry_run:
        await anyio.to_thread.run_sync(templates.remove_unused, project.folders)


async def _finish(project: Project, removed: list[TicketState]) -> None:
    """The branches go together, because finding out which are checked out means reading about every worktree."""
    now = {ticket.id: ticket.revision for ticket in await project.store.reads.some([it.id for it in removed])}
    unchanged = [ticket for ticket in removed if now.get(ticket.id) == ticket.revision]
    await remove_merged_branches(project.folders, unchanged)
    # Until this file has gone, a clearing that was killed is done again.
    for ticket in unchanged:
        Location.of(project.folders, ticket).owner_file.unlink(missing_ok=True)


def _open_workspaces(workspaces: Path) -> dict[str, str]:
    """Describe, by its name, who has each workspace open: as a shell's folder, as an argument, or one of its files."""
    found, prefix = {}, f"{workspaces}/"
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):
            if process.pid != os.getpid():
                for path in (process.cwd(), *process.cmdline(), *(file.path for file in process.open_files())):
                    if path.startswith(prefix) and not path.endswith(".owner"):
                        found[path.removeprefix(prefix).partition("/")[0]] = f"{process.name()} (process {process.pid})"
    return found

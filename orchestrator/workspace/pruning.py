"""Removes an ended ticket's workspace, unless it has work that exists nowhere else."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import anyio

from orchestrator.lifecycle.state import TicketState
from orchestrator.workspace import repair, submodules
from orchestrator.workspace.git import Git
from orchestrator.workspace.guarded import GuardedGit
from orchestrator.workspace.location import Location, remove_folder
from orchestrator.workspace.preparation import Preparation, unsaved_work
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError

_MOST_NAMED = 5
_BYTES_IN_A_BLOCK = 512


@dataclass(frozen=True)
class Pruned:
    ticket: int
    path: str
    removed: bool
    reason: str
    size: int
    """The bytes that it takes on the disk, with its sandbox's folders."""


async def prune(project: Path, ticket: TicketState, dry_run: bool, force: bool) -> Pruned:
    """With `force` it is removed whatever is in it. A snapshot is still taken if git can take one."""
    location = Location.of(project, ticket)
    worktree = Worktree.of(project, ticket) if ticket.run.worktree and location.kind == "worktree" else None
    size = await anyio.to_thread.run_sync(_size_of, location.root, location.sandbox_folder)

    def outcome(removed: bool, reason: str) -> Pruned:
        return Pruned(ticket.id, str(location.root), removed, reason, size)

    try:
        unsaved = await _unsaved(location, worktree, dry_run)
    except (BideError, OSError) as error:
        if not force:
            return outcome(False, str(error))
        unsaved = ["whatever git could not save"]
    listed = ", ".join([*unsaved[:_MOST_NAMED], "..."] if len(unsaved) > _MOST_NAMED else unsaved)
    if unsaved and not force:
        return outcome(False, f"It has files that exist nowhere else ({listed}).")
    if not dry_run:
        try:
            for each in (location, location.for_a_trial()):
                await anyio.to_thread.run_sync(remove_workspace, each)
        except OSError as error:
            return outcome(False, f"{error}. Correct that, and try again.")
    said = [f"Its work is kept under refs/bide/{ticket.id}/."] if worktree else []
    if unsaved:
        said.append(f"These exist nowhere else, and go with it: {listed}.")
    return outcome(True, " ".join(said) or "It has no work in it.")


async def _unsaved(location: Location, worktree: Worktree | None, dry_run: bool) -> list[str]:
    """Save what a snapshot can, and return the names of some of the work that is left."""
    if worktree is None:
        return await unsaved_work(location, None, _MOST_NAMED + 1)
    if not await worktree.exists():
        return []
    files = await worktree.files() if dry_run else await worktree.snapshot()
    unsaved = await unsaved_work(location, worktree.git, _MOST_NAMED + 1)
    if [it async for it in submodules.work_in_submodules(worktree.git, files, worktree.state.base, location.checkout)]:
        unsaved.append("work in a submodule")
    return unsaved + await _in_other_repositories(location, worktree.git, files)


async def _in_other_repositories(location: Location, git: Git, files: str) -> list[str]:
    """Return the ignored work of each submodule, and the history of each other nested repository."""
    found = []
    recorded = await submodules.submodules_of(git, files)
    for entry in await git.names("ls-tree", "-r", "-d", files):
        path = entry.partition("\t")[2]
        folder = git.folder / path
        if not os.path.lexists(folder / ".git"):
            continue
        own = GuardedGit(folder, location.checkout)
        if path in recorded:
            found += await unsaved_work(location, own, _MOST_NAMED)
            found += await _in_other_repositories(location, own, recorded[path])
        elif await own.maybe("rev-list", "--max-count=1", "--all", "--not", "--remotes"):
            found.append(os.path.relpath(folder / ".git", location.folder))
    return found


def remove_workspace(location: Location) -> None:
    """Remove a workspace, and all that bide keeps beside it."""
    assert location.kind != "project"
    for folder in (location.root, location.sandbox_folder, location.attachments_folder, location.beside("copying")):
        remove_folder(folder)
    if location.kind == "worktree":
        repair.forget_worktree(location)
    location.beside("unfinished").unlink(missing_ok=True)
    Preparation(location).forget()


def _size_of(*folders: Path) -> int:
    blocks = 0
    for folder in folders:
        for parent, folder_names, file_names in os.walk(folder):
            for name in (*folder_names, *file_names):
                with suppress(OSError):
                    blocks += os.lstat(os.path.join(parent, name)).st_blocks
    return blocks * _BYTES_IN_A_BLOCK

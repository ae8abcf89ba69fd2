"""Removes an ended ticket's workspace and its merged branch, unless they have work that exists nowhere else."""

import os
from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import anyio

from orchestrator.files import remove_folder, size_of
from orchestrator.folders import Folders
from orchestrator.git_folders import checkouts_by_branch, common_folder_of
from orchestrator.lifecycle.state import TicketState
from orchestrator.workspace.generated import unsaved_work
from orchestrator.workspace.git import repair, submodules
from orchestrator.workspace.git.commands import Git, GuardedGit
from orchestrator.workspace.location import Location
from orchestrator.workspace.ownership import owns_branch
from orchestrator.workspace.templates import template_in_use
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError

_MOST_NAMED = 5
_CACHES_AT_HOME = (
    *(".cache", ".npm", ".pnpm", ".yarn", ".bun", ".local/share/uv", ".local/share/pnpm", "Library/Caches"),
    *("go", ".cargo", ".m2", ".gradle"),
)
Manner = Literal["unasked", "asked", "forced"]
"""A forced workspace is removed whatever is in it. A snapshot is still taken if git can take one."""


@dataclass(frozen=True)
class Pruned:
    ticket: int
    path: str
    removed: bool
    reason: str
    size: int
    """The bytes that it takes on the disk, with its sandbox's folders."""


async def prune(folders: Folders, ticket: TicketState, manner: Manner, dry_run: bool, open_in: str | None) -> Pruned:
    """`open_in` describes a process that has the workspace open."""
    location, force = Location.of(folders, ticket), manner == "forced"
    worktree = Worktree.of(folders, ticket) if ticket.run.worktree and location.kind == "worktree" else None
    size = await anyio.to_thread.run_sync(size_of, *location.all_folders)

    def outcome(removed: bool, reason: str) -> Pruned:
        return Pruned(ticket.id, str(location.root), removed, reason, size)

    if open_in and not force:
        return outcome(False, f"It is open in {open_in}.")
    try:
        unsaved = [] if ticket.only_reads() else await _unsaved(location, worktree, manner, dry_run)
    except (BideError, OSError) as error:
        if not force:
            return outcome(False, str(error))
        unsaved = ["whatever git could not save"]
    listed = ", ".join([*unsaved[:_MOST_NAMED], "..."] if len(unsaved) > _MOST_NAMED else unsaved)
    if unsaved and not force:
        return outcome(False, f"It has files that exist nowhere else ({listed}).")
    if not dry_run:
        assert ticket.run.setup is not None
        keeps_its_home = ticket.run.setup.abilities.keeps_its_own_conversation and not force
        try:
            for scratch in (location.for_a_trial(), location.for_a_preview()):
                await anyio.to_thread.run_sync(remove_workspace, scratch)
            await anyio.to_thread.run_sync(remove_workspace, location, keeps_its_home)
        except OSError as error:
            return outcome(False, f"{error}. Correct that, and try again.")
    said = [f"Its work is kept under {worktree.refs}/."] if worktree else []
    if unsaved:
        said.append(f"These exist nowhere else, and go with it: {listed}.")
    return outcome(True, " ".join(said) or "It has no work in it.")


async def _unsaved(location: Location, worktree: Worktree | None, manner: Manner, dry_run: bool) -> list[str]:
    """Save what a snapshot can, and return the names of some of the work that is left."""
    if worktree is None:
        return await unsaved_work(location, None, _MOST_NAMED + 1) if location.root.is_dir() else []
    if not await worktree.exists():
        return []
    files = await worktree.files() if dry_run else await worktree.snapshot()
    unsaved = await unsaved_work(location, worktree.git, _MOST_NAMED + 1)
    if manner == "unasked" and await worktree.git.tree_of(files) != await worktree.git.tree_of(worktree.state.snapshot):
        unsaved.append("changes made since it ended")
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


def remove_workspace(location: Location, keeps_its_home: bool = False) -> None:
    """Remove a workspace, and all that bide keeps beside it. An agent's conversation is in its sandbox's home."""
    assert location.kind != "project"
    if location.kind == "worktree" and location.root.exists():
        repair.forget_worktree(location)
    # Half of a workspace must never be taken for one in which somebody has deleted files.
    remove_folder(location.beside("removing"))
    if location.root.exists():
        location.root.rename(location.beside("removing"))
    if keeps_its_home and location.home_folder.is_dir():
        _remove_all_but_the_conversation(location)
    else:
        remove_folder(location.sandbox_folder)
    beside = map(location.beside, ("removing", "copying", "unfinished", "prepared"))
    for folder in (location.layers_folder, location.attachments_folder, *beside):
        remove_folder(folder)


def _remove_all_but_the_conversation(location: Location) -> None:
    template, home = template_in_use(location), location.home_folder
    layers = [layer.path for layer in template.layers if layer.inside == "home"] if template else []
    for cache in (home / name for name in (*layers, *_CACHES_AT_HOME)):
        if cache.parent.is_dir() and cache.parent.resolve() == cache.parent:
            remove_folder(cache)
    for entry in location.sandbox_folder.iterdir():
        if entry != home:
            remove_folder(entry)


async def remove_merged_branches(folders: Folders, tickets: Sequence[TicketState]) -> None:
    """Remove each one's branch, if that is still at the work that has landed and is checked out nowhere."""
    checked_out: dict[Path, Container[str]] = {}
    for ticket in tickets:
        if ticket.outcome != "succeeded" or ticket.run.worktree is None:
            continue
        worktree = Worktree.of(folders, ticket)
        git, branch = worktree.repository, worktree.state.branch
        if git.folder not in checked_out:
            checked_out[git.folder] = await anyio.to_thread.run_sync(checkouts_by_branch, common_folder_of(git.folder))
        with suppress(BideError):
            tip = await git.tip_of(branch)
            is_free = tip is not None and branch not in checked_out[git.folder] and not worktree.path.exists()
            if tip and is_free and await _has_landed(ticket, git, tip) and await owns_branch(ticket, git):
                await git("update-ref", worktree.ref(tip), tip)
                await git("update-ref", "-d", f"refs/heads/{branch}", tip)


async def _has_landed(ticket: TicketState, git: Git, commit: str) -> bool:
    run, state = ticket.run, ticket.run.worktree
    assert state is not None
    # A ticket with a pull request succeeds only once that is merged, which need not have been fetched yet.
    if run.pull_request and commit == run.pull_request.commit:
        return True
    is_its_work = commit in (run.accepted_commit, state.snapshot)
    return is_its_work and state.into is not None and await git.is_ancestor(commit, f"refs/heads/{state.into}")

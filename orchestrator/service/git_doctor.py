"""Checks of the repository, for `doctor`."""

import re
import shutil
from collections.abc import AsyncIterator, Sequence
from pathlib import Path

from executors.protocol import Executor
from orchestrator.folders import Folders
from orchestrator.git_folders import top_of
from orchestrator.landing.target import operation_on
from orchestrator.lifecycle.state import TicketState
from orchestrator.service.findings import Finding
from orchestrator.workspace import repair
from orchestrator.workspace.branches import require_folder, starting_point, tip_of_target
from orchestrator.workspace.git import Git
from orchestrator.workspace.merges import OLDEST_GIT
from orchestrator.workspace.submodules import submodules_of
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


async def examine_repository(folder: Path, base: str | None, executors: Sequence[Executor]) -> AsyncIterator[Finding]:
    git = Git(top_of(folder))
    try:
        require_folder(folder)
        version = await git("version")
        if _numbers(version) < _numbers(OLDEST_GIT):
            yield Finding("git", "problem", f"This is {version}. Install {OLDEST_GIT} or later.")
            return
        branch, commit = await starting_point(folder, base)
    except BideError as error:
        yield Finding("git", "problem", error.message)
        return
    if branch:
        yield Finding("git", "ok", f"New worktrees start from the last commit of {branch}.")
    else:
        merges = any(executor.on_accept in ("merge", "squash") for executor in executors)
        text = "No branch is checked out, so new work has none to merge into. Check one out, or submit with a base."
        yield Finding("git", "problem" if merges else "warning", text)
    if branch and (command := operation_on(git.folder, branch)):
        yield Finding("git", "warning", f"A `git {command}` on {branch} is unfinished. Accepted work waits for it.")
    if await git.tip_of("bide"):
        yield Finding("git", "warning", "There is a branch called bide, so tickets' branches start with `bide-`.")
    for lock in repair.users_stale_locks(git.folder):
        yield Finding("git", "problem", f"{lock} was left by a git that is no longer running. Remove it.")
    if empty := [path for path in await submodules_of(git, commit) if not (git.folder / path / ".git").exists()]:
        text = f"Worktrees will lack the submodules {', '.join(empty)}. Run `git submodule update --init --recursive`."
        yield Finding("git", "warning", text)
    uses_lfs = await git.maybe("--no-literal-pathspecs", "grep", "-l", "filter=lfs", commit, "--", "*.gitattributes")
    if uses_lfs and not (shutil.which("git-lfs") and await git.maybe("config", "filter.lfs.clean")):
        text = "The repository uses Git LFS, which is not set up here. Install it, and run `git lfs install`."
        yield Finding("git", "problem", text)


async def examine_worktrees(folders: Folders, tickets: Sequence[TicketState]) -> AsyncIterator[Finding]:
    """Mend what can be mended in the worktrees of these tickets, and report the rest."""
    for ticket in tickets:
        worktree, subject = Worktree.of(folders, ticket), f"ticket {ticket.id}"
        try:
            if not worktree.is_half_made_or_gone() and await worktree.reconnect():
                yield Finding(subject, "ok", "Its worktree had lost its link to the repository, and has it again.")
            if ticket.lands():
                await tip_of_target(worktree.repository, worktree.state.into)
        except BideError as error:
            yield Finding(subject, "problem", error.message)

"""Removing an ended ticket's workspace, unless it has work that exists nowhere else."""

import os
import shutil
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

import anyio

from orchestrator.lifecycle.state import TicketState
from orchestrator.workspace.folders import Preparation, sandbox_folder, unsaved_files
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError

_CACHES = ("__pycache__", "*.pyc", ".*_cache", "*.egg-info", ".hypothesis", ".coverage", "node_modules", ".venv")


@dataclass(frozen=True)
class Pruned:
    ticket: int
    path: str
    removed: bool
    reason: str


async def prune(project: Path, ticket: TicketState, dry_run: bool) -> Pruned | None:
    """None if there is no workspace of its own here."""
    if (
        not ticket.run.setup
        or ticket.run.setup.workspace_kind == "project"
        or not Path(ticket.run.setup.workspace).is_dir()
    ):
        return None
    path = Path(ticket.run.setup.workspace)
    try:
        return Pruned(ticket.id, str(path), *await _prune(project, ticket, path, dry_run))
    except (BideError, OSError) as error:
        return Pruned(ticket.id, str(path), False, str(error))


async def _prune(project: Path, ticket: TicketState, path: Path, dry_run: bool) -> tuple[bool, str]:
    preparation = Preparation(path)
    made = preparation.made()
    worktree = Worktree(project, ticket) if ticket.run.worktree and (path / ".git").is_file() else None
    found = await unsaved_files(path, worktree.git if worktree else None)
    unsaved = [name for name in found if name not in made and not _is_cache(name)]
    if worktree:
        # A snapshot has a nested repository's commit id, and none of its files.
        entries = await worktree.git.names("ls-tree", "-r", await worktree.files())
        nested = [entry.partition("\t")[2] for entry in entries if entry.startswith("160000")]
        unsaved += [name for name in nested if any((path / name).iterdir())]
    if unsaved:
        listed = ", ".join(unsaved[:5]) + ", ..." * (len(unsaved) > 5)
        return False, f"It has files that exist nowhere else ({listed}). Move or delete them first."
    if not dry_run:
        if worktree:
            await worktree.snapshot()
            await worktree.repository("worktree", "remove", "--force", str(path))
        else:
            await anyio.to_thread.run_sync(shutil.rmtree, path)
        preparation.forget()
        await anyio.to_thread.run_sync(_remove_sandbox, sandbox_folder(project, ticket.id))
    return True, f"Its work is kept under refs/bide/{ticket.id}/." if worktree else "It has no work in it."


def _remove_sandbox(folder: Path) -> None:
    """Some programs, such as Go, make their caches read-only."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink():
                path.chmod(0o700)
    if folder.exists():
        shutil.rmtree(folder)


def _is_cache(name: str) -> bool:
    return any(fnmatchcase(step, pattern) for step in name.split("/") for pattern in _CACHES)

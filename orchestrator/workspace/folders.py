"""The folder that a ticket's turns run in."""

import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.files import DATA
from orchestrator.workspace.git import Git
from schemas.errors import BideError
from schemas.signals import WorkspaceKind


def workspace_path(project: Path, kind: WorkspaceKind, ticket: int) -> Path:
    return project if kind == "project" else project.joinpath(DATA, "workspaces", str(ticket))


def sandbox_folder(project: Path, ticket: int) -> Path:
    """Where a ticket's sandbox keeps its home folder, its temporary folder and its git folder."""
    return project.joinpath(DATA, "sandboxes", str(ticket))


class Preparation:
    """Marks a workspace as prepared, and remembers which of its files came from that and not from work."""

    def __init__(self, workspace: Path) -> None:
        self._workspace, self._mark = workspace, workspace.with_suffix(".prepared")

    @property
    def is_done(self) -> bool:
        return self._mark.exists()

    async def finish(self, git: Git | None) -> None:
        self._mark.write_text(json.dumps(await unsaved_files(self._workspace, git)))

    def made(self) -> set[str]:
        """But for a file that has been changed since."""
        if not self.is_done:
            return set()
        paths = {name: self._workspace / name for name in json.loads(self._mark.read_text())}
        done_at = self._mark.stat().st_mtime
        return {name for name, path in paths.items() if not path.is_file() or path.stat().st_mtime <= done_at}

    def forget(self) -> None:
        self._mark.unlink(missing_ok=True)


async def unsaved_files(workspace: Path, git: Git | None) -> list[str]:
    """The files and folders that no snapshot has: a worktree's ignored ones, and all of a plain directory's.

    Here and below, `git` is the worktree's, and is None for a plain directory.
    """
    if git is None:
        return sorted(path.name for path in workspace.iterdir())
    status = await git.names("status", "--porcelain", "--no-renames", "--ignored=matching", "--ignore-submodules=all")
    return [entry[3:].rstrip("/") for entry in status if entry.startswith("!!")]


async def copy_in(project: Path, workspace: Path, names: Sequence[str], git: Git | None) -> None:
    """A file that the project does not have is passed over."""
    for name in names:
        source, target = project / name, workspace / name
        # A link in the workspace could lead the copy anywhere.
        if not source.exists() or os.path.lexists(target) or not target.resolve().is_relative_to(workspace.resolve()):
            continue
        if git and not await git.ignores(name + "/" * source.is_dir()):
            raise BideError(
                "workspace_error",
                f"copy: git does not ignore {name}, so it would be merged with the work. "
                "Add it to .git/info/exclude, then resume the ticket.",
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)

"""The folder that a ticket's turns run in."""

import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from orchestrator.files import DATA
from orchestrator.workspace.git import Git
from schemas.errors import BideError
from schemas.signals import WorkspaceKind


def workspace_path(project: Path, kind: WorkspaceKind, ticket: int) -> Path:
    return project if kind == "project" else project.joinpath(DATA, "workspaces", str(ticket))


class Preparation:
    """Marks a workspace as prepared, and remembers which of its files came from that and not from work."""

    def __init__(self, workspace: Path) -> None:
        self._workspace, self._mark = workspace, workspace.with_suffix(".prepared")

    @property
    def is_done(self) -> bool:
        return self._mark.exists()

    async def finish(self) -> None:
        self._mark.write_text(json.dumps(await unsaved_files(self._workspace)))

    def made(self) -> set[str]:
        """But for a file that has been changed since."""
        if not self.is_done:
            return set()
        paths = {name: self._workspace / name for name in json.loads(self._mark.read_text())}
        done_at = self._mark.stat().st_mtime
        return {name for name, path in paths.items() if not path.is_file() or path.stat().st_mtime <= done_at}

    def forget(self) -> None:
        self._mark.unlink(missing_ok=True)


async def unsaved_files(workspace: Path) -> list[str]:
    """The files and folders that no snapshot has: a worktree's ignored ones, and all of a plain directory's."""
    if not (workspace / ".git").is_file():
        return sorted(path.name for path in workspace.iterdir())
    status = await Git(workspace).names("status", "--porcelain", "--no-renames", "--ignored=matching")
    return [entry[3:].rstrip("/") for entry in status if entry.startswith("!!")]


async def copy_in(project: Path, workspace: Path, names: Sequence[str]) -> None:
    """A file that the project does not have is passed over."""
    for name in names:
        source, target = project / name, workspace / name
        if not source.exists() or target.exists():
            continue
        is_worktree = (workspace / ".git").is_file()
        if is_worktree and not await Git(workspace).ignores(name + "/" * source.is_dir()):
            raise BideError(
                "workspace_error",
                f"copy: git does not ignore {name}, so it would be merged with the work. "
                "Add it to .git/info/exclude, then resume the ticket.",
            )
        target.parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if source.is_dir() else shutil.copy2)(source, target)

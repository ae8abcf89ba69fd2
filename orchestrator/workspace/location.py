"""The folders that belong to one workspace."""

import os
import shutil
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from orchestrator.files import DATA, folder_at
from orchestrator.git_folders import top_of
from orchestrator.lifecycle.state import TicketState
from schemas.signals import WorkspaceKind


@dataclass(frozen=True)
class Location:
    """They are worked out from where the project is now, so they stay right when it is moved."""

    project: Path
    kind: WorkspaceKind
    name: str
    """The ticket's number, or the name of a workspace in which checks are tried out."""
    repo_path: str | None = None

    @classmethod
    def of(cls, project: Path, ticket: TicketState) -> Self:
        assert ticket.run.setup is not None
        return cls(project, ticket.run.setup.workspace_kind, str(ticket.id), ticket.run.setup.repo_path)

    @cached_property
    def source(self) -> Path:
        """The user's folder that the workspace stands for: the project, or the path of another repository."""
        return folder_at(self.project, self.repo_path)

    @cached_property
    def root(self) -> Path:
        """The top of the workspace."""
        return self.source if self.kind == "project" else self.project.joinpath(DATA, "workspaces", self.name)

    @cached_property
    def checkout(self) -> Path:
        """The top of the user's own checkout. The source may be a folder inside it."""
        return top_of(self.source)

    @cached_property
    def subfolder(self) -> Path:
        """The way from the top of the workspace to the source's files."""
        return self.source.relative_to(self.checkout) if self.kind == "worktree" else Path()

    @cached_property
    def folder(self) -> Path:
        """Where commands run, and where the paths in `bide.toml` and `policy.toml` start from."""
        return self.root / self.subfolder

    @property
    def sandbox_folder(self) -> Path:
        """Where its sandbox keeps its home folder, its temporary folder and its git folder."""
        return self.project.joinpath(DATA, "sandboxes", self.name)

    @cached_property
    def attachments_folder(self) -> Path:
        """Where its executor finds the ticket's attachments."""
        return self.project.joinpath(DATA, "attachments", self.name)

    def beside(self, purpose: str) -> Path:
        """Return the path of one of bide's own files about this workspace, which is kept outside it."""
        return self.root.with_name(f"{self.name}.{purpose}")

    def for_a_trial(self) -> "Location":
        return Location(self.project, self.kind, f"trial-{self.name}", self.repo_path)


def remove_folder(folder: Path) -> None:
    """Remove a folder if it exists, even if a program such as Go has made parts of it read-only."""
    for parent, names, _ in os.walk(folder):
        for path in (Path(parent, name) for name in names):
            if not path.is_symlink() and not os.access(path, os.R_OK | os.W_OK | os.X_OK):
                path.chmod(0o700)
    if folder.exists():
        shutil.rmtree(folder)

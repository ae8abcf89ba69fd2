"""The folders that belong to one workspace."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from orchestrator.files import folder_at
from orchestrator.folders import Folders
from orchestrator.git_folders import top_of
from orchestrator.lifecycle.state import TicketState
from schemas.signals import WorkspaceKind


@dataclass(frozen=True)
class Location:
    """They are worked out from where the project is now, so they stay right when it is moved."""

    folders: Folders
    kind: WorkspaceKind
    name: str
    """The ticket's number, or the name of a workspace in which checks are tried out."""
    repo_path: str | None = None

    @classmethod
    def of(cls, folders: Folders, ticket: TicketState) -> Self:
        assert ticket.run.setup is not None
        return cls(folders, ticket.run.setup.workspace_kind, str(ticket.id), ticket.run.setup.repo_path)

    @property
    def project(self) -> Path:
        return self.folders.project

    @cached_property
    def source(self) -> Path:
        """The user's folder that the workspace stands for: the project, or the path of another repository."""
        return folder_at(self.project, self.repo_path)

    @cached_property
    def root(self) -> Path:
        """The top of the workspace."""
        return self.source if self.kind == "project" else self.folders.work.joinpath("workspaces", self.name)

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
        return self.root / self.subfolder if self.kind == "worktree" else self.root

    @property
    def sandbox_folder(self) -> Path:
        """Where its sandbox keeps its home folder, its temporary folder and its git folder."""
        return self.folders.work.joinpath("sandboxes", self.name)

    @property
    def home_folder(self) -> Path:
        return self.sandbox_folder / "home"

    @property
    def all_folders(self) -> tuple[Path, ...]:
        return self.root, self.sandbox_folder, self.layers_folder, self.attachments_folder

    @cached_property
    def attachments_folder(self) -> Path:
        """Where its executor finds the ticket's attachments."""
        return self.folders.work.joinpath("attachments", self.name)

    @property
    def layers_folder(self) -> Path:
        """Where its sandbox keeps what it has changed in the folders that it shares with a template."""
        return self.folders.work.joinpath("layers", self.name)

    @property
    def owner_file(self) -> Path:
        """It says which ticket the workspace belongs to, and is locked while the workspace is being removed."""
        return self.beside("owner")

    @property
    def visit_lock(self) -> Path:
        """It is locked while a person's command runs in its sandbox, which two processes of bide cannot share."""
        return self.sandbox_folder / "visit.lock"

    def beside(self, purpose: str) -> Path:
        """Return the path of one of bide's own files about this workspace, which is kept outside it."""
        return self.root.with_name(f"{self.name}.{purpose}")

    def for_a_trial(self) -> "Location":
        return Location(self.folders, self.kind, f"trial-{self.name}", self.repo_path)

    def for_a_preview(self) -> "Location":
        return Location(self.folders, self.kind, f"preview-{self.name}", self.repo_path)


def tickets_with_workspaces(folders: Folders) -> list[int]:
    folder = folders.work / "workspaces"
    names = {name.partition(".")[0] for name in os.listdir(folder)} if folder.is_dir() else ()
    return sorted(int(name) for name in names if name.isdigit())

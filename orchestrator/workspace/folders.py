"""The folder that a ticket's turns run in."""

from pathlib import Path

from orchestrator.files import DATA
from schemas.errors import BideError
from schemas.signals import WorkspaceKind


def workspace_path(project: Path, kind: WorkspaceKind, ticket: int) -> Path:
    return project if kind == "project" else project.joinpath(DATA, "workspaces", str(ticket))


def make_directory(path: Path, used_before: bool) -> None:
    if path.is_dir():
        return
    path.mkdir(parents=True)
    if used_before:
        raise BideError(
            "workspace_error",
            f"The workspace {path} was deleted, and an empty one has taken its place. "
            "Put back any files that the ticket needs, then resume it.",
        )

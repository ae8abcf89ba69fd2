"""Finds the project that a command is meant for."""

import os
from pathlib import Path

from orchestrator.config.loading import load_settings
from orchestrator.config.pointers import projects_that_have_used
from orchestrator.config.settings import FILE, Settings
from orchestrator.files import folder_at
from orchestrator.folders import DATA, data_folder_in_git, owner_of
from schemas.errors import BideError


def find_project(named: Path | None) -> Path:
    """Return the folder that was named, or the one in BIDE_PROJECT, or else the nearest project."""
    chosen = named or os.environ.get("BIDE_PROJECT")
    start = Path(chosen or ".").expanduser().resolve()
    # A ticket's worktree has its own copy of the file, which marks no project.
    for folder in () if chosen else start.parents:
        if folder.name == "workspaces" and (owner := owner_of(folder.parent)):
            start = owner.project
    if not chosen:
        _refuse_in_a_sandbox(start)
    upward = [folder for folder in (start, *start.parents) if DATA not in folder.parts]
    for folder in [start] if chosen else upward:
        if (folder / FILE).is_file() or _is_used_by_a_program(folder):
            return folder
        if not chosen and os.path.lexists(folder / ".git") and (project := _project_that_lists(start)):
            return project
    raise BideError("not_found", f"There is no {FILE} for {start}.", remedy="start_a_project")


def _refuse_in_a_sandbox(start: Path) -> None:
    """Refuse inside a ticket's sandbox, where the worktree's copy of the file would pass for an empty project."""
    ticket = os.environ.get("BIDE_TICKET")
    if any(folder.parts[-2:] == ("workspaces", ticket) for folder in (start, *start.parents)):
        raise BideError("not_found", f"The project is hidden from the sandbox of ticket {ticket}. Run this outside it.")


def _is_used_by_a_program(folder: Path) -> bool:
    """A program that embeds bide needs no `bide.toml`."""
    sign = "" if os.environ.get("BIDE_DATABASE") else "bide.db"
    return any(os.path.exists(data / sign) for data in (folder / DATA, data_folder_in_git(folder)) if data)


def _project_that_lists(place: Path) -> Path | None:
    """Return the project that has this place in one of its repositories."""
    projects = [it for it in projects_that_have_used(place) if repository_around(it, load_settings(it), place)]
    if len(projects) > 1:
        listed = " and ".join(map(str, projects))
        raise BideError("invalid_input", f"This repository belongs to {listed}. Choose one with --project.")
    return projects[0] if projects else None


def repository_around(project: Path, settings: Settings, place: Path) -> str | None:
    """Return the name of the innermost repository that has this place, or None if that is the project's own."""
    folders = {folder_at(project, repository.path): name for name, repository in settings.repositories.items()}
    for folder in (place, *place.parents):
        if folder in folders or folder == project:
            return folders.get(folder)
    return None

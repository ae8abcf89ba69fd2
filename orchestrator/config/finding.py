"""Finds the project that a command is meant for."""

import os
from pathlib import Path

from orchestrator.config.settings import FILE
from orchestrator.files import DATA
from schemas.errors import BideError


def find_project(named: Path | None) -> Path:
    """Return the folder that was named, or the one in BIDE_PROJECT, or else the nearest project."""
    chosen = named or os.environ.get("BIDE_PROJECT")
    start = Path(chosen or ".").expanduser().resolve()
    # A ticket's worktree has its own copy of the file, which marks no project.
    upward = [folder for folder in (start, *start.parents) if DATA not in folder.parts]
    for folder in [start] if chosen else upward:
        if (folder / FILE).is_file() or _is_used_by_a_program(folder):
            return folder
    raise BideError("not_found", f"There is no {FILE} for {start}.", remedy="start_a_project")


def _is_used_by_a_program(folder: Path) -> bool:
    """A program that embeds bide needs no `bide.toml`."""
    data = folder / DATA
    return data.is_dir() if os.environ.get("BIDE_DATABASE") else (data / "bide.db").is_file()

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
        # A program that embeds bide needs no `bide.toml`.
        if (folder / FILE).is_file() or (folder / DATA / "bide.db").is_file():
            return folder
    raise BideError("not_found", f"There is no {FILE} for {start}.", remedy="start_a_project")

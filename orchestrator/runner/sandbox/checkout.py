"""The part of the user's own checkout that a flow or a script of the project may read."""

import os
from pathlib import Path

from orchestrator.folders import DATA
from orchestrator.runner.sandbox.confinement import is_within
from orchestrator.workspace.git import Git


async def visible_files(project: Path, home: Path) -> tuple[list[Path], list[Path]]:
    """Returns the paths that are readable, and those inside them that are hidden because git ignores them.

    The top level is listed name by name, so that a `.env` which is saved there later does not appear.
    """
    if is_within(home, [project]):
        return [], []
    # With no ceiling, since the project may be a folder inside a repository.
    git = Git(project, {"GIT_CEILING_DIRECTORIES": ""})
    ignored = set[str]()
    if any(os.path.lexists(folder / ".git") for folder in (project, *project.parents)):
        listed = await git.names("ls-files", "--others", "--ignored", "--exclude-standard", "--directory")
        ignored = {name.rstrip("/") for name in listed}
    if "." in ignored:
        return [], []
    # A link is left out, since it would bring its target in with it.
    top = [path for path in project.iterdir() if path.name not in (DATA, ".git", *ignored) and not path.is_symlink()]
    return top, [project / name for name in ignored if "/" in name and not (project / name).is_symlink()]

"""Finds the program that a command in bide.toml names."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from executors.protocol import LaunchError


def locate(command: Sequence[str], workspace: Path, project: Path, env: Mapping[str, str]) -> list[str]:
    """Return the command with the path of its program filled in, or raise `LaunchError` if there is no such program.

    A name with a slash is looked for in the workspace, and any other on the PATH. Failing that, both are looked for
    in the project.
    """
    program, *arguments = command
    if "/" in program:
        places = [folder / os.path.expanduser(program) for folder in (workspace, project)]
        found = next((str(place) for place in places if place.exists()), None)
    else:
        found = shutil.which(program, path=env.get("PATH")) or shutil.which(project / program)
    if found is None:
        raise LaunchError(f"The program {program!r} was not found. Install it, or correct bide.toml.")
    return [str(found), *(_resolve_argument(argument, workspace, project) for argument in arguments)]


def _resolve_argument(argument: str, workspace: Path, project: Path) -> str:
    """Return the argument's path in the project if it exists there and not in the workspace, or else the argument."""
    # A bare word such as `build` is far more often a subcommand than the project's folder.
    path = os.path.join(project, argument)
    is_a_path = os.path.isfile(path) or ("/" in argument and os.path.exists(path))
    return path if is_a_path and not os.path.exists(os.path.join(workspace, argument)) else argument

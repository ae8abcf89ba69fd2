"""Finds the program that a command in bide.toml names, and chooses the variables that programs are given."""

import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from executors.protocol import LaunchError


def locate(
    command: Sequence[str],
    workspace: Path,
    project: Path,
    env: Mapping[str, str],
    is_overlaid: Callable[[Path], bool] | None = None,
) -> list[str]:
    """Return the command with the path of its program filled in, or raise `LaunchError` if there is no such program.

    A name with a slash is looked for in the workspace, and any other on the PATH. Failing that, both are looked for
    in the project. `is_overlaid` tells of the files in the workspace that only its sandbox can see.
    """

    def exists(path: Path) -> bool:
        return os.path.exists(path) or (is_overlaid is not None and is_overlaid(path))

    def with_its_path(argument: str) -> str:
        """Return the argument's path in the project, if it exists there and not in the workspace."""
        # A bare word such as `build` is far more often a subcommand than the project's folder.
        path = os.path.join(project, argument)
        is_a_path = os.path.isfile(path) or ("/" in argument and os.path.exists(path))
        return path if is_a_path and not exists(workspace / argument) else argument

    program, *arguments = command
    if "/" in program:
        places = [folder / os.path.expanduser(program) for folder in (workspace, project)]
        found = next((str(place) for place in places if exists(place)), None)
    elif is_overlaid and is_overlaid(own := Path(env.get("PATH", "").partition(os.pathsep)[0], program)):
        found = str(own)
    else:
        found = shutil.which(program, path=env.get("PATH")) or shutil.which(project / program)
    if found is None:
        raise LaunchError(f"The program {program!r} was not found. Install it, or correct bide.toml.")
    return [str(found), *map(with_its_path, arguments)]


_SECRET_VARIABLES = ("BIDE_DATABASE", "BIDE_TOKEN", "BIDE_NOTIFY", "BIDE_SOURCE")
"""Variables that start with these are bide's own."""


def variables_for_programs() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_SECRET_VARIABLES)}

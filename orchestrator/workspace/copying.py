"""Copies the files that `copy` names from the project into a new workspace."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import anyio
from wcmatch import glob

from orchestrator.files import remove_folder
from orchestrator.folders import DATA
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.location import Location
from schemas.errors import BideError

_NEVER = (DATA, ".git")


def matches(project: Path, pattern: str) -> list[str]:
    """Return the project's files and folders that a name or a pattern in `copy` means."""
    if os.path.lexists(project / pattern):
        found = [pattern]
    else:
        flags = glob.GLOBSTAR | glob.DOTGLOB | glob.BRACE
        found = glob.glob(pattern, flags=flags, root_dir=project, exclude=[f"**/{name}/**" for name in _NEVER])
    names = {os.path.normpath(name) for name in found}
    return sorted(name for name in names if not {*_NEVER, ".."}.intersection(Path(name).parts))


async def copy_in(location: Location, patterns: Sequence[str], git: Git | None) -> list[str]:
    """Copy what the workspace does not have yet, and return the patterns that match nothing.

    `git` is the worktree's, if the copies must be files that it ignores.
    """
    project, folder = location.source, location.folder
    found = {pattern: await anyio.to_thread.run_sync(matches, project, pattern) for pattern in patterns}
    named = {name for names in found.values() for name in names}
    missing = await anyio.to_thread.run_sync(lambda: [it for name in sorted(named) for it in _missing(location, name)])
    # Links go last, so that it is known by then whether what they lead to is there.
    missing = sorted(dict.fromkeys(missing), key=lambda name: (project / name).is_symlink())
    if git:
        missing = await _only_ignored(location, missing, named, git)
    staging = location.beside("copying")

    def copy_all() -> None:
        remove_folder(staging)
        staging.mkdir(parents=True)
        for name in missing:
            if not os.path.lexists(folder / name):
                _copy_whole(location, name, staging / "copy", is_named=name in named)
        remove_folder(staging)

    try:
        await anyio.to_thread.run_sync(copy_all)
    except OSError as error:
        raise BideError("workspace_error", f"copy: {error}. Correct that, then resume the ticket.") from None
    return [pattern for pattern, names in found.items() if not names]


def _missing(location: Location, name: str) -> Iterator[str]:
    """Yield the name if the workspace lacks it. Of a folder that both have, yield what the workspace's lacks."""
    source, target = location.source / name, location.folder / name
    # A link in the workspace could lead the copy anywhere.
    if not target.resolve().is_relative_to(location.root.resolve()):
        return
    if not os.path.lexists(target):
        yield name
    elif source.is_dir() and target.is_dir() and not source.is_symlink() and not target.is_symlink():
        for inner in sorted(set(os.listdir(source)) - set(_NEVER)):
            yield from _missing(location, os.path.normpath(f"{name}/{inner}"))


async def _only_ignored(location: Location, names: list[str], named: set[str], git: Git) -> list[str]:
    """Keep what git ignores. Anything else would be merged with the work, so it is an error to name it."""
    as_git_knows = {}
    for name in names:
        is_a_folder = (location.source / name).is_dir() and not _stays_a_link(location, name, names)
        as_git_knows[name] = f"{location.subfolder / name}{'/' if is_a_folder else ''}"
    ignored = await git.ignored(list(as_git_knows.values()))
    for name in names:
        if name in named and as_git_knows[name] not in ignored:
            raise BideError(
                "workspace_error",
                f"copy: git does not ignore {name}, so it would be merged with the work. "
                "Add it to .git/info/exclude, then resume the ticket.",
            )
    return [name for name in names if as_git_knows[name] in ignored]


def _stays_a_link(location: Location, name: str, coming: Sequence[str] = ()) -> bool:
    """A link that `copy` names stays one if the workspace has what it leads to. Otherwise that is copied instead."""
    source = location.source / name
    if not source.is_symlink() or not source.exists():
        return source.is_symlink()
    led_to = Path(os.path.relpath(source.resolve(), location.source))
    is_there = (location.folder / led_to).exists() or any(led_to.is_relative_to(other) for other in coming)
    return source.resolve().is_relative_to(location.source) and is_there


def _copy_whole(location: Location, name: str, staged: Path, is_named: bool) -> None:
    """The copy is made outside the workspace and then moved in, so half of one is never taken for all of it."""
    source, target = location.source / name, location.folder / name
    if is_named and source.is_symlink() and not _stays_a_link(location, name):
        source = source.resolve()
    _copy(source, staged, location.source if source.is_relative_to(location.source) else source)
    if os.path.lexists(staged):
        target.parent.mkdir(parents=True, exist_ok=True)
        staged.rename(target)


def _copy(source: Path, target: Path, within: Path) -> None:
    """Sockets and other special files are passed over."""
    anyio.from_thread.check_cancelled()
    if source.is_symlink():
        # A link within the project leads to the same place in the workspace, and any other to where it does now.
        led_to = Path(os.path.normpath(source.parent / source.readlink()))
        target.symlink_to(os.path.relpath(led_to, source.parent) if led_to.is_relative_to(within) else led_to)
    elif source.is_dir():
        target.mkdir(mode=source.stat().st_mode | 0o700)
        for name in os.listdir(source):
            if name != DATA:
                _copy(source / name, target / name, within)
    elif source.is_file():
        shutil.copy2(source, target)

"""Makes harmless the repositories that a confined process has left inside its workspace.

Git runs programs that a repository's configuration and hooks name, and even `git status` goes into a nested
repository. None of that is in the diff, so it is set aside before a person's own git can come across it.
"""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

import anyio

from orchestrator.git_folders import git_folder_of, path_in
from orchestrator.sandbox import gitconfig
from orchestrator.sandbox.confinement import is_within
from orchestrator.sandbox.untrusted import UntrustedFolder
from orchestrator.workspace.git.commands import Git, read_settings
from orchestrator.workspace.worktree import Worktree

_DESCRIBE_THE_REPOSITORY = ("core.repositoryformatversion", "core.bare", "extensions.refstorage")


async def disarm(workspace: Path, worktree: Worktree | None, writable: Sequence[Path]) -> list[Path]:
    """Call it only while nothing runs in the sandbox. Returns the repositories that it changed."""
    tops = await _in_a_worktree(worktree) if worktree else [workspace]
    changed = []
    for dot_git in await anyio.to_thread.run_sync(_find_all, tops):
        git_folder = git_folder_of(dot_git.parent)
        for folder in (git_folder, path_in(git_folder / "commondir")):
            # Whatever lies outside was not written in the sandbox, and is the user's own.
            if folder and folder.is_dir() and is_within(folder, writable) and await _disarm_one(folder, workspace):
                changed.append(dot_git.parent)
    return list(dict.fromkeys(changed))


async def _in_a_worktree(worktree: Worktree) -> list[Path]:
    """The folders that git knows of and that have a `.git`. Ignored ones are large, and git never goes there."""
    folders = set()
    for entry in await worktree.git.names("ls-files", "-t", "--stage", "--others", "--exclude-standard"):
        name = entry[2:] if entry.startswith("? ") else entry.partition("\t")[2]
        is_a_submodule = entry[2:].startswith("160000 ")
        folders.add(name if is_a_submodule else name.rpartition("/")[0])
    for folder in list(folders):
        while folder := os.path.dirname(folder):
            folders.add(folder)
    return [worktree.path / name for name in folders if name and os.path.lexists(f"{worktree.path}/{name}/.git")]


def _find_all(tops: Iterable[Path]) -> list[Path]:
    found = []
    for top in tops:
        for parent, folders, files in os.walk(top):
            if ".git" in folders or ".git" in files:
                found.append(Path(parent, ".git"))
            folders[:] = [name for name in folders if name != ".git"]
    return found


async def _disarm_one(folder: Path, workspace: Path) -> bool:
    hooks, config = folder / "hooks", folder / "config"
    has_hooks = hooks.is_symlink() or (hooks.is_dir() and any(path.suffix != ".sample" for path in hooks.iterdir()))
    if has_hooks:
        _set_aside(hooks)
    if not os.path.lexists(config):
        return has_hooks
    is_a_plain_file = config.is_file() and not config.is_symlink()
    listing = ("config", "--file", str(config), "--no-includes", "--list", "-z")
    settings = read_settings(await Git(Path("/")).attempt(*listing)) if is_a_plain_file else []
    kept = [
        (key, value)
        for key, value in settings
        if gitconfig.runs_nothing(key)
        or key in _DESCRIBE_THE_REPOSITORY
        or (key == "core.worktree" and is_within((folder / value).resolve(), [workspace]))
    ]
    if settings and kept == settings:
        return has_hooks
    _set_aside(config)
    UntrustedFolder(folder).write("config", gitconfig.as_text(kept).encode())
    return True


def _set_aside(path: Path) -> None:
    path.rename(Path(tempfile.mkdtemp(prefix="from-sandbox-", dir=path.parent), path.name))

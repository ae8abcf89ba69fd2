"""Adds all of a worktree's files to an index, including those that `git add --all` would pass over."""

import os
from dataclasses import dataclass, field

from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.git.submodules import A_REPOSITORY, declared_submodules, submodules_of

_NOT_SPARSE = ("-c", "core.sparseCheckout=false")
"""In a sparse checkout git would refuse a file that has been written outside it."""


@dataclass
class _Listing:
    """The paths that need more than `git add`."""

    recorded: list[str] = field(default_factory=list)
    """The repositories that the index has."""
    untracked: list[str] = field(default_factory=list)
    """The repositories that it does not have."""
    overlooked: list[str] = field(default_factory=list)
    """The files that git has been told not to look at."""


async def add_all(git: Git, base: str) -> None:
    """`base` is the commit where the ticket's work began."""
    listing = await _list(git)
    for flag in ("--no-assume-unchanged", "--no-skip-worktree") if listing.overlooked else ():
        await _update_index(git, flag, listing.overlooked)
    if listing.recorded or listing.untracked:
        await _update_index(git, "--remove", await _open_nested_repositories(git, listing, base))
        listing = await _list(git)
    # Otherwise `git add` would run `git status` in each submodule, under that one's own configuration.
    await _update_index(git, "--assume-unchanged", listing.recorded)
    try:
        await git(*_NOT_SPARSE, "add", "--all")
    finally:
        await _update_index(git, "--no-assume-unchanged", listing.recorded)


async def _list(git: Git) -> _Listing:
    listing = _Listing()
    listed = await git(*_NOT_SPARSE, "ls-files", "-z", "-v", "--stage", "--others", "--exclude-standard")
    for entry in filter(None, listed.split("\0")):
        tag, rest = entry[0], entry[2:]
        path = rest.partition("\t")[2]
        if tag == "?":
            listing.untracked += [rest[:-1]] if rest.endswith("/") else []
        elif rest.startswith(A_REPOSITORY):
            listing.recorded += [path] if path not in listing.recorded else []
        # A small letter is for assume-unchanged, and S is for skip-worktree, as with what a sparse checkout leaves out.
        elif tag == "h" or (tag in "Ss" and os.path.lexists(git.folder / path)):
            listing.overlooked.append(path)
    return listing


async def _update_index(git: Git, option: str, paths: list[str]) -> None:
    if paths:
        await git(*_NOT_SPARSE, "update-index", option, "-z", "--stdin", stdin="\0".join([*paths, ""]).encode())


async def _open_nested_repositories(git: Git, listing: _Listing, base: str) -> list[str]:
    """Have git treat each repository that is no submodule as a folder, and return the paths of the submodules.

    Git would record only such a repository's commit, which nobody else has. But it goes into any folder that has a
    file in the index. So each gets one, which `git add` then finds to be deleted.
    """
    known = await declared_submodules(git) | set(await submodules_of(git, base))
    while others := [path for path in (*listing.recorded, *listing.untracked) if path not in known]:
        empty = await git("hash-object", "-w", "--stdin")
        await _update_index(git, "--force-remove", others)
        entries = "".join(f"100644 {empty}\t{path}/.bide-placeholder\0" for path in others)
        await git("update-index", "-z", "--index-info", stdin=entries.encode())
        known.update(others)
        listing = await _list(git)
    return listing.recorded

"""Checks out a worktree's submodules, and finds the work in them that could not be merged."""

import os
import re
from collections.abc import AsyncIterator
from pathlib import Path

from orchestrator.files import remove_folder
from orchestrator.workspace.git.commands import Git, GuardedGit, read_settings

A_REPOSITORY = "160000"
"""The mode of an entry that is a commit of another repository."""
_MOST_NAMED = 5


async def declared_submodules(git: Git) -> set[str]:
    settings = read_settings(await git.attempt("config", "--file", ".gitmodules", "--no-includes", "--list", "-z"))
    return {value.rstrip("/") for key, value in settings if key.endswith(".path")}


async def submodules_of(git: Git, commit: str) -> dict[str, str]:
    """Return the commit that each submodule is at, by its path."""
    entries = [entry.partition("\t") for entry in await git.names("ls-tree", "-r", "-d", commit)]
    return {path: facts.split()[2] for facts, _, path in entries if facts.startswith(A_REPOSITORY)}


def _is_checked_out(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


async def check_out_submodules(git: Git, checkout: Path) -> list[str]:
    """Put each submodule where the index has it. Return the paths of those that the user's `checkout` lacks.

    Each is a clone of the user's own, so that this needs no network and no login, and shares no file with theirs.
    """
    lacking = []
    for entry in await git.names("ls-files", "--stage"):
        facts, _, path = entry.partition("\t")
        mode, wanted, stage = facts.split()
        if mode != A_REPOSITORY or stage != "0":
            continue
        folder, source = git.folder / path, checkout / path
        if folder.resolve() != git.folder.resolve() / path or not folder.is_dir():
            continue
        own = GuardedGit(folder, source if source.is_dir() else checkout)
        at = await own.commit_of("HEAD") if _is_checked_out(folder) else None
        if at != wanted:
            if not _is_checked_out(source) or not await Git(source).commit_of(wanted):
                lacking.append(path)
                continue
            # Files or commits that exist only here are the ticket's work, and are left as they are.
            if await _has_something_of_its_own(folder, at, source):
                continue
            await _clone(source, own, at, wanted)
        lacking += [f"{path}/{inner}" for inner in await check_out_submodules(own, source)]
    return lacking


async def _has_something_of_its_own(folder: Path, at: str | None, source: Path) -> bool:
    return not await Git(source).commit_of(at) if at else any(folder.iterdir())


async def _clone(source: Path, own: Git, at: str | None, wanted: str) -> None:
    """Any `.git` that is there is replaced, since one from a sandbox could lead git's writes anywhere."""
    dot_git, fresh = own.folder / ".git", own.folder / ".git-new"
    for path in (dot_git, fresh):
        if path.is_symlink() or path.is_file():
            path.unlink()
        remove_folder(path)
    users = Git(source)
    await users("clone", "--quiet", "--no-checkout", "--no-hardlinks", "--template=", ".", str(fresh))
    (fresh / ".git").rename(dot_git)
    fresh.rmdir()
    if address := await users.maybe("config", "remote.origin.url"):
        await own("config", "remote.origin.url", without_login(address))
    if at:
        await own("update-ref", "--no-deref", "HEAD", at)
        await own("reset", "--quiet")
    await own("checkout", "--quiet", "--detach", wanted)


def without_login(address: str) -> str:
    """A remote's address can have a token in it."""
    return re.sub(r"(?i)^(https?://)[^/]*@", r"\1", address)


async def work_in_submodules(git: Git, commit: str, base: str, checkout: Path, above: str = "") -> AsyncIterator[str]:
    """Describe each piece of work in a submodule that merging `commit` would leave out.

    Call it only while nothing runs in the worktree.
    """
    before = await submodules_of(git, base) if await git.commit_of(base) else {}
    for path, recorded in (await submodules_of(git, commit)).items():
        folder, source, name = git.folder / path, checkout / path, above + path
        if folder.is_symlink() or not folder.is_dir():
            continue
        if not _is_checked_out(folder):
            if files := sorted(os.listdir(folder)):
                yield f"{name} is a submodule that is not checked out, and has new files: {_some(files)}."
            continue
        own = GuardedGit(folder, source if source.is_dir() else checkout).with_variables({"GIT_OPTIONAL_LOCKS": "0"})
        status = ("--porcelain", "--no-renames", "--untracked-files=normal", "--ignore-submodules=dirty")
        if files := [entry[3:] for entry in await own.names("status", *status)]:
            yield f"The submodule {name} has changes that are not committed: {_some(files)}."
        if recorded != before.get(path) and not await _exists_elsewhere(recorded, own, source):
            yield f"The submodule {name} is at the commit {recorded[:12]}, which exists only in this workspace."
        async for inner in work_in_submodules(own, recorded, recorded, source, f"{name}/"):
            yield inner


async def _exists_elsewhere(commit: str, own: Git, source: Path) -> bool:
    if _is_checked_out(source) and await Git(source).commit_of(commit):
        return True
    return bool(await own.maybe("for-each-ref", "--count=1", "--contains", commit, "refs/remotes"))


def _some(names: list[str]) -> str:
    return ", ".join([*names[:_MOST_NAMED], "..."] if len(names) > _MOST_NAMED else names)

"""Mends git's files about a worktree, after the project was moved or a git was killed.

Only files that belong to the ticket are touched. Whatever is the user's own is reported, and left to them.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import anyio
import psutil

from orchestrator.files import replace_text
from orchestrator.git_folders import common_folder_of, git_folder_of, is_linked, line_in, path_in
from orchestrator.lifecycle.state import WorktreeState
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.location import Location
from schemas.errors import BideError

_SECONDS_FOR_GIT_TO_FINISH = 30


@contextmanager
def while_being_made(location: Location) -> Iterator[None]:
    """Mark the worktree as unfinished. The mark stays if making it fails or is cut off."""
    mark = location.beside("unfinished")
    mark.parent.mkdir(parents=True, exist_ok=True)
    mark.touch()
    yield
    mark.unlink()


def was_left_half_made(location: Location) -> bool:
    """If so, no executor has been in it, and it can be made again."""
    # Git's own mark is all that a worktree from format 0001 has.
    is_locked_by_git = line_in(git_folder_of(location.root) / "locked") == "initializing"
    return is_locked_by_git or location.beside("unfinished").exists()


def real_git_folder(location: Location, lent_mark: Path) -> Path:
    """Return the git folder that the worktree names. While a sandbox has the worktree, its `.git` may not."""
    return path_in(lent_mark) or git_folder_of(location.root)


def _records_of(location: Location, branch: str) -> list[Path]:
    """Return the repository's git folders for this worktree, whether they know it by this path or an earlier one."""
    records, dot_git = common_folder_of(location.checkout) / "worktrees", location.root.resolve() / ".git"
    # Reading every record is slow where there are thousands, and usually the worktree names its own.
    named = records / git_folder_of(location.root).name
    if path_in(named / "gitdir") == dot_git:
        return [named]
    found = []
    for record in records.glob("*"):
        path = path_in(record / "gitdir")
        has_its_name = path is not None and path.parts[-3:] == dot_git.parts[-3:]
        # Another project of the same repository may have a ticket with the same number.
        is_on_its_branch = has_its_name and line_in(record / "HEAD") == f"ref: refs/heads/{branch}"
        if path == dot_git or (is_on_its_branch and not is_linked(record)):
            found.append(record)
    return found


def forget_worktree(location: Location, branch: str = "") -> None:
    """Git fails if it reads half of a record, so each is first moved out of its sight."""
    for record in _records_of(location, branch):
        with tempfile.TemporaryDirectory(prefix="bide-removing-", dir=record.parent.parent) as aside:
            record.rename(Path(aside, "record"))


async def reconnect(location: Location, state: WorktreeState, repository: Git, lent_mark: Path) -> bool:
    """Make the worktree and this repository name each other, and say if they did not. No file of the work changes."""
    dot_git, common = location.root.resolve() / ".git", common_folder_of(location.checkout)
    named = real_git_folder(location, lent_mark)
    if named.parent.parent == common and path_in(named / "gitdir") == dot_git and (named / "HEAD").exists():
        return False
    if dot_git.is_dir():
        raise BideError(
            "workspace_error",
            f"{dot_git} has been replaced by a repository of its own. Move it away, then resume the ticket.",
        )
    if not await repository.commit_of(state.snapshot):
        raise BideError(
            "workspace_error",
            f"The repository at {location.checkout} does not have this ticket's commit {state.snapshot[:12]}. Put "
            f"back the repository that the ticket started in, then resume it. Its files are in {location.root}.",
        )
    (common / "worktrees").mkdir(exist_ok=True)
    known = [folder for folder in _records_of(location, state.branch) if (folder / "HEAD").exists()]
    folder = known[0] if known else Path(tempfile.mkdtemp(prefix=f"{location.name}-", dir=common / "worktrees"))
    replace_text(folder / "gitdir", f"{dot_git}\n")
    if not known:
        await _start_record(folder, state, repository)
    dot_git.unlink(missing_ok=True)
    dot_git.write_text(f"gitdir: {folder}\n")
    if lent_mark.exists():
        replace_text(lent_mark, str(folder))
    return True


async def _start_record(folder: Path, state: WorktreeState, repository: Git) -> None:
    """Git has forgotten the worktree, as `git worktree prune` makes it do after a move."""
    if not await repository.tip_of(state.branch):
        await repository("branch", state.branch, state.snapshot)
    await repository.with_variables({"GIT_INDEX_FILE": str(folder / "index")})("read-tree", state.branch)
    (folder / "commondir").write_text("../..\n")
    replace_text(folder / "HEAD", f"ref: refs/heads/{state.branch}\n")


async def clear_up_after_git(location: Location, branch: str, refs: str) -> list[Path]:
    """Remove the lock files that a killed git has left on the ticket's own things, and return their paths."""
    common = common_folder_of(location.checkout)
    locks = [common / f"refs/heads/{branch}.lock", *common.glob(f"{refs}/*.lock")]
    own = git_folder_of(location.root)
    if own.parent.parent == common:
        locks += own.glob("*.lock")
    if not any(lock.exists() for lock in locks) and not was_left_half_made(location):
        return []
    # A git outlives the scheduler that started it, and a person may be running one too.
    deadline = time.monotonic() + _SECONDS_FOR_GIT_TO_FINISH
    while running := await anyio.to_thread.run_sync(gits_at_work, location.root):
        if time.monotonic() > deadline:
            message = f"A git (process {running[0]}) is at work in {location.root}. End it, then resume the ticket."
            raise BideError("workspace_error", message)
        await anyio.sleep(0.2)
    left = [lock for lock in locks if lock.exists()]
    for lock in left:
        lock.unlink(missing_ok=True)
    return left


def gits_at_work(folder: Path) -> list[int]:
    """Return the ids of the git processes that run in the folder, or were given its path."""
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, SystemError):
            is_git = process.name() == "git"
            if is_git and (process.cwd() == os.path.realpath(folder) or str(folder) in process.cmdline()):
                found.append(process.pid)
    return found


def users_stale_locks(checkout: Path) -> list[Path]:
    """Return the lock files on the user's own index and branches, if no git is running that could be holding them."""
    own, common = git_folder_of(checkout), common_folder_of(checkout)
    locks = {*own.glob("*.lock"), *common.glob("*.lock"), *common.glob("refs/heads/**/*.lock")}
    return sorted(locks) if locks and not gits_at_work(checkout) else []

"""Moves the user's branch on to accepted work, around whatever they are doing."""

import re
from collections.abc import Collection
from pathlib import Path

import anyio

from orchestrator.git_folders import (
    branch_being_rebased,
    common_folder_of,
    git_folder_of,
    line_in,
    unfinished_operation,
)
from orchestrator.landing.half_merged import HalfMerged, all_or_nothing
from orchestrator.workspace.git.commands import Git, UsersGit
from schemas.errors import BideError

_FAST_FORWARD = ("--quiet", "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-verify-signatures")
_TRIES_WHILE_LOCKED = 10


class InTheWay(BideError):
    """The branch could not be moved. `paths` are the files to be updated that the user has changed."""

    def __init__(self, message: str, paths: Collection[str]) -> None:
        super().__init__("workspace_error", message)
        self.paths = paths


def operation_on(checkout: Path, branch: str) -> str | None:
    """Return the git command that the user has left halfway on that branch, in any of their checkouts.

    Aborting it would put the branch back where it was, and so lose whatever had been merged meanwhile.
    """
    common, ref = common_folder_of(checkout), f"refs/heads/{branch}"
    for folder in (common, *common.glob("worktrees/*")):
        also_moved = folder / "rebase-merge/update-refs"
        if branch_being_rebased(folder) == branch or (also_moved.exists() and ref in also_moved.read_text().split()):
            return "rebase"
        if line_in(folder / "HEAD") == f"ref: {ref}" and (command := unfinished_operation(folder)):
            return command
    return None


async def advance(data: Path, repository: Git, branch: str, old: str, new: str) -> bool:
    """Move the branch, and its checkout's files. Return False if it has left `old`, or the user is busy on it."""
    ref, problem, users_own = f"refs/heads/{branch}", None, list[str]()
    for _ in range(_TRIES_WHILE_LOCKED):
        listed = await repository("for-each-ref", "--format=%(objectname) %(worktreepath)", ref)
        tip, _, checkout = listed.partition(" ")
        if tip != old or operation_on(repository.folder, branch):
            return False
        # Git's record of where the project's own checkout is can be out of date, if that is a worktree and was moved.
        if line_in(git_folder_of(repository.folder) / "HEAD") == f"ref: {ref}":
            checkout = str(repository.folder)
        if checkout and not Path(checkout).is_dir():
            raise BideError(
                "workspace_error",
                f"The work was not merged, because {branch} is checked out in {checkout}, which is gone. Run "
                "`git worktree repair` where that is now, or `git worktree prune`, then resume the ticket.",
            )
        try:
            if checkout:
                async with all_or_nothing(data, Path(checkout), old, new) as users_own:
                    await UsersGit(Path(checkout))("merge", *_FAST_FORWARD, new)
            else:
                await UsersGit(repository.folder)("update-ref", "-m", "bide: merge", ref, new, old)
            return True
        except HalfMerged:
            raise
        except BideError as error:
            problem = error
        if await repository.tip_of(branch) != old:
            return False
        # An editor that runs `git status` holds the index for a moment.
        is_locked = ".lock'" in problem.message
        if not is_locked:
            break
        await anyio.sleep(0.2)
    remedy = "If no git is running, remove that lock" if is_locked else "Commit or move what is in the way"
    if re.search(r"(?i)no space left|quota exceeded|unable to write", str(problem)):
        remedy = "Free some disk space"
    message = f"The work was not merged into {branch}, and your files are untouched. {problem}\n{remedy}"
    raise InTheWay(f"{message}, then resume the ticket.", users_own)

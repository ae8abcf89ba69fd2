"""Finds the folders of a repository by reading git's own files, which is much quicker than running git."""

import os
from pathlib import Path


def top_of(folder: Path) -> Path:
    """Return the top of the checkout that the folder is in, or the folder itself if it is in none."""
    return next((above for above in (folder, *folder.parents) if os.path.lexists(above / ".git")), folder)


def line_in(file: Path) -> str:
    """Return the first line of one of git's files, or nothing if there is no such file."""
    if not os.path.isfile(file):
        return ""
    with file.open("rb") as opened:
        return os.fsdecode(opened.readline(4096).partition(b"\0")[0]).rstrip("\r\n")


def path_in(file: Path, prefix: str = "") -> Path | None:
    """Return the path that one of git's files names, such as a worktree's `.git`."""
    name = line_in(file).removeprefix(prefix)
    return Path(os.path.realpath(file.parent / name)) if name else None


def git_folder_of(checkout: Path) -> Path:
    """Return the folder that has a checkout's HEAD and index."""
    return path_in(checkout / ".git", "gitdir: ") or (checkout / ".git").resolve()


def common_folder_of(checkout: Path) -> Path:
    """Return the folder that has the refs and objects, which all of a repository's checkouts share."""
    own = git_folder_of(checkout)
    return path_in(own / "commondir") or own


def branch_being_rebased(git_folder: Path) -> str | None:
    """Return the branch that a checkout is rebasing. Its HEAD is detached meanwhile."""
    for name in ("rebase-merge", "rebase-apply"):
        ref = line_in(git_folder / name / "head-name")
        if ref.startswith("refs/heads/"):
            return ref.removeprefix("refs/heads/")
    return None


def unfinished_operation(git_folder: Path) -> str | None:
    """Return the git command that has stopped halfway in a checkout, and waits to be continued or aborted."""
    signs = {
        "rebase-apply/applying": "am",
        "rebase-merge": "rebase",
        "rebase-apply": "rebase",
        "MERGE_HEAD": "merge",
        "CHERRY_PICK_HEAD": "cherry-pick",
        "REVERT_HEAD": "revert",
        "sequencer": "cherry-pick",
    }
    return next((command for name, command in signs.items() if os.path.lexists(git_folder / name)), None)


def is_linked(record: Path) -> bool:
    """Say whether one of git's records of a worktree is the one that a worktree really uses."""
    dot_git = path_in(record / "gitdir")
    return dot_git is not None and git_folder_of(dot_git.parent) == record


def checkouts_by_branch(common: Path, only_linked: bool = False) -> dict[str, Path]:
    """Return the git folder of the checkout that has each branch, counting one that is rebasing or bisecting it."""
    found = {}
    for folder in (common, *common.glob("worktrees/*")):
        if folder == common or not only_linked or is_linked(folder):
            head = line_in(folder / "HEAD")
            if head.startswith("ref: refs/heads/"):
                found[head.removeprefix("ref: refs/heads/")] = folder
            elif branch := branch_being_rebased(folder) or line_in(folder / "BISECT_START"):
                found[branch] = folder
    return found


def point_record_at(worktree: Path, former_path: Path) -> None:
    """Tell git where a worktree has been moved to, before `git worktree prune` can take it for lost."""
    pointer = git_folder_of(worktree) / "gitdir"
    if path_in(pointer) == former_path / ".git":
        pointer.write_text(f"{worktree / '.git'}\n")

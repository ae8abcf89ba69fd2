"""Makes a worktree's own git show all of its work as one staged change, for as long as the commit hooks run.

Hooks find the repository in many ways, and some drop git's variables first. So the real HEAD and index are changed.
What they were is written down beforehand, and is put back by the next turn if this one is cut off.
"""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from orchestrator.files import remove_folder
from orchestrator.git_folders import git_folder_of
from orchestrator.workspace.worktree import Worktree

_STATE = ("index", "MERGE_HEAD", "MERGE_MSG", "MERGE_MODE")


def _saved_for(worktree: Worktree) -> Path:
    return git_folder_of(worktree.path) / "bide-before-hooks"


@asynccontextmanager
async def staged(worktree: Worktree, base: str, snapshot: str) -> AsyncIterator[Worktree]:
    """Yield the worktree as one that is on no branch, so that its sandbox hands no commit back."""
    own, saved, git = git_folder_of(worktree.path), _saved_for(worktree), worktree.git
    draft = saved.with_suffix(".draft")
    remove_folder(draft)
    draft.mkdir()
    (draft / "head").write_text(await git.maybe("symbolic-ref", "--quiet", "HEAD") or await git("rev-parse", "HEAD"))
    for name in (name for name in _STATE if (own / name).exists()):
        shutil.copy2(own / name, draft / name)
    draft.rename(saved)
    try:
        worktree.forget_its_sandboxs_git()
        (own / "MERGE_HEAD").unlink(missing_ok=True)
        await git("update-ref", "--no-deref", "-m", "bide: for the hooks", "HEAD", base)
        await git("read-tree", "--reset", snapshot)
        await git.attempt("update-index", "-q", "--refresh", "--ignore-submodules")
        yield worktree.at(worktree.state.model_copy(update={"branch": ""}))
    finally:
        with anyio.CancelScope(shield=True):
            await put_back(worktree)


async def put_back(worktree: Worktree) -> None:
    """Call it only while nothing runs in the worktree."""
    own, saved = git_folder_of(worktree.path), _saved_for(worktree)
    if not saved.is_dir():
        return
    head = (saved / "head").read_text()
    command = ("symbolic-ref",) if head.startswith("refs/") else ("update-ref", "--no-deref")
    await worktree.git(*command, "-m", "bide: after the hooks", "HEAD", head)
    for name in _STATE:
        (own / name).unlink(missing_ok=True)
        if (saved / name).exists():
            shutil.copy2(saved / name, own / name)
    worktree.forget_its_sandboxs_git()
    saved.rename(saved.with_suffix(".draft"))
    remove_folder(saved.with_suffix(".draft"))

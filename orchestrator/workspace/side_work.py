"""Finds what an executor has left in a stash or on another branch, and so is no part of its work."""

import re

from orchestrator.workspace.git import Git
from orchestrator.workspace.merges import merge
from orchestrator.workspace.worktree import Worktree
from schemas.text import beginning

_MOST_DESCRIBED, _MOST_FILES = 10, 5


async def left_aside(worktree: Worktree, snapshot: str) -> list[str]:
    git, found = worktree.repository, []
    if worktree.sandboxed:
        commits = worktree.side_commits.read_text().split() if worktree.side_commits.exists() else []
    else:
        commits = await _made_in_the_shared_repository(worktree)
    for commit in list(dict.fromkeys(commits))[:_MOST_DESCRIBED]:
        if paths := await _not_in_the_work(git, commit, snapshot):
            await git("update-ref", worktree.ref(commit), commit)
            subject = await git("log", "-1", "--no-show-signature", "--format=%s", commit)
            files = ", ".join(paths[:_MOST_FILES]) + (", ..." if len(paths) > _MOST_FILES else "")
            found.append(f'"{beginning(subject, 100)}" ({files}), kept at {worktree.ref(commit)}')
    return found


async def _made_in_the_shared_repository(worktree: Worktree) -> list[str]:
    """Branches and stashes are shared with the user there, so the worktree's own reflog says which are its own."""
    git, state = worktree.git, worktree.state
    walk = ("log", "--walk-reflogs", "--no-show-signature", "--format=%H %gs")
    steps = await git.maybe(*walk, "HEAD", "--") or ""
    branches = {state.branch, *re.findall(r"(?m)^\w+ checkout: moving from .+ to (.+)$", steps)}
    made = set(re.findall(r"(?m)^(\w+) (?:commit|cherry-pick|rebase|revert|am)\b", steps))
    tips = re.findall(r"(?m)^\w+ checkout: moving from ([0-9a-f]{40,}) to", steps)
    if made and len(branches) > 1:
        listed = await git("for-each-ref", "--format=%(objectname) %(refname:lstrip=2)", "refs/heads")
        tips += [tip for tip, _, name in (row.partition(" ") for row in listed.split("\n")) if name in branches]
    stashes = re.findall(r"(?m)^(\w+) (?:WIP on|On) ([^:]+):", await git.maybe(*walk, "refs/stash", "--") or "")
    stashed = [commit for commit, branch in stashes if branch in branches - {state.into}]
    return [*(tip for tip in tips if tip in made), *stashed]


async def _not_in_the_work(git: Git, commit: str, snapshot: str) -> list[str]:
    """Return the files in which the commit has changes that the snapshot lacks."""
    if await git.maybe("merge-base", commit, snapshot) is None:
        return await git.names("ls-tree", "-r", "--name-only", commit)
    merged = await merge(git, snapshot, commit)
    paths = [*merged.conflicts, *await git.names("diff-tree", "-r", "--name-only", snapshot, merged.files)]
    # A stash has its untracked files in a third parent.
    if untracked := await git.commit_of(f"{commit}^3"):
        paths += await git.names("diff-tree", "-r", "--name-only", "--diff-filter=AM", snapshot, untracked)
    return list(dict.fromkeys(paths))

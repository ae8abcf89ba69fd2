"""What a worktree's work changes: the facts for the Evaluator, and the diffs for a person."""

import re

from orchestrator.workspace.worktree import Worktree
from schemas import sizes
from schemas.work import Changes, Diff

_PLAIN = ("--no-color", "--no-ext-diff", "--no-textconv", "--src-prefix=a/", "--dst-prefix=b/")
_MOST_PATHS = 1000
"""That fit on a command line."""


async def changes_of(worktree: Worktree, snapshot: str) -> tuple[Changes, Diff]:
    git, base = worktree.git, await base_of(worktree, snapshot)
    rows = [row.split("\t", 2) for row in await git.names("diff", *_PLAIN, "--numstat", "--no-renames", base, snapshot)]
    paths = tuple(path for _, _, path in rows)
    is_binary = any(added == "-" for added, _, _ in rows)
    checked = (await git.attempt("diff", *_PLAIN, "--check", base, snapshot)).stdout.decode(errors="replace")
    marked = set(re.findall(r"(?m)^(.+):\d+: leftover conflict marker$", checked))
    changes = Changes(
        snapshot=snapshot,
        paths=paths,
        lines=None if is_binary else sum(int(added) + int(removed) for added, removed, _ in rows),
        conflicts=tuple(sorted(marked if await git.commit_of("MERGE_HEAD") else marked & {*worktree.state.conflicts})),
    )
    return changes, await diff_of(worktree, base, snapshot)


async def base_of(worktree: Worktree, commit: str) -> str:
    """Where the ticket's own work begins: its start, or what it has since merged from its target."""
    git, tree = worktree.repository, worktree.state
    shared = tree.into and await git.maybe("merge-base", f"refs/heads/{tree.into}", commit)
    return shared if shared and shared != commit and await git.is_ancestor(tree.base, shared) else tree.base


async def diff_of(worktree: Worktree, base: str, work: str) -> Diff:
    git, reviewed = worktree.repository, worktree.state.reviewed

    async def text(start: str, *paths: str) -> str:
        diff = await git("diff", *_PLAIN, start, work, "--", *paths)
        rest = f"\n[Cut short here. All of it: git diff {start[:12]} {work[:12]}]"
        return diff if len(diff) <= sizes.TEXT else diff[: sizes.TEXT] + rest

    if reviewed is None:
        return Diff(whole=await text(base))
    # Only the ticket's own files, so that a merge of the target branch does not drown its changes.
    own = {*await git.names("diff", "--name-only", "--no-renames", base, work)}
    own |= {*await git.names("diff", "--name-only", "--no-renames", f"{base}...{reviewed}")}
    return Diff(whole=await text(base), since_review=await text(reviewed, *(own if len(own) < _MOST_PATHS else ())))

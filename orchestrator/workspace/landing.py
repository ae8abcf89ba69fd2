"""Makes the commit that adds a reviewed change, and nothing else, to the tip of the user's branch."""

from dataclasses import dataclass

from orchestrator.workspace.git import Git
from orchestrator.workspace.worktree import Worktree


@dataclass(frozen=True)
class Reviewed:
    """The diff that was accepted, which is the one between these two commits."""

    base: str
    snapshot: str


@dataclass(frozen=True)
class Conflict:
    files: list[str]
    is_a_merge: bool
    """Whether the worktree has a merge in progress. Otherwise it is at the tip, with the work as edits to its files."""


def squash_message(title: str, summary: str) -> str:
    subject, summary = " ".join(title.split()), summary.strip()
    return f"{subject}\n\n{summary}" if summary and summary != subject else subject


async def add_to_tip(worktree: Worktree, reviewed: Reviewed, tip: str, squash: bool, message: str) -> str | Conflict:
    """Return a commit whose first-parent line has the tip. That is the tip itself if it already has the change.

    The worktree must be at the reviewed snapshot. `message` is for a commit that takes the place of the ticket's own.
    """
    git, snapshot = worktree.git, reviewed.snapshot
    # If the two share any other commit, the user has rewritten the branch, or the ticket was given another one.
    # A merge would then bring in commits that the review did not show.
    can_merge = await git.maybe("merge-base", "--all", tip, snapshot) == reviewed.base
    if tip == reviewed.base:
        files = await git.tree_of(snapshot)
    else:
        if can_merge:
            conflicts = await worktree.merge(tip, "--no-ff", "--no-commit")
        else:
            conflicts = await _apply_as_edits(worktree, reviewed, tip)
        if conflicts:
            return Conflict(conflicts, is_a_merge=can_merge)
        files = await git("write-tree")
    if files == await git.tree_of(tip):
        return tip
    if squash or not can_merge:
        return await worktree.commit(files, [tip], message)
    if tip == reviewed.base and await _is_on_first_parent_line(git, tip, snapshot):
        return snapshot
    state = worktree.state
    return await worktree.commit(files, [tip, snapshot], f"Merge {state.branch} into {state.into}\n\n{worktree.title}")


async def _apply_as_edits(worktree: Worktree, reviewed: Reviewed, tip: str) -> list[str]:
    """Put the worktree at the tip, and make the reviewed change to its files. Return those that conflict."""
    change = await worktree.commit(await worktree.git.tree_of(reviewed.snapshot), [reviewed.base], worktree.title)
    await worktree.restore(tip)
    conflicts = await worktree.combine("cherry-pick", "--no-commit", change)
    if conflicts:
        await worktree.git("add", "--all", "--", *conflicts)
    return conflicts


async def _is_on_first_parent_line(git: Git, older: str, newer: str) -> bool:
    rows = (await git("rev-list", "--first-parent", "--parents", newer, f"^{older}")).split("\n")
    return rows[-1].split()[1:2] == [older]

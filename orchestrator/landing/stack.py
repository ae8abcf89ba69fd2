"""Makes the commits that add a ticket's reviewed change, and nothing else, on top of another commit."""

from dataclasses import dataclass

from orchestrator.lifecycle.state import Commits, TicketState
from orchestrator.workspace.diffs import base_of
from orchestrator.workspace.git.commands import Git
from orchestrator.workspace.git.merges import KeepBoth, apply_change, merge
from orchestrator.workspace.git.signing import sign
from orchestrator.workspace.worktree import Worktree
from schemas.text.cutting import beginning

_MOST_NAMED = 3


@dataclass(frozen=True)
class Stacked:
    ticket: TicketState
    commits: Commits
    """The two are the same if the work is there already."""
    kept_both: tuple[str, ...] = ()
    """The files in which bide settled a conflict by itself."""


@dataclass(frozen=True)
class Conflict:
    files: tuple[str, ...]


async def put_on(top: str, ticket: TicketState, worktree: Worktree, keep_both: KeepBoth) -> Stacked | Conflict:
    """The commit that it makes has `top` on its first-parent line."""
    git, changes = worktree.repository, ticket.changes()
    assert changes is not None and ticket.run.setup is not None
    base, snapshot = changes.base or await base_of(worktree, changes.snapshot), changes.snapshot
    # If the two share any other commit, the user has rewritten the branch, or the ticket was given another one.
    # A merge would then bring in commits that the review did not show.
    can_merge = await git.maybe("merge-base", "--all", top, snapshot) == base
    kept_both: tuple[str, ...] = ()
    if top == base:
        files = await git.tree_of(snapshot)
    else:
        merged = await merge(git, top, snapshot) if can_merge else await apply_change(git, base, snapshot, top)
        kept_both, merged = tuple(merged.conflicts), await keep_both.applied_to(git, merged)
        if not merged.is_clean:
            return Conflict(tuple(merged.conflicts) or changes.paths)
        files = merged.files
    if files == await git.tree_of(top):
        return Stacked(ticket, Commits(before=top, after=top))
    if ticket.run.setup.on_accept == "squash" or ticket.relatives.undoes or not can_merge:
        commit = await worktree.commit(files, [top], ticket.squash_message())
    else:
        commit = await worktree.with_its_title(changes)
        if not (top == base and await _is_on_first_parent_line(git, top, commit)):
            message = f"Merge {worktree.state.branch} into {worktree.state.into}\n\n{worktree.title}"
            commit = await worktree.commit(files, [top, commit], message)
    return Stacked(ticket, Commits(before=top, after=await sign(git, commit, top)), kept_both)


async def _is_on_first_parent_line(git: Git, older: str, newer: str) -> bool:
    rows = (await git("rev-list", "--first-parent", "--parents", newer, f"^{older}")).split("\n")
    return rows[-1].split()[1:2] == [older]


async def gained(git: Git, ticket: TicketState, tip: str, paths: tuple[str, ...] = ()) -> str:
    """Name the newest commits that the target has and the ticket's work lacks, in those files or in any."""
    changes = ticket.changes()
    assert changes is not None
    options = ("--no-merges", "--no-show-signature", f"--max-count={_MOST_NAMED + 1}", "--format=%h %s")
    commits = await git.names("log", *options, f"{changes.snapshot}..{tip}", "--", *paths[:100])
    named = [beginning(commit, 100) for commit in commits[:_MOST_NAMED]]
    return "; ".join(named) + ("; and more" if len(commits) > _MOST_NAMED else "")

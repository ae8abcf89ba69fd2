"""Works out the reverse of what a ticket landed, and whether a person has already taken it out by hand."""

import re
from dataclasses import replace

from orchestrator.folders import Folders
from orchestrator.lifecycle.commands import Undo
from orchestrator.lifecycle.rules.landing import require_landed
from orchestrator.lifecycle.state import Commits, TicketState
from orchestrator.workspace.branches import tip_of_target
from orchestrator.workspace.diffs import diff_text, size_of_change
from orchestrator.workspace.location import Location
from orchestrator.workspace.worktree import Worktree
from schemas.actors import Sender
from schemas.errors import BideError
from schemas.work import Diff


async def _landed(ticket: TicketState, worktree: Worktree) -> Commits:
    """Before format 0004 only the last commit was stored. It was the snapshot, or one commit on top of the tip."""
    if ticket.run.landed:
        return ticket.run.landed
    changes = ticket.changes()
    assert changes is not None
    git, after = worktree.repository, ticket.run.accepted_commit or changes.snapshot
    if changes.base and await git.tree_of(after) == await git.tree_of(changes.snapshot):
        return Commits(before=changes.base, after=after)
    before = await git("rev-parse", f"{after}^")
    if not {*(await size_of_change(worktree, before, after)).paths} <= {*changes.paths}:
        raise BideError(
            "invalid_input", f"bide cannot tell which commits are ticket {ticket.id}'s. Revert them by hand."
        )
    return Commits(before=before, after=after)


async def reverted_by_hand(folders: Folders, ticket: TicketState) -> str | None:
    """Say how the ticket's work has left its branch, if it has."""
    worktree = Worktree.of(folders, ticket)
    git, into, commits = worktree.repository, worktree.state.into, await _landed(ticket, worktree)
    tip = await tip_of_target(git, into)
    paths = await git.names("diff-tree", "-r", "--name-only", "--no-renames", commits.before, commits.after)
    if not paths:
        return None
    own, reverts = set((await git("rev-list", f"{commits.before}..{commits.after}")).split()), dict[str, str]()
    options = ("--reverse", "--no-show-signature", "--grep=This reverts commit", "--format=%H %B")
    for entry in await git.names("log", *options, f"{commits.after}..{tip}"):
        for reverted in re.findall(r"This reverts commit ([0-9a-f]{40,})", entry):
            # A revert that has been reverted in turn does not count.
            if not reverts.pop(reverted, None) and reverted in own:
                reverts[entry.split()[0]] = reverted
    differing = await git.names("diff-tree", "-r", "--name-only", "--no-renames", commits.before, tip)
    is_all_gone = set(paths).isdisjoint(differing)
    if not reverts:
        return f"It was reverted by hand: {into} has its files as they were before." if is_all_gone else None
    is_a_merge = await git.commit_of(f"{commits.after}^2") is not None
    is_whole = is_all_gone or own == {*reverts.values()} or (is_a_merge and commits.after in reverts.values())
    named = ", ".join(commit[:12] for commit in reverts)
    return f"{'It' if is_whole else 'Some of it'} was reverted by hand on {into}, in {named}."


async def plan_undo(folders: Folders, ticket: TicketState, sender: Sender) -> Undo:
    require_landed(ticket)
    worktree = Worktree.of(folders, ticket)
    git, commits = worktree.repository, await _landed(ticket, worktree)
    how = await reverted_by_hand(folders, ticket) or ""
    if how.startswith("It was") or await git.tree_of(commits.before) == await git.tree_of(commits.after):
        message = f"Ticket {ticket.id} has nothing to undo. {how or 'It changed no file.'}"
        raise BideError("invalid_input", message, remedy="show", ticket=ticket.id)
    reverse = await worktree.commit(await git.tree_of(commits.before), [commits.after], f"Undo: {worktree.title}")
    await git("update-ref", worktree.ref(reverse, "undo-"), reverse)
    changes = (await size_of_change(worktree, commits.after, reverse)).model_copy(update={"was_not_committed": True})

    def workspace(number: int) -> str:
        return str(Location.of(folders, replace(ticket, id=number)).folder)

    return Undo(sender, changes, Diff(whole=await diff_text(worktree, commits.after, reverse)), workspace)

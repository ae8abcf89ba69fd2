"""Finds the other open tickets whose finished work conflicts with a ticket's, so that its review can name them."""

from contextlib import suppress

from orchestrator.runner.running import RunningTurn
from orchestrator.workspace.diffs import paths_from_the_top
from orchestrator.workspace.location import tickets_with_workspaces
from orchestrator.workspace.merges import merge
from schemas.errors import BideError
from schemas.work import Changes


async def rivals_of(turn: RunningTurn, changes: Changes) -> tuple[int, ...]:
    """Files that bide settles by itself, such as a changelog, do not count."""
    ticket, store, location = turn.ticket, turn.project.store, turn.workplace.location
    worktree, keep_both = turn.workplace.worktree(), turn.keep_both()
    assert worktree is not None
    own = {path for path in paths_from_the_top(changes, location) if not keep_both.covers(path)}
    found = []
    with suppress(BideError):
        numbers = await store.queue.still_open(tickets_with_workspaces(location.folders)) if own else []
        for other in await store.reads.some(set(numbers) - {ticket.id}):
            theirs = other.changes()
            if theirs and (other.spec.repo, other.target()) == (ticket.spec.repo, ticket.target()):
                shared = own & paths_from_the_top(theirs, location)
                if (
                    shared
                    and shared & (await merge(worktree.repository, changes.snapshot, theirs.snapshot)).conflicts.keys()
                ):
                    found.append(other.id)
    return tuple(found)

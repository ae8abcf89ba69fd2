"""What a person does with a ticket's workspace: read its diff, take it over, and clear it away."""

from pathlib import Path

import anyio

from orchestrator.api.backend import Backend
from orchestrator.api.orchestrator import phases_for
from orchestrator.api.people import person
from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.record import Record
from orchestrator.store.changes import Alarm
from orchestrator.workspace.diffs import base_of, diff_of
from orchestrator.workspace.pruning import Pruned, prune
from orchestrator.workspace.worktree import Worktree
from schemas.errors import BideError
from schemas.work import Diff

_TO_END_ITS_TURN = 60


def _here(app: Backend, ticket: Record) -> Path | None:
    """Its workspace, if this host has it."""
    path = Path(ticket.setup.workspace) if ticket.setup and app.project.store.queue.is_here(ticket.host) else None
    return path if path and path.is_dir() else None


async def diff(app: Backend, number: int) -> Diff:
    """At a review it is what the card shows. While the work goes on, it is the worktree as it stands."""
    reads = app.project.store.reads
    ticket = await reads.ticket(number)
    if not ticket.tree:
        cause = 'its executor does not have workspace = "worktree"' if ticket.setup else "it has not started"
        raise BideError("invalid_input", f"Ticket {number} has no diff: {cause}. See: bide show {number}")
    is_settled = ticket.outcome == "succeeded" or any(wait.attention.work for wait in ticket.waits)
    if not is_settled and (workspace := _here(app, ticket)) and (workspace / ".git").exists():
        worktree = Worktree(app.project.folder, ticket)
        base = await base_of(worktree, await worktree.git("rev-parse", "HEAD"))
        live = await diff_of(worktree, base, await worktree.files())
        return Diff(whole=mask(live.whole, ticket.secrets))
    stored = await reads.diff(number) or Diff(whole="")
    return Diff(whole=stored.whole) if ticket.outcome else stored


async def take_over(app: Backend, number: int) -> Path:
    """Returns its workspace, once nothing is running there."""
    store = app.project.store
    person(None)
    ticket = await store.reads.ticket(number)
    if not (workspace := _here(app, ticket)):
        cause = "it has been removed, or is on another host" if ticket.setup else "the ticket has not started"
        raise BideError("workspace_error", f"Ticket {number} has no workspace here: {cause}. See: bide show {number}")
    if not ticket.outcome:
        await app.pause(number)
    alarm = Alarm()
    with store.changes.listen(alarm.ring, number), anyio.move_on_after(_TO_END_ITS_TURN):
        while (has_turn := (await store.reads.ticket(number)).turn) and await app.schedulers():
            await alarm.sleep()
        if not has_turn:
            return workspace
    raise BideError(
        "timeout",
        f"Ticket {number} is paused, but its last turn may still be running. "
        "Let a scheduler end it (`bide run --until-idle`), then try again.",
    )


async def prune_ended(app: Backend, dry_run: bool) -> list[Pruned]:
    person(None)
    reads, results = app.project.store.reads, []
    for listed in await reads.tickets(phases_for("ended", True)):
        if not _here(app, listed):
            continue
        # It may have been retried while the ones before it were being removed.
        ticket = await reads.ticket(listed.id)
        if ticket.outcome and not ticket.turn and (pruned := await prune(app.project.folder, ticket, dry_run)):
            results.append(pruned)
    return results

"""Going back to an Attention: what the ticket was then, and what cannot be taken back."""

from orchestrator.api.replies import why_closed
from orchestrator.lifecycle.forks import Past
from orchestrator.lifecycle.masking import mask
from orchestrator.lifecycle.record import Record
from orchestrator.project import Project
from orchestrator.workspace.diffs import base_of, diff_of
from orchestrator.workspace.worktree import Worktree
from schemas.attentions import split_id
from schemas.errors import BideError
from schemas.events import Event
from schemas.tickets import Origin

_MOST_LISTED = 50


async def fork(project: Project, attention: str, by: str) -> Record:
    ticket = await project.store.fork(await _past(project, attention), by)
    if ticket.tree:
        await Worktree(project.folder, ticket).create()
    return ticket


async def _past(project: Project, attention: str) -> Past:
    reads, (ticket, number) = project.store.reads, split_id(str(attention))
    if number is None:
        opened = (await reads.ticket(ticket)).attentions
        listed = f"from {ticket}.1 to {ticket}.{opened}" if opened else "and it has had none"
        raise BideError("invalid_input", f"fork takes one of the ticket's Attentions, {listed}. See: bide log {ticket}")
    then, latest = await reads.snapshot(ticket, number), await reads.attention(ticket, number)
    if not (then and latest and (wait := then.wait(number))):
        raise await why_closed(project.store, ticket, number)
    diff = None
    if then.tree:
        # A pause takes its snapshot later, once the turn has ended.
        then.tree = then.tree.model_copy(update={"snapshot": latest.snapshot, "reviewed": None})
        worktree = Worktree(project.folder, then)
        if not await worktree.repository.commit_of(snapshot := worktree.tree.snapshot):
            raise BideError("workspace_error", f"This repository does not have {snapshot}. Fork where the ticket ran.")
        diff = await diff_of(worktree, await base_of(worktree, snapshot), snapshot)
        diff = diff.model_copy(update={"whole": mask(diff.whole, then.secrets)})
    unread, journal = await reads.inputs_and_journal(then, then.inputs_read, then.journal_start)
    history = await reads.history(ticket)
    origin = Origin(attention=latest.id, ran=_ran(then, history), not_restored=_not_restored(then))
    return Past(then, wait, unread, journal, _open_children(history[: then.events]), diff, origin)


def _open_children(history: list[Event]) -> list[int]:
    spawned = {event.data["child"] for event in history if event.type == "spawned"}
    return sorted(spawned - {event.data.get("child") for event in history if event.type == "heard"})


def _ran(then: Record, history: list[Event]) -> tuple[str, ...]:
    """But for reads, and for edits that the worktree's snapshot undoes."""
    undone = ("read", "edit", "delete") if then.tree else ("read",)
    ran = [
        f"{event.text:.200}" + " (after that point, so it may run again)" * (event.number > then.events)
        for event in history
        if (event.type == "allowed" and (event.data["tool"] not in undone or event.attention))
        or (
            event.type == "ended"
            and event.text.startswith("succeeded: ")
            and then.setup
            and then.setup.on_accept != "keep"
        )
    ]
    earlier = [f"{len(ran) - _MOST_LISTED} earlier actions: bide log {then.id}"] if len(ran) > _MOST_LISTED else []
    return (*earlier, *ran[-_MOST_LISTED:])


def _not_restored(then: Record) -> tuple[str, ...]:
    if not then.setup:
        return ()
    files = {
        "directory": f"The files of its directory. The fork's is empty; the original's is {then.setup.workspace}",
        "project": "The project's files, which stay as they are now.",
        "worktree": "Files that git ignores. `copy` and `prepare` are done again.",
    }
    lost = [files[then.setup.workspace_kind]]
    lost += ["The agent's conversation. A fresh one gets a recap."] * (then.setup.kind == "acp")
    return (
        *lost,
        *["Its children, which stay the original's. The fork hears how they end."] * bool(then.open_children),
    )

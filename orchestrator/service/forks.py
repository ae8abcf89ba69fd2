"""Gathers what a fork needs: the ticket as it was at an Attention, and a list of what cannot be taken back."""

from dataclasses import replace

from orchestrator.files import locked
from orchestrator.lifecycle.draft import Change
from orchestrator.lifecycle.rules.forks import Past
from orchestrator.lifecycle.state import TicketState
from orchestrator.project import Project
from orchestrator.service.actors import stored_key
from orchestrator.service.attentions import why_not_open
from orchestrator.workspace.diffs import base_of, diff_of
from orchestrator.workspace.location import Location
from orchestrator.workspace.ownership import branch_prefix, claim_branch, take_folder
from orchestrator.workspace.worktree import Worktree
from schemas.actors import Actor
from schemas.attentions import split_id
from schemas.errors import BideError
from schemas.events import Event
from schemas.tickets import Origin
from schemas.work import Diff

_MOST_LISTED = 50


async def fork(project: Project, attention: str, by: Actor, key: str | None) -> Change:
    past = await _read_past(project, attention)
    change = await project.store.fork(past, by, stored_key(f"fork/{past.wait.attention.id}", key))
    if change.ticket.run.worktree and not change.is_repeat:
        await _make_its_worktree(project, change.ticket)
    return change


async def _make_its_worktree(project: Project, ticket: TicketState) -> None:
    """If its branch's name is taken, this is left to its first turn, which can store another."""
    worktree = Worktree.of(project.folders, ticket)
    project.folders.make_work_folder()
    async with locked(worktree.location.owner_file):
        take_folder(ticket, worktree.location)
        branch = worktree.state.branch
        if not await worktree.repository.tip_of(branch):
            await claim_branch(ticket, worktree.repository, worktree.state.snapshot, branch)
            await worktree.create()


async def _read_past(project: Project, written: str) -> Past:
    reads = project.store.reads
    ticket, number = split_id(str(written))
    if number is None:
        opened = (await reads.ticket(ticket)).counts.attentions
        listed = f"from {ticket}.1 to {ticket}.{opened}" if opened else "and it has had none"
        message = f"fork takes one of the ticket's Attentions, {listed}."
        raise BideError("invalid_input", message, remedy="read_history", ticket=ticket)
    then, attention = await reads.past_state(ticket, number), await reads.attention(ticket, number)
    wait = then.wait(number) if then else None
    if attention and not then:
        raise BideError(
            "invalid_input",
            f"At {attention.id} the ticket had a password, which was removed when it ended. "
            "Fork from the question that asked for it, or from an earlier one.",
            remedy="read_history",
            ticket=ticket,
        )
    if not (then and attention and wait):
        raise await why_not_open(project.store, ticket, number)
    diff, prefix = None, ""
    if then.run.worktree:
        # A pause takes its snapshot only once the turn has ended, so the Attention has the later one.
        then.run.worktree = then.run.worktree.model_copy(update={"snapshot": attention.snapshot, "reviewed": None})
        diff = await _diff_at(project, then)
        prefix = await branch_prefix(Worktree.of(project.folders, then).repository)
    unread, journal = await reads.inputs_and_journal(then, then.counts.inputs_read, then.counts.journal_start)
    history = await reads.history(ticket)
    origin = Origin(attention=attention.id, ran=_already_ran(then, history), not_restored=_not_restored(then))
    children = _open_children(history[: then.counts.events])

    def workspace(number: int) -> str:
        return str(Location.of(project.folders, replace(then, id=number)).folder)

    return Past(then, wait, unread, journal, children, diff, origin, workspace, prefix)


async def _diff_at(project: Project, then: TicketState) -> Diff:
    worktree = Worktree.of(project.folders, then)
    snapshot = worktree.state.snapshot
    if not await worktree.repository.commit_of(snapshot):
        raise BideError("workspace_error", f"This repository does not have {snapshot}. Fork where the ticket ran.")
    return await diff_of(worktree, await base_of(worktree, snapshot), snapshot)


def _open_children(history: list[Event]) -> list[int]:
    spawned = {event.data["child"] for event in history if event.type == "spawned"}
    return sorted(spawned - {event.data.get("child") for event in history if event.type == "heard"})


def _already_ran(then: TicketState, history: list[Event]) -> tuple[str, ...]:
    """Describe what the original has done that the fork does not undo."""
    ran = []
    for event in history:
        if _has_a_lasting_effect(event, then):
            later = " (after that point, so it may run again)" if event.number > then.counts.events else ""
            ran.append(f"{event.text:.200}{later}")
    if len(ran) > _MOST_LISTED:
        return f"{len(ran) - _MOST_LISTED} earlier actions, in the history of ticket {then.id}", *ran[-_MOST_LISTED:]
    return tuple(ran)


def _has_a_lasting_effect(event: Event, then: TicketState) -> bool:
    """A read has none, and a worktree's snapshot undoes its edits, unless a person had to be asked about them."""
    if event.type == "ended":
        return event.data.get("on_accept") in ("merge", "squash", "pull-request", "command")
    undone = ("read", "edit", "delete") if then.run.worktree else ("read",)
    return event.type == "allowed" and (event.data["tool"] not in undone or event.attention is not None)


def _not_restored(then: TicketState) -> tuple[str, ...]:
    setup = then.run.setup
    if setup is None:
        return ()
    files = {
        "directory": f"The files of its directory. The fork's is empty; the original's is {setup.workspace}",
        "project": "The project's files, which stay as they are now.",
        "worktree": "Files that git ignores. `copy` and `prepare` are done again.",
    }
    lost = [files[setup.workspace_kind]]
    if setup.abilities.keeps_its_own_conversation:
        lost.append("The agent's conversation. A fresh one gets a recap.")
    if then.relatives.open_children:
        lost.append("Its children, which stay the original's. The fork hears how they end.")
    return tuple(lost)

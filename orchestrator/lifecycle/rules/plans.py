"""A ticket that plans first. Once its plan is approved, it either does the work or follows the plan's tickets."""

from collections.abc import Callable

from orchestrator.lifecycle.commands import SplitUp
from orchestrator.lifecycle.draft import Change, Draft
from orchestrator.lifecycle.rules import relatives
from orchestrator.lifecycle.state import Idle, Proposal, TicketState
from schemas.actors import BIDE, Actor
from schemas.inputs import Decision
from schemas.tickets import NewTicket
from schemas.values import JsonObject


def offer(draft: Draft, proposal: Proposal) -> None:
    draft.ticket.run.proposal = proposal
    draft.raise_signal("plan", proposal.plan.text)


def approve(draft: Draft, attention: str, note: str | None = None) -> None:
    ticket, run, proposal = draft.ticket, draft.ticket.run, draft.ticket.run.proposal
    assert proposal is not None and run.setup is not None
    run.proposal, run.plan = None, proposal.plan.text
    draft.stop_the_other_attempts()
    if proposal.plan.tickets:
        draft.change.splits_up = SplitUp(0, proposal, note)
        ticket.pending.idle = Idle(cause="parts")
        return
    ticket.spec = ticket.spec.model_copy(update={"mode": "work"})
    run.has_done_without_a_folder = True
    if not run.setup.abilities.is_an_agent:
        # A program would find the steps of its planning where it expects those of its work.
        ticket.counts.journal_start = ticket.counts.journal
    draft.give(Decision(attention=attention, approved=True, note=note, plan=run.plan))


def split_up(draft: Draft, command: SplitUp, submit: Callable[..., Change]) -> None:
    """`submit` makes a ticket. Each gets the plan's text, its attachments, and any note of whoever approved it."""
    parent, proposal, own = draft.ticket, command.proposal, draft.ticket.spec
    planned = proposal.plan.in_order()
    numbers = {it.key: number for number, it in enumerate(planned, command.first)}
    for it in planned:
        fields = own.model_dump(include={"labels", "priority", "repo", "base", "start_from"})
        fields |= {"title": it.title, "body": it.body, "executor": it.executor}
        fields["model"] = own.model if it.executor == own.executor else None
        if it.after:
            fields["on" if it.key in proposal.stacked else "after"] = [numbers[key] for key in it.after]
        else:
            fields |= _dependencies_to_inherit(parent, it.executor)
        by, leaves_sandbox = Actor("ticket", str(parent.id)), it.key in proposal.leaving_the_sandbox
        child = submit(numbers[it.key], NewTicket(**fields), by, draft.now, leaves_sandbox, parent.secrets)
        child.ticket.run.plan = proposal.plan.text + (
            f"\n\nA note on its approval: {command.note}" if command.note else ""
        )
        child.ticket.attachments = parent.attachments
        relatives.adopt(draft, child)
        if parent.relatives.incoming and not it.after:
            child.ticket.relatives.incoming, child.ticket.run.host = parent.relatives.incoming, parent.run.host
    parent.pending.idle, parent.relatives.failed_parts = Idle(cause="parts"), ()


def _dependencies_to_inherit(parent: TicketState, executor: str | None) -> JsonObject:
    """Return `on` and `after` for a first ticket of the plan. Only the parent's executor is known to fit on top."""
    below, awaits = tuple(parent.relatives.below), parent.relatives.awaits
    return {"on": below, "after": awaits} if executor == parent.spec.executor else {"after": (*awaits, *below)}


def follow_its_parts(draft: Draft) -> None:
    """After any command, end a ticket whose plan has been carried out. If part of it was not, ask a person."""
    ticket, pending = draft.ticket, draft.ticket.pending
    if not ticket.follows_its_parts() or draft.change.splits_up:
        return
    if ticket.relatives.open_children or not ticket.relatives.failed_parts:
        pending.signal = None if pending.signal and pending.signal.cause == "parts" else pending.signal
        for wait in (wait for wait in pending.waits if wait.signal.cause == "parts"):
            draft.close(wait, "withdrawn", BIDE, "one of its tickets is being retried")
    if ticket.relatives.open_children or pending.signal or pending.waits:
        return
    if failed := ", ".join(map(str, ticket.relatives.failed_parts)):
        text = (
            f"These tickets of its plan did not succeed: {failed}. Retry them, resume this one to end it without them, "
        )
        draft.raise_signal("blocked", text + "or write to it to have it plan again.", cause="parts")
    else:
        draft.end("succeeded", BIDE, "every ticket of its plan has succeeded")

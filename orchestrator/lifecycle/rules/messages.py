"""What a message does to a ticket. `reply_table.py` says what it does to each open Attention."""

from collections.abc import Sequence

from orchestrator.lifecycle.commands import Say
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.reply_table import row_for
from orchestrator.lifecycle.rules import relatives, verdicts
from orchestrator.lifecycle.state import TicketState, Wait
from schemas.actors import Actor
from schemas.errors import BideError


def say(draft: Draft, command: Say) -> None:
    ticket, by = draft.ticket, command.sender.actor
    if by.is_person:
        verdicts.expire_overdue(draft)
    draft.require_open()
    if ticket.run.stage == "accept" and ticket.run.turn:
        raise BideError(
            "ticket_ended",
            f"The work of ticket {ticket.id} is being accepted right now, so your message came too late and was not "
            "sent. Look at how the ticket ends, and retry it if it needs more work.",
            remedy="show",
            ticket=ticket.id,
        )
    attached = draft.attach(command.uploads)
    files = {"attachments": attached} if attached else {}
    if _would_only_run_it_twice(ticket, by):
        draft.log("noted", command.text, by, None, undelivered=True, **files)
        draft.change.text_is_only_noted = True
        return
    draft.log("said", command.text, by, None, human=by.is_person, **files)
    if command.now:
        draft.cancel_turn(f"{by} interrupted it with a message")
    if by.is_person:
        _hear_a_person(draft, command.text, by, attached)
    else:
        draft.give_message(command.text, by, attached)
        if not ticket.follows_its_parts():
            ticket.pending.idle = None


def follow_up(draft: Draft, text: str, by: Actor) -> None:
    """Give a message to a ticket that has just been retried."""
    if draft.ticket.reads_inputs():
        draft.log("said", text, by, human=True)
        hand_to_the_executor(draft, text, by)
    else:
        draft.log("noted", text, by, undelivered=True)
        draft.change.text_is_only_noted = True


def _would_only_run_it_twice(ticket: TicketState, by: Actor) -> bool:
    """Say whether the executor cannot read messages, and is running or has just run.

    An unread message would give it another turn, in which it could only repeat itself.
    """
    if ticket.reads_inputs() or ticket.pending.waits:
        return False
    if ticket.waits_for_its_pull_request():
        return True
    if ticket.run.stage == "accept":
        # A person who writes between the approval and its effect may well be taking the approval back.
        return not by.is_person
    is_running = ticket.run.turn is not None and not ticket.run.turn.cancelled
    return is_running or ticket.pending.signal is not None or ticket.run.stage == "check"


def _hear_a_person(draft: Draft, text: str, by: Actor, attached: list[str]) -> None:
    pending = draft.ticket.pending
    _start_afresh(draft, text, after_a_wait=bool(pending.waits))
    was_an_answer = False
    for wait in pending.waits:
        match row_for(wait.attention).message:
            case "releases":
                _close_as_released(draft, wait, by)
            case "asks for changes":
                draft.close(wait, "rejected", by, "changes were asked for")
            case "answers":
                draft.close(wait, "answered", by, values={"text": text})
                verdicts.give_answer(draft, None, wait.attention.id, {"text": text})
                was_an_answer = True
            case "withdraws":
                draft.close(wait, "withdrawn", by, "a message took its place")
            case "is stored":
                pass
    if not was_an_answer:
        draft.give_message(text, by, attached)
    elif attached:
        draft.give_message("", by, attached)
    if pending.signal and pending.signal.on in ("blocked", "failed", "plan", "ready", "limit"):
        pending.signal = None


def release(draft: Draft, waits: Sequence[Wait], text: str, by: Actor) -> None:
    """Let a blocked or failed ticket go on as a message would. `text` may be empty."""
    for wait in waits:
        _close_as_released(draft, wait, by, text)
    if not text and any(wait.signal.cause == "parts" for wait in waits):
        draft.end("succeeded", by, "without some of the tickets of its plan")
        return
    # After a pause or a failed launch, the executor has no question that an empty message would settle.
    has_done_its_part = draft.ticket.run.stage == "check" or draft.ticket.follows_its_parts()
    only_goes_on = has_done_its_part and all(it.signal.cause == "dependency" for it in waits)
    if text or not (only_goes_on or all(wait.attention.on in ("pause", "delivery") for wait in waits)):
        hand_to_the_executor(draft, text, by)


def hand_to_the_executor(draft: Draft, text: str, by: Actor) -> None:
    """Give the executor a person's message that ends a wait."""
    _start_afresh(draft, text, after_a_wait=True)
    # Work that only has to be accepted again does not go back to the executor, so it has nothing to be told.
    if text or draft.ticket.run.stage != "accept":
        draft.give_message(text, by)


def _start_afresh(draft: Draft, text: str, after_a_wait: bool) -> None:
    """A person's message replaces their earlier decisions: unused approvals, rejections, and an acceptance."""
    ticket = draft.ticket
    draft.heard_from_a_person()
    ticket.gate.grants, ticket.gate.rejected = (), {}
    ticket.pending.idle = None
    if after_a_wait and text and not ticket.reads_inputs():
        # Such an executor is only released. If `on_accept` had failed, that is all that runs again.
        draft.change.text_is_only_noted = True
    elif text and ticket.run.stage == "accept":
        ticket.run.stage = "work"
        draft.log("woken", "a message came before the work was accepted, so it goes back to the executor")


def _close_as_released(draft: Draft, wait: Wait, by: Actor, text: str = "") -> None:
    if wait.attention.kind == "delivery":
        # It stays open until the executor has really started.
        draft.ticket.pending.redeliver = True
        draft.revise(wait, deadline=None)
        draft.log("retried", text or "delivery is tried at once", by, wait.attention.id)
        return
    draft.close(wait, "released", by, text)
    if wait.signal.cause == "dependency":
        relatives.go_on_without_dependencies(draft, wait)

"""The message table: what a message does to a ticket in each phase."""

from collections.abc import Sequence

from orchestrator.lifecycle import relatives, verdicts
from orchestrator.lifecycle.commands import Say
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.record import Record, Wait
from schemas.inputs import Message


def say(draft: Draft, command: Say) -> None:
    ticket = draft.ticket
    draft.require_open()
    if _cannot_read(ticket):
        draft.log("noted", command.text, command.by, undelivered=True)
        return
    draft.log("said", command.text, command.by, human=command.human)
    if command.now:
        draft.cancel_turn(f"{command.by} interrupted it with a message")
    if command.human:
        _from_a_person(draft, command.text, command.by)
    else:
        draft.give(Message(text=command.text, by=command.by, human=False))
        _wake(draft)


def _cannot_read(ticket: Record) -> bool:
    """A shell command takes no input, so another turn for the message would only run it twice."""
    if not ticket.setup or ticket.setup.kind != "shell" or ticket.waits:
        return False
    running = ticket.turn is not None and not ticket.turn.cancelled
    return running or ticket.signal is not None or ticket.stage != "work"


def _from_a_person(draft: Draft, text: str, by: str) -> None:
    ticket = draft.ticket
    _start_afresh(draft)
    answered = False
    for wait in ticket.waits:
        attention = wait.attention
        match attention.kind:
            case "blocked" | "failed" | "delivery":
                _let_go(draft, wait, by)
            case "review":
                draft.close(wait, "rejected", by, "changes were asked for")
            case "question" if attention.form is None:
                draft.close(wait, "answered", by, values={"text": text})
                verdicts.answer(draft, None, attention.id, {"text": text})
                answered = True
            case "question" | "approval":
                if attention.on != "submit":
                    draft.close(wait, "withdrawn", by, "a message took its place")
    if not answered:
        draft.give(Message(text=text, by=by, human=True))
    if ticket.signal and ticket.signal.on in ("blocked", "failed", "ready", "limit"):
        ticket.signal = None
    _wake(draft)


def release(draft: Draft, waits: Sequence[Wait], text: str, by: str) -> None:
    """Let a blocked or failed ticket go on as a message would, though there may be no text."""
    for wait in waits:
        _let_go(draft, wait, by, text)
    if text or any(wait.attention.on not in ("pause", "delivery") for wait in waits):
        _start_afresh(draft)
        draft.give(Message(text=text, by=by, human=True))
        _wake(draft)


def _start_afresh(draft: Draft) -> None:
    draft.heard_from_a_person()
    draft.ticket.grants = ()
    draft.ticket.rejected = {}


def _let_go(draft: Draft, wait: Wait, by: str, text: str = "") -> None:
    if wait.attention.kind == "delivery":
        draft.ticket.redeliver = True
        draft.revise(wait, deadline=None)
        draft.log("retried", text or "delivery is tried at once", by, wait.attention.id)
    else:
        draft.close(wait, "released", by, text)
        if wait.signal.cause == "dependency":
            relatives.waive(draft, wait)


def _wake(draft: Draft) -> None:
    draft.ticket.idle = None

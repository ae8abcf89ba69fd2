"""Pause, resume, stop and retry."""

from orchestrator.lifecycle import hosts, messages, verdicts
from orchestrator.lifecycle.commands import Pause, Resume, Retry, Stop
from orchestrator.lifecycle.draft import Draft, signal_of
from orchestrator.lifecycle.phases import phase
from schemas.errors import BideError


def pause(draft: Draft, command: Pause) -> None:
    ticket = draft.ticket
    draft.require_open()
    if delivery := ticket.delivery():
        draft.close(delivery, "withdrawn", command.by, "the ticket was paused")
        ticket.redeliver = False
    if ticket.waits:
        for wait in ticket.waits:
            if wait.attention.deadline:
                draft.revise(wait, strength="hard", rule=command.verdict.rule, deadline=None, on_timeout=None)
        draft.log("paused", "it waits for a reply, with no deadline", command.by)
        return
    draft.cancel_turn(f"{command.by} paused the ticket")
    signal = signal_of(ticket, "pause", text=f"Paused by {command.by}")
    draft.log("paused", "", command.by)
    verdicts.record_verdict(draft, signal, command.verdict)
    verdicts.wait_for_a_person(draft, signal, command.verdict)


def resume(draft: Draft, command: Resume) -> None:
    ticket = draft.ticket
    draft.require_open()
    waits = [wait for wait in ticket.waits if wait.attention.kind in ("blocked", "failed", "delivery")]
    if not waits:
        step = ticket.waits[0].attention.reply_commands()[0] if ticket.waits else f"bide show {ticket.id}"
        raise BideError("invalid_input", f"Ticket {ticket.id} is {phase(ticket)}, not blocked. Next: {step}")
    draft.heard_from_a_person()
    messages.release(draft, waits, "", command.by)


def stop(draft: Draft, command: Stop) -> None:
    draft.require_open()
    verdicts.record_verdict(draft, signal_of(draft.ticket, "stop"), command.verdict)
    draft.end("cancelled", command.by)


def retry(draft: Draft, command: Retry) -> None:
    ticket = draft.ticket
    draft.log("retried", "", command.by)
    draft.heard_from_a_person()
    draft.cancel_turn(f"{command.by} retried the ticket")
    if hosts.stranding(ticket):
        hosts.leave(draft)
    for wait in ticket.waits:
        if wait.attention.on != "submit":
            draft.close(wait, "withdrawn", command.by, "the ticket was retried")
    if ticket.outcome == "succeeded":
        ticket.journal_start = ticket.journal
        ticket.reruns += 1
    ticket.outcome = ticket.signal = ticket.idle = ticket.work = None
    ticket.stage = "work"
    ticket.failed_launches = 0

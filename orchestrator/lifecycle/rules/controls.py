"""Pause, resume, stop, retry and check, which act on a whole ticket and name no Attention."""

from orchestrator.lifecycle.commands import FallBack, Pause, Recheck, Restart, Resume, Retry, Stop
from orchestrator.lifecycle.draft import Draft, Stale, signal_of
from orchestrator.lifecycle.phases import phase
from orchestrator.lifecycle.reply_table import row_for
from orchestrator.lifecycle.rules import hosts, messages, verdicts, work
from schemas.actors import Actor
from schemas.errors import BideError
from schemas.inputs import RecoveryNote


def pause(draft: Draft, command: Pause) -> None:
    """Cancel the turn and block the ticket. If it already waits for a reply, only remove the deadline."""
    ticket, by = draft.ticket, command.sender.actor
    verdicts.expire_overdue(draft)
    draft.require_open()
    if delivery := ticket.delivery():
        draft.close(delivery, "withdrawn", by, "the ticket was paused")
        ticket.pending.redeliver = False
    if ticket.pending.waits:
        for wait in ticket.pending.waits:
            if wait.attention.deadline:
                draft.revise(wait, strength="hard", rule=command.verdict.rule, deadline=None, on_timeout=None)
        for wait in ticket.pending.waits:
            if wait.attention.until:
                draft.revise(wait, until=None)
        draft.log("paused", "it waits for a reply, with no deadline", by)
        return
    draft.cancel_turn(f"{by} paused the ticket")
    signal = signal_of(ticket, "pause", text=f"Paused by {by}")
    draft.log("paused", "", by)
    verdicts.record_verdict(draft, signal, command.verdict)
    verdicts.wait_for_a_person(draft, signal, command.verdict)


def resume(draft: Draft, command: Resume) -> None:
    """Release a blocked, failed or paused ticket, as a message with no text would."""
    ticket, pending, by = draft.ticket, draft.ticket.pending, command.sender.actor
    verdicts.expire_overdue(draft)
    draft.require_open()
    waits = [wait for wait in pending.waits if row_for(wait.attention).message == "releases"]
    # With no scheduler running, an expiry has had no verdict yet, and so has no Attention to release.
    has_just_expired = pending.signal is not None and pending.signal.cause == "expiry"
    if not waits and not has_just_expired:
        message = f"Ticket {ticket.id} is {phase(ticket)}, not blocked, so there is nothing to resume."
        if pending.waits:
            raise BideError("invalid_input", message, remedy="reply", attention=pending.waits[0].attention.id)
        raise BideError("invalid_input", message, remedy="show", ticket=ticket.id)
    draft.heard_from_a_person()
    if has_just_expired:
        pending.signal = None
        messages.hand_to_the_executor(draft, "", by)
    messages.release(draft, waits, "", by)


def stop(draft: Draft, command: Stop) -> None:
    draft.require_open()
    verdicts.record_verdict(draft, signal_of(draft.ticket, "stop"), command.verdict)
    draft.end("cancelled", command.sender.actor)


def retry(draft: Draft, command: Retry) -> None:
    restart, by = command.restart, command.sender.actor
    how = "with a fresh conversation" if restart.recap else "from the start" if restart.starts_over else ""
    draft.log("retried", f"on the executor {restart.executor}" if restart.executor else how, by)
    run_again(draft, restart, by)
    draft.ticket.pending.starts_at = None
    if command.message:
        messages.follow_up(draft, command.message, by)


def run_again(draft: Draft, restart: Restart, by: Actor) -> None:
    """Run the ticket again in place. One that had succeeded usually starts over, with an empty journal."""
    ticket = draft.ticket
    draft.heard_from_a_person()
    draft.cancel_turn(f"{by} retried the ticket")
    if hosts.wait_for_host(ticket):
        hosts.leave_host(draft)
    for wait in ticket.pending.waits:
        if wait.attention.on != "submit" or restart.executor:
            draft.close(wait, "withdrawn", by, "the ticket was retried")
    starts_over = restart.starts_over or (ticket.outcome == "succeeded" and not restart.keeps_its_conversation)
    if starts_over:
        ticket.run.reruns += 1
    _restart(draft, restart, starts_over)
    ticket.outcome = ticket.pending.signal = ticket.pending.idle = ticket.run.work = ticket.run.landing = None
    ticket.run.stage, ticket.run.first_summary = "work", None
    ticket.unattended.failed_launches = 0


def fall_back(draft: Draft, command: FallBack) -> None:
    """No person has looked at the ticket, so its allowance is not granted again."""
    if draft.ticket.revision != command.revision + 1:
        raise Stale
    draft.log("retried", f"on the executor {command.restart.executor}, because {command.reason}")
    _restart(draft, command.restart, starts_over=False)


def _restart(draft: Draft, restart: Restart, starts_over: bool) -> None:
    if starts_over or restart.recap:
        draft.ticket.counts.journal_start = draft.ticket.counts.journal
        for result in restart.dependencies:
            draft.give(result)
    if restart.recap:
        draft.give(RecoveryNote(reason=restart.recap))
    if restart.executor:
        _hand_over(draft, restart.executor, restart.has_a_sandbox)


def _hand_over(draft: Draft, executor: str, has_a_sandbox: bool) -> None:
    """The ticket is judged as a new one would be, so that no rule about an executor can be got round this way."""
    ticket, run = draft.ticket, draft.ticket.run
    was_confined = ticket.relatives.leaves_sandbox or (run.setup is not None and run.setup.sandboxed)
    ticket.relatives.leaves_sandbox = was_confined and not has_a_sandbox
    ticket.spec = ticket.spec.model_copy(update={"executor": executor, "model": None})
    ticket.pending.admitted, run.has_run, run.is_handed_over = False, False, True
    ticket.gate.grants = ticket.gate.similar = ()
    if ticket.relatives.family and ticket.relatives.family.root == ticket.id:
        draft.update_family(executor=executor)


def recheck(draft: Draft, command: Recheck) -> None:
    """Check the finished work again, with whatever a person has changed in its workspace, and offer it afresh."""
    ticket, by = draft.ticket, command.sender.actor
    verdicts.expire_overdue(draft)
    draft.require_open()
    waits = ticket.pending.waits
    is_at_rest = waits and all(wait.attention.kind in ("review", "blocked", "failed") for wait in waits)
    if ticket.run.work is None or ticket.run.turn or not is_at_rest:
        cause = f"it is {phase(ticket)}" if ticket.run.work else "it has not finished any work"
        message = f"Ticket {ticket.id} cannot be checked now: {cause}. Wait for its review."
        raise BideError("invalid_input", message, remedy="show", ticket=ticket.id)
    if ticket.has_unread_message():
        message = f"Ticket {ticket.id} has a message that its executor has yet to read, so its work is not finished."
        raise BideError("invalid_input", message, remedy="resume", ticket=ticket.id)
    for wait in waits:
        draft.close(wait, "withdrawn", by, "the work is being checked again")
    draft.heard_from_a_person()
    ticket.pending.signal = ticket.pending.idle = None
    ticket.run.is_recheck = True
    work.begin_checking(draft)

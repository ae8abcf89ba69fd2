"""The two ways into the lifecycle: make a ticket, and apply a command to one."""

from datetime import datetime
from typing import assert_never

from orchestrator.lifecycle import commands
from orchestrator.lifecycle.draft import Change, Draft, NotOpen, OutOfDate, Stale, submit_signal
from orchestrator.lifecycle.masking import Secrets, for_people
from orchestrator.lifecycle.rules import (
    controls,
    edits,
    hosts,
    landing,
    messages,
    passwords,
    plans,
    relatives,
    replies,
    reports,
    stacks,
    turns,
    verdicts,
    work,
)
from orchestrator.lifecycle.state import Below, Family, Relatives, TicketState
from schemas.actors import Actor
from schemas.attachments import Upload
from schemas.errors import BideError
from schemas.tickets import NewTicket
from schemas.values import JsonObject


def submit(
    number: int,
    spec: NewTicket,
    by: Actor,
    now: datetime,
    leaves_sandbox: bool = False,
    secrets: Secrets = (),
    uploads: tuple[Upload, ...] = (),
    attempts: tuple[int, ...] = (),
) -> Change:
    related = Relatives(awaits=spec.after, leaves_sandbox=leaves_sandbox, attempts=attempts)
    related.below = {number: Below() for number in spec.on if number not in spec.after}
    draft = Draft(TicketState(id=number, spec=spec, created_at=now, updated_at=now, relatives=related), now)
    draft.ticket.secrets = secrets
    if spec.at and spec.at > now:
        draft.ticket.pending.starts_at = spec.at
    for dependency in (*spec.after, *related.below):
        draft.send(dependency, commands.AddWatcher(number))
    data: JsonObject = {"human": False} if by.kind == "bot" else {}
    if uploads:
        data["attachments"] = draft.attach(uploads)
    draft.log("submitted", spec.title, by, None, **data)
    _ask_to_start(draft)
    return draft.finish()


def apply(ticket: TicketState, command: commands.Command, now: datetime, family: Family | None = None) -> Change:
    """Return what the command does to the ticket. If it is in a tree, `family` is the one that the root holds.

    `ticket` itself is never altered, so a command that raises has changed nothing.
    """
    draft = Draft(ticket, now)
    draft.ticket.relatives.family = family
    if isinstance(command, commands.FromAPerson):
        try:
            _apply_from_a_person(draft, command)
        except BideError as error:
            raise error.reworded(for_people(error.message, ticket.secrets)) from None
    elif isinstance(command, commands.PullRequestNews):
        work.hear(draft, command)
    elif isinstance(command, commands.FromAnotherTicket):
        relatives.receive(draft, command)
    else:
        _apply_from_the_scheduler(draft, command)
    _ask_to_start(draft)
    passwords.ask_for_the_forgotten(draft)
    stacks.keep_up(draft)
    landing.keep_its_place(draft)
    plans.follow_its_parts(draft)
    reports.lift_once_answered(draft)
    relatives.pass_on(draft, ticket, family)
    passwords.forget_once_ended(draft, ticket)
    draft.change.has_new_words = (draft.ticket.texts(), draft.ticket.secrets) != (ticket.texts(), ticket.secrets)
    return draft.finish()


def _ask_to_start(draft: Draft) -> None:
    """Raise the `submit` signal. It is raised again if its approval expired, or the ticket was stopped without one."""
    ticket, pending = draft.ticket, draft.ticket.pending
    if not (pending.admitted or ticket.outcome or pending.signal or pending.waits):
        pending.signal = submit_signal(ticket)


def _apply_from_a_person(draft: Draft, command: commands.FromAPerson) -> None:
    _check_sender(draft.ticket, command)
    landing.refuse_while_it_lands(draft.ticket, command)
    match command:
        case commands.Answer():
            replies.answer(draft, command)
        case commands.Approve():
            replies.approve(draft, command)
        case commands.Reject():
            replies.reject(draft, command)
        case commands.Release():
            replies.release(draft, command)
        case commands.Say():
            messages.say(draft, command)
        case commands.Note():
            draft.log("noted", command.text, command.sender.actor)
        case commands.Pause():
            controls.pause(draft, command)
        case commands.Resume():
            controls.resume(draft, command)
        case commands.Stop():
            controls.stop(draft, command)
        case commands.Retry():
            controls.retry(draft, command)
        case commands.Recheck():
            controls.recheck(draft, command)
        case commands.Edit():
            edits.edit(draft, command)
        case commands.Undo():
            landing.undo(draft, command)
        case _:
            assert_never(command)


def _check_sender(ticket: TicketState, command: commands.FromAPerson) -> None:
    """Refuse a command that its sender may not send, or that was meant for the ticket as it stood earlier."""
    sender = command.sender
    is_bides_own_note = isinstance(command, commands.Note) and sender.actor.kind == "bide"
    if not is_bides_own_note and (not isinstance(command, commands.Say) or command.now):
        sender.actor.require_person()
    if isinstance(command, commands.Reply) and not ticket.wait(command.attention):
        raise NotOpen(command.attention)
    if sender.seen is not None and sender.seen < ticket.counts.last_turning_point:
        raise OutOfDate


def _apply_from_the_scheduler(draft: Draft, command: commands.FromTheScheduler) -> None:
    ticket = draft.ticket
    match command:
        case commands.ApplyVerdict():
            verdicts.apply_verdict(draft, command)
        case commands.FireTimers():
            verdicts.fire_timers(draft, command)
        case commands.Claim():
            turns.claim(draft, command)
        case commands.SetWorktree() | commands.Progress() | commands.Checkpoint() | commands.RequestAction():
            turns.write(draft, command)
        case commands.EndTurn():
            turns.end(draft, command)
        case commands.HostLost():
            hosts.host_lost(draft, command)
        case commands.HostReturned():
            hosts.host_returned(draft)
        case commands.InTheQueue() | commands.LeavesTheQueue():
            landing.hear_from_the_queue(draft, command)
        case commands.Interrupt():
            if not ticket.is_live(command.turn):
                raise Stale
            draft.cancel_turn(command.reason)
        case commands.Spawn():
            if not ticket.is_live(command.turn):
                raise Stale
            parent = Actor("ticket", str(ticket.id))
            if not command.check:
                relatives.require_room_for_children(ticket, command.limits, 1)
            child = submit(command.child, command.spec, parent, draft.now, command.leaves_sandbox, ticket.secrets)
            relatives.adopt(draft, child, command.snapshot, command.check)
        case commands.SplitUp():
            plans.split_up(draft, command, submit)
        case commands.FallBack():
            controls.fall_back(draft, command)
        case _:
            assert_never(command)

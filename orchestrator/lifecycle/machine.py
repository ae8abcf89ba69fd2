"""The two ways in: make a ticket, and apply a command to one."""

from datetime import datetime
from typing import assert_never

from orchestrator.lifecycle import commands as c
from orchestrator.lifecycle import controls, hosts, messages, relatives, replies, turns, verdicts
from orchestrator.lifecycle.draft import Change, Draft, Stale
from orchestrator.lifecycle.record import Family, Record
from schemas.tickets import NewTicket


def submit(
    number: int, spec: NewTicket, by: str, now: datetime, is_bot: bool = False, leaves_sandbox: bool = False
) -> Change:
    draft = Draft(Record(id=number, spec=spec, created_at=now, updated_at=now, awaits=spec.after), now)
    draft.ticket.leaves_sandbox = leaves_sandbox
    for dependency in spec.after:
        draft.send(dependency, c.Watch(number))
    draft.log("submitted", spec.title, by, None, **{"human": False} if is_bot else {})
    _ask_to_start(draft)
    return draft.change


def _ask_to_start(draft: Draft) -> None:
    """Again, if its approval expired or it was stopped before it had one."""
    ticket = draft.ticket
    if not (ticket.admitted or ticket.outcome or ticket.signal or ticket.waits):
        draft.raise_signal("submit", ticket.spec.title, cause="leaves_sandbox" if ticket.leaves_sandbox else None)


def apply(ticket: Record, command: c.Command, now: datetime, family: Family | None) -> Change:
    """Never alters `ticket`, so a command that raises has changed nothing. `family` is its root's."""
    draft = Draft(ticket, now)
    draft.ticket.family = family
    match command:
        case c.Judge():
            verdicts.judge(draft, command)
        case c.Claim():
            turns.claim(draft, command)
        case c.Place() | c.Progress() | c.Checkpoint() | c.Request():
            turns.write(draft, command)
        case c.EndTurn():
            turns.end(draft, command)
        case c.Strand():
            hosts.strand(draft, command)
        case c.Rejoin():
            hosts.rejoin(draft)
        case c.Interrupt():
            if not ticket.is_live(command.turn):
                raise Stale
            draft.cancel_turn(command.reason)
        case c.Spawn():
            if not ticket.is_live(command.turn):
                raise Stale
            draft.change.child = submit(
                command.child, command.spec, f"ticket {ticket.id}", now, leaves_sandbox=command.leaves_sandbox
            )
            relatives.adopt(draft, draft.change.child.ticket, command)
        case c.Watch() | c.Hear() | c.Share() | c.Refill() | c.Dismiss():
            relatives.receive(draft, command)
        case c.Tick():
            verdicts.tick(draft, command)
        case c.Answer():
            replies.answer(draft, command)
        case c.Approve():
            replies.approve(draft, command)
        case c.Reject():
            replies.reject(draft, command)
        case c.Say():
            messages.say(draft, command)
        case c.Note():
            draft.log("noted", command.text, command.by)
        case c.Pause():
            controls.pause(draft, command)
        case c.Resume():
            controls.resume(draft, command)
        case c.Stop():
            controls.stop(draft, command)
        case c.Retry():
            controls.retry(draft, command)
        case _:
            assert_never(command)
    _ask_to_start(draft)
    relatives.follow_up(draft, ticket, family)
    return draft.change

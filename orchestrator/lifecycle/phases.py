"""The phase table, and the two other things that the scheduler derives from a ticket's facts."""

from datetime import datetime

from orchestrator.lifecycle.record import Outcome, Record
from schemas.attentions import Kind
from schemas.tickets import Phase

_ENDED: dict[Outcome, Phase] = {
    "succeeded": "ended/succeeded",
    "failed": "ended/failed",
    "cancelled": "ended/cancelled",
}
_PERSON: dict[Kind, Phase] = {
    "delivery": "person/delivery",
    "question": "person/answer",
    "approval": "person/answer",
    "review": "person/review",
    "blocked": "person/blocked",
    "failed": "person/failed",
}


def phase(ticket: Record) -> Phase:
    """The first matching row wins."""
    if ticket.outcome:
        return _ENDED[ticket.outcome]
    if ticket.waits:
        kinds = {wait.attention.kind for wait in ticket.waits}
        return next(phase for kind, phase in _PERSON.items() if kind in kinds)
    if ticket.idle:
        return "idle"
    if ticket.turn is None or ticket.turn.cancelled:
        return "working/queued"
    return "working"


def is_runnable(ticket: Record) -> bool:
    """Whether a scheduler may start a turn."""
    if ticket.outcome or ticket.turn or ticket.signal or ticket.idle or ticket.not_before:
        return False
    return ticket.admitted and all(w.attention.kind == "delivery" and ticket.redeliver for w in ticket.waits)


def needs_verdict(ticket: Record) -> bool:
    paused = any(wait.attention.on == "pause" for wait in ticket.waits)
    return ticket.signal is not None and ticket.turn is None and not paused


def due_at(ticket: Record) -> datetime | None:
    """When a scheduler next has to judge a signal or fire a timer."""
    if needs_verdict(ticket):
        return ticket.updated_at
    timers = [wait.attention.deadline for wait in ticket.waits]
    timers += [ticket.not_before, ticket.idle.until if ticket.idle else None]
    return min(filter(None, timers), default=None)

"""The phase table, and the other things that the scheduler derives from a ticket's facts."""

from collections.abc import Callable
from datetime import datetime

from orchestrator.lifecycle.record import Record
from schemas.attentions import Kind
from schemas.tickets import Phase

_RELEASED = 10_000_000
"""Above any priority."""


def _waits_for(*kinds: Kind) -> Callable[[Record], bool]:
    return lambda ticket: bool(ticket.waits) and any(wait.attention.kind in kinds for wait in ticket.waits)


PHASES: list[tuple[Phase, str, Callable[[Record], object]]] = [
    ("ended/succeeded", "its work was accepted", lambda ticket: ticket.outcome == "succeeded"),
    ("ended/failed", "a rule ended it at a failure", lambda ticket: ticket.outcome == "failed"),
    ("ended/cancelled", "a person or a rule stopped it", lambda ticket: ticket.outcome == "cancelled"),
    ("person/delivery", "its inputs could not be handed to the executor", _waits_for("delivery")),
    ("person/answer", "a question or an approval is open", _waits_for("question", "approval")),
    ("person/review", "a review is open", _waits_for("review")),
    ("person/blocked", "it is blocked, paused or over a limit", _waits_for("blocked")),
    ("person/failed", "a turn has failed", _waits_for("failed")),
    ("idle", "it waits for something other than a person", lambda ticket: ticket.idle or ticket.awaits),
    ("working", "a turn is running", lambda ticket: ticket.turn and not ticket.turn.cancelled),
    ("working/queued", "it waits for a slot, a retry delay or a verdict", lambda _: True),
]


def phase(ticket: Record) -> Phase:
    """The first matching row wins."""
    return next(name for name, _, holds in PHASES if holds(ticket))


def is_runnable(ticket: Record) -> bool:
    """Whether a scheduler may start a turn."""
    if ticket.outcome or ticket.turn or ticket.signal or ticket.idle or ticket.not_before or ticket.awaits:
        return False
    return ticket.admitted and all(w.attention.kind == "delivery" and ticket.redeliver for w in ticket.waits)


def place(ticket: Record) -> int | None:
    """In the queue, lowest first: what a person has just released, then by priority. None if it is not runnable."""
    return -(ticket.released * _RELEASED + ticket.spec.priority) if is_runnable(ticket) else None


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

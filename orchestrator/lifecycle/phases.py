"""The phase table, and the other things that the scheduler derives from a ticket's facts."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal

from orchestrator.lifecycle.state import TicketState
from schemas.attentions import Kind
from schemas.tickets import Phase

Step = Literal["start", "work", "check", "accept"]
"""What a ticket's next turn does. Its first one makes and prepares its workspace, and then works."""
_RELEASED = 10_000_000
"""This is more than any priority."""


def _waits_for(*kinds: Kind) -> Callable[[TicketState], object]:
    return lambda ticket: ticket.pending.waits and any(wait.attention.kind in kinds for wait in ticket.pending.waits)


PHASES: list[tuple[Phase, str, Callable[[TicketState], object]]] = [
    ("ended/succeeded", "its work was accepted", lambda ticket: ticket.outcome == "succeeded"),
    ("ended/failed", "a rule ended it at a failure", lambda ticket: ticket.outcome == "failed"),
    ("ended/cancelled", "a person or a rule stopped it", lambda ticket: ticket.outcome == "cancelled"),
    ("person/delivery", "its inputs could not be handed to the executor", _waits_for("delivery")),
    ("person/answer", "a question or an approval is open", _waits_for("question", "approval")),
    ("person/review", "a review or a plan is open", _waits_for("review", "plan")),
    ("person/blocked", "it is blocked, paused or over a limit", _waits_for("blocked")),
    ("person/failed", "a turn has failed", _waits_for("failed")),
    (
        "idle",
        "it waits for something other than a person",
        lambda ticket: ticket.pending.idle or ticket.pending.starts_at or ticket.waits_for_others(),
    ),
    ("working", "a turn is running", lambda ticket: ticket.run.turn and not ticket.run.turn.cancelled),
    ("working/queued", "it waits for a slot, a retry delay or a verdict", lambda _: True),
]


def phase(ticket: TicketState) -> Phase:
    """Return the first phase in the table whose condition is true."""
    return next(name for name, _, is_true in PHASES if is_true(ticket))


def is_runnable(ticket: TicketState) -> bool:
    """Say whether a scheduler may start a turn."""
    pending = ticket.pending
    if ticket.outcome or ticket.run.turn or ticket.waits_for_others() or not pending.admitted:
        return False
    if pending.signal or pending.idle or pending.not_before or pending.starts_at:
        return False
    # Only a `delivery` Attention stays open during a turn, since it is closed by the executor's starting.
    return all(wait.attention.kind == "delivery" and pending.redeliver for wait in pending.waits)


def place_in_queue(ticket: TicketState) -> int | None:
    """Return the number that the queue is sorted by, lowest first, or None if the ticket cannot run.

    Tickets that a person has just released come first, and then those of higher priority.
    """
    if not is_runnable(ticket):
        return None
    head_start = _RELEASED if ticket.pending.released else 0
    return -(head_start + ticket.spec.priority)


def next_step(ticket: TicketState) -> Step:
    return ticket.run.stage if ticket.run.setup else "start"


def needs_verdict(ticket: TicketState) -> bool:
    is_held = any(wait.attention.on in ("pause", "submit") for wait in ticket.pending.waits)
    return ticket.pending.signal is not None and ticket.run.turn is None and not is_held


def due_at(ticket: TicketState) -> datetime | None:
    """Return the time at which a scheduler next has to judge a signal or fire a timer."""
    if needs_verdict(ticket):
        return ticket.updated_at
    pending = ticket.pending
    timers = [time for wait in pending.waits for time in (wait.attention.deadline, wait.attention.until)]
    timers += [pending.not_before, pending.starts_at, pending.idle.until if pending.idle else None]
    return min(filter(None, timers), default=None)

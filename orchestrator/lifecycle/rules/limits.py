"""Compares what a ticket has used with its own limits, and with those that its tree of tickets shares."""

from collections.abc import Mapping
from typing import Literal

from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.state import Idle, TicketState
from schemas.usage import Limits, Usage


def limits_of_the_tree(ticket: TicketState, limits: Mapping[str, Limits]) -> Limits:
    """Return the limits of the root's executor, or the ticket's own if this host does not have that executor."""
    family = ticket.relatives.family
    if family and family.executor in limits:
        return limits[family.executor]
    return limits[ticket.spec.executor]


def reached(
    ticket: TicketState,
    limits: Mapping[str, Limits],
    before: Literal["turns", "actions"] | None = None,
    unstored: Usage | None = None,
) -> CutShort | None:
    """Return the limit that the ticket has reached, if there is one.

    `before` names what it is about to take one more of. `unstored` is what its running turn has used since it
    last wrote.
    """

    def so_far(used: Usage) -> Usage:
        return used + unstored if unstored else used

    if family := ticket.relatives.family:
        shared = limits_of_the_tree(ticket, limits)
        # The default counts are there to catch one ticket's loop. If they were shared, any large tree would hit them.
        counted = before if before in shared.model_fields_set else None
        if reason := shared.spent(so_far(family.used), counted):
            return CutShort("over_limit", f"{reason}, with the rest of ticket {family.root}'s tree,", shared=True)
    reason = limits[ticket.spec.executor].spent(so_far(ticket.unattended.used), before)
    return CutShort("over_limit", reason) if reason else None


def stop_at(draft: Draft, limit: CutShort) -> None:
    """Ask a person for a new allowance. In a tree only the first ticket asks, and the others wait for that reply."""
    ticket, family = draft.ticket, draft.ticket.relatives.family
    if limit.shared and family:
        if family.asker not in (None, ticket.id):
            ticket.pending.idle = Idle(cause="limit")
            return
        draft.update_family(asker=ticket.id)
    draft.raise_signal("limit", f"{limit.reason} since a person last wrote. A reply grants the same again.")


def is_asking_for_more(ticket: TicketState) -> bool:
    return any(signal.on == "limit" for signal in ticket.signals())

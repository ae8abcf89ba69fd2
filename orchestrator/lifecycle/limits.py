"""A ticket against its own limits and its tree's."""

from collections.abc import Mapping
from typing import Literal

from orchestrator.lifecycle.commands import CutShort
from orchestrator.lifecycle.draft import Draft
from orchestrator.lifecycle.record import Idle, Record
from schemas.usage import Limits, Usage


def of_the_tree(ticket: Record, limits: Mapping[str, Limits]) -> Limits:
    return limits.get(ticket.family.executor if ticket.family else "") or limits[ticket.spec.executor]


def reached(
    ticket: Record,
    limits: Mapping[str, Limits],
    before: Literal["turns", "actions"] | None = None,
    unstored: Usage | None = None,
) -> CutShort | None:
    if family := ticket.family:
        shared = of_the_tree(ticket, limits)
        # The default counts catch one ticket's loop. Shared, they would trip on any large tree.
        counted = before if before in shared.model_fields_set else None
        if reason := shared.spent(family.used + unstored if unstored else family.used, counted):
            return CutShort("over_limit", f"{reason}, with the rest of ticket {family.root}'s tree,", shared=True)
    reason = limits[ticket.spec.executor].spent(ticket.used + unstored if unstored else ticket.used, before)
    return CutShort("over_limit", reason) if reason else None


def stop_at(draft: Draft, limit: CutShort) -> None:
    ticket = draft.ticket
    if limit.shared and ticket.family:
        if ticket.family.asker not in (None, ticket.id):
            ticket.idle = Idle(cause="limit")
            return
        draft.share(asker=ticket.id)
    draft.raise_signal("limit", f"{limit.reason} since a person last wrote. A reply grants the same again.")


def is_asking(ticket: Record) -> bool:
    return any(signal and signal.on == "limit" for signal in (ticket.signal, *(wait.signal for wait in ticket.waits)))

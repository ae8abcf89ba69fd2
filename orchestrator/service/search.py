"""Narrows a list on screen to the rows that have some words, wherever in a ticket those are."""

from collections.abc import Callable

from orchestrator.store.store import Store
from schemas.tickets import TicketFilter
from schemas.typed import fold

Matcher = Callable[[int, str], bool]
"""Says whether a ticket, together with some more text about it, has all the words."""


async def matcher(store: Store, typed: str) -> Matcher:
    """A word counts if a search would find it, or if it is part of a label, an executor or a repository."""
    finding = store.reads.finding
    tickets_with = {
        word: {*await finding.numbers(TicketFilter(search=word, ended_too=True)), *await finding.named_by(word)}
        for word in fold(typed).split()
    }

    def matches(ticket: int, more: str) -> bool:
        return all(
            ticket in found or word in f"#{ticket} {more[:500].casefold()}" for word, found in tickets_with.items()
        )

    return matches

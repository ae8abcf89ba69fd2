"""The queue as this scheduler knows it. While it is short and no other process writes, no claim needs a read."""

from collections.abc import Collection, Container

from orchestrator.lifecycle.phases import next_step, place_in_queue
from orchestrator.lifecycle.state import TicketState
from orchestrator.store.reading.queue import Entry, Lane, Queue

_MOST_KEPT = 200


class QueueCache:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._known: dict[int, Entry] = {}
        self._complete_for: set[Lane] = set()
        """The lanes whose every queued ticket is known."""
        self._has_changed = False

    def forget(self) -> None:
        self._known, self._complete_for, self._has_changed = {}, set(), True

    def entry_of(self, ticket: TicketState) -> Entry | None:
        """Return the ticket's place, number and lane, if it can be claimed here."""
        place = place_in_queue(ticket)
        if place is None or not self._queue.is_here(ticket.run.host):
            return None
        return place, ticket.id, (ticket.spec.executor, next_step(ticket))

    def has_only(self, tickets: Container[int], lanes: Collection[Lane]) -> bool:
        """Say whether it is known that those lanes have nothing queued but these tickets."""
        others = (ticket for _, ticket, lane in self._known.values() if lane in lanes and ticket not in tickets)
        return self._complete_for.issuperset(lanes) and not any(others)

    def see(self, ticket: TicketState) -> bool:
        """Take note of a ticket that has changed, and say whether it can be claimed here."""
        self._has_changed = True
        entry = self.entry_of(ticket)
        if entry is None:
            self._known.pop(ticket.id, None)
            return False
        self._known[ticket.id] = entry
        if len(self._known) > _MOST_KEPT:
            self.forget()
        return True

    async def first(self, lanes: Collection[Lane], most: int) -> list[Entry]:
        """Return the first tickets in those lanes that can run here."""
        if self._complete_for.issuperset(lanes):
            return sorted(entry for entry in self._known.values() if entry[2] in lanes)[:most]
        self._has_changed = False
        found = await self._queue.claimable(lanes, most + 1)
        # A short result is the whole queue, provided that nothing changed during the read.
        if len(found) <= most and not self._has_changed:
            others = [entry for entry in self._known.values() if entry[2] not in lanes]
            self._known = {entry[1]: entry for entry in (*others, *found)}
            self._complete_for.update(lanes)
        return found
